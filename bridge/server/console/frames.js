// The frames in which outputs are drawn. They can load nothing, so the page fetches each library,
// once and only when an output needs it, and hands it over.

import { button, show } from "./controls.js";
import { el } from "./dom.js";

const MOST_HEIGHT_PX = 900;
const KATEX = ["lib/katex.js", "lib/katex.css"];
const MAY_HAVE_MATH = /\$|\\[([]|\\begin\{/;
/** Whoever chose colours expected the white page of a notebook. */
const MAY_HAVE_COLOURS = /color\s*[:=]|background|<svg/i;

const NEEDS = {
  html: () => [],
  latex: () => KATEX,
  markdown: (text) => ["lib/marked.js", ...(MAY_HAVE_MATH.test(text) ? KATEX : [])],
  plotly: () => ["lib/plotly.js"],
  vega: () => ["lib/vega.js", "lib/vega-lite.js", "lib/vega-embed.js"],
};

const fetched = new Map();
const frames = new WeakMap();

async function fetchFile(name) {
  const response = await fetch(`/console/${name}`);
  if (response.ok) return { name, blob: await response.blob() };
  throw Object.assign(new Error((await response.json()).message), { status: response.status });
}

function file(name) {
  if (!fetched.has(name)) {
    fetched.set(name, fetchFile(name));
    fetched.get(name).catch(() => fetched.delete(name));
  }
  return fetched.get(name);
}

export class Frame {
  #drawing;
  #onFailure;
  #hasLoaded = false;
  #hasAnswered = false;
  element = el("iframe", { title: "Output", sandbox: "allow-scripts", loading: "lazy" });

  constructor(onFailure) {
    this.#onFailure = onFailure;
    frames.set(this.element, this);
    this.element.src = "/console/frame.html";
    // It loads again whenever it is moved.
    this.element.onload = () => {
      this.#hasLoaded = true;
      this.#send();
    };
  }

  show({ kind, content }) {
    const onPaper =
      kind === "plotly" ||
      kind === "vega" ||
      MAY_HAVE_COLOURS.test(kind === "html" ? content : markupIn(content));
    this.#drawing = { kind, content, onPaper };
    this.element.classList.toggle("paper", onPaper);
    if (this.#hasLoaded) this.#send();
  }

  async #send() {
    const drawing = this.#drawing;
    this.#hasAnswered = false;
    try {
      const files = await Promise.all(
        [...NEEDS[drawing.kind](drawing.content), "drawing.js"].map(file),
      );
      // A frame with no origin can only be addressed as "*".
      if (drawing === this.#drawing)
        this.element.contentWindow?.postMessage({ ...drawing, files }, "*");
    } catch (error) {
      // Without a status, the bridge is away, and `retry` follows.
      if (error.status) this.#onFailure(error.message);
    }
  }

  retry() {
    if (!this.#hasAnswered) this.element.src = "/console/frame.html";
  }

  hear({ height, failure, link }) {
    this.#hasAnswered = true;
    if (height > 0) this.element.style.height = `${Math.min(Math.ceil(height), MOST_HEIGHT_PX)}px`;
    if (typeof failure === "string") this.#onFailure(failure.slice(0, 200));
    if (typeof link === "string") offerLink(link);
  }
}

function markupIn(markdown) {
  return markdown.match(/<[a-z][^<>]*>/gi)?.join("") ?? "";
}

/** An address can carry data out, so a person sees all of it before anything is sent. */
function offerLink(address) {
  const url = URL.parse(address);
  const isWeb = url?.protocol === "https:" || url?.protocol === "http:";
  const close = () => dialog.close();
  const open = el("a.button", { target: "_blank", rel: "noreferrer", onclick: close }, "Open");
  if (isWeb) open.href = url.href;
  const dialog = show(
    el(
      "div.form",
      {},
      el("h2", {}, isWeb ? "Open this link?" : "This link leads to no web page"),
      el("p", {}, el("code", {}, isWeb ? url.href : address)),
      el("div.bar", {}, button("Cancel", close), isWeb && open),
    ),
  );
}

function* allFrames() {
  for (const element of document.querySelectorAll("iframe"))
    if (frames.has(element)) yield frames.get(element);
}

addEventListener("message", ({ source, data }) => {
  for (const frame of allFrames())
    if (frame.element.contentWindow === source) frame.hear(data ?? {});
});

addEventListener("reconnected", () => {
  for (const frame of allFrames()) frame.retry();
});
