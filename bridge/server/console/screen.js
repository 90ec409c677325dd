// What a terminal would be left showing of some text, such as the last state of progress bars.

// biome-ignore lint/suspicious/noControlCharactersInRegex: these move the cursor
const CONTROL = /([\r\n\b]|\x1b\[[0-9;?]{0,40}[A-Za-z])/;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a code that the next write completes
const UNFINISHED_CODE = /\x1b(\[[0-9;?]{0,40})?$/;
const MOST_TEXT = 200_000;

export class Screen {
  #lines = [""];
  #row = 0;
  #column = 0;
  #unfinished = "";
  #hasRedrawn = false;
  /** Whether the start has been dropped, as it is past a limit. */
  isCut = false;

  /** The cursor rests on a line that is being drawn again and again. */
  get isRedrawing() {
    return (
      this.#hasRedrawn && (this.#row < this.#lines.length - 1 || this.#lines[this.#row] !== "")
    );
  }

  write(more) {
    const text = this.#unfinished + more;
    this.#unfinished = text.match(UNFINISHED_CODE)?.[0] ?? "";
    const parts = text.slice(0, text.length - this.#unfinished.length).split(CONTROL);
    for (const [position, part] of parts.entries()) {
      if (position % 2) this.#obey(part);
      else if (part) this.#put(part);
    }
  }

  #put(text) {
    const line = this.#lines[this.#row].padEnd(this.#column);
    this.#lines[this.#row] =
      this.#column === line.length
        ? line + text
        : line.slice(0, this.#column) + text + line.slice(this.#column + text.length);
    this.#column += text.length;
  }

  #obey(code) {
    const number = Number.parseInt(code.slice(2), 10) || 0;
    const line = this.#lines[this.#row];
    switch (code.at(-1)) {
      case "\n":
        this.#lines[++this.#row] ??= "";
        this.#column = 0;
        break;
      case "\r":
      case "G":
        this.#hasRedrawn = true;
        this.#column = Math.min(Math.max(number - 1, 0), line.length);
        break;
      case "\b":
        this.#column = Math.max(this.#column - 1, 0);
        break;
      case "A":
        this.#row = Math.max(this.#row - (number || 1), 0);
        break;
      case "B":
        this.#row = Math.min(this.#row + (number || 1), this.#lines.length - 1);
        break;
      case "K":
        this.#lines[this.#row] = number === 0 ? line.slice(0, this.#column) : "";
    }
  }

  /** Also drops the start of what is too long. */
  read() {
    const text = this.#lines.join("\n");
    if (text.length <= MOST_TEXT) return text;
    const kept = text.slice(-MOST_TEXT).split("\n");
    this.#row = Math.max(this.#row - (this.#lines.length - kept.length), 0);
    this.#column = Math.min(this.#column, kept[this.#row].length);
    this.#lines = kept;
    this.isCut = true;
    return kept.join("\n");
  }
}

export function terminalText(text) {
  const screen = new Screen();
  screen.write(text);
  return screen.read();
}

/** Gives text to a <pre>. Sentences wrap there, and what is laid out in columns scrolls sideways. */
export function setText(pre, text) {
  pre.textContent = text;
  pre.classList.toggle("wraps", !/\S {2}|[\t|│]/.test(text));
  return pre;
}
