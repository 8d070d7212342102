// All analyses, and a form that starts one.

import { post } from "../api.js";
import { h } from "../dom.js";
import { sourceOf } from "../format.js";
import { report } from "../live.js";
import { go } from "../navigation.js";
import { labelled, select } from "../parts/controls.js";
import { JOB_COLUMNS } from "../parts/job-columns.js";
import { listing } from "../parts/listing.js";
import { pageTitle } from "../parts/widgets.js";

const EXAMPLES = { hub: "timm/resnet18.tv_in1k", torchvision: "alexnet", job: "1" };
const SOURCES = [
  ["hub", "Hugging Face"],
  ["torchvision", "torchvision"],
  ["job", "A job's final weights"],
];

const COLUMNS = [
  {
    title: "Analysis",
    cell: (each) =>
      h("a", { href: `/analyses/${each.id}` }, h("b", `#${each.id}`), " ", sourceOf(each)),
  },
  JOB_COLUMNS.name,
  JOB_COLUMNS.state,
  JOB_COLUMNS.owner,
  JOB_COLUMNS.created,
];

function form() {
  const name = h("input.wide", { required: true, placeholder: EXAMPLES.hub });
  const kind = select(SOURCES, "hub", {
    onchange: () => (name.placeholder = EXAMPLES[kind.value]),
  });

  function onsubmit(event) {
    event.preventDefault();
    const value = kind.value === "job" ? Number(name.value) : name.value.trim();
    post("/v1/analyses", { source: { [kind.value]: value } }).then(
      ({ id }) => go(`/analyses/${id}`),
      report,
    );
  }

  return h(
    "form.controls",
    { onsubmit },
    labelled("Source", kind),
    labelled("Name or id", name),
    h("button.primary", "Analyse"),
  );
}

export async function analyses({ me, signal }) {
  const empty = h(
    "p.empty",
    "No analyses yet. One describes a trained network's weights, and tests them for a power law.",
  );
  const list = await listing("/v1/analyses", "Analyses", COLUMNS, { signal, empty });
  return [pageTitle("Analyses"), h("section.stack", me.role !== "reader" && form(), list)];
}
