// A team's quotas, and how much of each it holds.

import { el } from "./dom.js";
import { mebibytes } from "./format.js";

export const QUOTAS = [
  { name: "maxSandboxes", label: "Running" },
  { name: "maxStoredSandboxes", label: "Stored" },
  { name: "maxCpuCount", label: "CPUs" },
  { name: "maxMemoryMB", label: "Memory", isSize: true },
  { name: "maxDiskMB", label: "Disk", isSize: true },
  { name: "maxRequestsPerSecond", label: "Requests a second" },
];

export function quotaUse(team, { name, label, isSize }) {
  const describe = isSize ? mebibytes : String;
  const used = team.inUse[name];
  const limit = team[name];
  if (used === undefined) return el("div.quota", {}, limit ? `up to ${limit}` : "no limit");
  const meter = limit && el("progress", { max: limit, value: used, ariaLabel: label });
  if (meter) meter.classList.toggle("danger", used >= limit);
  const outOf = el("span.muted", {}, limit ? ` of ${describe(limit)}` : ", no limit");
  return el("div.quota", {}, el("strong", {}, describe(used)), outOf, meter);
}
