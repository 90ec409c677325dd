// What a cell has shown so far, built from its events.

import { el } from "./dom.js";
import { terminalText } from "./format.js";
import { renderResult } from "./results.js";

const MOST_OUTPUTS = 200;
const MOST_STREAM_TEXT = 200_000;
const VARIABLE_FATES = {
  restored: "The variables went back to the last checkpoint.",
  lost: "The variables were lost.",
};

export class Outputs {
  element = el("div.outputs");
  #displays = new Map();
  #nextDisplayId;
  #stream;
  #overflow = el("p.muted", {}, "Earlier outputs are not shown. The exported notebook has them.");

  add(events) {
    for (const event of events) this.#apply(event);
    this.#stream?.draw();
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
      case "clear_output":
        this.#stream = undefined;
        this.#displays.clear();
        return this.element.replaceChildren();
      case "error":
        return this.#append(traceback(event));
      case "end_of_execution":
        if (event.notice) this.note(`Before this cell: ${event.notice}`);
        else if (VARIABLE_FATES[event.variables]) this.note(VARIABLE_FATES[event.variables]);
    }
  }

  #write({ type, text }) {
    if (this.#stream?.name !== type) {
      const stream = new StreamText(type);
      this.#append(stream.element);
      this.#stream = stream;
    }
    this.#stream.write(text);
  }

  #display(result) {
    const id = result.display_id ?? this.#nextDisplayId;
    this.#nextDisplayId = undefined;
    const element = renderResult(result);
    const earlier = this.#displays.get(id);
    if (id !== undefined) this.#displays.set(id, element);
    if (earlier?.parentNode) earlier.replaceWith(element);
    else this.#append(element);
  }

  #append(output) {
    this.#stream?.draw();
    this.#stream = undefined;
    this.element.append(output);
    if (this.element.childElementCount <= MOST_OUTPUTS) return;
    this.element.prepend(this.#overflow);
    this.#overflow.nextSibling.remove();
  }
}

/** A run of stdout or stderr. Past a limit, only its end is kept. */
class StreamText {
  #text = "";
  #isCut = false;

  constructor(name) {
    this.name = name;
    this.element = el(`pre.${name}`);
  }

  write(text) {
    this.#text += text;
  }

  draw() {
    this.#isCut ||= this.#text.length > MOST_STREAM_TEXT;
    this.#text = this.#text.slice(-MOST_STREAM_TEXT);
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    const marker = this.#isCut
      ? "[Earlier text is not shown. The exported notebook has it.]\n"
      : "";
    this.element.textContent = marker + terminalText(this.#text);
    if (scrollTop + clientHeight >= scrollHeight - 4) this.element.scrollTop = 2 ** 30;
  }
}

function traceback({ name, value, traceback: lines }) {
  const summary = `${name}: ${value}`;
  const text = lines?.includes(summary) ? lines : `${lines ?? ""}\n${summary}`;
  return el("pre.traceback", {}, terminalText(text.slice(-MOST_STREAM_TEXT)).trim());
}
