// Seeing: the photo as a grid of cells, and which of them the encoder finds alike.

import { fill, h, signed } from "../core/dom.js";
import { View } from "../core/view.js";
import { Cells } from "./cells.js";

/** @returns {Lesson} */
export function seeing() {
  let marked = 0;
  const cells = new Cells((cell) => cell !== null && mark(cell));
  const size = h("p", "figure-note");
  /** @type {View<{rows: number, columns: number, width: number, alike: number[][], opening: number}>} */
  const view = new View(
    {
      name: "seeing",
      tab: "learn seeing",
      ask: ({ photo, model }) => ({ question: "seeing", photo, model }),
      draw({ rows, columns, width, opening }, _, photo) {
        cells.show(photo, [columns, rows]);
        fill(
          size,
          `${rows}×${columns} cells of ${width.toLocaleString("en")} numbers each. The number on a cell shows how alike it and the marked one are: their cosine, which is 1 at most.`,
        );
        mark(opening);
      },
    },
    cells.root,
    size,
  );

  /** @param {number} cell */
  function mark(cell) {
    const alike = view.shown?.answer.alike;
    if (!alike) return;
    marked = (cell + alike.length) % alike.length;
    cells.paint(
      "The photo's cells, lit where they are like the marked one",
      alike[marked],
      (value) => signed(value, 2),
      marked,
    );
  }

  return {
    figure: view.root,
    title: "The photo becomes a grid",
    text: "A network called the encoder turns each cell into a long list of numbers. A list takes in its cell's surroundings too, so cells on or near one object get similar lists. From here on, these lists are all that the model has of the photo.",
    attempt: "Point at a cell. Those that the encoder finds alike light up.",
    move: (by) => mark(marked + by),
  };
}
