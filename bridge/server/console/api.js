// The bridge's public API. The key is kept for this tab only, and travels only in a header.

const KEY_ITEM = "cellbridge-key";

export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (value) => sessionStorage.setItem(KEY_ITEM, value),
  forget() {
    sessionStorage.removeItem(KEY_ITEM);
    dispatchEvent(new Event("signout"));
  },
};

/** `sandbox` is the id for a route that is served per sandbox. Throws an error with `status`. */
export async function request(method, path, { json, body, query, sandbox, signal, apiKey } = {}) {
  const headers = { "X-API-Key": apiKey ?? key.get() };
  if (sandbox) headers["E2b-Sandbox-Id"] = sandbox;
  if (json || body) headers["Content-Type"] = `application/${json ? "json" : "octet-stream"}`;
  const url = query ? `${path}?${new URLSearchParams(query)}` : path;
  const content = json ? JSON.stringify(json) : body;
  const response = await fetch(url, { method, headers, body: content, signal, cache: "no-store" });
  if (response.ok) return response;
  if (response.status === 401 && !apiKey) key.forget();
  const { message } = await response.json().catch(() => ({ message: response.statusText }));
  throw Object.assign(new Error(message), { status: response.status });
}

export async function call(method, path, options) {
  const response = await request(method, path, options);
  return response.status === 204 ? null : response.json();
}

/** Yields, for each chunk of a stream, its size and the events that it completed. */
export async function* eventBatches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = chunk.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      yield { bytes: chunk.value.length, events: lines.map((line) => JSON.parse(line)) };
    }
  } finally {
    await reader.cancel().catch(() => {});
  }
}
