// All sandboxes. However many there are, two requests fetch them and one page of rows is drawn.

import { createSandbox } from "./actions.js";
import { call } from "./api.js";
import { button } from "./controls.js";
import { arrange, el, heading, table } from "./dom.js";
import { poll } from "./poll.js";
import { HEADINGS, labels, SandboxRow } from "./sandbox-row.js";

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
  #isPointedAt = false;
  #refreshNow;

  #summary = el("span.muted.grow.summary");
  #search = el("input.search", { type: "search", placeholder: "Search", ariaLabel: "Search" });
  #body = el("tbody");
  #table = table(HEADINGS, this.#body);
  #empty = el("p.empty", {}, "Loading…");
  #more = button("Show more", () => this.#showRows(this.#rowLimit + PAGE_ROWS));

  constructor(signal) {
    const create = button("New sandbox", () => createSandbox(), ".primary");
    this.element = el(
      "div.stack",
      {},
      el("div.bar", {}, heading("Sandboxes"), this.#summary, this.#search, create),
      el("div.card.sandboxes", {}, this.#table, this.#empty),
      this.#more,
    );
    this.#table.hidden = this.#more.hidden = true;
    this.#search.oninput = () => this.#showRows(PAGE_ROWS, { afresh: true });
    this.#table.onpointerover = ({ pointerType }) => {
      this.#isPointedAt = pointerType !== "touch";
    };
    this.#table.onpointerleave = () => {
      this.#isPointedAt = false;
    };
    this.#refreshNow = poll((request) => this.#refresh(request), REFRESH_MS, signal);
  }

  async #refresh(signal) {
    this.#sandboxes = await call("GET", "/v2/sandboxes", {
      query: { limit: MOST_SANDBOXES },
      signal,
    });
    this.#summary.textContent = summarize(this.#sandboxes);
    this.#showRows(this.#rowLimit);
    await this.#measure(signal);
    this.#showRows(this.#rowLimit);
    // One at a time, to leave the browser's other connections free.
    for (const row of this.#rows.values()) await row.fetchRunningCell(signal);
  }

  /** Measuring costs the bridge a call to each sandbox, so only those in view are, if they are few. */
  async #measure(signal) {
    const ids = [...this.#rows.keys()];
    const query = { sandbox_ids: ids.length <= 2 * PAGE_ROWS ? ids.join() : undefined };
    const { sandboxes } = await call("GET", "/sandboxes/metrics", { query, signal });
    this.#samples = new Map(
      Object.entries(sandboxes).map(([id, sample]) => [
        id,
        [...(this.#samples.get(id) ?? []), sample].slice(-SAMPLES_KEPT),
      ]),
    );
  }

  /** No row moves under the pointer or the focus: new ones go last, and dead ones stay. */
  #inPresentOrder(found) {
    const all = new Map(this.#sandboxes.map((info) => [info.sandboxID, info]));
    const present = [...this.#rows].map(
      ([id, row]) => all.get(id) ?? { ...row.info, lifecycleState: "killed" },
    );
    return [...present, ...found.filter(({ sandboxID }) => !this.#rows.has(sandboxID))];
  }

  #showRows(limit, { afresh = false } = {}) {
    this.#rowLimit = limit;
    const words = searchable(this.#search.value).split(/\s+/);
    const found = this.#sandboxes.filter((info) => matches(info, words));
    const isInUse = this.#isPointedAt || this.#body.querySelector(":focus-visible");
    const listed = isInUse && !afresh ? this.#inPresentOrder(found) : found;
    const rows = new Map();
    for (const info of listed.slice(0, limit)) {
      const row = this.#rows.get(info.sandboxID) ?? new SandboxRow(info, this.#refreshNow);
      row.update(info, this.#samples.get(info.sandboxID) ?? []);
      rows.set(info.sandboxID, row);
    }
    this.#rows = rows;
    arrange(
      this.#body,
      [...rows.values()].map((row) => row.element),
    );
    this.#table.hidden = listed.length === 0;
    this.#empty.hidden = listed.length > 0;
    this.#empty.textContent = this.#sandboxes.length ? "No sandbox matches." : "No sandboxes yet.";
    this.#more.hidden = listed.length <= limit;
    this.#more.textContent = `Show more (${listed.length - limit} left)`;
  }
}

/** So that "team: search" and "…1f0c", as a row shows them, find what "team=search" and "1f0c" do. */
function searchable(text) {
  return text
    .toLowerCase()
    .replace(/…|\.\.\./g, "")
    .replace(/:\s*/g, "=");
}

function matches(info, words) {
  const { sandboxID, templateID, lifecycleState, isolation, metadata } = info;
  const name = metadata?.name ? `name: ${metadata.name}` : "";
  const fields = [sandboxID, templateID, lifecycleState, isolation, name, ...labels(info)];
  const text = searchable(fields.join(" "));
  return words.every((word) => text.includes(word));
}

function summarize(sandboxes) {
  const byState = Object.groupBy(sandboxes, (info) => info.lifecycleState);
  return ["running", "paused", "hibernated"]
    .filter((state) => byState[state])
    .map((state) => `${byState[state].length} ${state}`)
    .join(" · ");
}
