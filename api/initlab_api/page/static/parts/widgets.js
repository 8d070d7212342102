// Small pieces that every view uses.

import { download, post } from "../api.js";
import { h } from "../dom.js";
import { ago, words } from "../format.js";
import { isActive, report } from "../live.js";

export const badge = (word) => word && h(`span.badge.${word}`, word.replace("_", " "));

export const tags = (list) => list.map((tag) => h("span.tag", tag));

export const when = (time) =>
  h("time", { dateTime: time, title: new Date(time).toLocaleString() }, ago(time));

export const bar = (fraction) => h("progress", { value: fraction, ariaLabel: "Progress" });

export function swatch(colour) {
  const dot = h("span.swatch");
  dot.style.background = colour;
  return dot;
}

export const sectionTitle = (title, ...controls) =>
  h("div.section-title", h("h2", title), h("div.controls", controls));

export function pageTitle(title, { above, about = [], actions = [] } = {}) {
  const facts = h(
    "p.about",
    about
      .flat()
      .filter(Boolean)
      .map((fact) => h("span", fact)),
  );
  const text = h("div", above && h("p.above", above), h("h1", title), facts);
  return h("header.page-title", text, h("div.actions", actions));
}

/** A button that waits for its work, and reports a failure. */
export function action(label, work, properties = {}) {
  async function onclick() {
    if (button.ariaBusy) return;
    button.ariaBusy = true;
    await work().catch(report);
    button.ariaBusy = null;
  }
  const button = h("button", { type: "button", onclick, ...properties }, label);
  return button;
}

/** Cancel for what has not ended, and retry for what ended without a result. */
export function stopOrRetry(path, item, retriable, then) {
  async function cancel() {
    if (confirm("Cancel? A run stops unless someone else wants it too."))
      then(await post(`${path}/cancel`));
  }
  if (isActive(item)) return action("Cancel", cancel, { className: "danger" });
  return retriable && action("Retry", async () => then(await post(`${path}/retry`)));
}

export function downloads(stem, formats, options) {
  const buttons = Object.entries(formats).map(([format, label]) =>
    action(label, () => download(`${stem}.${format}`, options()), {
      title: `Download as ${label}`,
    }),
  );
  return h("div.downloads", { role: "group", ariaLabel: "Download" }, buttons);
}

export function facts(values) {
  const shown = (value) =>
    value?.constructor === Object || Array.isArray(value) ? JSON.stringify(value) : value;
  const known = Object.entries(values).filter(([, value]) => value !== null && value !== undefined);
  const pair = ([name, value]) => [
    h("dt", words(name)),
    h("dd", value instanceof Node ? value : `${shown(value)}`),
  ];
  return h("dl.facts", known.map(pair));
}

/** The curl command that posts a body to this service. */
export function curl(path, body, withToken) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const lines = [
    `curl ${quoted(location.origin + path)}`,
    withToken && '-H "Authorization: Bearer $INITLAB_TOKEN"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(body))}`,
  ];
  return command(lines.filter(Boolean).join(" \\\n  "));
}

export function command(text) {
  async function copy() {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  }
  // Browsers give the clipboard only to HTTPS and localhost. One click selects the text anywhere.
  const button = navigator.clipboard && action("Copy", copy);
  return h("div.command", h("pre", text), button);
}
