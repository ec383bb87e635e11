// A photo under its grid, with a light and perhaps a number in each cell.

import { fill, h } from "../core/dom.js";
import { cellAt, whenPointed } from "../parts/pointing.js";

const MOST_LABELLED = 8; // columns

export class Cells {
  root = h("div", { className: "cells", role: "img" });
  #size = [1, 1];
  /** @type {HTMLElement[]} */
  #cells = [];

  /** @param {(cell: number | null) => void} onPoint Cells count row by row. */
  constructor(onPoint) {
    const point = (/** @type {number[] | null} */ place) => {
      const cell = place && cellAt(place, this.#size);
      onPoint(cell && cell[1] * this.#size[0] + cell[0]);
    };
    whenPointed(this.root, () => this.#size, point);
    this.root.onmousedown = (event) => event.preventDefault(); // After a click, the arrow keys still turn the page.
  }

  /** @param {HTMLImageElement} photo @param {number[]} size columns and rows */
  show(photo, size) {
    this.#size = size;
    this.#cells = Array.from({ length: size[0] * size[1] }, () => h("i"));
    fill(this.root, ...this.#cells).style.cssText =
      `--columns: ${size[0]}; --rows: ${size[1]}; --shape: ${photo.width / photo.height}; background-image: url("${photo.src}")`;
  }

  /** Values under `least` are not written out. @param {string} label @param {number[]} values @param {(value: number) => string} text @param {number | null} marked */
  paint(label, values, text, marked, least = -Infinity) {
    this.root.ariaLabel = label;
    this.light(values);
    const top = values.indexOf(Math.max(...values));
    for (const [at, value] of values.entries()) {
      this.#cells[at].classList.toggle("marked", at === marked);
      fill(
        this.#cells[at],
        (at === (marked ?? top) || (this.#size[0] <= MOST_LABELLED && value >= least)) && h("span", "", text(value)),
      );
    }
  }

  /** The weakest cell is dark, and the strongest clear. @param {number[]} values */
  light(values) {
    const [least, most] = [Math.min(...values), Math.max(...values)];
    for (const [at, value] of values.entries())
      this.#cells[at].style.setProperty("--lit", String(most > least ? (value - least) / (most - least) : 1));
  }
}
