// One rich result, in the best of its formats that can be shown.
//
// All of it is hostile. Images, SVG too, go in <img>, where nothing runs or loads. HTML, Markdown,
// LaTeX and charts are drawn in a frame with no origin. Everything else is text.

import { arrange, el } from "./dom.js";
import { Frame } from "./frames.js";
import { setText, terminalText } from "./screen.js";

const MOST_TEXT = 200_000;
/** For a Jupyter client, Altair gives only HTML with a script, which ends with the chart. */
const ALTAIR_SCRIPT_END = /^ {2}\}\)\((\{.*\}), \{"mode": "vega(?:-lite)?"\}\);$/m;

export class Result {
  element = el("div.result");
  bundle;
  #frame;

  draw() {
    const [drawing] = drawings(this.bundle);
    if (drawing) {
      this.#frame ??= new Frame((reason) =>
        this.#drawPlainly(`This could not be drawn: ${reason}`),
      );
      this.#frame.show(drawing);
      arrange(this.element, [this.#frame.element]);
    } else {
      this.#drawPlainly();
    }
  }

  #drawPlainly(note) {
    this.#frame = undefined;
    const content = image(this.bundle) ?? plainText(this.bundle);
    arrange(this.element, note ? [content, el("p.muted", {}, note)] : [content]);
  }
}

function textOf(value) {
  return typeof value === "string" ? value : "";
}

/** What the frame could draw, best first. */
function* drawings(bundle) {
  for (const [type, content] of Object.entries(bundle.extra ?? {})) {
    if (type === "application/vnd.plotly.v1+json") yield { kind: "plotly", content };
    if (/^application\/vnd\.vega(lite)?\.v\d+[+.]json$/.test(type)) yield { kind: "vega", content };
  }
  if (image(bundle)) return;
  const [, spec] = textOf(bundle.html).match(ALTAIR_SCRIPT_END) ?? [];
  if (spec) yield { kind: "vega", content: spec };
  if (textOf(bundle.html)) yield { kind: "html", content: bundle.html };
  for (const kind of ["markdown", "latex"]) {
    const content = textOf(bundle[kind]);
    if (content && content.length <= MOST_TEXT) yield { kind, content };
  }
}

function image({ png, jpeg, svg, text, extra }) {
  const alt = textOf(text).slice(0, 200);
  const encoded = { png, jpeg, gif: extra?.["image/gif"], webp: extra?.["image/webp"] };
  for (const [type, data] of Object.entries(encoded)) {
    if (textOf(data)) return el("img", { alt, src: `data:image/${type};base64,${data}` });
  }
  if (!textOf(svg)) return null;
  return el("img", { alt, src: `data:image/svg+xml,${encodeURIComponent(svg.toWellFormed())}` });
}

function plainText({ text, markdown, latex, json }) {
  const isPlaceholder = !textOf(text) || text.startsWith("<IPython.");
  const better = isPlaceholder && (textOf(latex) || JSON.stringify(json, null, 2));
  const shown = textOf(markdown) || better || textOf(text);
  const marker = shown.length > MOST_TEXT ? "\n[The exported notebook has the rest.]" : "";
  return setText(el("pre"), terminalText(shown.slice(0, MOST_TEXT)) + marker);
}
