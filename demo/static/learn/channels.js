// The first numbers of a vector, as bars above and below a line.

import { fill, h, signed } from "../core/dom.js";
import { cellAt, whenPointed } from "../parts/pointing.js";

export class Channels {
  root = h("div", { className: "channels", role: "img" });

  /** @param {(channel: number | null) => void} onPoint */
  constructor(onPoint) {
    const size = () => [this.root.children.length, 1];
    whenPointed(this.root, size, (place) => onPoint(place && cellAt(place, size())[0]));
    this.root.onmousedown = (event) => event.preventDefault(); // After a click, the arrow keys still turn the page.
  }

  /**
   * A bar of `limit` has the full height. `own` is one cell's part of each.
   * @param {string} label @param {number[]} values @param {{limit?: number, marked: number | null, own?: number[]}} how
   */
  paint(label, values, { limit = Math.max(...values.map(Math.abs)), marked, own }) {
    this.root.ariaLabel = `${label}: ${values.map((value) => signed(value, 2)).join(", ")}`;
    if (this.root.children.length !== values.length) fill(this.root, ...values.map(() => h("i")));
    for (const [at, node] of [...this.root.querySelectorAll("i")].entries()) {
      node.classList.toggle("marked", at === marked);
      node.dataset.value = signed(values[at], 2);
      node.style.cssText = `--size: ${values[at] / (limit || 1)}; --own: ${(own?.[at] ?? 0) / (limit || 1)}`;
    }
  }
}
