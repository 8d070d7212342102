// The address is the view's whole state, so a link restores it.

import { address } from "./api.js";

export function go(url) {
  if (new URL(url, location).href !== location.href) history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The address's parameters: all, or those named. Each is a list of its values. */
export function parameters(...names) {
  const query = new URLSearchParams(location.search);
  const given = [...query.keys()].filter((name) => !names.length || names.includes(name));
  return Object.fromEntries(given.map((name) => [name, query.getAll(name)]));
}

export const parameter = (name) => new URLSearchParams(location.search).get(name);

export function remember(changed) {
  history.replaceState(null, "", address(location.pathname, { ...parameters(), ...changed }));
}
