// One sandbox in the list. It is updated in place, so a click is never lost to a refresh.

import { Actions, sandboxLink } from "./actions.js";
import { call, session } from "./api.js";
import { badge, el, fill, redraw } from "./dom.js";
import { distance, percent, shortId, size } from "./format.js";
import { Graph } from "./graph.js";

export const HEADINGS = [
  "Sandbox",
  "State",
  "Template",
  "Age",
  "CPU",
  "Memory",
  "Running",
  "Actions",
];

const MOST_TAGS = 4;
const MOST_CODE = 200;

export class SandboxRow {
  #state = el("td");
  #age = el("td.muted");
  #cpu = new Usage("CPU");
  #memory = new Usage("Memory");
  #current = el("td.current");
  #actions;
  #isBusy = false;

  constructor(info, refresh) {
    this.#actions = new Actions(refresh, { isCompact: true });
    const { sandboxID, metadata, templateID, isolation } = info;
    const name = metadata?.name && el("strong", {}, metadata.name);
    const link = sandboxLink(sandboxID, name, " ", el("code", {}, shortId(sandboxID)));
    this.element = el(
      "tr",
      {},
      el("td.name", {}, link, tags(labels(info))),
      this.#state,
      el("td", { title: templateID }, templateID, el("small.muted", {}, isolation)),
      this.#age,
      this.#cpu.element,
      this.#memory.element,
      this.#current,
      el("td", {}, this.#actions.element),
    );
  }

  update(info, samples) {
    this.info = info;
    const state = info.lifecycleState;
    fill(this.#state, badge(state));
    this.#actions.update(info);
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
    const options = { sandbox: this.info.sandboxID, query: { state: "running", limit: 1 }, signal };
    const [cell] = await call("GET", "/executions", options).catch(() => []);
    this.#showCell(cell);
  }

  #showCell(cell) {
    const code = cell?.code.slice(0, MOST_CODE);
    fill(this.#current, cell && el("code", { title: code }, code));
  }
}

/** What a row says of its sandbox, as "name: value". */
export function labels({ metadata, team, forkedFrom }) {
  return [
    ...(team === session.get().team ? [] : [["team", team]]),
    ...(forkedFrom ? [["fork of", shortId(forkedFrom)]] : []),
    ...Object.entries(metadata ?? {}).filter(([name]) => name !== "name"),
  ].map((pair) => pair.join(": "));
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

function tags(texts) {
  const shown = texts.slice(0, MOST_TAGS);
  if (texts.length > MOST_TAGS) shown.push(`+${texts.length - MOST_TAGS}`);
  return el("div.tags", {}, ...shown.map((text) => el("span", { title: text }, text)));
}
