// The Markdown that reports use: headings, lists, tables, code and emphasis. It builds elements and
// never markup, so HTML, links and images stay as they were written.
import { el, table } from "./dom.js";

// Each pattern is bounded or anchored, so that hostile text takes linear time.
const INLINE = /(`[^`]{1,500}`|\*\*[^*]{1,500}\*\*|(?<![\w*])\*[^\s*][^*]{0,500}\*(?![\w*]))/;
const FENCE = /^```/;
const HEADING = /^#{1,6} /;
const BULLET = /^[-*+] /;
const NUMBER = /^\d{1,9}\. /;
const ROW = /^\|/;
const RULE_ROW = /^[-|: ]+$/;

/** Each kind of block is a run of lines that begin alike. The last takes all other lines. */
const BLOCKS = [
  [HEADING, (lines) => lines.map((line) => el("h3", {}, ...inline(line.replace(HEADING, ""))))],
  [BULLET, (lines) => [el("ul", {}, ...items(lines, BULLET))]],
  [NUMBER, (lines) => [el("ol", { start: parseInt(lines[0], 10) }, ...items(lines, NUMBER))]],
  [ROW, (lines) => [grid(lines)]],
  [/^\s*$/, () => []],
  [/^/, (lines) => [el("p", {}, ...inline(lines.join("\n")))]],
];

export function renderMarkdown(text) {
  const lines = text.split(/\r?\n/);
  const root = el("div.markdown");
  for (let start = 0, end = 1; start < lines.length; start = end++) {
    if (FENCE.test(lines[start])) {
      while (end < lines.length && !FENCE.test(lines[end])) end++;
      root.append(el("pre", {}, lines.slice(start + 1, end++).join("\n")));
    } else {
      const block = blockOf(lines[start]);
      while (end < lines.length && !FENCE.test(lines[end]) && blockOf(lines[end]) === block) end++;
      root.append(...block[1](lines.slice(start, end)));
    }
  }
  return root;
}

function blockOf(line) {
  return BLOCKS.find(([opening]) => opening.test(line));
}

function inline(text) {
  return text.split(INLINE).map((part, position) => {
    if (position % 2 === 0) return part;
    if (part.startsWith("**")) return el("strong", {}, part.slice(2, -2));
    return el(part.startsWith("`") ? "code" : "em", {}, part.slice(1, -1));
  });
}

function items(lines, marker) {
  return lines.map((line) => el("li", {}, ...inline(line.replace(marker, ""))));
}

function grid(lines) {
  const cells = (line) => line.trimEnd().replace(/\|$/, "").split("|").slice(1);
  const row = (line) => el("tr", {}, ...cells(line).map((cell) => el("td", {}, ...inline(cell))));
  const body = lines.slice(RULE_ROW.test(lines[1] ?? "") ? 2 : 1);
  return table(cells(lines[0]), el("tbody", {}, ...body.map(row)));
}
