// One rich result, in the best of its formats that is safe to show.
//
// All of it is hostile. Images, SVG too, go in <img>, where nothing runs or loads. HTML goes in a
// frame with no origin. Everything else is text.

import { el } from "./dom.js";
import { terminalText } from "./format.js";
import { renderMarkdown } from "./markdown.js";

const MOST_TEXT = 200_000;
const MOST_MARKDOWN = 50_000;
const MOST_FRAME_HEIGHT_PX = 640;
const NEEDS_SCRIPTS = /^application\/vnd\.(plotly|vega|jupyter\.widget)/;

export function renderResult(result) {
  const text = (name) => (typeof result[name] === "string" ? result[name] : "");
  const alt = text("text").slice(0, 200);
  for (const type of ["png", "jpeg"]) {
    if (text(type)) return el("img", { alt, src: `data:image/${type};base64,${text(type)}` });
  }
  if (text("svg")) {
    const source = encodeURIComponent(text("svg").toWellFormed());
    return el("img", { alt, src: `data:image/svg+xml,${source}` });
  }
  if (Object.keys(result.extra ?? {}).some((type) => NEEDS_SCRIPTS.test(type))) {
    return el("p.muted", {}, "An interactive output. Export the notebook to see it in Jupyter.");
  }
  if (text("html")) return htmlFrame(text("html"));
  if (text("markdown") && text("markdown").length <= MOST_MARKDOWN) {
    return renderMarkdown(text("markdown"));
  }
  const json = result.json === undefined ? "" : JSON.stringify(result.json, null, 2);
  const isDisplayObject = text("text").startsWith("<IPython.");
  const shown = text("markdown") || (isDisplayObject && (text("latex") || json)) || text("text");
  const marker = shown.length > MOST_TEXT ? "\n[The exported notebook has the rest.]" : "";
  return el("pre", {}, terminalText(shown.slice(0, MOST_TEXT)) + marker);
}

function htmlFrame(html) {
  const frame = el("iframe", { title: "HTML output", sandbox: "allow-scripts" });
  frame.src = "/console/frame.html";
  // A frame with no origin can only be addressed as "*".
  frame.addEventListener("load", () => frame.contentWindow.postMessage(html, "*"), { once: true });
  return frame;
}

addEventListener("message", ({ source, data: height }) => {
  const frame = [...document.querySelectorAll("iframe")].find((f) => f.contentWindow === source);
  if (!frame || typeof height !== "number") return;
  frame.style.height = `${Math.min(Math.ceil(height), MOST_FRAME_HEIGHT_PX)}px`;
});
