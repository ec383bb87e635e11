// A button with a menu under it, which Escape or a click elsewhere closes.

import { button, h } from "../core/dom.js";

/** @param {string} label @param {string} className the button's @param {import("../core/dom.js").Child[]} children */
export function popup(label, className, ...children) {
  const list = h("div", { className: "menu", hidden: true }, ...children);
  /** @param {boolean} open */
  const show = (open) => {
    [list.hidden, opener.ariaExpanded] = [!open, String(open)];
    if (open) list.scrollIntoView({ block: "nearest" });
  };
  const opener = button(label, () => show(Boolean(list.hidden)), className);
  const root = h("div", "popup", opener, list);
  addEventListener("pointerdown", (event) => event.composedPath().includes(root) || show(false));
  root.addEventListener("keydown", ({ key }) => key === "Escape" && show(false));
  show(false);
  return { root, opener, show };
}
