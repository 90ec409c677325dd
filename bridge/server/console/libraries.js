// Loads a library into the page, when a view first needs it.

import { request } from "./api.js";
import { el } from "./dom.js";

/** Resolves to a module's exports, or to nothing once a style sheet applies. */
export async function library(name) {
  const href = `/console/lib/${name}`;
  // This can say why it is missing. A browser would also never try a failed import again.
  await (await request("GET", href)).body.cancel();
  if (!name.endsWith(".css")) return import(href);
  await new Promise((resolve) => {
    document.head.append(
      el("link", { rel: "stylesheet", href, onload: resolve, onerror: resolve }),
    );
  });
}
