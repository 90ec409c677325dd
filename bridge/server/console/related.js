// What leads away from a sandbox: its open ports, its lineage and its snapshots.

import { createSandbox, sandboxLink } from "./actions.js";
import { call } from "./api.js";
import { button, confirm } from "./controls.js";
import { badge, el, fill } from "./dom.js";
import { ago, shortId } from "./format.js";
import { poll } from "./poll.js";
import { download } from "./transfers.js";

const REFRESH_MS = 4000;
/** VNC and the control of the browser, which are no web pages. */
const DESKTOP_PORTS = [5900, 9222];

export class Related {
  #info;
  #ports = new Panel("Ports");
  #lineage = new Panel("Lineage");
  #snapshots = new Panel("Snapshots");
  elements = [this.#ports.element, this.#lineage.element, this.#snapshots.element];

  constructor(signal) {
    this.refresh = poll((request) => this.#info && this.#fetch(request), REFRESH_MS, signal);
  }

  update(info) {
    const hasChanged = info?.lifecycleState !== this.#info?.lifecycleState;
    this.#info = info;
    if (hasChanged) this.refresh();
  }

  async #fetch(signal) {
    const info = this.#info;
    const path = `/sandboxes/${info.sandboxID}`;
    this.#lineage.show(family(info, await call("GET", `${path}/lineage`, { signal })));
    const snapshots = await call("GET", "/snapshots", {
      query: { sandboxID: info.sandboxID },
      signal,
    });
    this.#snapshots.show(snapshots.map((snapshot) => snapshotItem(snapshot, this.refresh)));
    // It may have fallen asleep meanwhile.
    const isRunning = info.lifecycleState === "running";
    const ports = isRunning ? await call("GET", `${path}/ports`, { signal }).catch(() => []) : [];
    const pages = ports.filter(({ port }) => !(info.desktop && DESKTOP_PORTS.includes(port)));
    this.#ports.show(pages.map(portItem));
  }
}

/** A list with a title, shown only if it has items. */
class Panel {
  #list = el("ul");

  constructor(title) {
    this.#list.className = title.toLowerCase();
    const properties = { hidden: true, ariaLabel: title };
    this.element = el("section.card.panel", properties, el("h2", {}, title), this.#list);
  }

  show(items) {
    this.element.hidden = items.length === 0;
    fill(this.#list, ...items);
  }
}

function portItem({ port, host, path }) {
  const link = { href: `//${host}${path}`, target: "_blank", rel: "noreferrer" };
  return el("li", {}, el("a", { ...link, ariaLabel: `Port ${port}` }, `${port} ↗`));
}

function family(info, { ancestors, forks, forkCount }) {
  const lostParent = (ancestors[0] ?? info).forkedFrom;
  if (!info.forkedFrom && forkCount === 0) return [];
  const relative = ({ sandboxID, lifecycleState }) => [
    sandboxLink(sandboxID, el("code", {}, shortId(sandboxID))),
    badge(lifecycleState),
  ];
  const line = [
    ...(lostParent ? [[el("code.muted", {}, shortId(lostParent)), badge("killed", "gone")]] : []),
    ...ancestors.map(relative),
    [el("strong", {}, "this sandbox")],
  ];
  const unlisted = forkCount > forks.length ? [[`and ${forkCount - forks.length} more`]] : [];
  const item = (content, depth) => {
    const element = el(depth ? "li.descends" : "li", {}, ...content);
    element.style.setProperty("--depth", depth);
    return element;
  };
  const children = [...forks.map(relative), ...unlisted];
  return [...line.map(item), ...children.map((content) => item(content, line.length))];
}

function snapshotItem({ snapshotID: id, createdAt }, refresh) {
  const escaped = encodeURIComponent(id);
  const save = () => download(`${id.replace(/\W/g, "-")}.tar.zst`, `/snapshots/${escaped}/export`);
  const remove = () =>
    confirm("Delete", id, "Sandboxes that were made from it are not affected.", () =>
      call("DELETE", `/templates/${escaped}`).then(refresh),
    );
  return el(
    "li",
    {},
    el("div.bar", {}, el("span.grow", { title: id }, id), el("small.muted", {}, ago(createdAt))),
    el(
      "div.bar",
      {},
      button("New sandbox", () => createSandbox(id), ".link"),
      button("Download", save, ".link"),
      button("Delete", remove, ".link.danger"),
    ),
  );
}
