// Draws an output. This is no module of the page: it runs in frame.html, after the libraries that
// the output needs. The frame's policy forbids every script and handler that an output contains.

(() => {
  const { body, documentElement: root } = document;
  const PLOTLY_HEIGHT_PX = 450;
  const MATH_FORMS = [
    /\$\$(?<dollars>[^$]+)\$\$/,
    /\\\[(?<brackets>.+?)\\\]/,
    /\\\((?<round>.+?)\\\)/,
    /(?<environment>\\begin\{(?<name>[a-z*]+)\}.+?\\end\{\k<name>\})/,
    // By Pandoc's rule, which leaves prices alone.
    /\$(?!\s)(?<inline>(?:\\.|[^$\\])+)(?<!\s)\$(?!\d)/,
  ];
  const MATH = new RegExp(MATH_FORMS.map(({ source }) => source).join("|"), "s");
  const MATH_AT_START = new RegExp(`^(?:${MATH.source})`, "s");

  /** The address of each link, which is kept out of the document. */
  const addresses = new WeakMap();
  let tell;

  /** Even pointing at a link can have a name looked up, which no policy prevents. */
  function disarmLinks(within) {
    for (const link of within.querySelectorAll(":is(a, area)[*|href]")) {
      addresses.set(link, link.getAttribute("href") ?? link.getAttribute("xlink:href"));
      for (const name of ["href", "xlink:href"]) link.removeAttribute(name);
      link.setAttribute("role", "link");
      link.setAttribute("tabindex", "0");
    }
  }

  function follow({ target }) {
    const link = addresses.get(target.closest("a, area"));
    if (link) tell({ link });
  }

  function showHtml(html) {
    const inert = document.createElement("template");
    inert.innerHTML = html;
    // These could open a connection too, or give a link its address back.
    const unsafe = "link, meta, base, iframe, frame, object, embed, set, animate";
    for (const tag of inert.content.querySelectorAll(unsafe)) tag.remove();
    for (const tag of inert.content.querySelectorAll("[action], [formaction]")) {
      for (const name of ["action", "formaction"])
        Element.prototype.removeAttribute.call(tag, name);
    }
    disarmLinks(inert.content);
    body.replaceChildren(inert.content);
  }

  function mathHtml({ dollars, brackets, environment, round, inline }) {
    const block = dollars ?? brackets ?? environment?.replace(/\{eqnarray(\*?)\}/g, "{align$1}");
    const options = {
      displayMode: Boolean(block),
      throwOnError: false,
      strict: false,
      maxSize: 50,
    };
    return globalThis.katex.renderToString(block ?? round ?? inline, options);
  }

  const mathInMarkdown = {
    name: "math",
    level: "inline",
    start: (text) => text.match(/\$|\\[([]|\\begin\{/)?.index,
    tokenizer(text) {
      const found = text.match(MATH_AT_START);
      return found && { type: "math", raw: found[0], parts: found.groups };
    },
    renderer: ({ parts }) => mathHtml(parts),
  };

  /** On lines of its own, a formula may have some that Markdown would take for a list or a title. */
  const mathBlockInMarkdown = {
    ...mathInMarkdown,
    level: "block",
    start: (text) => text.match(/\n(?:\$\$|\\\[|\\begin\{)/)?.index,
    tokenizer(text) {
      const token = /^(?:\$\$|\\\[|\\begin\{)/.test(text) && mathInMarkdown.tokenizer(text);
      return token || undefined;
    },
  };

  function chartBox() {
    body.replaceChildren(document.createElement("div"));
    return body.firstChild;
  }

  const DRAWINGS = {
    html(html) {
      // On paper, its own rules for a dark page must not apply.
      showHtml(html.replace(/prefers-color-scheme\s*:\s*dark/g, "max-width: 0"));
      // biome-ignore lint/performance/useDomNodeTextContent: scripts and styles must not count
      const isBlank = !body.innerText.trim() && !body.querySelector("img, svg, hr, progress");
      if (isBlank && body.querySelector("script")) throw new Error("it needs its own scripts");
    },

    markdown(text) {
      const extensions = globalThis.katex ? [mathInMarkdown, mathBlockInMarkdown] : [];
      showHtml(new globalThis.marked.Marked({ extensions }).parse(text));
    },

    /** As in Jupyter, it is text with formulas in it. Without any delimiter it is one formula. */
    latex(text) {
      body.replaceChildren();
      const whole =
        text.trim().match(/^\$([^$]+)\$$/)?.[1] ??
        (!MATH.test(text) && text.includes("\\") && text);
      let rest = whole ? `\\(${whole}\\)` : text;
      for (let found = rest.match(MATH); found; found = rest.match(MATH)) {
        body.append(rest.slice(0, found.index));
        body.insertAdjacentHTML("beforeend", mathHtml(found.groups));
        rest = rest.slice(found.index + found[0].length);
      }
      body.append(rest);
    },

    async plotly({ data, layout, frames }) {
      const box = chartBox();
      box.style.height = `${Number(layout?.height) || PLOTLY_HEIGHT_PX}px`;
      // The frame may not save files.
      const config = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["toImage"] };
      await globalThis.Plotly.newPlot(box, { data, layout, frames, config });
    },

    async vega(content) {
      // A chart could choose its own options there.
      const { usermeta: _, ...spec } = typeof content === "string" ? JSON.parse(content) : content;
      let wanted;
      const loader = globalThis.vega.loader();
      loader.sanitize = async (href) => {
        if (/^data:image\//.test(href)) return { href };
        wanted = href;
        throw new Error("outputs cannot reach the network");
      };
      const box = chartBox();
      box.style.width = "100%";
      // With `ast`, expressions are interpreted, and never compiled to JavaScript.
      await globalThis.vegaEmbed(box, spec, { actions: false, ast: true, renderer: "svg", loader });
      if (wanted) throw new Error(`it needs ${wanted}, and outputs cannot reach the network`);
    },
  };

  function reportHeight() {
    const scrollbar = innerHeight - root.clientHeight;
    tell({ height: root.getBoundingClientRect().height + scrollbar });
  }

  const sizeWatch = new ResizeObserver(reportHeight);
  // Charts add links of their own, at any time.
  const changes = { subtree: true, childList: true, attributeFilter: ["href"] };
  new MutationObserver(() => disarmLinks(body)).observe(body, changes);
  addEventListener("click", follow);
  addEventListener("keydown", (event) => event.key === "Enter" && follow(event));

  globalThis.draw = async ({ kind, content, onPaper }, tellPage) => {
    tell = tellPage;
    root.classList.toggle("paper", onPaper);
    body.className = kind === "markdown" || kind === "latex" ? "prose" : "";
    await DRAWINGS[kind](content);
    // A frame that is off the screen is not observed.
    reportHeight();
    sizeWatch.observe(root);
  };
})();
