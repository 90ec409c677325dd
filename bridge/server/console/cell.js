// One execution: its code, its state, and its events as they are read from the log.

import { eventBatches, openSocket, request, socketBytes } from "./api.js";
import { button } from "./controls.js";
import { badge, el, fill } from "./dom.js";
import { distance, duration, size } from "./format.js";
import { Outputs } from "./outputs.js";

const FIRST_BYTE_LIMIT = 16 * 2 ** 20;
/** One large output, such as a chart, is read to its end up to this many times the limit. */
const UNFINISHED_EVENT_FACTOR = 4;
const INTERRUPT_PATIENCE_MS = 3000;

// Finished cells take turns with one connection.
let replays = Promise.resolve();

export class Cell {
  #execution;
  #surroundings;
  #closer = new AbortController();
  #eventsRead = 0;
  #bytesRead = 0;
  #byteLimit = FIRST_BYTE_LIMIT;
  /** "waiting" to be read, "reading", "held" at the byte limit, or "done". */
  #progress = "waiting";
  #interruptedAt = Number.POSITIVE_INFINITY;

  #count = el("code.muted");
  #status = el("span.bar.muted");
  #outputs = new Outputs();
  #stubborn = el("span.muted", {}, "It has not stopped. Restarting its context ends it.");
  #restart;
  #controls;

  constructor(execution, { interrupt, restart }) {
    const stop = async () => {
      await interrupt();
      this.#interruptedAt = Math.min(this.#interruptedAt, Date.now());
    };
    this.#restart = button("Restart context", restart, ".danger");
    const buttons = [this.#restart, button("Interrupt", stop, ".danger")];
    this.#controls = el("div.bar.controls", {}, this.#stubborn, ...buttons);
    const code = el("pre", {}, execution.code.trim(), execution.code_truncated && "\n…");
    const source = el("div.source", {}, this.#count, code, this.#status);
    this.element = el(
      "article.card.cell",
      { tabIndex: -1 },
      source,
      this.#outputs.element,
      this.#controls,
    );
  }

  /** `surroundings` has the sandbox's `info`, a `signal`, and whether the list `isMixed`. */
  update(execution, surroundings) {
    this.#execution = execution;
    this.#surroundings = surroundings;
    const { state, language, context_id: context, execution_count: count } = execution;
    const { lifecycleState } = surroundings.info;
    this.#count.textContent = `[${count ?? (state === "error" ? " " : "*")}]`;
    this.#status.title = new Date(execution.submitted_at).toLocaleString();
    const origin = surroundings.isMixed && el("span", {}, `${language} · ${context.slice(0, 8)}`);
    fill(this.#status, origin, status(execution, lifecycleState));

    const canStop = state === "running" && lifecycleState === "running";
    if (!canStop && this.#controls.contains(document.activeElement)) this.element.focus();
    this.#controls.hidden = !canStop;
    const isPatient = Date.now() - this.#interruptedAt < INTERRUPT_PATIENCE_MS;
    this.#stubborn.hidden = this.#restart.hidden = isPatient;
    this.#readOn();
  }

  close() {
    this.#closer.abort();
  }

  #readOn() {
    const { state } = this.#execution;
    if (this.#progress !== "waiting" || state === "queued") return;
    this.#progress = "reading";
    if (state === "running") this.#read();
    else replays = replays.then(() => this.#read());
  }

  async #openEvents() {
    const { info, signal } = this.#surroundings;
    const path = `executions/${this.#execution.id}`;
    const options = {
      sandbox: info.sandboxID,
      query: { after: this.#eventsRead, preview: true },
      signal: AbortSignal.any([signal, this.#closer.signal]),
    };
    if (this.#execution.state === "running") return socketBytes(openSocket(info, path, options));
    return (await request("GET", `/${path}`, options)).body;
  }

  async #read() {
    try {
      for await (const { bytes, events } of eventBatches(await this.#openEvents())) {
        this.#take(events.filter(({ type }) => type !== "keepalive"));
        this.#bytesRead += bytes;
        if (this.#progress === "done") return;
        const limit = this.#byteLimit * (events.length ? 1 : UNFINISHED_EVENT_FACTOR);
        if (this.#bytesRead > limit) return this.#hold();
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
    const more = button(`Load more (stopped after ${size(this.#bytesRead)})`, () => {
      this.element.focus({ preventScroll: true });
      more.remove();
      this.#byteLimit *= 8;
      this.#progress = "waiting";
      this.#readOn();
    });
    this.#outputs.element.append(more);
  }
}

function status(execution, lifecycleState) {
  const { state, submitted_at, duration_ms, error_name } = execution;
  if (state === "ok") return el("span", {}, duration(duration_ms));
  if (state !== "running") return badge(state, error_name?.slice(0, 40));
  if (lifecycleState !== "running") return badge(lifecycleState);
  return badge(state, `running · ${distance(submitted_at)}`);
}
