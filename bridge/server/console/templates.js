// The operator's view of templates, and of their builds with the logs.

import { call } from "./api.js";
import { button, show } from "./controls.js";
import { badge, el, fill, heading } from "./dom.js";
import { ago, counted, mebibytes } from "./format.js";
import { Listing, section } from "./listing.js";
import { poll } from "./poll.js";
import { Screen } from "./screen.js";

const REFRESH_MS = 3000;
const LOG_REFRESH_MS = 1000;

export function templatesPage(shown) {
  const templates = new Listing({
    columns: {
      Template: ({ templateID, description }) => [
        el("strong", {}, templateID),
        description && el("small.muted.wraps", {}, description),
      ],
      Languages: ({ languages }) => el("span.wraps", {}, languages.join(", ")),
      Limits: ({ cpuCount, memoryMB }) => `${counted(cpuCount, "core")} · ${mebibytes(memoryMB)}`,
      Built: ({ isDefault, updatedAt }) => (isDefault ? "on the host" : ago(updatedAt)),
    },
    identify: ({ templateID }) => templateID,
    emptyText: "No template has been built.",
  });
  const builds = new Listing({
    columns: {
      Template: ({ templateID, tags }) => [
        el("strong", {}, templateID),
        el("small.muted", {}, tags.join(", ")),
      ],
      Team: ({ team }) => team,
      Status: ({ status }) => badge(status),
      Started: ({ createdAt }) => ago(createdAt),
      Actions: (build) =>
        el(
          "div.bar.actions",
          {},
          button("Log", () => showLog(build)),
        ),
    },
    identify: ({ buildID }) => buildID,
    emptyText: "No builds. Those made through the API are listed until an hour after they end.",
  });

  async function refresh(signal) {
    templates.show(await call("GET", "/templates", { signal }));
    builds.show(await call("GET", "/template-builds", { signal }));
  }

  poll(refresh, REFRESH_MS, shown);
  return el(
    "div.sections",
    {},
    section(heading("Templates"), [], templates.element),
    section(el("h2", {}, "Builds"), [], builds.element),
  );
}

function showLog({ templateID, buildID, team }) {
  const closer = new AbortController();
  const state = el("span.grow");
  const log = el("pre.log", { tabIndex: 0, role: "log" });
  const problem = el("p.danger");
  const close = button("Close", () => dialog.close());
  const title = el("div.bar", {}, el("h2", {}, `Build of ${templateID}`), state, close);
  const dialog = show(el("div.stack", {}, title, log, problem));
  dialog.classList.add("wide");
  dialog.addEventListener("close", () => closer.abort());

  const path = `/templates/${encodeURIComponent(templateID)}/builds/${buildID}/status`;
  const screen = new Screen();
  let logsOffset = 0;

  async function readOn(signal) {
    const options = { query: { logsOffset }, headers: { "Cellbridge-Team": team }, signal };
    const { status, logs, reason } = await call("GET", path, options);
    fill(state, badge(status));
    fill(problem, reason?.message);
    if (logs.length === 0) return;
    logsOffset += logs.length;
    screen.write(`${logs.join("\n")}\n`);
    const wasAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
    log.textContent = screen.read();
    if (wasAtEnd) log.scrollTop = log.scrollHeight;
    await readOn(signal);
  }
  poll(readOn, LOG_REFRESH_MS, closer.signal);
}
