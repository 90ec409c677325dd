// Uploads and downloads. Each shows its progress, and goes on when the person moves elsewhere.

import { request, send } from "./api.js";
import { button, pin } from "./controls.js";
import { el } from "./dom.js";
import { size } from "./format.js";

const URL_LIFETIME_MS = 60_000;

/** Runs `work` with a signal, and a function to tell of the bytes done and, if known, of all. */
async function withProgress(label, work) {
  const stopper = new AbortController();
  const bar = el("progress", { ariaLabel: label });
  const amount = el("span.muted.grow", { ariaLive: "off" });
  const cancel = button("Cancel", () => stopper.abort(), ".link");
  const notice = pin(el("div.transfer", {}, label, bar, el("div.bar", {}, amount, cancel)));
  addEventListener("signout", () => stopper.abort(), { signal: stopper.signal });
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: stopper.signal });
  try {
    return await work(stopper.signal, (done, total) => {
      if (total) bar.value = done / total;
      amount.textContent = total ? `${size(done)} of ${size(total)}` : size(done);
    });
  } finally {
    stopper.abort();
    notice.remove();
  }
}

export function upload(file, path, options) {
  return withProgress(`Uploading ${file.name}`, (signal, tell) =>
    send(path, file, { ...options, signal, onProgress: (done) => tell(done, file.size) }),
  );
}

export async function download(name, path, options) {
  const blob = await withProgress(`Downloading ${name}`, async (signal, tell) => {
    const response = await request("GET", path, { ...options, signal });
    const total = Number(response.headers.get("Content-Length"));
    let done = 0;
    const counter = new TransformStream({
      transform(chunk, stream) {
        done += chunk.length;
        tell(done, total);
        stream.enqueue(chunk);
      },
    });
    // With its own type, a page or an SVG file could be opened under the console's origin.
    const headers = { "Content-Type": "application/octet-stream" };
    return new Response(response.body.pipeThrough(counter), { headers }).blob().catch(() => {
      signal.throwIfAborted();
      throw new Error(`The download of ${name} broke off.`);
    });
  });
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFETIME_MS);
}
