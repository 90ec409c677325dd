// A shell in the sandbox. It belongs to the browser's tab, and goes on while that is elsewhere.

import { call, openSocket, uuid } from "./api.js";
import { button, letFocusOut } from "./controls.js";
import { el } from "./dom.js";
import { library } from "./libraries.js";
import { poll } from "./poll.js";

const RECONNECT_MS = 1000;
const INPUT_PIECE_BYTES = 16 * 1024;
const ENVELOPE_HEADER_BYTES = 5;
const MOST_UNDRAWN_BYTES = 8 * 2 ** 20;
const NORMAL_CLOSURE = 1000;
const SHELL = {
  cmd: "/bin/sh",
  args: ["-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"],
  envs: { TERM: "xterm-256color" },
};

const encoder = new TextEncoder();

export class Terminal {
  #sandbox;
  #tag;
  #terminal;
  #fitter;
  #output;
  #input;
  /** Typed while there was no connection to take it. */
  #unsent = [];
  #undrawnBytes = 0;
  #hasShell = false;
  #hasEnded = false;
  #connectNow;

  #screen = el("div");
  #status = el("span.muted.grow", { role: "status" });
  #toggle = button("End shell", () => (this.#hasEnded ? this.#startAnew() : this.#end()));
  element = el(
    "div.stack",
    {},
    el("div.terminal-box", {}, this.#screen),
    el(
      "div.bar",
      {},
      this.#status,
      el("span.muted.wide-only", {}, "Shift+Esc leaves the terminal"),
      this.#toggle,
    ),
  );

  constructor(sandbox) {
    this.#sandbox = sandbox;
    const item = `cellbridge-shell-${sandbox}`;
    this.#tag = sessionStorage.getItem(item) ?? `console-${uuid()}`;
    sessionStorage.setItem(item, this.#tag);
    letFocusOut(this.#screen, this.#toggle);
  }

  start(info, shown) {
    this.#output = undefined;
    const keepConnected = async (signal) => {
      if (!this.#terminal) await this.#build();
      if (!this.#output && !this.#hasEnded) await this.#connect(info, signal, shown);
    };
    this.#connectNow = poll(keepConnected, RECONNECT_MS, shown);
  }

  async #build() {
    const [xterm, { FitAddon }] = await Promise.all(
      ["xterm.js", "addon-fit.js", "xterm.css"].map(library),
    );
    if (this.#terminal) return;
    const fontFamily = getComputedStyle(document.body).getPropertyValue("--mono");
    const theme = { background: "#101318", foreground: "#e4e8ef" };
    const terminal = new xterm.Terminal({ fontFamily, fontSize: 13, theme, scrollback: 5000 });
    this.#terminal = terminal;
    this.#fitter = new FitAddon();
    terminal.loadAddon(this.#fitter);
    terminal.open(this.#screen);
    terminal.onData((text) => this.#type(encoder.encode(text)));
    terminal.onBinary((text) => this.#type(bytesOf(text)));
    terminal.onResize(() => this.#input && this.#resize());
    new ResizeObserver(() => this.#screen.offsetParent && this.#fitter.fit()).observe(this.#screen);
  }

  #ask(method, fields, signal) {
    return call("POST", `/process.Process/${method}`, {
      sandbox: this.#sandbox,
      json: fields,
      signal,
    });
  }

  get #pty() {
    return { size: { cols: this.#terminal.cols, rows: this.#terminal.rows } };
  }

  #resize() {
    // A lost size is sent again with the next connection.
    this.#ask("Update", { process: { tag: this.#tag }, pty: this.#pty }).catch(() => {});
  }

  async #connect(info, signal, shown) {
    const { processes = [] } = await this.#ask("List", {}, signal);
    const exists = processes.some(({ tag }) => tag === this.#tag);
    if (this.#hasShell && !exists) return this.#showEnd("The shell has ended.");
    if (exists && !this.#hasShell)
      this.#terminal.writeln(
        "\x1b[2mThis is the shell from earlier. Press Enter for a prompt.\x1b[0m",
      );
    this.#fitter.fit();
    const order = exists
      ? { process: { tag: this.#tag } }
      : { process: SHELL, pty: this.#pty, tag: this.#tag };
    const output = openSocket(info, `process/${exists ? "Connect" : "Start"}`, { signal: shown });
    this.#output = output;
    this.#status.textContent = "Connecting…";
    output.onopen = () => output.send(encoder.encode(JSON.stringify(order)));
    output.onmessage = ({ data }) => {
      const { event } = JSON.parse(data);
      if (event.start) this.#openInput(info, output, shown);
      if (event.data?.pty) this.#draw(bytesOf(atob(event.data.pty)));
      if (event.end) this.#showEnd(`The shell has ended: ${event.end.status}.`);
    };
    output.onclose = ({ code, reason }) => {
      if (this.#output !== output) return;
      this.#input?.close();
      this.#output = this.#input = undefined;
      if (this.#hasEnded || code === NORMAL_CLOSURE) return;
      if (reason && !this.#hasShell) this.#showEnd(`No shell could be started: ${reason}`);
      else this.#status.textContent = "Reconnecting…";
    };
  }

  /** A socket cannot be told to wait. Without a reader, the sandbox keeps the end of a flood. */
  #draw(bytes) {
    this.#undrawnBytes += bytes.length;
    this.#terminal.write(bytes, () => {
      this.#undrawnBytes -= bytes.length;
    });
    if (this.#undrawnBytes > MOST_UNDRAWN_BYTES) this.#output?.close();
  }

  #openInput(info, output, shown) {
    this.#hasShell = true;
    const input = openSocket(info, "process/StreamInput", { signal: shown });
    input.onopen = () => {
      if (this.#output !== output) return input.close();
      input.send(envelope({ start: { process: { tag: this.#tag } } }));
      this.#input = input;
      this.#status.textContent = "Connected";
      this.#resize();
      for (const bytes of this.#unsent.splice(0)) this.#type(bytes);
    };
    input.onclose = () => this.#hasEnded || output.close();
  }

  #type(bytes) {
    if (this.#hasEnded) return;
    if (this.#input?.readyState !== WebSocket.OPEN) return this.#unsent.push(bytes);
    for (let start = 0; start < bytes.length; start += INPUT_PIECE_BYTES) {
      const pty = btoa(String.fromCharCode(...bytes.subarray(start, start + INPUT_PIECE_BYTES)));
      this.#input.send(envelope({ data: { input: { pty } } }));
    }
  }

  #end() {
    return this.#ask("SendSignal", { process: { tag: this.#tag }, signal: "SIGNAL_SIGHUP" });
  }

  #showEnd(text) {
    this.#hasEnded = true;
    this.#hasShell = false;
    this.#unsent = [];
    this.#status.textContent = text;
    this.#toggle.textContent = "New shell";
  }

  async #startAnew() {
    this.#hasEnded = false;
    this.#toggle.textContent = "End shell";
    this.#terminal.reset();
    this.#terminal.focus();
    await this.#connectNow();
  }
}

function bytesOf(binaryText) {
  return Uint8Array.from(binaryText, (character) => character.charCodeAt(0));
}

/** A message in Connect's framing: a flag byte, and then its length. */
function envelope(message) {
  const text = encoder.encode(JSON.stringify(message));
  const framed = new Uint8Array(ENVELOPE_HEADER_BYTES + text.length);
  new DataView(framed.buffer).setUint32(1, text.length);
  framed.set(text, ENVELOPE_HEADER_BYTES);
  return framed;
}
