// Asks for the API key, and keeps it once the bridge has accepted it.

import { key, request } from "./api.js";
import { el } from "./dom.js";

export function signIn(onSignedIn) {
  const input = el("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
  });
  const problem = el("p.danger", { role: "alert", hidden: true });

  async function onsubmit(event) {
    event.preventDefault();
    const apiKey = input.value.trim();
    try {
      await request("GET", "/v2/sandboxes", { query: { limit: 1 }, apiKey });
      key.set(apiKey);
      onSignedIn();
    } catch (error) {
      problem.textContent = error.status === 401 ? "That is not this bridge's key." : error.message;
      problem.hidden = false;
    }
  }

  const hint = el(
    "p.muted",
    {},
    "The key is ",
    el("code", {}, "CELLBRIDGE_API_KEY"),
    ", or else the file ",
    el("code", {}, "api-key"),
    " in the bridge's state folder.",
  );
  return el(
    "form.card.form.sign-in",
    { onsubmit },
    el("h1", {}, "Sign in"),
    hint,
    el("label", {}, "API key", input),
    problem,
    el("button.primary", {}, "Sign in"),
  );
}
