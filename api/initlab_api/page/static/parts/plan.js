// A request's dry run, and the button that starts what the dry run has shown.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { duration } from "../format.js";
import { report } from "../live.js";
import { go } from "../navigation.js";
import { facts } from "./widgets.js";

/** `crypto.randomUUID` exists only under HTTPS and on localhost. */
const freshKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function describe(plan) {
  const range = (field, write = String) =>
    [...new Set([plan[field], plan[`max_${field}`]].map(write))].join(" to ");
  const known = plan.max_estimated_seconds !== null;
  const time = known ? `${range("estimated_seconds", duration)}, roughly` : "unknown";
  return [
    h("p.large", plan.max_job_count > 1 ? `${range("job_count")} runs` : "1 run"),
    facts({
      new: range("new_count"),
      reused: plan.reused_count,
      time: plan.max_new_count ? time : null,
      device: `${plan.device}, ${plan.precision}`,
    }),
    h(
      "p",
      plan.labels.map((label) => h("span.tag", label)),
    ),
    h("p.quiet", plan.estimate_basis),
  ];
}

/** `read` gives the request. Call the element's `update()` on a change, and `start()` on submit. */
export function planCard(read, signal) {
  const body = h("div.plan", { ariaLive: "polite" });
  const button = h("button.primary", { disabled: true }, "Start the experiment");
  const element = h("aside.card", h("h2", "Dry run"), body, button);
  let timer, planned;

  async function dryRun(request) {
    const asked = timer;
    const outcome = await post("/v1/experiments?dry_run=true", request).catch((error) => error);
    if (asked !== timer) return;
    button.disabled = outcome instanceof Error;
    fill(body, button.disabled ? h("p.error", outcome.message) : describe(outcome)).ariaBusy = null;
    planned = { request, key: freshKey() };
  }

  element.update = () => {
    clearTimeout(timer);
    body.ariaBusy = button.disabled = true;
    timer = setTimeout(() => signal.aborted || dryRun(read()), 300);
  };
  // The idempotency key makes a second click return the same experiment.
  element.start = () =>
    post("/v1/experiments", planned.request, { "Idempotency-Key": planned.key }).then(
      ({ id }) => go(`/experiments/${id}`),
      report,
    );
  element.update();
  return element;
}
