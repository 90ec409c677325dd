// The sandbox's screen, live. The bridge passes on no input until this viewer has the controls.

import { call, socketUrl, tokenProtocol, uuid } from "./api.js";
import { button, letFocusOut, setUsable } from "./controls.js";
import { el } from "./dom.js";
import { library } from "./libraries.js";
import { poll } from "./poll.js";

const REFRESH_MS = 1000;

export class Desktop {
  #sandbox;
  /** `{viewer, rfb, isOpen}`, for as long as a connection is wanted. */
  #link;
  #hasControls = false;
  #refreshNow;

  #screen = el("div.screen", { ariaLabel: "The sandbox's screen", role: "application" });
  #status = el("span.muted.grow", { role: "status" });
  #toggle = button(
    "Take over",
    () => (this.#hasControls ? this.#handBack() : this.#takeOver()),
    ".primary",
  );
  element = el("div.stack", {}, el("div.bar", {}, this.#status, this.#toggle), this.#screen);

  constructor(sandbox) {
    this.#sandbox = sandbox;
    letFocusOut(this.#screen, this.#toggle);
  }

  /** Closing the connection hands the controls back. */
  start(info, shown) {
    this.#showControls();
    shown.addEventListener("abort", () => {
      this.#link?.rfb.disconnect();
      this.#link = undefined;
    });
    const refresh = async (signal) => {
      if (!this.#link) await this.#connect(info, shown);
      this.#showControls(this.#link?.isOpen && (await this.#ask("GET", { signal })));
    };
    this.#refreshNow = poll(refresh, REFRESH_MS, shown);
  }

  async #connect(info, shown) {
    const { default: RFB } = await library("novnc/core/rfb.js");
    shown.throwIfAborted();
    const viewer = uuid();
    const url = socketUrl(info, "desktop/screen", { viewer });
    const rfb = new RFB(this.#screen, url, { wsProtocols: ["binary", tokenProtocol(info)] });
    Object.assign(rfb, { viewOnly: true, scaleViewport: true, background: "transparent" });
    const link = { viewer, rfb, isOpen: false };
    this.#link = link;
    rfb.addEventListener("connect", () => {
      link.isOpen = true;
      this.#refreshNow();
    });
    rfb.addEventListener("disconnect", () => {
      if (this.#link !== link) return;
      this.#link = undefined;
      this.#showControls();
    });
  }

  #ask(method, options) {
    return call(method, "/desktop/controls", { ...options, sandbox: this.#sandbox });
  }

  async #takeOver() {
    await this.#ask("PUT", { json: { viewer: this.#link.viewer } });
    await this.#refreshNow();
    this.#link?.rfb.focus();
  }

  async #handBack() {
    await this.#ask("DELETE");
    await this.#refreshNow();
  }

  #showControls(controls) {
    const isOpen = Boolean(controls && this.#link);
    this.#hasControls = isOpen && controls.viewer === this.#link.viewer;
    if (this.#link) this.#link.rfb.viewOnly = !this.#hasControls;
    this.#screen.classList.toggle("controlled", this.#hasControls);
    this.#screen.inert = !this.#hasControls;
    this.#toggle.textContent = this.#hasControls ? "Hand back" : "Take over";
    setUsable(this.#toggle, isOpen);
    const text = isOpen ? describe(controls, this.#hasControls) : "Connecting to the desktop…";
    if (this.#status.textContent !== text) this.#status.textContent = text;
  }
}

function describe({ holder }, isOurs) {
  if (isOurs)
    return "You have the controls, and the agent is told so. Shift+Esc leaves the screen.";
  return `View only. ${holder === "person" ? "Another person" : "The agent"} has the controls.`;
}
