// Builds elements. Strings only ever become text nodes, so nothing from a sandbox becomes markup.

function isPresent(child) {
  return child || child === 0;
}

/** `el("p.muted", {title}, "text", child)`. Children that are false or absent are left out. */
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter(isPresent));
  return element;
}

export function table(headings, rows) {
  const cells = headings.map((heading) => el("th", { scope: "col" }, heading));
  return el("table", {}, el("thead", {}, el("tr", {}, ...cells)), rows);
}

export function badge(state, text = state) {
  return el("span", { className: `badge ${state}` }, text);
}

export function heading(text) {
  return el("h1", { tabIndex: -1 }, text);
}

/** Runs `change`. If that removes what had the focus, its like in `parent` gets it, or the parent. */
export function keepingFocus(parent, change) {
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  change();
  if (!hadFocus || parent.contains(document.activeElement)) return;
  const alike = [...parent.querySelectorAll(focused.tagName)].filter(
    ({ textContent }) => textContent === focused.textContent,
  );
  if (!parent.hasAttribute("tabindex")) parent.tabIndex = -1;
  const heir = alike.length === 1 ? alike[0] : parent;
  (focused.isConnected ? focused : heir).focus({ preventScroll: true });
}

/** Calls `build` for new children only when `key` changes, so that focus and selections last. */
export function redraw(element, key, build) {
  if (element.drawnFor === key) return;
  element.drawnFor = key;
  keepingFocus(element, () => element.replaceChildren(...build().filter(isPresent)));
}

/** Gives `parent` these children, unless it has had their equals since the last call. */
export function fill(parent, ...children) {
  const wanted = el("div", {}, ...children);
  redraw(parent, wanted.outerHTML, () => [...wanted.childNodes]);
}

/** Makes `children` the children of `parent`, and leaves alone those that are in place. */
export function arrange(parent, children) {
  keepingFocus(parent, () => {
    const wanted = new Set(children);
    for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
    children.forEach((child, position) => {
      const occupant = parent.children[position];
      if (occupant !== child) parent.insertBefore(child, occupant ?? null);
    });
  });
}
