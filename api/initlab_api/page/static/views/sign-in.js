// Asks for a token, and then shows the view that the address names.

import { token } from "../api.js";
import { h } from "../dom.js";
import { labelled } from "../parts/controls.js";

export function signIn(reason, then) {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: " *[!-~]+ *",
    autocomplete: "off",
  });

  function onsubmit(event) {
    event.preventDefault();
    token.set(input.value.trim());
    then();
  }

  return h(
    "form.card.notice",
    { onsubmit },
    h("h1", "Sign in"),
    h(
      "p",
      "This service needs a token. Whoever runs it makes one with ",
      h("code", "initlab token create NAME"),
      ".",
    ),
    labelled("Token", input),
    reason && h("p.error", { role: "alert" }, reason),
    h("button.primary", "Sign in"),
    h("p.quiet", "The token stays in this browser until you sign out."),
  );
}
