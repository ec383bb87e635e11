// Paint: a square of 0s and 1s that lies over the photo, row by row. The state holds the lengths of its runs.

import { h, pen } from "../core/dom.js";
import { limits } from "../core/setup.js";

const SIDE = limits.maskSide;
const BRUSH = 0.07; // its radius, as a share of the photo's longer side

/** @param {string} paint */
export function unpack(paint) {
  const runs = paint
    .split(".")
    .map((run, at) => String(at % 2).repeat(Math.min(Number.parseInt(run, 36) || 0, SIDE ** 2)));
  return runs
    .join("")
    .slice(0, SIDE ** 2)
    .padEnd(SIDE ** 2, "0");
}

/** @param {string} mask */
export const pack = (mask) =>
  [...mask.matchAll(/(0*)(1+)/g)].flatMap(([, off, on]) => [off.length.toString(36), on.length.toString(36)]).join(".");

/** With one more dab of the brush. @param {string} mask @param {Photo} photo @param {number[]} place from 0 to 1 */
export function dabbed(mask, { width, height }, [x, y]) {
  const reaches = (/** @type {number} */ at) =>
    Math.hypot((((at % SIDE) + 0.5) / SIDE - x) * width, ((Math.floor(at / SIDE) + 0.5) / SIDE - y) * height) <=
    BRUSH * Math.max(width, height);
  return Array.from(mask, (bit, at) => (reaches(at) ? "1" : bit)).join("");
}

/** A copy of the photo under the paint. @param {Photo} photo @param {string} mask @param {number[]} colour as RGBA */
export function painted(photo, mask, colour) {
  const [small, pixels] = [h("canvas", { width: SIDE, height: SIDE }), new ImageData(SIDE, SIDE)];
  for (const [at, bit] of [...mask].entries()) if (bit === "1") pixels.data.set(colour, 4 * at);
  pen(small).putImageData(pixels, 0, 0);
  const large = h("canvas", { width: photo.width, height: photo.height });
  for (const layer of [photo, small]) pen(large).drawImage(layer, 0, 0, photo.width, photo.height);
  return large;
}
