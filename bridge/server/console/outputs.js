// What a cell has shown so far, built from its events.

import { el } from "./dom.js";
import { Result } from "./results.js";
import { Screen, setText, terminalText } from "./screen.js";
import { Widgets } from "./widgets.js";

const MOST_OUTPUTS = 200;
const VARIABLE_FATES = {
  restored: "The variables went back to the last checkpoint.",
  lost: "The variables were lost.",
};

export class Outputs {
  element = el("div.outputs");
  #displays = new Map();
  #nextDisplayId;
  /** The latest run of stdout, and of stderr. */
  #streams = new Map();
  #widgets = new Widgets();
  /** What has changed in this batch of events, and is drawn once at its end. */
  #changed = new Set();
  #overflow = el("p.muted", {}, "Earlier outputs are not shown. The exported notebook has them.");

  add(events) {
    for (const event of events) this.#apply(event);
    for (const output of this.#changed) if (output.element.parentNode) output.draw();
    this.#changed.clear();
    this.#widgets.draw();
  }

  note(text) {
    this.#append(el("p.muted", {}, text));
  }

  #apply(event) {
    switch (event.type) {
      case "stdout":
      case "stderr":
        return this.#write(event);
      case "display":
        this.#nextDisplayId = event.display_id;
        return;
      case "result":
      case "display_update":
        return this.#display(event);
      case "widget":
        return this.#widgets.update(event);
      case "clear_output":
        this.#streams.clear();
        this.#displays.clear();
        return this.element.replaceChildren();
      case "error":
        return this.#append(traceback(event));
      case "end_of_execution":
        if (event.notice) this.note(`Before this cell: ${event.notice}`);
        else if (VARIABLE_FATES[event.variables]) this.note(VARIABLE_FATES[event.variables]);
    }
  }

  /** A progress bar goes on in its place, though other output has come since. */
  #write({ type, text }) {
    let stream = this.#streams.get(type);
    const isRedrawing = stream?.screen.isRedrawing && stream.element.parentNode;
    if (!isRedrawing && stream?.element !== this.element.lastChild) {
      stream = new StreamText(type);
      this.#streams.set(type, stream);
      this.#append(stream.element);
    }
    stream.screen.write(text);
    this.#changed.add(stream);
  }

  #display(bundle) {
    const id = bundle.display_id ?? this.#nextDisplayId;
    this.#nextDisplayId = undefined;
    const widget = this.#widgets.view(bundle);
    if (widget) return this.#append(widget);
    let result = this.#displays.get(id);
    if (!result?.element.parentNode) {
      result = new Result();
      this.#append(result.element);
    }
    if (id !== undefined) this.#displays.set(id, result);
    result.bundle = bundle;
    this.#changed.add(result);
  }

  #append(output) {
    this.element.append(output);
    if (this.element.childElementCount <= MOST_OUTPUTS) return;
    this.element.prepend(this.#overflow);
    this.#overflow.nextSibling.remove();
  }
}

/** A run of stdout or stderr. */
class StreamText {
  screen = new Screen();

  constructor(name) {
    this.element = el(`pre.${name}`);
  }

  draw() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    const text = this.screen.read().trimEnd();
    const marker = this.screen.isCut
      ? "[Earlier text is not shown. The exported notebook has it.]\n"
      : "";
    setText(this.element, marker + text);
    if (scrollTop + clientHeight >= scrollHeight - 4) this.element.scrollTop = 2 ** 30;
  }
}

function traceback({ name, value, traceback: lines }) {
  const summary = `${name}: ${value}`;
  const text = terminalText(lines ?? "");
  const whole = text.includes(summary) ? text : terminalText(`${text}\n${summary}`);
  return el("pre.traceback", {}, whole.trim());
}
