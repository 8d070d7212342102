// Which view an address shows.

import { get, token } from "./api.js";
import { fill, h } from "./dom.js";
import { clearError } from "./live.js";
import { go } from "./navigation.js";
import { analyses } from "./views/analyses.js";
import { analysis } from "./views/analysis.js";
import { experiment } from "./views/experiment.js";
import { experiments } from "./views/experiments.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { newExperiment } from "./views/new-experiment.js";
import { signIn } from "./views/sign-in.js";
import { workers } from "./views/workers.js";

// A view takes {id, me, signal} and gives its elements. The signal aborts when the view is left.
const VIEWS = {
  experiments,
  "experiments/new": newExperiment,
  "experiments/id": experiment,
  jobs,
  "jobs/id": job,
  analyses,
  "analyses/id": analysis,
  workers,
};

const main = document.querySelector("main");
let leaving, me;

async function show() {
  const { signal } = leave();
  const [section, id] = (location.pathname.slice(1) || "experiments").split("/");
  const view = VIEWS[[section, id?.replace(/^\d+$/, "id")].filter(Boolean).join("/")];
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.pathname === `/${section}` ? "page" : null;
  }
  try {
    me ??= await get("/v1/me", {}, signal);
    showAccount();
    const content = await view({ id, me, signal });
    if (!signal.aborted) present(content);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) refuse(error);
    else present(failure(error));
  }
}

function leave() {
  leaving?.abort();
  clearError();
  return (leaving = new AbortController());
}

function present(content) {
  main.focus({ preventScroll: true });
  fill(main, content);
  scrollTo(0, 0);
  document.title = `${main.querySelector("h1").textContent} · initlab`;
}

function failure(error) {
  const title = error.status === 404 ? "Not found" : "This cannot be shown";
  const home = h("a.button", { href: "/" }, "All experiments");
  return h("section.card.notice", h("h1", title), h("p", error.message), home);
}

function refuse(error) {
  leave();
  const reason = token.get() && error.message;
  token.forget();
  me = undefined;
  showAccount();
  present(signIn(reason, show));
}

function showAccount() {
  const signOut = () => (token.forget(), location.reload());
  const parts = me &&
    token.get() && [h("span", me.owner), h("button", { onclick: signOut }, "Sign out")];
  fill(document.getElementById("account"), parts);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const elsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || link.target || elsewhere) return;
  event.preventDefault();
  if (link.hash) main.focus();
  else go(link.href);
});
addEventListener("popstate", show);
addEventListener("refused", (event) => refuse(event.detail));

show();
