// One sandbox in the list. It is updated in place, so a click is never lost to a refresh.

import { actionButtons, sandboxLink } from "./actions.js";
import { call } from "./api.js";
import { badge, el, redraw } from "./dom.js";
import { distance, percent, shortId, size } from "./format.js";
import { Graph } from "./graph.js";

export const HEADINGS = ["Sandbox", "State", "Template", "Age", "CPU", "Memory", "Running", ""];

const MOST_TAGS = 4;
const MOST_CODE = 200;
const CELLS_SEARCHED = 20;

export class SandboxRow {
  #state = el("td");
  #age = el("td.muted");
  #cpu = new Usage("CPU");
  #memory = new Usage("Memory");
  #current = el("td.current");
  #actions = el("div.bar.actions");
  #id;
  #isBusy = false;
  #onChange;

  constructor(info, onChange) {
    this.#onChange = onChange;
    const id = info.sandboxID;
    this.#id = id;
    const link = el("a", { href: sandboxLink(id), title: id }, el("code", {}, shortId(id)));
    this.element = el(
      "tr",
      {},
      el("td", {}, link, tags(info.metadata)),
      this.#state,
      el("td", {}, info.templateID),
      this.#age,
      this.#cpu.element,
      this.#memory.element,
      this.#current,
      el("td", {}, this.#actions),
    );
  }

  update(info, samples) {
    const state = info.lifecycleState;
    redraw(this.#state, state, () => [badge(state)]);
    redraw(this.#actions, state, () => actionButtons(info, this.#onChange));
    this.#age.textContent = distance(info.startedAt);
    const column = (field) => samples.map((sample) => sample[field]);
    this.#cpu.update(column("cpuUsedPct"), 100, percent);
    this.#memory.update(column("memUsed"), 2 * Math.max(...column("memUsed")), size);
    this.#isBusy = state === "running" && samples.at(-1)?.runningCells > 0;
    if (!this.#isBusy) this.#showCell(undefined);
  }

  /** Only a busy sandbox whose row is drawn costs a request of its own. */
  async fetchRunningCell(signal) {
    if (!this.#isBusy) return;
    const options = { sandbox: this.#id, query: { limit: CELLS_SEARCHED }, signal };
    const executions = await call("GET", "/executions", options).catch(() => []);
    this.#showCell(executions.findLast(({ state }) => state === "running"));
  }

  #showCell(cell) {
    const code = cell?.code.slice(0, MOST_CODE);
    redraw(this.#current, cell?.id, () => (cell ? [el("code", { title: code }, code)] : []));
  }
}

class Usage {
  element = el("td.usage");
  #reading = el("span");
  #graph;

  constructor(label) {
    this.#graph = new Graph(label);
  }

  update(values, ceiling, describe) {
    const known = values.length > 0;
    redraw(this.element, known, () => (known ? [this.#reading, this.#graph.element] : []));
    if (!known) return;
    this.#reading.textContent = describe(values.at(-1));
    this.#graph.draw(values, ceiling);
  }
}

function tags(metadata = {}) {
  const texts = Object.entries(metadata).map((pair) => pair.join(": "));
  const shown = texts.slice(0, MOST_TAGS);
  if (texts.length > MOST_TAGS) shown.push(`+${texts.length - MOST_TAGS}`);
  return el("div.tags", {}, ...shown.map((text) => el("span", { title: text }, text)));
}
