// A table of things that change. Its rows and cells stay in place for as long as they are right.

import { arrange, el, fill, table } from "./dom.js";

export class Listing {
  #columns;
  #identify;
  #rows = new Map();
  #body = el("tbody");
  #table;
  #empty = el("p.empty", {}, "Loading…");
  #emptyText;

  /** `columns` has, by heading, a function from an item to its cell's content. */
  constructor({ columns, identify, emptyText }) {
    this.#columns = Object.values(columns);
    this.#identify = identify;
    this.#emptyText = emptyText;
    this.#table = table(Object.keys(columns), this.#body);
    this.#table.hidden = true;
    this.element = el("div.card.listing", {}, this.#table, this.#empty);
  }

  show(items) {
    const rows = new Map();
    for (const item of items) {
      const id = this.#identify(item);
      const row = this.#rows.get(id) ?? el("tr", {}, ...this.#columns.map(() => el("td")));
      for (const [n, content] of this.#columns.entries())
        fill(row.cells[n], ...[content(item)].flat());
      rows.set(id, row);
    }
    this.#rows = rows;
    arrange(this.#body, [...rows.values()]);
    this.#table.hidden = rows.size === 0;
    this.#empty.hidden = rows.size > 0;
    this.#empty.textContent = this.#emptyText;
  }
}

/** `title` is a heading, and `controls` go at the other end of its line. */
export function section(title, controls, ...content) {
  const bar = el("div.bar", {}, title, el("span.grow"), ...controls);
  return el("section.stack", { ariaLabel: title.textContent }, bar, ...content);
}
