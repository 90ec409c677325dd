// One sandbox: its actions, its figures, and tabs for what is inside.

import { Actions } from "./actions.js";
import { call } from "./api.js";
import { Desktop } from "./desktop.js";
import { arrange, badge, el, fill, heading, redraw } from "./dom.js";
import { FileBrowser } from "./files.js";
import { sandboxName, shortId } from "./format.js";
import { Notebook } from "./notebook.js";
import { Overview } from "./overview.js";
import { poll } from "./poll.js";
import { ProcessList } from "./processes.js";
import { Related } from "./related.js";
import { Tabs } from "./tabs.js";
import { Terminal } from "./terminal.js";

const REFRESH_MS = 2000;

// A view is made once, so what a person has typed or chosen in it lasts. Its `start` is called with
// the sandbox's details whenever it comes into view or the state changes, and with a signal that
// ends that. Only the notebook can be read without waking a sandbox, and looking must change nothing.
const TABS = [
  { label: "Notebook", View: Notebook, suitsSleepers: true },
  { label: "Desktop", View: Desktop, needsDesktop: true },
  { label: "Terminal", View: Terminal },
  { label: "Files", View: FileBrowser },
  { label: "Processes", View: ProcessList },
];

export function sandboxPage(id, tabName, signal) {
  return new SandboxPage(id, tabName, signal).element;
}

class SandboxPage {
  #info;
  #tabName;
  #tabs;
  #views = new Map();
  #viewWork = new AbortController();
  #shownFor;
  #actions;
  #related;
  #overview = new Overview();

  #name;
  #badges = el("span.bar.grow");
  #content = el("div", { role: "tabpanel" });
  #asleep = el("p.card.empty");
  #body = el("div.sandbox", {}, el("p.card.empty", {}, "Loading…"));

  constructor(id, tabName, signal) {
    this.#tabName = tabName;
    this.#name = heading(shortId(id));
    const refreshNow = poll((request) => this.#refresh(id, request), REFRESH_MS, signal);
    this.#related = new Related(signal);
    this.#actions = new Actions(() => refreshNow().then(() => this.#related.refresh()));
    this.#actions.element.hidden = true;
    const title = el("div.bar", {}, this.#name, this.#badges, this.#actions.element);
    this.element = el(
      "div.stack",
      {},
      el("a.back", { href: "#/" }, "← All sandboxes"),
      el("div.sandbox-title", {}, title, el("code.muted", {}, id)),
      this.#body,
    );
    signal.addEventListener("abort", () => this.#viewWork.abort());
  }

  async #refresh(id, signal) {
    try {
      this.#info = await call("GET", `/sandboxes/${id}`, { signal });
    } catch (error) {
      if (error.status !== 404) throw error;
      return this.#showGone();
    }
    const info = this.#info;
    document.title = `${sandboxName(info)} · cellbridge`;
    fill(this.#name, sandboxName(info));
    fill(this.#badges, badge(info.lifecycleState), badge("isolation", info.isolation));
    this.#actions.update(info);
    this.#actions.element.hidden = false;
    redraw(this.#body, "found", () => this.#layOut());
    this.#showTab();
    this.#related.update(info);
    this.#overview.update(info, await call("GET", `/sandboxes/${id}/metrics`, { signal }));
  }

  #offeredTabs() {
    return TABS.filter(({ needsDesktop }) => !needsDesktop || this.#info.desktop);
  }

  #layOut() {
    const labels = this.#offeredTabs().map(({ label }) => label);
    this.#tabs = new Tabs(labels, (label) => {
      this.#tabName = label.toLowerCase();
      history.replaceState(null, "", `#/sandboxes/${this.#info.sandboxID}/${this.#tabName}`);
      this.#showTab();
    });
    return [
      el("div.stack", {}, this.#tabs.element, this.#content),
      el("aside.stack", {}, ...this.#overview.elements, ...this.#related.elements),
    ];
  }

  #showTab() {
    const { sandboxID, lifecycleState, stateSince } = this.#info;
    const tab =
      this.#offeredTabs().find(({ label }) => label.toLowerCase() === this.#tabName) ?? TABS[0];
    const situation = `${tab.label} ${lifecycleState} ${stateSince}`;
    if (this.#shownFor === situation) return;
    this.#shownFor = situation;
    this.#viewWork.abort();
    this.#viewWork = new AbortController();

    const canLook = lifecycleState === "running" || tab.suitsSleepers;
    if (canLook && !this.#views.has(tab)) this.#views.set(tab, new tab.View(sandboxID));
    const shown = canLook ? this.#views.get(tab).element : this.#asleep;
    // The others are only hidden, since a frame that leaves the page forgets what it showed.
    const all = [this.#asleep, ...[...this.#views.values()].map(({ element }) => element)];
    for (const element of all) element.hidden = element !== shown;
    arrange(this.#content, all);
    this.#asleep.textContent = `This sandbox is ${lifecycleState}. Resume it to look in.`;
    this.#content.ariaLabel = tab.label;
    this.#tabs.mark(tab.label);
    if (canLook) this.#views.get(tab).start(this.#info, this.#viewWork.signal);
  }

  #showGone() {
    this.#viewWork.abort();
    this.#related.update(null);
    this.#shownFor = undefined;
    this.#actions.element.hidden = true;
    fill(this.#badges);
    redraw(this.#body, "gone", () => [
      el("p.card.empty", {}, "This sandbox does not exist any more."),
    ]);
  }
}
