// A figure from the API, rendered when it nears the screen and when its options or size change.

import { get } from "../api.js";
import { changes, fill, h } from "../dom.js";
import { downloads } from "./widgets.js";

const FORMATS = { svg: "SVG", png: "PNG", pdf: "PDF" };
const dark = matchMedia("(prefers-color-scheme: dark)");
const tooltip = document.getElementById("tooltip");

// The policy forbids writing HTML. Vega empties its container with `innerHTML = ""`, so allow that.
globalThis.trustedTypes?.createPolicy("default", { createHTML: (html) => (html ? null : "") });

function hover(_, event, item, values) {
  tooltip.hidden = !values;
  if (!values) return;
  fill(
    tooltip,
    h(
      "dl",
      Object.entries(values).map(([name, value]) => [h("dt", name), h("dd", `${value}`)]),
    ),
  );
  const { width, height } = tooltip.getBoundingClientRect();
  const left =
    event.clientX + 14 + width < innerWidth ? event.clientX + 14 : event.clientX - 14 - width;
  const top = Math.min(event.clientY + 14, innerHeight - height - 4);
  tooltip.style.translate = `${Math.max(4, left)}px ${top}px`;
}

/** `options` gives its current query parameters. The element's `update()` renders it again. */
export function figure(path, name, { signal, options = () => ({}), renderer = "svg" }) {
  const [title, caption, plot] = [h("h3"), h("figcaption"), h("div.plot", { role: "img" })];
  const stem = `${path}/figures/${name}`;
  const element = h(
    "figure.card",
    h("header", title, downloads(stem, FORMATS, options)),
    plot,
    caption,
  );
  element.dataset.name = name;
  const differs = changes();
  const room = () => Math.max(260, Math.min(2400, plot.clientWidth));
  let near,
    stale = true,
    rendering,
    view,
    width;

  async function render() {
    width = room();
    const appearance = { width, title: false, theme: dark.matches ? "dark" : "light" };
    const [vega] = await Promise.all([
      get(`${stem}.json`, { ...options(), ...appearance }, signal),
      import("../vega.js"),
    ]);
    if (differs(vega)) {
      const stage = h("div");
      // With `ast`, Vega interprets its expressions: the content security policy forbids eval.
      const settings = { renderer, ast: true, actions: false, defaultStyle: false, tooltip: hover };
      const next = await vegaEmbed(stage, vega, settings);
      view?.finalize();
      view = next;
      fill(plot, stage).ariaLabel = vega.description;
    }
    title.textContent = vega.usermeta.title;
    caption.textContent = vega.usermeta.caption;
    element.dataset.state = vega.usermeta.empty ? "empty" : "rendered";
  }

  async function renderIfDue() {
    if (rendering || !near || !stale || signal.aborted) return;
    [rendering, stale] = [true, false];
    await render().catch((error) => {
      caption.textContent = error.message;
      element.dataset.state = "failed";
    });
    rendering = false;
    renderIfDue();
  }

  element.update = () => ((stale = true), renderIfDue());
  const approach = (entries) => ((near = entries.at(-1).isIntersecting), renderIfDue());
  const observers = [
    new IntersectionObserver(approach, { rootMargin: "200px" }),
    new ResizeObserver(() => width && width !== room() && element.update()),
  ];
  observers.forEach((observer) => observer.observe(element));
  dark.addEventListener("change", element.update, { signal });
  signal.addEventListener("abort", () => {
    observers.forEach((observer) => observer.disconnect());
    view?.finalize();
    tooltip.hidden = true;
  });
  return element;
}

export const updateAll = (parts) => parts.forEach((part) => part.update());
