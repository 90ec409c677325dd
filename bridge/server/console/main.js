// Chooses the page. A page is a function of an AbortSignal, which ends all that it has started.

import { key } from "./api.js";
import { sandboxList } from "./sandbox-list.js";
import { sandboxPage } from "./sandbox-page.js";
import { signIn } from "./sign-in.js";

let current = new AbortController();

function choosePage(signal) {
  if (!key.get()) return signIn(show);
  const [, id] = location.hash.match(/^#\/sandboxes\/([a-z0-9]+)$/) ?? [];
  return id ? sandboxPage(id, signal) : sandboxList(signal);
}

function show() {
  current.abort();
  current = new AbortController();
  document.getElementById("sign-out").hidden = !key.get();
  document.getElementById("offline").hidden = true;
  document.querySelector("main").replaceChildren(choosePage(current.signal));
}

document.getElementById("sign-out").onclick = key.forget;
addEventListener("signout", show);
addEventListener("hashchange", show);
show();
