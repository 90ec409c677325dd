// Progress bars, and the labels and boxes around them, drawn from the state that widgets send.
// They are only shown: nothing goes back to the kernel.

import { el, fill } from "./dom.js";

const VIEW_TYPE = "application/vnd.jupyter.widget-view+json";
/** Boxes can hold each other, and themselves. */
const MOST_PARTS = 100;
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: " ", "#x27": "'" };

const box = (selector) => (state, part) =>
  el(selector, {}, ...[state.children].flat().slice(0, MOST_PARTS).map(part));

const DRAWINGS = new Map([
  ["HBoxModel", box("div.bar")],
  ["VBoxModel", box("div")],
  ["LabelModel", ({ value }) => el("span", {}, String(value))],
  ["HTMLModel", ({ value }) => el("span", {}, withoutMarkup(String(value)))],
  ["IntProgressModel", progress],
  ["FloatProgressModel", progress],
]);

export class Widgets {
  #states = new Map();
  /** The model that each element shows. */
  #views = new Map();
  #hasChanged = false;

  update({ id, state }) {
    if (state) this.#states.set(id, { ...this.#states.get(id), ...state });
    else this.#states.delete(id);
    this.#hasChanged = true;
    if (state) return;
    for (const [element, shown] of this.#views) if (shown === id) this.#drop(element);
  }

  /** An element that follows the widget in a result, if there is one that can be drawn. */
  view(bundle) {
    const id = bundle.extra?.[VIEW_TYPE]?.model_id;
    if (!this.#build(id)) return null;
    const element = el("div.widget");
    this.#views.set(element, id);
    this.#hasChanged = true;
    return element;
  }

  draw() {
    if (!this.#hasChanged) return;
    this.#hasChanged = false;
    for (const [element, id] of this.#views) {
      if (element.parentNode) fill(element, this.#build(id));
      else this.#drop(element);
    }
  }

  #drop(element) {
    element.remove();
    this.#views.delete(element);
  }

  /** Null unless every part of it can be drawn. */
  #build(id) {
    let partsLeft = MOST_PARTS;
    let isWhole = true;
    const part = (reference) => {
      const state = this.#states.get(String(reference).replace("IPY_MODEL_", ""));
      const drawing = partsLeft-- > 0 ? DRAWINGS.get(state?._model_name) : undefined;
      isWhole &&= Boolean(drawing);
      return drawing?.(state, part);
    };
    const element = part(id);
    return isWhole ? element : null;
  }
}

function progress({ value, min, max, description, bar_style: style }) {
  const share = (value - min) / (max - min);
  const bar = el("progress", { value: Number.isFinite(share) ? share : 0, ariaLabel: "Progress" });
  bar.classList.toggle("danger", style === "danger");
  return el("span.bar", {}, description && String(description), bar);
}

function withoutMarkup(html) {
  return html
    .replace(/<[^<>]*>/g, "")
    .replace(/&([#\w]{2,4});/g, (all, name) => ENTITIES[name] ?? all);
}
