// Asks for the API key, and keeps it once the bridge has accepted it.

import { call, session } from "./api.js";
import { el } from "./dom.js";

export function signIn(onSignedIn) {
  const input = el("input", {
    type: "password",
    required: true,
    autocomplete: "off",
  });
  const problem = el("p.danger", { role: "alert", hidden: true });

  async function onsubmit(event) {
    event.preventDefault();
    const apiKey = input.value.trim();
    try {
      session.set({ ...(await call("GET", "/whoami", { apiKey })), apiKey });
      onSignedIn();
    } catch (error) {
      problem.textContent = error.status === 401 ? "That is not this bridge's key." : error.message;
      problem.hidden = false;
    }
  }

  queueMicrotask(() => input.focus());
  const hint = el(
    "p.muted",
    {},
    "Use your team's key. The operator's is ",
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
