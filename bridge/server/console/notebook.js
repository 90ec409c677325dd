// One context's cells as they run, whoever runs them, and a box to add one.

import { call, request } from "./api.js";
import { Cell } from "./cell.js";
import { button } from "./controls.js";
import { arrange, el, redraw, saveAs } from "./dom.js";
import { poll } from "./poll.js";

const REFRESH_MS = 700;
const PAGE_CELLS = 20;
const MOST_CELLS = 1000;
const FOLLOW_MARGIN_PX = 80;

/** `target` is the options that direct a request at the sandbox. */
export function notebook(target, sandboxState) {
  return new Notebook(target, sandboxState === "running").element;
}

class Notebook {
  #target;
  #cells = new Map();
  #cellLimit = PAGE_CELLS;
  #refreshNow;

  #context = el("select", { ariaLabel: "Context" });
  #list = el("div.stack");
  #empty = el("p.card.empty", { hidden: true }, "No cells have run in this context.");
  #code = el("textarea", { placeholder: "Run a cell", ariaLabel: "Code", spellcheck: false });
  #earlier = button("Show earlier cells", () => this.#show(this.#cellLimit + PAGE_CELLS));
  #interrupt = button("Interrupt", () => this.#toContext("POST", "interrupt"), ".danger");

  constructor(target, canRun) {
    this.#target = target;
    const save = button("Export .ipynb", () => this.#export());
    this.element = el(
      "div.stack",
      {},
      el("div.bar", {}, this.#context, el("span.grow"), save),
      this.#earlier,
      this.#list,
      this.#empty,
      canRun && this.#composer(),
    );
    this.#earlier.hidden = this.#interrupt.hidden = true;
    this.#context.onchange = () => this.#show(PAGE_CELLS);
    this.#refreshNow = poll(() => this.#refresh(), REFRESH_MS, target.signal);
    followGrowth(this.#list, target.signal);
  }

  #composer() {
    const run = button("Run", () => this.#run(), ".primary");
    this.#code.onkeydown = (event) => {
      if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      run.click();
    };
    const hint = el("span.muted.grow", {}, el("span.wide-only", {}, "Shift+Enter to run"));
    return el("div.card.composer", {}, this.#code, el("div.bar", {}, hint, this.#interrupt, run));
  }

  #show(cellLimit) {
    this.#cellLimit = Math.min(cellLimit, MOST_CELLS);
    this.#refreshNow();
  }

  #executions(query) {
    return call("GET", "/executions", { ...this.#target, query });
  }

  async #refresh() {
    await this.#refreshContexts();
    const query = { context_id: this.#context.value, limit: this.#cellLimit };
    const executions = this.#context.value ? await this.#executions(query) : [];
    const cells = new Map();
    // Newest first, so that those nearest the box load first.
    for (const execution of executions.toReversed()) {
      const cell = this.#cells.get(execution.id) ?? new Cell(execution, this.#target);
      cell.update(execution);
      cells.set(execution.id, cell);
    }
    for (const [id, cell] of this.#cells) if (!cells.has(id)) cell.close();
    this.#cells = cells;
    arrange(this.#list, [...cells.values()].map((cell) => cell.element).reverse());
    this.#empty.hidden = cells.size > 0;
    this.#earlier.hidden = cells.size < this.#cellLimit || cells.size === MOST_CELLS;
    this.#interrupt.hidden = !executions.some(({ state }) => state === "running");
  }

  async #refreshContexts() {
    const contexts = await call("GET", "/contexts", this.#target);
    const latest = this.#context.value ? null : (await this.#executions({ limit: 1 }))[0];
    const chosen = latest?.context_id ?? this.#context.value;
    redraw(this.#context, contexts.map(({ id }) => id).join(), () =>
      contexts.map(({ id, language }) =>
        el("option", { value: id, selected: id === chosen }, `${language} · ${id.slice(0, 8)}`),
      ),
    );
  }

  #toContext(method, action) {
    return request(method, `/contexts/${this.#context.value}/${action}`, this.#target);
  }

  async #run() {
    if (!this.#code.value.trim()) return;
    const json = { code: this.#code.value, context_id: this.#context.value || null, detach: true };
    const response = await request("POST", "/execute", { ...this.#target, json });
    // The cell has been accepted. Its output is read from the list, like any other cell's.
    await response.body.cancel();
    this.#code.value = "";
    this.#refreshNow();
  }

  async #export() {
    const response = await this.#toContext("GET", "notebook");
    saveAs(`${this.#context.value}.ipynb`, await response.blob());
  }
}

/** Keeps the end of `list` in view as it grows, for a reader who was already there. */
function followGrowth(list, signal) {
  let height = 0;
  const observer = new ResizeObserver(() => {
    const growth = list.offsetHeight - height;
    height = list.offsetHeight;
    const overshoot = list.getBoundingClientRect().bottom - innerHeight;
    const wasAtEnd = overshoot - growth < FOLLOW_MARGIN_PX;
    if (growth > 0 && wasAtEnd) list.parentElement.lastChild.scrollIntoView({ block: "nearest" });
  });
  observer.observe(list);
  signal.addEventListener("abort", () => observer.disconnect());
}
