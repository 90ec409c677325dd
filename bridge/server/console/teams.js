// The operator's view of teams and their keys.

import { call } from "./api.js";
import { ask, button, confirm, field, show } from "./controls.js";
import { badge, el, heading } from "./dom.js";
import { ago, distance } from "./format.js";
import { Listing, section } from "./listing.js";
import { poll } from "./poll.js";
import { QUOTAS, quotaUse } from "./quotas.js";

const REFRESH_MS = 3000;
const DAY_SECONDS = 86_400;

export function teamsPage(shown) {
  const action = (label, act, style) => button(label, () => act().then(refreshNow), style);
  const teams = new Listing({
    columns: {
      Team: ({ name, isolation }) => [
        el("strong", {}, name),
        isolation && el("small.muted", {}, `${isolation} only`),
      ],
      ...Object.fromEntries(QUOTAS.map((quota) => [quota.label, (team) => quotaUse(team, quota)])),
      Actions: ({ name }) =>
        el(
          "div.bar.actions",
          {},
          action("New key", () => createKey(name)),
          action("Quotas", () => changeQuotas(name)),
          action("Delete", () => deleteTeam(name), ".danger"),
        ),
    },
    identify: ({ name }) => name,
    emptyText: "No teams yet. A team's key sees only that team's sandboxes.",
  });
  const keys = new Listing({
    columns: {
      Key: ({ keyID, name }) => [el("code", {}, keyID), name && el("small.muted", {}, name)],
      Team: ({ team }) => team,
      State: ({ state }) => badge(state),
      Made: ({ createdAt }) => ago(createdAt),
      Expires: ({ state, expiresAt }) =>
        state === "active" && (expiresAt ? `in ${distance(expiresAt)}` : "never"),
      Actions: (key) =>
        key.state === "active" &&
        el(
          "div.bar.actions",
          {},
          action("Revoke", () => revoke(key), ".danger"),
        ),
    },
    identify: ({ keyID }) => keyID,
    emptyText: "No keys yet.",
  });

  async function refresh(signal) {
    teams.show(await call("GET", "/teams", { signal }));
    keys.show(await call("GET", "/keys", { signal }));
  }

  const refreshNow = poll(refresh, REFRESH_MS, shown);
  return el(
    "div.sections",
    {},
    section(heading("Teams"), [action("New team", createTeam, ".primary")], teams.element),
    section(el("h2", {}, "Keys"), [], keys.element),
  );
}

function quotaFields(team = {}) {
  const input = ({ name, label, isSize }) =>
    field(isSize ? `${label} (MiB)` : label, {
      name,
      type: "number",
      min: 1,
      placeholder: "no limit",
      value: team[name] ?? "",
    });
  return el("div.pairs", {}, ...QUOTAS.map(input));
}

function quotasIn(answer) {
  return Object.fromEntries(QUOTAS.map(({ name }) => [name, Number(answer[name]) || null]));
}

function createTeam() {
  const act = (answer) =>
    call("POST", "/teams", { json: { name: answer.name, ...quotasIn(answer) } });
  const name = field("Name", { name: "name", required: true });
  return ask({ title: "New team", verb: "Create", act }, name, quotaFields());
}

async function changeQuotas(name) {
  const act = (answer) => call("PATCH", `/teams/${name}`, { json: quotasIn(answer) });
  const fields = quotaFields(await call("GET", `/teams/${name}`));
  return ask({ title: `Quotas of ${name}`, verb: "Save", act }, fields);
}

function deleteTeam(name) {
  const consequence =
    "Its keys are revoked, and its name cannot be used again. It must own nothing.";
  return confirm("Delete", `team ${name}`, consequence, () => call("DELETE", `/teams/${name}`));
}

async function createKey(team) {
  function act({ name, days }) {
    const json = {
      team,
      name: name || undefined,
      expiresInSeconds: days * DAY_SECONDS || undefined,
    };
    return call("POST", "/keys", { json });
  }
  const made = await ask(
    { title: `New key for ${team}`, verb: "Create", act },
    field("Name", { name: "name", placeholder: "optional" }),
    field("Expires after (days)", { name: "days", type: "number", min: 1, placeholder: "never" }),
  );
  if (!made) return;
  const dialog = show(
    el(
      "div.form",
      {},
      el("h2", {}, "Copy the key now"),
      el("p.muted", {}, "The bridge keeps only its hash, and cannot show it again."),
      field("Key", { value: made.key, readOnly: true, onfocus: ({ target }) => target.select() }),
      el(
        "div.bar",
        {},
        button("Done", () => dialog.close(), ".primary"),
      ),
    ),
  );
}

function revoke({ keyID, team }) {
  const consequence = `Whatever ${team} does with it stops at once. The team's sandboxes stay.`;
  return confirm("Revoke", `key ${keyID}`, consequence, () => call("DELETE", `/keys/${keyID}`));
}
