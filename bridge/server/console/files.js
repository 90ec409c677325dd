// A sandbox's files: browse, upload and download.

import { call } from "./api.js";
import { button, confirm, notify, report } from "./controls.js";
import { el, fill, keepingFocus } from "./dom.js";
import { ago, size } from "./format.js";
import { Listing } from "./listing.js";
import { poll } from "./poll.js";
import { download, upload } from "./transfers.js";

const HOME = "/home/user";
const PAGE_ROWS = 500;
/** Seldom, since reading files is noted in the audit record. */
const REFRESH_MS = 3_600_000;

export class FileBrowser {
  #sandbox;
  #folder = HOME;
  #entries = [];
  #rowLimit = PAGE_ROWS;
  #refreshNow;

  #trail = el("nav.bar.grow.trail", { ariaLabel: "Folder" });
  #more = button("", () => this.#showRows(this.#rowLimit + PAGE_ROWS));
  #listing = new Listing({
    columns: {
      Name: (entry) => this.#link(entry),
      Size: (entry) => !isFolder(entry) && size(Number(entry.size ?? 0)),
      Changed: (entry) => ago(entry.modifiedTime),
    },
    identify: ({ path }) => path,
    emptyText: "This folder is empty.",
  });

  constructor(sandbox) {
    this.#sandbox = sandbox;
    const picker = el("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = () => {
      this.#uploadAll([...picker.files], this.#folder);
      picker.value = "";
    };
    const refresh = button("Refresh", () => this.#refreshNow());
    const choose = button("Upload", () => picker.click());
    const bar = el("div.bar", {}, this.#trail, refresh, choose, picker);
    this.#more.hidden = true;
    this.element = el("div.stack", {}, bar, this.#listing.element, this.#more);
  }

  start(_info, signal) {
    this.#refreshNow = poll((request) => this.#refresh(request), REFRESH_MS, signal);
  }

  #ask(method, json, signal) {
    return call("POST", `/filesystem.Filesystem/${method}`, {
      sandbox: this.#sandbox,
      json,
      signal,
    });
  }

  async #refresh(signal) {
    try {
      await this.#open(this.#folder, signal);
    } catch (error) {
      if (error.status !== 404 || this.#folder === "/") throw error;
      report(error);
      await this.#open("/", signal);
    }
  }

  async #open(path, signal) {
    const { entries = [] } = await this.#ask("ListDir", { path, depth: 1 }, signal);
    const limit = path === this.#folder ? this.#rowLimit : PAGE_ROWS;
    this.#folder = path;
    this.#entries = entries.sort((a, b) => isFolder(b) - isFolder(a));
    const names = path.split("/").filter(Boolean);
    const step = (name, depth) =>
      button(`${name}/`, () => this.#open(`/${names.slice(0, depth).join("/")}`), ".link");
    keepingFocus(this.element, () => {
      fill(this.#trail, ...["", ...names].map(step));
      this.#showRows(limit);
    });
  }

  #showRows(limit) {
    this.#rowLimit = limit;
    this.#listing.show(this.#entries.slice(0, limit));
    this.#more.hidden = this.#entries.length <= limit;
    this.#more.textContent = `Show more (${this.#entries.length - limit} left)`;
  }

  #link(entry) {
    const path = join(this.#folder, entry.name);
    const save = () => download(entry.name, "/files", { sandbox: this.#sandbox, query: { path } });
    return isFolder(entry)
      ? button(`${entry.name}/`, () => this.#open(path), ".link")
      : button(entry.name, save, ".link");
  }

  async #uploadAll(files, folder) {
    for (const file of files) {
      await this.#upload(file, join(folder, file.name)).catch(report);
      this.#refreshNow();
    }
  }

  async #exists(path) {
    try {
      return Boolean(await this.#ask("Stat", { path }));
    } catch (error) {
      if (error.status === 404) return false;
      throw error;
    }
  }

  /** The list on the screen may be old, and the name may also be taken while the bytes travel. */
  async #upload(file, path) {
    const overwrite = await this.#exists(path);
    const consequence = "The sandbox has a file of that name, and its content would be lost.";
    if (overwrite && !(await confirm("Replace", file.name, consequence))) return;
    try {
      await upload(file, "/files", { sandbox: this.#sandbox, query: { path, overwrite } });
      notify(`Uploaded ${file.name}`);
    } catch (error) {
      if (error.status !== 409 || overwrite || !(await this.#exists(path))) throw error;
      await this.#upload(file, path);
    }
  }
}

function join(folder, name) {
  return `${folder === "/" ? "" : folder}/${name}`;
}

function isFolder(entry) {
  return entry.type === "FILE_TYPE_DIRECTORY";
}
