// Keeping a view up to date, and showing errors.

import { fill, h } from "./dom.js";

const banner = document.getElementById("banner");

export const isActive = ({ state }) => state === "queued" || state === "running";

export function report(error) {
  if (error.name === "AbortError") return;
  if (error.status === 401) return dispatchEvent(new CustomEvent("refused", { detail: error }));
  fill(banner, h("span", error.message), h("button", { onclick: clearError }, "Dismiss")).hidden = false;
}

export function clearError() {
  banner.hidden = true;
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Repeat `update` in a visible tab, through outages, until it returns false or the view is left. */
export async function poll(update, signal, milliseconds = 2000) {
  for (let failing = false; await pause(milliseconds), !signal.aborted;) {
    if (document.hidden) continue;
    try {
      const more = await update();
      if (failing) clearError();
      failing = false;
      if (more === false) return;
    } catch (error) {
      report(error);
      failing = true;
      if (error.status < 500 && error.status !== 429) return;
    }
  }
}
