// What a person can do to a sandbox.

import { call, uuid } from "./api.js";
import { ask, button, confirm, field, notify, setUsable } from "./controls.js";
import { el } from "./dom.js";
import { sandboxName, shortId } from "./format.js";
import { download } from "./transfers.js";

const MAX_LOSSES_NAMED = 8;
/** Two presses as close as this are one that was meant. */
const DOUBLE_PRESS_MS = 600;

export function sandboxLink(id, ...content) {
  return el("a", { href: `#/sandboxes/${id}`, title: id }, ...content);
}

function post({ sandboxID }, action, json = {}) {
  return call("POST", `/sandboxes/${sandboxID}/${action}`, { json });
}

function tell(done, notKept = []) {
  const names = notKept.slice(0, MAX_LOSSES_NAMED).map((loss) => loss.name ?? loss.reason);
  if (notKept.length > names.length) names.push("and more");
  const losses = names.length > 0 && `, but could not keep: ${names.join(", ")}`;
  notify(el("span", {}, ...done, losses), { failed: names.length > 0 });
}

function pause(info) {
  return post(info, "pause");
}

async function resume(info) {
  const { notKept } = await post(info, "connect", { keepDeadline: true });
  if (notKept?.length) tell(["Resumed"], notKept);
}

async function hibernate(info) {
  const { notKept } = await post(info, "hibernate");
  if (notKept.length) tell(["Hibernated"], notKept);
}

async function fork(info) {
  const [copy] = await post(info, "fork", { timeout: 0, count: 1 });
  if (copy.error) throw new Error(copy.error.message);
  const id = copy.sandbox.sandboxID;
  tell(["Forked as ", sandboxLink(id, shortId(id))], copy.notKept);
}

async function snapshot(info) {
  const act = ({ name }) => post(info, "snapshots", { name: name || undefined });
  const taken = await ask(
    { title: "Take a snapshot", verb: "Take", act },
    field("Name", { name: "name", placeholder: "optional" }),
  );
  if (taken) tell([`Took ${taken.snapshotID}`], taken.notKept);
}

function exportArchive({ sandboxID }) {
  return download(`${sandboxID}.tar.zst`, `/sandboxes/${sandboxID}/export`);
}

function kill(info) {
  const { sandboxID, metadata } = info;
  const subject = metadata?.name ? `${metadata.name} (${shortId(sandboxID)})` : sandboxName(info);
  return confirm(
    "Kill",
    subject,
    "Its files and variables are deleted. This cannot be undone.",
    () => call("DELETE", `/sandboxes/${sandboxID}`),
  );
}

const PAUSE = { label: "Pause", run: pause };
const RESUME = { label: "Resume", run: resume };

/** Each is one button, which keeps its place and the focus whatever the state. */
const PLACES = [
  { choose: (state) => (state === "running" ? PAUSE : RESUME), style: ".toggle" },
  { label: "Hibernate", run: hibernate, notWhen: "hibernated" },
  { label: "Fork", run: fork },
  { label: "Snapshot", run: snapshot, needsRoom: true },
  { label: "Export", run: exportArchive, needsRoom: true },
  { label: "Kill", run: kill, style: ".danger" },
];

export class Actions {
  #info;
  #buttons = new Map();

  /** `refresh` resolves once `update` has had the sandbox's new state. */
  constructor(refresh, { isCompact = false } = {}) {
    for (const place of PLACES.filter(({ needsRoom }) => !(needsRoom && isCompact))) {
      const press = async () => {
        const rest = new Promise((resolve) => setTimeout(resolve, DOUBLE_PRESS_MS));
        await this.#actionAt(place).run(this.#info).finally(refresh);
        await rest;
      };
      this.#buttons.set(place, button("", press, place.style));
    }
    this.element = el("div.bar.actions", {}, ...this.#buttons.values());
  }

  #actionAt(place) {
    return place.choose?.(this.#info.lifecycleState) ?? place;
  }

  update(info) {
    this.#info = info;
    for (const [place, element] of this.#buttons) {
      const { label } = this.#actionAt(place);
      if (element.textContent !== label) element.textContent = label;
      setUsable(element, ![place.notWhen, "killed"].includes(info.lifecycleState));
    }
  }
}

/** `origin` is a template or a snapshot. */
export async function createSandbox(origin = "data-analysis") {
  const templates = (await call("GET", "/templates")).map(({ templateID }) => templateID);
  const isSnapshot = origin.includes(":");
  const options = (isSnapshot ? [origin] : templates).map((name) =>
    el("option", { selected: name === origin }, name),
  );
  const kinds = ["", "namespaces", "gvisor"].map((value) =>
    el("option", { value }, value || "default"),
  );
  const limit = (name) => ({ name, type: "number", min: 1, placeholder: "default" });

  // If a reply is lost, sending the same order again gives the same sandbox.
  const keys = new Map();
  function act(answer) {
    const json = {
      templateID: answer.templateID,
      timeout: 0,
      metadata: answer.name ? { name: answer.name } : undefined,
      isolation: answer.isolation || undefined,
      cpuCount: Number(answer.cpuCount) || undefined,
      memoryMB: Number(answer.memoryMB) || undefined,
    };
    const order = JSON.stringify(json);
    keys.set(order, keys.get(order) ?? uuid());
    return call("POST", "/sandboxes", { json, headers: { "Idempotency-Key": keys.get(order) } });
  }

  const made = await ask(
    { title: "New sandbox", verb: "Create", act },
    field("Name", { name: "name", placeholder: "optional" }),
    field("Template", { name: "templateID" }, "select", ...options),
    field("Isolation", { name: "isolation" }, "select", ...kinds),
    field("CPUs", limit("cpuCount")),
    field("Memory (MiB)", limit("memoryMB")),
  );
  if (made) location.hash = sandboxLink(made.sandboxID).hash;
}
