// The bridge's public API. The key is kept for this tab only, and travels only in a header.

const SESSION_ITEM = "cellbridge-session";

/** `{apiKey, team, operator}`, or null before signing in. */
export const session = {
  get: () => JSON.parse(sessionStorage.getItem(SESSION_ITEM)),
  set: (value) => sessionStorage.setItem(SESSION_ITEM, JSON.stringify(value)),
  end() {
    sessionStorage.clear();
    dispatchEvent(new Event("signout"));
  },
};

function urlOf(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

function credentials({ sandbox, apiKey }) {
  return {
    "X-API-Key": apiKey ?? session.get()?.apiKey,
    ...(sandbox && { "E2b-Sandbox-Id": sandbox }),
  };
}

function refusal(status, text, { apiKey }) {
  if (status === 401 && !apiKey) session.end();
  let message = `The bridge answered with status ${status}.`;
  try {
    message = JSON.parse(text).message ?? message;
  } catch {
    // A proxy in front has its own error pages.
  }
  return Object.assign(new Error(message), { status });
}

function noAnswer() {
  return new Error("The bridge did not answer.");
}

/** `sandbox` is the id for a route that is served per sandbox. A refusal has a `status`. */
export async function request(method, path, options = {}) {
  const { json, query, signal } = options;
  const headers = { ...credentials(options), ...options.headers };
  if (json) headers["Content-Type"] = "application/json";
  const init = { method, headers, body: json && JSON.stringify(json), signal, cache: "no-store" };
  const response = await fetch(urlOf(path, query), init).catch((error) => {
    throw error.name === "AbortError" ? error : noAnswer();
  });
  if (response.ok) return response;
  throw refusal(response.status, await response.text(), options);
}

export async function call(method, path, options) {
  const response = await request(method, path, options);
  return response.status === 204 ? null : response.json();
}

/** Posts a file. Unlike fetch, this can tell `onProgress` how many bytes have gone. */
export function send(path, file, options) {
  const xhr = new XMLHttpRequest();
  xhr.open("POST", urlOf(path, options.query));
  const headers = { ...credentials(options), "Content-Type": "application/octet-stream" };
  for (const header of Object.entries(headers)) xhr.setRequestHeader(...header);
  xhr.upload.onprogress = ({ loaded }) => options.onProgress(loaded);
  options.signal.addEventListener("abort", () => xhr.abort());
  return new Promise((resolve, reject) => {
    xhr.onabort = () => reject(options.signal.reason);
    xhr.onerror = () => reject(noAnswer());
    xhr.onload = () =>
      xhr.status < 300 ? resolve() : reject(refusal(xhr.status, xhr.responseText, options));
    xhr.send(file);
  });
}

export function socketUrl({ sandboxID }, path, query) {
  return location.origin.replace("http", "ws") + urlOf(`/sandboxes/${sandboxID}/${path}`, query);
}

/** A WebSocket can send no header, so the sandbox's token goes as a sub-protocol. */
export function tokenProtocol({ envdAccessToken }) {
  return `token.${envdAccessToken}`;
}

/**
 * For any stream that may last. A browser gives all of a site's tabs six connections, and does not
 * count WebSockets among them. `info` is the sandbox's details.
 */
export function openSocket(info, path, { query, signal }) {
  signal.throwIfAborted();
  const url = socketUrl(info, `sockets/${path}`, query);
  const socket = new WebSocket(url, ["cellbridge", tokenProtocol(info)]);
  socket.binaryType = "arraybuffer";
  const close = () => socket.close();
  signal.addEventListener("abort", close);
  socket.addEventListener("close", () => signal.removeEventListener("abort", close));
  return socket;
}

/** A socket's binary messages, as a stream that ends when it closes. */
export function socketBytes(socket) {
  return new ReadableStream({
    start(stream) {
      socket.onmessage = ({ data }) => stream.enqueue(new Uint8Array(data));
      socket.onclose = () => stream.close();
    },
    cancel() {
      socket.onmessage = socket.onclose = null;
      socket.close();
    },
  });
}

/** Yields, for each chunk of a stream of JSON lines, its size and the events that it completed. */
export async function* eventBatches(bytes) {
  const reader = bytes.pipeThrough(new TextDecoderStream()).getReader();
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

/** crypto.randomUUID is missing from pages that come by plain HTTP from another machine. */
export function uuid() {
  const digits = [...crypto.getRandomValues(new Uint8Array(30))].map((n) => (n % 16).toString(16));
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, () => digits.pop());
}
