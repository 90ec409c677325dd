// Builds elements. Strings only ever become text nodes, so nothing from a sandbox becomes markup.

/** `el("p.muted", {title}, "text", child)`. Children that are false or absent are left out. */
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

export function table(headings, rows) {
  const cells = headings.map((heading) => el("th", { scope: "col" }, heading));
  return el("table", {}, el("thead", {}, el("tr", {}, ...cells)), rows);
}

export function badge(state, text = state) {
  return el("span", { className: `badge ${state}` }, text);
}

/** Calls `build` for new children only when `key` changes, so that focus and selections last. */
export function redraw(element, key, build) {
  if (element.drawnFor === key) return;
  element.drawnFor = key;
  element.replaceChildren(...build());
}

/** Makes `children` the children of `parent`, and leaves alone those that are in place. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, position) => {
    const occupant = parent.children[position];
    if (occupant !== child) parent.insertBefore(child, occupant ?? null);
  });
}

export function saveAs(name, blob) {
  // With its own type, a page or an SVG file could be opened under the console's origin.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
