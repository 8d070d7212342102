// What an experiment's page asks of the comparison.

import { h } from "../dom.js";
import { words } from "../format.js";
import { parameters, remember } from "../navigation.js";
import { choice, entry } from "./controls.js";
import { swatch } from "./widgets.js";

const ASKED = [
  "baseline",
  "metric",
  "epoch",
  "last",
  "area",
  "reach",
  "best_epoch",
  "best_rate",
  "margin",
  "gap",
];

export const question = () => parameters(...ASKED);

export function questionControls(experiment, update) {
  const validates = [experiment.grid.recipe.validation_size].flat().some(Boolean);
  const stored = experiment.question;
  const scored = ["test", ...(validates ? ["validation"] : [])];
  const splits = [...scored.map((split) => `averaged_${split}`), ...scored, "train"];
  const metrics = splits.flatMap((split) => [`${split}_accuracy`, `${split}_loss`]);
  const whole = (min, placeholder) => ({ type: "number", min, max: 1000, placeholder });
  const fraction = (placeholder) => ({ type: "number", min: 0, step: "any", placeholder });
  const flag = (label, name) =>
    choice(
      label,
      name,
      [
        [stored[name] ? "false" : "", "No"],
        ["true", "Yes"],
      ],
      update,
      stored[name] ?? "",
    );
  const others = h(
    "div.controls",
    entry("Mean of last epochs", "last", update, whole(1, stored.last ?? 1)),
    flag("Area under the curve", "area"),
    entry("Epochs to reach accuracy", "reach", update, fraction(stored.reach ?? "as in 0.5")),
    entry("Equivalence margin", "margin", update, fraction(stored.margin ?? "as in 0.01")),
    validates && [flag("At the best epoch", "best_epoch"), flag("At the best rate", "best_rate")],
  );
  others.hidden = !ASKED.slice(3).some((name) => name in question());
  const toggle = ({ target }) => (target.ariaExpanded = !(others.hidden = !others.hidden));
  const usual = h(
    "div.controls",
    choice("Baseline", "baseline", experiment.labels, update, experiment.baseline),
    choice(
      "Metric",
      "metric",
      metrics.map((name) => [name, words(name)]),
      update,
      stored.metric,
    ),
    entry("Epoch", "epoch", update, whole(0, stored.epoch ?? "last")),
    h("button", { onclick: toggle, ariaExpanded: !others.hidden }, "More"),
  );
  return [usual, others];
}

/** A switch for each arm, since one far-off arm can flatten the others in a figure. */
export function armSwitches(colours, update) {
  const shown = parameters("arm").arm ?? [...colours.keys()];
  const boxes = [...colours.keys()].map((value) =>
    h("input", { type: "checkbox", value, checked: shown.includes(value), onchange }),
  );

  function onchange({ target }) {
    if (!boxes.some((box) => box.checked)) target.checked = true;
    const checked = boxes.filter((box) => box.checked).map((box) => box.value);
    remember({ arm: checked.length < boxes.length ? checked : null });
    update();
  }

  const chips = boxes.map((box) => h("label.chip", box, swatch(colours.get(box.value)), box.value));
  return h("div.chips", { role: "group", ariaLabel: "Arms shown" }, chips);
}
