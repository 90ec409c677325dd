// Buttons, dialogs and notices.

import { el } from "./dom.js";

const NOTICE_MS = 8000;

/** Shows a card in the corner until it is removed. */
export function pin(...content) {
  const notice = el("div.card", {}, ...content);
  document.getElementById("notices").append(notice);
  return notice;
}

export function notify(content, { failed = false } = {}) {
  const notice = pin(content);
  notice.classList.toggle("danger", failed);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

export function report(error) {
  if (error.name !== "AbortError") notify(error.message, { failed: true });
}

/** Unlike `disabled`, this lets a button keep the focus. */
export function setUsable(element, isUsable) {
  element.isUsable = isUsable;
  element.ariaDisabled = isUsable && !element.isBusy ? null : "true";
}

/** A button that runs `action` once at a time, also if double-clicked, and reports its failure. */
export function button(label, action, classes = "") {
  const element = el(`button${classes}`, { type: "button", isUsable: true }, label);
  function setBusy(isBusy) {
    element.isBusy = isBusy;
    setUsable(element, element.isUsable);
  }
  element.onclick = async ({ detail: clicks }) => {
    if (element.ariaDisabled || clicks > 1) return;
    setBusy(true);
    try {
      await action();
    } catch (error) {
      report(error);
    } finally {
      setBusy(false);
    }
  };
  // Enter clicks again for as long as it is held.
  element.onkeydown = ({ repeat, key }) => !(repeat && key === "Enter");
  return element;
}

/** For an `area` that takes every key, Tab too: Shift+Esc moves the focus from there to `next`. */
export function letFocusOut(area, next) {
  function leave(event) {
    if (event.key !== "Escape" || !event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    next.focus();
  }
  area.addEventListener("keydown", leave, { capture: true });
}

export function field(label, properties, tag = "input", ...options) {
  return el("label", {}, label, el(tag, properties, ...options));
}

/** Shows `content` above the page. The dialog goes when it is closed. */
export function show(...content) {
  const dialog = el("dialog.card", {}, ...content);
  dialog.ariaLabel = dialog.querySelector("h2").textContent;
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Shows a form, and gives its named values to `act`. If that fails the form stays, with the error.
 * Resolves to what `act` gave, or to null if the form is dismissed.
 */
export function ask({ title, verb, style = ".primary", act = () => true }, ...content) {
  const { promise, resolve } = Promise.withResolvers();
  const problem = el("p.danger", { role: "alert" });
  const accept = button(verb, submit, style);
  const cancel = button("Cancel", () => dialog.close());
  // Enter in a field clicks the form's submit button.
  accept.type = "submit";
  const buttons = el("div.bar", {}, cancel, accept);
  const form = el("form.form", { onsubmit: () => false }, el("h2", {}, title), ...content);
  form.append(problem, buttons);
  const dialog = show(form);
  dialog.addEventListener("close", () => resolve(null));

  async function submit() {
    if (!form.reportValidity()) return;
    problem.textContent = "";
    try {
      resolve(await act(Object.fromEntries(new FormData(form))));
      dialog.close();
    } catch (error) {
      if (!dialog.open) throw error;
      problem.textContent = error.message;
    }
  }
  return promise;
}

/** Asks before `act`, which cannot be undone. */
export function confirm(verb, subject, consequence, act) {
  return ask(
    { title: `${verb} ${subject}?`, verb, style: ".danger", act },
    el("p", {}, consequence),
  );
}
