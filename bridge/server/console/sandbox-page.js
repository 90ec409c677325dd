// One sandbox: its actions, its figures, and tabs for what is inside.

import { actionButtons } from "./actions.js";
import { call } from "./api.js";
import { button } from "./controls.js";
import { badge, el, redraw } from "./dom.js";
import { fileBrowser } from "./files.js";
import { shortId } from "./format.js";
import { notebook } from "./notebook.js";
import { Overview } from "./overview.js";
import { poll } from "./poll.js";
import { processList } from "./processes.js";

const REFRESH_MS = 2000;

// Asking more of a sandbox than its state allows would wake it, and looking must change nothing.
const TABS = [
  { label: "Notebook", view: notebook, states: ["running", "paused"] },
  { label: "Files", view: fileBrowser, states: ["running"] },
  { label: "Processes", view: processList, states: ["running"] },
];

export function sandboxPage(id, signal) {
  return new SandboxPage(id, signal).element;
}

class SandboxPage {
  #tab = TABS[0];
  #tabWork = new AbortController();
  #info;
  #refreshNow;

  #state = el("span.grow");
  #actions = el("div.bar");
  #tabs = TABS.map((tab) => button(tab.label, () => this.#showTab(tab), ".quiet"));
  #content = el("div", { role: "tabpanel" });
  #overview = new Overview();

  constructor(id, signal) {
    document.title = `${shortId(id)} · cellbridge`;
    for (const tab of this.#tabs) tab.role = "tab";
    const tabs = el("div.tabs", { role: "tablist" }, ...this.#tabs);
    this.element = el(
      "div.stack",
      {},
      el("a", { href: "#/" }, "← All sandboxes"),
      el("div.bar", {}, el("h1.sandbox-title", {}, id), this.#state, this.#actions),
      el("div.sandbox", {}, el("div.stack", {}, tabs, this.#content), this.#overview.element),
    );
    signal.addEventListener("abort", () => this.#tabWork.abort());
    this.#refreshNow = poll(() => this.#refresh(id, signal), REFRESH_MS, signal);
  }

  async #refresh(id, signal) {
    try {
      this.#info = await call("GET", `/sandboxes/${id}`, { signal });
    } catch (error) {
      if (error.status !== 404) throw error;
      return this.#showGone();
    }
    const state = this.#info.lifecycleState;
    redraw(this.#state, state, () => [badge(state)]);
    redraw(this.#actions, state, () => actionButtons(this.#info, this.#refreshNow));
    this.#showTab(this.#tab);
    this.#overview.update(this.#info, await call("GET", `/sandboxes/${id}/metrics`, { signal }));
  }

  #showTab(tab) {
    this.#tab = tab;
    if (!this.#info) return;
    this.#tabs.forEach((element, index) => {
      element.ariaSelected = TABS[index] === tab;
    });
    const { sandboxID, lifecycleState } = this.#info;
    redraw(this.#content, `${tab.label} ${lifecycleState}`, () => {
      this.#tabWork.abort();
      this.#tabWork = new AbortController();
      if (!tab.states.includes(lifecycleState)) {
        return [el("p.card.empty", {}, `This sandbox is ${lifecycleState}. Resume it to look in.`)];
      }
      return [tab.view({ sandbox: sandboxID, signal: this.#tabWork.signal }, lifecycleState)];
    });
  }

  #showGone() {
    this.#tabWork.abort();
    redraw(this.element, "gone", () => [
      this.element.firstChild,
      el("p.card.empty", {}, "This sandbox does not exist any more."),
    ]);
  }
}
