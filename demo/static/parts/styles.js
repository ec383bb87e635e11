// The ways to lay fields over a photo. captioner/output/outline.py draws the same outline.

import { h, pen } from "../core/dom.js";
import { contours } from "./contour.js";
import { FIELD, halfLevel, peak } from "./field.js";

/** What one model puts on the photo. `opacity` is under 1 while that comes or goes. */
/** @typedef {{field: Float32Array, boxes: Box[], side: Side, opacity: number}} Layer */

/** Each panel's line, which page.css repeats. The two differ by more than colour. */
export const LINES = { left: { colour: "#5eead4", dashes: [3, 1.6] }, right: { colour: "#fcd34d", dashes: [] } };
/** What each style shows, in words. @type {Record<Style, string>} */
export const KEYS = {
  outline: "An outline shows attention: where a model looks most for the marked word.",
  spotlight: "Light shows attention: where a model looks most for the marked word.",
  heat: "Yellow shows attention: where a model looks most for the marked word.",
  clear: "",
};
const SHADOW = "rgb(12 10 9 / 0.45)"; // under a line, so that it shows on any photo
const SOFT_EDGE = 0.25; // The light fades out over this share of the outline's level.
const [INSIDE_LIGHT, OUTSIDE_COLOUR, OUTSIDE_LIGHT] = [1.08, 0.35, 0.68];

// biome-ignore format: stops of strength, red, green, blue and opacity
const PALETTES = {
  spotlight: [[0, 8, 8, 12, 205], [0.3, 8, 8, 12, 120], [0.7, 8, 8, 12, 0], [0.71, 255, 255, 255, 0], [1, 255, 255, 255, 60]],
  clear: [[0, 0, 0, 0, 0], [1, 255, 255, 255, 70]],
  heat: [[0, 20, 12, 70, 135], [0.25, 100, 25, 130, 145], [0.5, 205, 55, 85, 160], [0.75, 250, 140, 25, 170], [1, 255, 245, 130, 180]],
};

/** @param {number[][]} stops @param {number} strength */
function colourAt(stops, strength) {
  const above = Math.max(
    1,
    stops.findIndex(([at]) => at >= strength),
  );
  const [[from, ...low], [to, ...high]] = [stops[above - 1], stops[above]];
  return low.map((value, channel) => value + ((high[channel] - value) * (strength - from)) / (to - from));
}

/** For each of 256 strengths, one number for a pixel's four bytes. */
const COLOURS = Object.fromEntries(
  Object.entries(PALETTES).map(([style, stops]) => {
    const levels = Array.from({ length: 256 }, (_, level) => colourAt(stops, level / 255));
    return [style, new Uint32Array(Uint8ClampedArray.from(levels.flat()).buffer)];
  }),
);
const scratch = pen(h("canvas", { width: FIELD, height: FIELD }));

/** @param {CanvasRenderingContext2D} context @param {CanvasImageSource} image @param {GlobalCompositeOperation} how */
function cover(context, image, how = "source-over", opacity = 1) {
  Object.assign(context, { globalCompositeOperation: how, globalAlpha: opacity });
  context.drawImage(image, 0, 0, context.canvas.width, context.canvas.height);
  Object.assign(context, { globalCompositeOperation: "source-over", globalAlpha: 1 });
}

/** The photo at a canvas's size: as it is, and as it looks inside and outside an outline. @param {Photo} photo @param {HTMLCanvasElement} canvas */
export function versionsOf(photo, { width, height }) {
  const [plain, inside, outside] = [0, 1, 2].map(() => pen(h("canvas", { width, height })));
  plain.imageSmoothingQuality = "high";
  cover(plain, photo);
  for (const context of [inside, outside]) cover(context, plain.canvas);
  cover(inside, plain.canvas, "lighter", INSIDE_LIGHT - 1);
  Object.assign(outside, { globalCompositeOperation: "saturation", fillStyle: `rgb(0 0 0 / ${1 - OUTSIDE_COLOUR})` });
  outside.fillRect(0, 0, width, height);
  Object.assign(outside, { globalCompositeOperation: "source-over", fillStyle: `rgb(0 0 0 / ${1 - OUTSIDE_LIGHT})` });
  outside.fillRect(0, 0, width, height);
  return { plain: plain.canvas, inside: inside.canvas, outside: outside.canvas };
}

