// Chooses the page. A page is a function of an AbortSignal, which ends all that it has started.

import { session } from "./api.js";
import { el, fill } from "./dom.js";
import { watchBridge } from "./poll.js";
import { sandboxList } from "./sandbox-list.js";
import { sandboxPage } from "./sandbox-page.js";
import { signIn } from "./sign-in.js";
import { teamsPage } from "./teams.js";
import { templatesPage } from "./templates.js";
import { usagePage } from "./usage.js";
import { volumesPage } from "./volumes.js";

const PAGES = [
  { label: "Sandboxes", href: "#/", open: sandboxList },
  { label: "Usage", href: "#/usage", open: usagePage },
  { label: "Teams", href: "#/teams", open: teamsPage, forOperator: true },
  { label: "Templates", href: "#/templates", open: templatesPage, forOperator: true },
  { label: "Volumes", href: "#/volumes", open: volumesPage, forOperator: true },
];

let current = new AbortController();

function openPage(page, signal) {
  if (!page) return signIn(show);
  watchBridge(signal);
  const [, id, tab] = location.hash.match(/^#\/sandboxes\/([a-z0-9]+)(?:\/(\w+))?$/) ?? [];
  return id ? sandboxPage(id, tab, signal) : page.open(signal);
}

function show() {
  current.abort();
  current = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const caller = session.get();
  const pages = PAGES.filter(({ forOperator }) => caller && (caller.operator || !forOperator));
  const page = pages.find(({ href }) => href === location.hash) ?? pages[0];
  const link = ({ label, href }) =>
    el("a", { href, ariaCurrent: href === page.href ? "page" : null }, label);
  fill(document.querySelector(".top nav"), ...pages.map(link));
  document.getElementById("team").textContent = caller?.team ?? "";
  document.getElementById("sign-out").hidden = !caller;
  document.title = `${page?.label ?? "Sign in"} · cellbridge`;
  document.querySelector("main").replaceChildren(openPage(page, current.signal));
  scrollTo(0, 0);
  document.querySelector("main h1").focus({ preventScroll: true });
}

document.getElementById("sign-out").onclick = session.end;
addEventListener("signout", show);
addEventListener("hashchange", show);
show();
