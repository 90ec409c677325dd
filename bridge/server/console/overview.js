// The figures beside a sandbox: its use of CPU and memory, and how it was set up.

import { el, fill } from "./dom.js";
import { counted, distance, mebibytes, percent, size } from "./format.js";
import { Graph } from "./graph.js";

export class Overview {
  #cpu = new Meter("CPU");
  #memory = new Meter("Memory");
  #facts = el("dl.card.panel.facts");
  elements = [this.#cpu.element, this.#memory.element, this.#facts];

  update(info, samples) {
    const last = info.lifecycleState === "hibernated" ? null : samples.at(-1);
    const column = (field) => samples.map((sample) => sample[field]);
    const cores = counted(info.cpuCount, "core");
    this.#cpu.update(percent(last?.cpuUsedPct ?? 0), cores, column("cpuUsedPct"), 100);
    const peak = Math.max(...column("memUsed"));
    this.#memory.update(
      size(last?.memUsed ?? 0),
      mebibytes(info.memoryMB),
      column("memUsed"),
      Math.min(info.memoryMB * 2 ** 20, 1.5 * peak),
    );

    const expires = info.hasDeadline && info.lifecycleState === "running";
    const facts = [
      ["Template", info.templateID],
      ["Team", info.team],
      ["Age", distance(info.startedAt)],
      ["Deadline", expires ? `in ${distance(info.endAt)}` : "none"],
      ...(last ? [["Disk", size(last.diskUsed)]] : []),
      ...info.volumeMounts.map(({ name, path }) => ["Volume", `${name} at ${path}`]),
      ...Object.entries(info.metadata ?? {}).filter(([name]) => name !== "name"),
    ];
    fill(
      this.#facts,
      ...facts.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
    );
  }
}

class Meter {
  #used = el("strong");
  #limit = el("span.muted");
  #graph;

  constructor(label) {
    this.#graph = new Graph(label);
    const heading = el("div.bar", {}, el("span.muted.grow", {}, label), this.#used, this.#limit);
    this.element = el("div.card.panel", {}, heading, this.#graph.element);
  }

  update(used, limit, values, ceiling) {
    this.#used.textContent = used;
    this.#limit.textContent = `of ${limit}`;
    this.#graph.draw(values, ceiling);
  }
}
