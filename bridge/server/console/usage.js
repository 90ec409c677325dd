// What a team may use, what it has used, and which of its connections were refused. The operator
// sees the last two for every team.

import { sandboxLink } from "./actions.js";
import { call, session } from "./api.js";
import { el, fill, heading } from "./dom.js";
import { ago, duration, shortId, size } from "./format.js";
import { Listing, section } from "./listing.js";
import { poll } from "./poll.js";
import { QUOTAS, quotaUse } from "./quotas.js";

/** A report has the bridge measure every sandbox of the team. */
const REFRESH_MS = 15_000;
const DAYS = 30;
const MOST_REFUSALS = 200;

const USAGE_COLUMNS = {
  "Sandbox time": ({ sandboxSeconds }) => seconds(sandboxSeconds),
  "CPU time": ({ cpuSeconds }) => seconds(cpuSeconds),
  Memory: ({ memoryMBSeconds }) => `${(memoryMBSeconds / 1024 / 3600).toFixed(2)} GiB·h`,
  Disk: ({ diskBytes }) => size(diskBytes),
  Sent: ({ bytesOut }) => size(bytesOut),
  Cells: ({ cells }) => cells.toLocaleString("en"),
};

export function usagePage(shown) {
  const { team, operator } = session.get();
  const teamColumn = operator && { Team: (row) => row.team };
  const quotas = el("div.quotas");
  const days = new Listing({
    columns: { "Day (UTC)": ({ start }) => start.slice(0, 10), ...teamColumn, ...USAGE_COLUMNS },
    identify: (row) => `${row.start} ${row.team}`,
    emptyText: `Nothing was used in the last ${DAYS} days.`,
  });
  const refusals = new Listing({
    columns: {
      When: ({ timestamp }) => el("span", { title: timestamp }, ago(timestamp)),
      ...teamColumn,
      Sandbox: ({ sandboxID }) => sandboxLink(sandboxID, el("code", {}, shortId(sandboxID))),
      Connection: ({ detail }) => el("span.wraps", {}, detail.replace(/ at \d{4}-\S+Z:/, ":")),
    },
    identify: ({ timestamp }) => timestamp,
    emptyText: "No connection has been refused.",
  });

  async function refresh(signal) {
    const get = (path, query) => call("GET", path, { query, signal });
    if (!operator) fill(quotas, ...quotaCards(await get(`/teams/${team}`)));
    const start = (Math.floor(Date.now() / 86_400_000) - DAYS + 1) * 86_400;
    const rows = await get("/usage", { period: "day", start });
    days.show(rows.sort((a, b) => b.start.localeCompare(a.start)));
    // The second tells of those that came too fast to be listed.
    const entries = [];
    for (const action of ["connection refused", "connections refused"]) {
      entries.push(...(await get("/audit", { action, limit: MOST_REFUSALS })));
    }
    entries.sort((a, b) => b.timestamp.localeCompare(a.timestamp));
    refusals.show(entries.slice(0, MOST_REFUSALS));
  }

  poll(refresh, REFRESH_MS, shown);
  return el(
    "div.sections",
    {},
    section(heading("Usage"), [], !operator && quotas, days.element),
    section(el("h2", {}, "Refused connections"), [], refusals.element),
  );
}

function seconds(count) {
  return duration(count * 1000);
}

function quotaCards(team) {
  return QUOTAS.map((quota) =>
    el("div.card.panel", {}, el("div.muted", {}, quota.label), quotaUse(team, quota)),
  );
}