/** @param {CanvasRenderingContext2D} context @param {Side} side @param {number} opacity @param {number} width */
function setLine(context, side, opacity, width) {
  const { colour, dashes } = LINES[side];
  Object.assign(context, { strokeStyle: colour, globalAlpha: opacity, lineWidth: width, lineJoin: "bevel" });
  context.setLineDash(dashes.map((length) => length * width));
}

/** @param {CanvasRenderingContext2D} context @param {ReturnType<typeof versionsOf>} photo @param {Layer[]} layers @param {number} lineWidth */
function outline(context, photo, layers, lineWidth) {
  const [{ width, height }, light] = [context.canvas, new ImageData(FIELD, FIELD)];
  const levels = layers.map(({ field, boxes }) => (boxes.length ? peak(field) : halfLevel(field)));
  layers.forEach(({ field, boxes }, layer) => {
    const [level, edge, { data }] = [levels[layer], boxes.length ? 1 : SOFT_EDGE, light];
    for (let at = 0; at < field.length; at++)
      data[4 * at + 3] = Math.max(data[4 * at + 3], 255 * ((field[at] / level - 1) / edge + 1));
  });
  scratch.putImageData(light, 0, 0);
  cover(context, scratch.canvas, "copy");
  cover(context, photo.inside, "source-in");
  cover(context, photo.outside, "destination-over");
  const opacity = Math.max(...layers.map((layer) => layer.opacity));
  if (opacity < 1) cover(context, photo.plain, "source-over", 1 - opacity);
  // The dashed line goes on top, so that both show where they meet.
  for (const [at, { field, boxes, side, opacity }] of [...layers.entries()].reverse()) {
    context.beginPath();
    for (const line of boxes.length ? [] : contours(field, levels[at])) {
      context.moveTo(line[0][0] * width, line[0][1] * height);
      for (const [x, y] of line) context.lineTo(x * width, y * height);
      context.closePath();
    }
    setLine(context, side, opacity, lineWidth);
    context.save();
    Object.assign(context, { strokeStyle: SHADOW, lineWidth: 1.6 * lineWidth });
    context.stroke();
    context.restore();
    context.stroke();
  }
}

/** Scaled by its peak and not by its range, so that flat attention looks flat. @param {CanvasRenderingContext2D} context @param {Layer} layer @param {Style} style */
function wash(context, { field, boxes, opacity }, style) {
  const [pixels, most, colours] = [new ImageData(FIELD, FIELD), boxes.length ? 1 : peak(field), COLOURS[style]];
  const packed = new Uint32Array(pixels.data.buffer);
  for (let at = 0; at < field.length; at++) packed[at] = colours[Math.round((255 * field[at]) / most)];
  scratch.putImageData(pixels, 0, 0);
  cover(context, scratch.canvas, "source-over", opacity);
}

/** @param {CanvasRenderingContext2D} context @param {ReturnType<typeof versionsOf>} photo @param {Layer[]} layers @param {Style} style @param {number} lineWidth */
export function paint(context, photo, layers, style, lineWidth) {
  const { width, height } = context.canvas;
  if (style === "outline" && layers.length) outline(context, photo, layers, lineWidth);
  else {
    cover(context, photo.plain, "copy");
    for (const layer of layers) wash(context, layer, style);
  }
  for (const { boxes, side, opacity } of layers)
    for (const [left, top, right, bottom, strength] of boxes) {
      setLine(context, side, opacity * strength, 0.75 * lineWidth);
      context.strokeRect(left * width, top * height, (right - left) * width, (bottom - top) * height);
    }
  context.globalAlpha = 1;
}
