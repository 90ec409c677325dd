// One execution: its code, its state, and its events as they are read from the log.

import { eventBatches, request } from "./api.js";
import { button } from "./controls.js";
import { badge, el, redraw } from "./dom.js";
import { distance, duration, size } from "./format.js";
import { Outputs } from "./outputs.js";

const FIRST_BYTE_LIMIT = 16 * 2 ** 20;

// A browser gives a page six connections, so finished cells take turns with one.
let replays = Promise.resolve();

export class Cell {
  #id;
  #target;
  #closer = new AbortController();
  #eventsRead = 0;
  #bytesRead = 0;
  #byteLimit = FIRST_BYTE_LIMIT;
  /** "waiting" to be read, "reading", "held" at the byte limit, or "done". */
  #progress = "waiting";

  #count = el("code.muted");
  #status = el("span.muted");
  #outputs = new Outputs();

  constructor(execution, { sandbox, signal }) {
    this.#id = execution.id;
    this.#target = { sandbox, signal: AbortSignal.any([signal, this.#closer.signal]) };
    const code = el("pre", {}, execution.code.trim(), execution.code_truncated && "\n…");
    const source = el("div.source", {}, this.#count, code, this.#status);
    this.element = el("article.card.cell", {}, source, this.#outputs.element);
  }

  update(execution) {
    const { state, execution_count: count } = execution;
    this.#count.textContent = `[${count ?? "*"}]`;
    this.#status.title = new Date(execution.submitted_at).toLocaleString();
    const text = statusText(execution);
    redraw(this.#status, text, () => [state === "ok" ? text : badge(state, text)]);

    if (this.#progress !== "waiting" || state === "queued") return;
    this.#progress = "reading";
    if (state === "running") this.#read();
    else replays = replays.then(() => this.#read());
  }

  close() {
    this.#closer.abort();
  }

  async #read() {
    try {
      const options = { ...this.#target, query: { after: this.#eventsRead } };
      const response = await request("GET", `/executions/${this.#id}`, options);
      for await (const { bytes, events } of eventBatches(response)) {
        this.#take(events.filter(({ type }) => type !== "keepalive"));
        this.#bytesRead += bytes;
        if (this.#progress === "done") return;
        if (this.#bytesRead > this.#byteLimit) return this.#hold();
      }
    } catch (error) {
      if (error.status === 404) {
        this.#outputs.note(error.message);
        this.#progress = "done";
        return;
      }
    }
    // The connection broke. The next update goes on from the last event.
    this.#progress = "waiting";
  }

  #take(events) {
    this.#eventsRead += events.length;
    this.#outputs.add(events);
    if (events.at(-1)?.type === "end_of_execution") this.#progress = "done";
  }

  #hold() {
    this.#progress = "held";
    const more = button(`Load more (stopped after ${size(this.#byteLimit)})`, () => {
      more.remove();
      this.#byteLimit *= 8;
      this.#progress = "waiting";
    });
    this.#outputs.element.append(more);
  }
}

function statusText(execution) {
  if (execution.state === "running") return `running · ${distance(execution.submitted_at)}`;
  if (execution.state === "ok") return duration(execution.duration_ms);
  return execution.error_name?.slice(0, 40) ?? execution.state;
}
