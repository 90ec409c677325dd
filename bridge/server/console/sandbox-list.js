// All sandboxes. However many there are, two requests fetch them and one page of rows is drawn.

import { createSandbox } from "./actions.js";
import { call } from "./api.js";
import { button } from "./controls.js";
import { arrange, el, table } from "./dom.js";
import { poll } from "./poll.js";
import { HEADINGS, SandboxRow } from "./sandbox-row.js";

const REFRESH_MS = 2000;
const PAGE_ROWS = 50;
const MOST_SANDBOXES = 10_000;
const SAMPLES_KEPT = 60;

export function sandboxList(signal) {
  return new SandboxList(signal).element;
}

class SandboxList {
  #sandboxes = [];
  #samples = new Map();
  #rows = new Map();
  #rowLimit = PAGE_ROWS;
  #refreshNow;

  #summary = el("span.muted.grow");
  #search = el("input.search", { type: "search", placeholder: "Search", ariaLabel: "Search" });
  #body = el("tbody");
  #table = table(HEADINGS, this.#body);
  #empty = el("p.empty", {}, "Loading…");
  #more = button("Show more", () => this.#showRows(this.#rowLimit + PAGE_ROWS));

  constructor(signal) {
    document.title = "Sandboxes · cellbridge";
    const create = button("New sandbox", createSandbox, ".primary");
    this.element = el(
      "div.stack",
      {},
      el("div.bar", {}, el("h1", {}, "Sandboxes"), this.#summary, this.#search, create),
      el("div.card.sandboxes", {}, this.#table, this.#empty),
      this.#more,
    );
    this.#table.hidden = this.#more.hidden = true;
    this.#search.oninput = () => this.#showRows(PAGE_ROWS);
    this.#refreshNow = poll(() => this.#refresh(signal), REFRESH_MS, signal);
  }

  async #refresh(signal) {
    const [sandboxes, metrics] = await Promise.all([
      call("GET", "/v2/sandboxes", { query: { limit: MOST_SANDBOXES }, signal }),
      call("GET", "/sandboxes/metrics", { signal }),
    ]);
    this.#sandboxes = sandboxes;
    this.#samples = new Map(
      Object.entries(metrics.sandboxes).map(([id, sample]) => [
        id,
        [...(this.#samples.get(id) ?? []), sample].slice(-SAMPLES_KEPT),
      ]),
    );
    this.#summary.textContent = summarize(sandboxes);
    this.#showRows(this.#rowLimit);
    await Promise.all([...this.#rows.values()].map((row) => row.fetchRunningCell(signal)));
  }

  #showRows(limit) {
    this.#rowLimit = limit;
    const words = this.#search.value.toLowerCase().split(/\s+/);
    const found = this.#sandboxes.filter((info) => matches(info, words));
    const rows = new Map();
    for (const info of found.slice(0, limit)) {
      const row = this.#rows.get(info.sandboxID) ?? new SandboxRow(info, this.#refreshNow);
      row.update(info, this.#samples.get(info.sandboxID) ?? []);
      rows.set(info.sandboxID, row);
    }
    this.#rows = rows;
    arrange(
      this.#body,
      [...rows.values()].map((row) => row.element),
    );
    this.#table.hidden = found.length === 0;
    this.#empty.hidden = found.length > 0;
    this.#empty.textContent = this.#sandboxes.length ? "No sandbox matches." : "No sandboxes yet.";
    this.#more.hidden = found.length <= limit;
    this.#more.textContent = `Show more (${found.length - limit} left)`;
  }
}

function matches(info, words) {
  const pairs = Object.entries(info.metadata ?? {}).map((pair) => pair.join("="));
  const fields = [info.sandboxID, info.templateID, info.lifecycleState, ...pairs];
  const text = fields.join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

function summarize(sandboxes) {
  const byState = Object.groupBy(sandboxes, (info) => info.lifecycleState);
  return ["running", "paused", "hibernated"]
    .filter((state) => byState[state])
    .map((state) => `${byState[state].length} ${state}`)
    .join(" · ");
}
