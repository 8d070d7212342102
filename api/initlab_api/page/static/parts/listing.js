// A live list from the API, filtered and paged by the address's parameters.

import { address, get } from "../api.js";
import { h, patch } from "../dom.js";
import { poll, report } from "../live.js";
import { parameter, parameters } from "../navigation.js";
import { table } from "./table.js";

/** `columns` are {title, kind, cell}. The element's `update()` fetches the list again. */
export async function listing(path, label, columns, { signal, empty, query = parameters }) {
  const element = h("section.card.list");
  let latest;

  function show({ items, next_cursor: cursor }) {
    const rows = items.map((item) => columns.map((column) => column.cell(item)));
    const link = (text, changed) =>
      h("a.button", { href: address(location.pathname, changed) }, text);
    const pages = query === parameters && [
      parameter("cursor") && link("First page", { ...query(), cursor: null }),
      cursor && link("Next page", { ...query(), cursor }),
    ];
    const filtered = query === parameters && location.search;
    const none = filtered ? h("p.empty", "Nothing matches. ", link("Clear the filters")) : empty;
    patch(element, rows.length ? [table(label, columns, rows), h("div.pages", pages)] : none);
  }

  async function read() {
    const request = (latest = get(path, { limit: 50, ...query() }, signal));
    const found = await request.catch((error) => {
      if (error.status !== 422) throw error;
      return { error: error.message };
    });
    if (request !== latest) return;
    if (found.error)
      patch(
        element,
        h("p.error", found.error, " ", h("a", { href: location.pathname }, "Clear the filters")),
      );
    else show(found);
  }

  await read();
  poll(read, signal);
  element.update = () => read().catch(report);
  return element;
}
