// A sandbox's cells as they run, whoever runs them, and a box to add one.

import { call, request } from "./api.js";
import { Cell } from "./cell.js";
import { Composer } from "./composer.js";
import { button, confirm, setUsable } from "./controls.js";
import { arrange, el, redraw } from "./dom.js";
import { counted } from "./format.js";
import { poll } from "./poll.js";
import { download } from "./transfers.js";

const REFRESH_MS = 700;
/** Nothing changes in a hibernated sandbox, and each look starts a process. */
const HIBERNATED_REFRESH_MS = 30_000;
const PAGE_CELLS = 20;
const MOST_CELLS = 1000;
const MOST_QUEUED = 100;
const FOLLOW_MARGIN_PX = 80;

export class Notebook {
  #sandbox;
  #info;
  #shown;
  #contexts = [];
  #cells = new Map();
  #cellLimit = PAGE_CELLS;
  #refreshNow;
  #composer;

  #picker = el("select", { ariaLabel: "Context" });
  #onlyChosen = el("input", { type: "checkbox", onchange: () => this.#show(PAGE_CELLS) });
  #filter = el("label.check", { hidden: true }, this.#onlyChosen, "Only its cells");
  #restart = button("Restart", () => this.#restartContext(this.#picker.value));
  #export = button("Export .ipynb", () => this.#exportContext(this.#picker.value));
  #earlier = button("Show earlier cells", () => this.#show(this.#cellLimit + PAGE_CELLS));
  #list = el("div.stack");
  #queueLength = el("summary");
  #queued = el("div.stack");
  #queue = el("details.queue", { hidden: true }, this.#queueLength, this.#queued);
  #empty = el("p.card.empty", {}, "Loading…");

  constructor(sandbox) {
    this.#sandbox = sandbox;
    this.#composer = new Composer(sandbox, () => this.#refreshNow());
    this.#earlier.hidden = true;
    this.#picker.onchange = () => {
      this.#composer.aimAt(this.#contexts[this.#picker.selectedIndex]);
      if (this.#onlyChosen.checked) this.#show(PAGE_CELLS);
    };
    this.element = el(
      "div.stack",
      {},
      el("div.bar", {}, this.#picker, this.#filter, el("span.grow"), this.#restart, this.#export),
      this.#earlier,
      this.#list,
      this.#empty,
      this.#queue,
      this.#composer.element,
    );
    followGrowth(this.#list, this.#composer.element);
  }

  start(info, signal) {
    this.#info = info;
    this.#shown = signal;
    this.#composer.setState(info.lifecycleState);
    const intervalMs = info.lifecycleState === "hibernated" ? HIBERNATED_REFRESH_MS : REFRESH_MS;
    this.#refreshNow = poll((request) => this.#refresh(request), intervalMs, signal);
  }

  #show(cellLimit) {
    this.#cellLimit = Math.min(cellLimit, MOST_CELLS);
    return this.#refreshNow();
  }

  /** What runs is always listed, whichever its context and however many cells came after it. */
  async #listExecutions(signal) {
    const list = (query) => call("GET", "/executions", { sandbox: this.#sandbox, query, signal });
    const context_id = this.#onlyChosen.checked ? this.#picker.value : undefined;
    const past = { context_id, limit: this.#cellLimit };
    if (!this.#contexts.some(({ state }) => state === "busy")) {
      const newest = await list(past);
      if (!newest.some(({ state }) => state === "queued")) return newest;
    }
    // In the order of a cell's life, so that one which moves on meanwhile is not missed.
    const queued = await list({ state: "queued", limit: MOST_QUEUED });
    const running = await list({ state: "running" });
    const ended = await list({ ...past, state: "ended" });
    const latest = new Map([...queued, ...running, ...ended].map((row) => [row.id, row]));
    return [...ended, ...running, ...queued].filter((row) => latest.get(row.id) === row);
  }

  async #refresh(signal) {
    this.#contexts = await call("GET", "/contexts", { sandbox: this.#sandbox, signal });
    const executions = await this.#listExecutions(signal);
    this.#showContexts(executions.at(-1)?.context_id);

    const surroundings = {
      info: this.#info,
      signal: this.#shown,
      isMixed: executions.some(({ context_id }) => context_id !== this.#picker.value),
    };
    const cells = new Map();
    // Newest first, so that those nearest the box load first.
    for (const execution of executions.toReversed()) {
      const cell = this.#cells.get(execution.id) ?? this.#newCell(execution);
      cell.update(execution, surroundings);
      cells.set(execution.id, cell);
    }
    for (const [id, cell] of this.#cells) if (!cells.has(id)) cell.close();
    this.#cells = cells;

    const { begun = [], queued = [] } = Object.groupBy(executions, ({ state }) =>
      state === "queued" ? "queued" : "begun",
    );
    const elementOf = ({ id }) => cells.get(id).element;
    arrange(this.#list, begun.map(elementOf));
    arrange(this.#queued, queued.map(elementOf));
    const atLeast = queued.length === MOST_QUEUED ? "At least " : "";
    this.#queueLength.textContent = `${atLeast}${counted(queued.length, "cell")} waiting`;
    this.#queue.hidden = queued.length === 0;
    this.#empty.textContent = "No cells have run yet.";
    this.#empty.hidden = cells.size > 0;
    this.#earlier.hidden = begun.length < this.#cellLimit || this.#cellLimit === MOST_CELLS;
  }

  #newCell(execution) {
    const id = execution.context_id;
    return new Cell(execution, {
      interrupt: () => this.#tell(id, "interrupt"),
      restart: () => this.#restartContext(id),
    });
  }

  /** The choice is made once. After that, only the person or a deletion changes it. */
  #showContexts(latestId) {
    const find = (wanted) => this.#contexts.find(({ id }) => id === wanted);
    const chosen = find(this.#composer.contextId) ?? find(latestId) ?? this.#contexts[0];
    redraw(this.#picker, this.#contexts.map(({ id }) => id).join(), () =>
      this.#contexts.map(({ id, language }) =>
        el("option", { value: id, selected: id === chosen.id }, `${language} · ${id.slice(0, 8)}`),
      ),
    );
    this.#composer.aimAt(chosen);
    this.#picker.hidden = !chosen;
    this.#filter.hidden = this.#contexts.length < 2;
    setUsable(this.#export, Boolean(chosen));
    setUsable(this.#restart, Boolean(chosen) && this.#info.lifecycleState === "running");
  }

  async #tell(id, action) {
    await request("POST", `/contexts/${id}/${action}`, { sandbox: this.#sandbox });
    this.#refreshNow();
  }

  #restartContext(id) {
    const consequence = "Its running cell is ended, and its variables are lost. Files stay.";
    return confirm("Restart", `context ${id.slice(0, 8)}`, consequence, () =>
      this.#tell(id, "restart"),
    );
  }

  #exportContext(id) {
    return download(`${id}.ipynb`, `/contexts/${id}/notebook`, { sandbox: this.#sandbox });
  }
}

/** Keeps `end`, which follows `list`, in view as the list grows, for a reader who was there. */
function followGrowth(list, end) {
  let height = 0;
  new ResizeObserver(() => {
    if (!list.offsetParent) return;
    const growth = list.offsetHeight - height;
    height = list.offsetHeight;
    const overshoot = list.getBoundingClientRect().bottom - innerHeight;
    if (growth > 0 && overshoot - growth < FOLLOW_MARGIN_PX)
      end.scrollIntoView({ block: "nearest" });
  }).observe(list);
}
