// The digest of a job's own code, which opens to show the source.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { sectionTitle } from "./widgets.js";

export function source({ network, initializer }, signal) {
  const own = [network, initializer].filter((part) => part.code_digest);
  return (
    own.length > 0 &&
    h(
      "section.stack",
      sectionTitle("Source"),
      own.map((part) => files(part, signal)),
    )
  );
}

function files({ name, code_digest }, signal) {
  const content = h("div");
  async function ontoggle() {
    if (!element.open) return;
    const shown = await get(`/v1/code/${code_digest}`, {}, signal).then(
      (code) => Object.entries(code.files).map(([path, text]) => [h("h3", path), h("pre", text)]),
      (error) => h("p.callout.bad", error.message),
    );
    fill(content, shown);
  }
  const summary = h("summary", `${name}@${code_digest}`);
  const element = h("details.card.source", { ontoggle }, summary, content);
  return element;
}
