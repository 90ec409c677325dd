// A sandbox's files: browse, upload and download.

import { call, request } from "./api.js";
import { ask, button, notify } from "./controls.js";
import { el, saveAs, table } from "./dom.js";
import { distance, size } from "./format.js";

const HOME = "/home/user";
const PAGE_ROWS = 500;

/** `target` is the options that direct a request at the sandbox. */
export function fileBrowser(target) {
  return new FileBrowser(target).element;
}

class FileBrowser {
  #target;
  #folder = HOME;
  #entries = [];

  #trail = el("nav.bar.grow.trail", { ariaLabel: "Folder" });
  #body = el("tbody");
  #footer = el("p.empty", { hidden: true });

  constructor(target) {
    this.#target = target;
    const picker = el("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = async () => {
      await this.#upload([...picker.files]).catch(({ message }) =>
        notify(message, { failed: true }),
      );
      picker.value = "";
    };
    const refresh = button("Refresh", () => this.#open(this.#folder));
    const upload = button("Upload", () => picker.click());
    this.element = el(
      "div.stack",
      {},
      el("div.bar", {}, this.#trail, refresh, upload, picker),
      el("div.card", {}, table(["Name", "Size", "Changed"], this.#body), this.#footer),
    );
    refresh.click();
  }

  #pathOf(name) {
    return `${this.#folder === "/" ? "" : this.#folder}/${name}`;
  }

  async #open(path) {
    const options = { ...this.#target, json: { path, depth: 1 } };
    const { entries = [] } = await call("POST", "/filesystem.Filesystem/ListDir", options);
    this.#folder = path;
    this.#entries = entries.sort((a, b) => isFolder(b) - isFolder(a));
    const names = path.split("/").filter(Boolean);
    this.#trail.replaceChildren(
      ...["", ...names].map((name, depth) =>
        button(`${name}/`, () => this.#open(`/${names.slice(0, depth).join("/")}`), ".link"),
      ),
    );
    this.#body.replaceChildren();
    this.#addRows();
  }

  #addRows() {
    const shown = this.#body.rows.length;
    this.#body.append(...this.#entries.slice(shown, shown + PAGE_ROWS).map((e) => this.#row(e)));
    const left = this.#entries.length - this.#body.rows.length;
    const more = button(`Show more (${left} left)`, () => this.#addRows());
    this.#footer.replaceChildren(left ? more : "This folder is empty.");
    this.#footer.hidden = !left && this.#entries.length > 0;
  }

  #row(entry) {
    const path = this.#pathOf(entry.name);
    const name = isFolder(entry)
      ? button(`${entry.name}/`, () => this.#open(path), ".link")
      : button(entry.name, () => this.#download(path, entry.name), ".link");
    return el(
      "tr",
      {},
      el("td", {}, name),
      el("td.muted", {}, !isFolder(entry) && size(Number(entry.size ?? 0))),
      el("td.muted", {}, `${distance(entry.modifiedTime)} ago`),
    );
  }

  async #download(path, name) {
    const response = await request("GET", "/files", { ...this.#target, query: { path } });
    saveAs(name, await response.blob());
  }

  async #upload(files) {
    const taken = new Set(this.#entries.map((entry) => entry.name));
    const uploads = files.map((body) => ({ body, query: { path: this.#pathOf(body.name) } }));
    for (const upload of uploads) {
      const question = { title: `Replace ${upload.body.name}?`, verb: "Replace", style: ".danger" };
      if (taken.has(upload.body.name) && !(await ask(question))) continue;
      // With no signal, it goes on if the person moves to another tab.
      await request("POST", "/files", { ...upload, sandbox: this.#target.sandbox });
      notify(`Uploaded ${upload.body.name}`);
    }
    if (!this.#target.signal.aborted) await this.#open(this.#folder);
  }
}

function isFolder(entry) {
  return entry.type === "FILE_TYPE_DIRECTORY";
}
