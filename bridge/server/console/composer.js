// The box in which a person writes a cell. Its draft and its context outlast a reload.

import { request, uuid } from "./api.js";
import { button, setUsable } from "./controls.js";
import { el, fill } from "./dom.js";

export class Composer {
  #sandbox;
  #onRun;
  #storageKey;
  /** `{code, contextId, executionId}`. The last stays until the cell is accepted or changed. */
  #draft;
  #language;
  #state;

  #code = el("textarea", { placeholder: "Run a cell", ariaLabel: "Code", spellcheck: false });
  #hint = el("span.muted.grow");
  #run = button("Run", () => this.#submit(), ".primary");
  element = el("div.card.composer", {}, this.#code, el("div.bar", {}, this.#hint, this.#run));

  constructor(sandbox, onRun) {
    this.#sandbox = sandbox;
    this.#onRun = onRun;
    this.#storageKey = `cellbridge-draft-${sandbox}`;
    this.#draft = JSON.parse(sessionStorage.getItem(this.#storageKey)) ?? { code: "" };
    this.#code.value = this.#draft.code;
    this.#code.oninput = () => this.#change({ code: this.#code.value });
    this.#code.onkeydown = (event) => {
      if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      this.#run.click();
    };
  }

  get contextId() {
    return this.#draft.contextId;
  }

  /** Without a context, a cell goes to Python's default. */
  aimAt(context) {
    if (context?.id !== this.contextId) this.#change({ contextId: context?.id });
    this.#language = context?.language ?? "python";
    this.#showHint();
  }

  setState(lifecycleState) {
    this.#state = lifecycleState;
    this.#showHint();
  }

  #showHint() {
    const canRun = this.#state === "running";
    setUsable(this.#run, canRun && Boolean(this.#language));
    if (!canRun) fill(this.#hint, "Resume the sandbox to run cells");
    else fill(this.#hint, this.#language, el("span.wide-only", {}, " · Shift+Enter to run"));
  }

  #change(fields) {
    this.#draft = { ...this.#draft, executionId: undefined, ...fields };
    try {
      sessionStorage.setItem(this.#storageKey, JSON.stringify(this.#draft));
    } catch {
      // A draft that is too large to store lasts only as long as the page.
      sessionStorage.removeItem(this.#storageKey);
    }
  }

  /** The bridge runs a cell once for each id, so Run is safe to press again after a lost reply. */
  async #submit() {
    if (!this.#draft.code.trim()) return;
    this.#change({ executionId: this.#draft.executionId ?? uuid() });
    const { code, contextId, executionId } = this.#draft;
    const json = { code, context_id: contextId, execution_id: executionId, detach: true };
    const response = await request("POST", "/execute", { sandbox: this.#sandbox, json });
    // The cell has been accepted. Its output is read from the list, like any other cell's.
    response.body.cancel().catch(() => {});
    if (this.#code.value === code) this.#code.value = "";
    this.#change({ code: this.#code.value });
    this.#onRun();
  }
}
