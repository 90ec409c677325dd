// A row of tabs, which is one stop for the Tab key. The arrow keys, Home and End move along it.

import { el } from "./dom.js";

const MOVES = {
  ArrowLeft: (position) => position - 1,
  ArrowRight: (position) => position + 1,
  Home: () => 0,
  End: () => -1,
};

export class Tabs {
  #buttons;

  constructor(labels, onChoice) {
    this.#buttons = labels.map((label) =>
      el("button.quiet", { type: "button", role: "tab", onclick: () => onChoice(label) }, label),
    );
    this.element = el("div.tabs", { role: "tablist" }, ...this.#buttons);
    this.element.onkeydown = (event) => {
      if (!MOVES[event.key] || event.altKey) return;
      event.preventDefault();
      const position = MOVES[event.key](this.#buttons.indexOf(event.target));
      const next = this.#buttons.at(position % this.#buttons.length);
      next.focus();
      next.click();
    };
  }

  mark(label) {
    for (const tab of this.#buttons) {
      tab.ariaSelected = tab.textContent === label;
      tab.tabIndex = tab.textContent === label ? 0 : -1;
    }
  }
}
