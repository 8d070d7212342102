// Building elements. Text only ever becomes text nodes.

const present = (children) =>
  children.flat(Infinity).filter((child) => child === 0 || Boolean(child));

/** `h("a.quiet", {href, onclick}, "text", child)`. Properties are optional; empty children are dropped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  element.append(...present(children));
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** Like `fill`, but what has not changed stays, so a live update loses no click, focus or scroll. */
export function patch(element, ...children) {
  const [old, fresh] = [[...element.childNodes], [...h("div", children).childNodes]];
  fresh.forEach((node, place) => {
    const kept = old[place];
    if (!kept) element.append(node);
    else if (kept.cloneNode().isEqualNode(node.cloneNode())) patch(kept, [...node.childNodes]);
    else kept.replaceWith(node);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

/** Returns a function that tells whether its argument differs from that of its last call. */
export function changes() {
  let last;
  return (value) => last !== (last = JSON.stringify(value));
}
