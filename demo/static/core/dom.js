// Building the page. Children are nodes or text, and never HTML.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Keys with a dash, and `role`, are attributes. All others are the element's properties.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Record<string, unknown>} [props] or just the class
 * @param {Child[]} children
 */
export function h(tag, props = {}, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(typeof props === "string" ? { className: props } : props)) {
    if (key.includes("-") || key === "role") node.setAttribute(key, String(value));
    else Object.assign(node, { [key]: value });
  }
  return fill(node, ...children);
}

/**
 * @template {HTMLElement} T
 * @param {T} node
 * @param {Child[]} children
 */
export function fill(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => child || []));
  return node;
}

/** As `fill`, but the child that has the focus keeps it. @param {HTMLElement} node @param {HTMLElement[]} children */
export function arrange(node, children) {
  if (children.length === node.children.length && children.every((child, at) => child === node.children[at])) return;
  const at = children.findIndex((child) => child.contains(document.activeElement));
  if (at < 0) return void fill(node, ...children);
  for (const child of [...node.children]) if (child !== children[at]) child.remove();
  children[at].before(...children.slice(0, at));
  children[at].after(...children.slice(at + 1));
}

/** An element that its name finds. @param {string} name @param {Child[]} children */
export const part = (name, className = "", ...children) => h("div", { className, "data-part": name }, ...children);
/** @param {Child[]} children */
export const note = (...children) => h("p", "note", ...children);
/** @param {Child} title @param {Child[]} children */
export const card = (title, ...children) => h("div", "card", title && h("h3", "", title), ...children);
/** A card that is closed at first. @param {string} title @param {Child[]} children */
export const fold = (title, ...children) => h("details", "card", h("summary", "", title), ...children);
/** @param {Child[]} children */
export const row = (...children) => h("div", "row", ...children);
/** The view that a tab opens on. What follows it stays away until it is drawn, so that nothing jumps. @param {HTMLElement} view */
export function lead(view) {
  view.classList.add("lead");
  return view;
}
/** @param {Child} label @param {() => unknown} onclick */
export const button = (label, onclick, className = "action") =>
  h("button", { type: "button", className, onclick }, label);
/** The mark behind a caption that did not end by itself. @param {boolean | undefined} isCut */
export const cutOff = (isCut) => isCut && h("span", "note cut", " … cut off at the length limit");
/** @param {Node[]} nodes */
export const spaced = (nodes) => nodes.flatMap((node) => [node, " "]);
/** A caption's words with its own spaces and line breaks. @param {Pick<Caption, "gaps">} caption @param {Node[]} nodes */
export const asWritten = ({ gaps }, nodes) => nodes.flatMap((node, at) => [gaps[at], node]);
/** @param {string} label @param {Child[]} children */
export const scroller = (label, ...children) =>
  h("div", { className: "scroller", tabIndex: 0, role: "group", "aria-label": label }, ...children);

/** @param {string[]} headings @param {Child[][]} rows @param {string[]} kinds each column's class */
export function table(headings, rows, kinds) {
  /** @param {"th" | "td"} tag @param {Child[]} cells */
  const line = (tag, cells) => h("tr", "", ...cells.map((cell, at) => h(tag, kinds[at] ?? "number", cell)));
  return h(
    "table",
    "",
    h("thead", "", line("th", headings)),
    h("tbody", "", ...rows.map((cells) => line("td", cells))),
  );
}

/** A row of a bar chart. @param {string} label @param {number} share @param {string} figure @param {() => void} [onclick] */
export function bar(label, share, figure, onclick) {
  const node = onclick ? button("", onclick, "bar") : h("div", "bar");
  node.style.setProperty("--share", String(Math.max(0, share)));
  return fill(node, h("span", "bar-label", label), h("span", "bar-track"), h("span", "bar-figure", figure));
}

/** @param {HTMLCanvasElement} canvas */
export const pen = (canvas) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
/** @param {number} share */
export const percent = (share) => (share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`);
/** @param {number} number @param {number} digits */
export const signed = (number, digits) => number.toFixed(digits).replace("-", "−");
/** @param {string[]} words */
export const quoted = (words) => words.map((word) => `“${word}”`).join(", ");
/** “dog” for “Dog,”. @param {string} word */
export const plain = (word) => word.toLowerCase().replace(/^\p{P}+|\p{P}+$/gu, "");
/** A test of whether the words have one, whatever its case and punctuation. @param {string[]} words */
export function among(words) {
  const known = new Set(words.map(plain));
  return (/** @type {string} */ word) => known.has(plain(word));
}
/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const calm = matchMedia("(prefers-reduced-motion: reduce)");
/** The head of a tab's further part. @param {string} title @param {string} guide @param {Node[]} controls */
export const sectionHead = (title, guide, ...controls) =>
  h("div", "controls section", h("h2", "", title), h("p", "key", guide), ...controls);
