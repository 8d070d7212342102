// A comparison's verdicts, in the API's own sentences.

import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, swatch } from "./widgets.js";

const ORDER = ["better", "worse", "neither_trains", "equivalent", "inconclusive", "pending"];
const SHOWN = 4;

export function verdicts(comparison, colours, open) {
  const several = comparison.groups.length > 1;
  const named = (group, text) => (several ? `${group.label}: ${text}` : text);
  const contrasts = comparison.groups
    .flatMap((group) =>
      group.arms
        .filter((arm) => arm.vs_baseline)
        .map((arm) => ({ group, arm, ...arm.vs_baseline })),
    )
    .sort((a, b) => ORDER.indexOf(a.verdict) - ORDER.indexOf(b.verdict));
  if (!contrasts.length)
    return h("p.empty", "There is one arm, and so nothing to compare it with.");

  function line({ group, arm, verdict, sentence }) {
    // The claim ends where its evidence, in brackets after a space, or the next clause begins.
    const cut = sentence.slice(arm.label.length).search(/ \(|; |$/) + arm.label.length;
    const text = h(
      "p",
      h("strong", sentence.slice(0, cut)),
      sentence.slice(cut),
      several && h("span.tag", group.label),
    );
    return h("li", badge(verdict), swatch(colours.get(arm.label)), text);
  }

  const notes = [
    ...comparison.notes,
    ...comparison.groups.flatMap((group) => group.notes.map((note) => named(group, note))),
  ];
  const findings = comparison.groups.flatMap((group) =>
    group.arms.flatMap(({ label, findings }) =>
      findings.map(({ sentence }) => h("li", named(group, `${label}, ${sentence}`))),
    ),
  );
  const fold = (name, summary, content) =>
    h(
      "details",
      {
        open: open.has(name),
        ontoggle: ({ target }) => open[target.open ? "add" : "delete"](name),
      },
      h("summary", summary),
      content,
    );
  const rest = contrasts.slice(SHOWN);
  const tally = ORDER.map((verdict) => [
    rest.filter((each) => each.verdict === verdict).length,
    verdict,
  ]).filter(([n]) => n);
  return [
    h("ul.verdicts", contrasts.slice(0, SHOWN).map(line)),
    rest.length > 0 &&
      fold(
        "rest",
        `${rest.length} more: ${tally.map((pair) => pair.join(" ")).join(", ")}`,
        h("ul.verdicts", rest.map(line)),
      ),
    findings.length > 0 && h("ul.notes.findings", findings.slice(0, SHOWN)),
    findings.length > SHOWN &&
      fold(
        "findings",
        count(findings.length - SHOWN, "more finding"),
        h("ul.notes", findings.slice(SHOWN)),
      ),
    notes.length > 0 &&
      fold(
        "notes",
        `${count(notes.length, "note")} on how to read this`,
        h(
          "ul.notes",
          notes.map((note) => h("li", note)),
        ),
      ),
  ];
}
