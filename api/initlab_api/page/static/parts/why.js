// The figures by layer, which experiments and jobs share.

import { h } from "../dom.js";
import { words } from "../format.js";
import { parameters } from "../navigation.js";
import { choice, entry } from "./controls.js";
import { figure, updateAll } from "./figure.js";
import { sectionTitle } from "./widgets.js";

/** `more` names figures to end with. The element's `update()` renders them all again. */
export function why(path, index, { signal, options = () => ({}), more = [] }) {
  const own = () => ({ ...options(), ...parameters("group", "statistic", "layer_epoch") });
  const [signalByDepth, gradient, ...others] = ["signal", "gradient", ...more].map((name) =>
    figure(path, name, { signal, options: own }),
  );
  // A canvas, since a heat map has thousands of cells.
  const heatmap = figure(path, "heatmap", { signal, options: own, renderer: "canvas" });
  const update = () => updateAll([signalByDepth, gradient, heatmap, ...others]);
  const statistics = index.statistics.map((name) => [name, words(name)]);
  const title = sectionTitle(
    "Why: layer by layer",
    index.groups.length > 1 && choice("Group", "group", index.groups, update),
    entry("Depth at epoch", "layer_epoch", update, {
      type: "number",
      min: 0,
      max: 1000,
      placeholder: 0,
    }),
    choice("Heat map of", "statistic", statistics, update, "gradient_norm"),
  );
  return Object.assign(
    h("section.stack", title, h("div.pair", signalByDepth, gradient), heatmap, others),
    { update },
  );
}
