// What a person can do to a sandbox.

import { call } from "./api.js";
import { ask, button, notify } from "./controls.js";
import { el } from "./dom.js";
import { shortId } from "./format.js";

const MAX_LOSSES_NAMED = 8;

export function sandboxLink(id) {
  return `#/sandboxes/${id}`;
}

function pause(id) {
  return call("POST", `/sandboxes/${id}/pause`, { json: {} });
}

function resume(id) {
  return call("POST", `/sandboxes/${id}/connect`, { json: { keepDeadline: true } });
}

function nameLosses(notKept) {
  const names = notKept.slice(0, MAX_LOSSES_NAMED).map((loss) => loss.name ?? loss.reason);
  if (notKept.length > names.length) names.push("and more");
  return names.join(", ");
}

async function hibernate(id) {
  const { notKept } = await call("POST", `/sandboxes/${id}/hibernate`, { json: {} });
  if (notKept.length === 0) return;
  notify(`Hibernated, but could not keep: ${nameLosses(notKept)}`, { failed: true });
}

async function fork(id) {
  const [copy] = await call("POST", `/sandboxes/${id}/fork`, { json: { timeout: 0, count: 1 } });
  if (copy.error) throw new Error(copy.error.message);
  const forked = `Forked as ${shortId(copy.sandbox.sandboxID)}`;
  if (copy.notKept.length === 0) notify(forked);
  else notify(`${forked}, but could not keep: ${nameLosses(copy.notKept)}`, { failed: true });
}

async function kill(id) {
  const question = { title: `Kill ${shortId(id)}?`, verb: "Kill", style: ".danger" };
  const warning = el("p", {}, "Its files and variables are deleted. This cannot be undone.");
  if (await ask(question, warning)) await call("DELETE", `/sandboxes/${id}`);
}

const ACTIONS = [
  { label: "Pause", run: pause, states: ["running"] },
  { label: "Resume", run: resume, states: ["paused", "hibernated"] },
  { label: "Hibernate", run: hibernate, states: ["running", "paused"] },
  { label: "Fork", run: fork },
  { label: "Kill", run: kill, style: ".danger" },
];

/** The buttons that suit the state of a sandbox. */
export function actionButtons({ sandboxID, lifecycleState }, onChange) {
  return ACTIONS.filter(({ states }) => states?.includes(lifecycleState) ?? true).map(
    ({ label, run, style }) => button(label, () => run(sandboxID).finally(onChange), style),
  );
}

export async function createSandbox() {
  const templates = await call("GET", "/templates");
  const options = templates.map(({ templateID }) =>
    el("option", { selected: templateID === "data-analysis" }, templateID),
  );
  const limit = (name) => el("input", { name, type: "number", min: 1, placeholder: "default" });
  const answer = await ask(
    { title: "New sandbox", verb: "Create" },
    el("label", {}, "Name", el("input", { name: "name", placeholder: "optional" })),
    el("label", {}, "Template", el("select", { name: "templateID" }, ...options)),
    el("label", {}, "CPUs", limit("cpuCount")),
    el("label", {}, "Memory (MiB)", limit("memoryMB")),
  );
  if (!answer) return;
  const json = {
    templateID: answer.templateID,
    timeout: 0,
    metadata: answer.name ? { name: answer.name } : undefined,
    cpuCount: Number(answer.cpuCount) || undefined,
    memoryMB: Number(answer.memoryMB) || undefined,
  };
  location.hash = sandboxLink((await call("POST", "/sandboxes", { json })).sandboxID);
}
