// All experiments, or how to start the first.

import { address, token } from "../api.js";
import { h } from "../dom.js";
import { count, networksOf } from "../format.js";
import { choice, entry } from "../parts/controls.js";
import { JOB_COLUMNS, stateCell } from "../parts/job-columns.js";
import { listing } from "../parts/listing.js";
import { curl, pageTitle, tags } from "../parts/widgets.js";

const FIRST = {
  name: "First look",
  networks: ["mlp"],
  initializers: ["he_normal", "nspl"],
  recipe: { epochs: 5 },
  dataset: { train_size: 5000, test_size: 1000 },
  seeds: 6,
};

const COLUMNS = [
  {
    title: "Experiment",
    kind: "prose",
    cell: ({ id, name, labels, tags: given }) => [
      h("a", { href: `/experiments/${id}` }, h("b", name || `Experiment ${id}`)),
      tags(given),
      h(
        "div.quiet",
        labels.slice(0, 6).join(" · "),
        labels.length > 6 && ` and ${labels.length - 6} more`,
      ),
    ],
  },
  { title: "Networks", cell: networksOf },
  { title: "State", cell: (each) => stateCell(each.state, each.progress.fraction) },
  {
    title: "Runs",
    cell: ({ progress }) => [
      `${progress.succeeded + progress.diverged} of ${progress.total}`,
      ["diverged", "failed"].map(
        (state) => progress[state] > 0 && h("div.warning", `${progress[state]} ${state}`),
      ),
    ],
  },
  JOB_COLUMNS.owner,
  JOB_COLUMNS.created,
];

function welcome() {
  const href = address("/experiments/new", { request: JSON.stringify(FIRST) });
  return h(
    "div.welcome",
    h("h2", "Does one initializer beat another?"),
    h(
      "p",
      "An experiment trains each initializer on the same seeds, and tells you which is better, by how much, and why.",
    ),
    h("a.button.primary", { href }, "Try NSPL against He normal"),
    h(
      "p.quiet",
      `That is ${count(FIRST.seeds * FIRST.initializers.length, "short run")} on part of CIFAR-10. From a shell:`,
    ),
    curl("/v1/experiments", FIRST, token.get()),
  );
}

export async function experiments({ me, signal }) {
  const list = await listing("/v1/experiments", "Experiments", COLUMNS, {
    signal,
    empty: welcome(),
  });
  const start =
    me.role !== "reader" && h("a.button.primary", { href: "/experiments/new" }, "New experiment");
  const filters = h(
    "div.controls.filters",
    choice(
      "State",
      "state",
      [["", "Any"], "queued", "running", "finished", "cancelled"],
      list.update,
    ),
    ["Name", "Owner", "Tag"].map((label) =>
      entry(label, label.toLowerCase(), list.update, { placeholder: "exactly" }),
    ),
  );
  return [pageTitle("Experiments", { actions: [start] }), h("section.stack", filters, list)];
}
