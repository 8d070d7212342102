// Tables: of any cells, and those whose cells the API has finished.

import { get } from "../api.js";
import { h, patch } from "../dom.js";
import { badge, downloads, swatch } from "./widgets.js";

/** `columns` are {title, kind}; `rows` are lists of cells. */
export function table(label, columns, rows) {
  const head = h("tr", columns.map(({ title, kind }) => h(`th.${kind ?? "text"}`, { scope: "col" }, title)));
  const line = (cells) => h("tr", cells.map((cell, place) => h(`td.${columns[place].kind ?? "text"}`, cell)));
  const whole = h("table", h("thead", head), h("tbody", rows.map(line)));
  return h("div.scroll", { tabIndex: 0, role: "region", ariaLabel: label }, whole);
}

/** The element's `update()` reads it anew. */
export function servedTable(path, name, title, { signal, options = () => ({}), colours = new Map() }) {
  const [stem, body] = [`${path}/tables/${name}`, h("div")];
  const formats = { md: "Markdown", tex: "LaTeX" };
  const element = h("section.card", h("header", h("h3", title), downloads(stem, formats, options)), body);
  element.dataset.name = name;
  const dress = { arm: (label) => [swatch(colours.get(label)), label], verdict: badge };
  let latest;

  function cells({ columns, rows, caption }) {
    const dressed = rows.map((row) => row.map((cell, place) => dress[columns[place].kind]?.(cell) ?? cell));
    return rows.length ? [table(title, columns, dressed), h("p.caption", caption)] : h("p.empty", "Nothing to show yet.");
  }

  element.update = async () => {
    const asking = (latest = get(`${stem}.json`, options(), signal));
    const found = await asking.catch((error) => ({ error: error.message }));
    if (asking === latest) patch(body, found.error ? h("p.error", found.error) : cells(found));
  };
  element.update();
  return element;
}
