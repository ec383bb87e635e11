// Pointing at a photo's places: by mouse, by a tap, or by the arrow keys.

import { mapsOf } from "./overlay.js";

/** Where a pointer is, from 0 to 1 across and down. @param {HTMLElement} target @param {MouseEvent} event */
export function placeIn(target, { clientX, clientY }) {
  const { left, top, width, height } = target.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(0.999, Math.max(0, share)));
}

/** The column and the row of a place. @param {number[]} place @param {number[]} size columns and rows */
export const cellAt = (place, size) => place.map((share, axis) => Math.floor(share * size[axis]));

/** Columns and rows. @param {Grid | undefined} map */
export const sizeOf = (map) => [map?.[0].length ?? 1, map?.length ?? 1];

/**
 * @param {HTMLElement} target
 * @param {() => number[]} size the columns and rows through which the keys step
 * @param {(place: number[] | null) => void} onPlace It gets null when the pointing ends.
 */
export function whenPointed(target, size, onPlace) {
  /** @type {number[] | null} */
  let latest = null;
  /** @param {number[] | null} place */
  const point = (place) => {
    latest = place;
    onPlace(place);
  };
  target.tabIndex = 0;
  target.addEventListener("click", (event) => point(placeIn(target, event)));
  target.onpointermove = (event) => event.pointerType === "mouse" && point(placeIn(target, event)); // A finger scrolls.
  target.onpointerleave = ({ pointerType }) => (pointerType === "mouse" ? point(null) : undefined);
  target.onblur = () => point(null);
  target.onkeydown = (event) => {
    const move = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] }[event.key];
    if (!move) return;
    event.preventDefault();
    const counts = size();
    const cell = latest ? cellAt(latest, counts).map((at, axis) => at + move[axis]) : cellAt([0.5, 0.5], counts);
    point(cell.map((at, axis) => (Math.min(counts[axis] - 1, Math.max(0, at)) + 0.5) / counts[axis]));
  };
}

/** Each word's attention on a place. @param {Caption} caption @param {number[]} place */
export const weightsAt = (caption, place) =>
  (mapsOf(caption) ?? []).map((map) => {
    const [column, row] = cellAt(place, sizeOf(map));
    return map[row][column];
  });

/** Its place among them, or -1 if no word looked there. @param {number[]} weights */
export const strongest = (weights) => weights.indexOf(Math.max(...weights, 1e-9));
