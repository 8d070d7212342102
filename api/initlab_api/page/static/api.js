// Calls to the API. The token travels in a header, so streams and downloads use fetch too.

import { h } from "./dom.js";

const TOKEN = "initlab-token";

export const token = {
  get: () => localStorage.getItem(TOKEN),
  set: (value) => localStorage.setItem(TOKEN, value),
  forget: () => localStorage.removeItem(TOKEN),
};

class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** A list repeats its parameter; what is null or empty is left out. */
export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value]
      .flat()
      .filter((each) => (each ?? "") !== "")
      .map((each) => [name, each]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

async function request(url, options = {}) {
  const headers = { ...options.headers };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  const reply = await fetch(url, { ...options, headers }).catch((error) => {
    throw options.signal?.aborted ? error : new Problem(503, "The service cannot be reached.");
  });
  if (reply.ok) return reply;
  const ours = reply.headers.get("content-type") === "application/problem+json";
  throw new Problem(reply.status, ours ? (await reply.json()).detail : `Error ${reply.status}.`);
}

export async function get(path, parameters, signal) {
  return (await request(address(path, parameters), { signal })).json();
}

export async function post(url, body, headers = {}) {
  headers["Content-Type"] = "application/json";
  return (await request(url, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export async function download(path, parameters) {
  const reply = await request(address(path, parameters));
  const [, name] = reply.headers.get("content-disposition").match(/filename="(.*)"/);
  const href = URL.createObjectURL(await reply.blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Yields whenever a stream of server-sent events sends data. */
export async function* events(path, signal) {
  const reader = (await request(path, { signal })).body.getReader();
  while (!(await reader.read()).done) yield;
}
