// The processes in a sandbox.

import { call } from "./api.js";
import { el, redraw, table } from "./dom.js";
import { poll } from "./poll.js";

const REFRESH_MS = 2000;

export function processList({ sandbox, signal }) {
  const body = el("tbody");

  async function refresh() {
    const { processes } = await call("GET", `/sandboxes/${sandbox}/processes`, { signal });
    redraw(body, JSON.stringify(processes), () => processes.map(row));
  }

  poll(refresh, REFRESH_MS, signal);
  return el("div.card", {}, table(["Name", "PID", "Parent"], body));
}

function row({ name, pid, parent }) {
  return el("tr", {}, ...[name, pid, parent].map((value) => el("td", {}, String(value))));
}
