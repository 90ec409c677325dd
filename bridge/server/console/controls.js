// Buttons, dialogs and notices.

import { el } from "./dom.js";

const NOTICE_MS = 8000;

export function notify(text, { failed = false } = {}) {
  const notice = el(failed ? "div.card.danger" : "div.card", {}, text);
  document.getElementById("notices").append(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

/** A button that is disabled while `action` runs, and reports its failure. */
export function button(label, action, classes = "") {
  const element = el(`button${classes}`, { type: "button" }, label);
  element.onclick = async () => {
    element.disabled = true;
    try {
      await action();
    } catch (error) {
      if (error.name !== "AbortError") notify(error.message, { failed: true });
    } finally {
      element.disabled = false;
    }
  };
  return element;
}

/** Shows a form. Resolves to its named values, or to null if it is dismissed. */
export function ask({ title, verb, style = ".primary" }, ...content) {
  const dialog = el("dialog.card");
  const cancel = button("Cancel", () => dialog.close());
  const buttons = el("div.bar", {}, cancel, el(`button${style}`, {}, verb));
  const form = el("form.form", {}, el("h2", {}, title), ...content, buttons);
  dialog.append(form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      resolve(Object.fromEntries(new FormData(form)));
      dialog.close();
    };
    dialog.onclose = () => {
      resolve(null);
      dialog.remove();
    };
  });
}
