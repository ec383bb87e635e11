// A photo with an attention map over it, which fades from one map to the next.
// The model saw the whole photo squashed to a square, so stretching a map over the photo lines the two up.

import { calm, h, pen } from "../core/dom.js";
import { state } from "../core/store.js";

const FIELD = 112; // A map is smoothed to FIELD × FIELD, and the canvas scales that up.
const BLUR = 0.55; // the Gaussian's σ, in grid cells

// biome-ignore format: stops of strength, red, green, blue and opacity
const PALETTES = {
  spotlight: [[0, 8, 8, 12, 205], [0.3, 8, 8, 12, 120], [0.7, 8, 8, 12, 0], [0.71, 255, 255, 255, 0], [1, 255, 255, 255, 60]],
  clear: [[0, 0, 0, 0, 0], [1, 255, 255, 255, 70]],
  heat: [[0, 20, 12, 70, 135], [0.25, 100, 25, 130, 145], [0.5, 205, 55, 85, 160], [0.75, 250, 140, 25, 170], [1, 255, 245, 130, 180]],
};

/** @param {Style} style @param {number} strength */
function colourAt(style, strength) {
  const stops = PALETTES[style];
  const above = Math.max(
    1,
    stops.findIndex(([at]) => at >= strength),
  );
  const [[from, ...low], [to, ...high]] = [stops[above - 1], stops[above]];
  return low.map((value, channel) => value + ((high[channel] - value) * (strength - from)) / (to - from));
}

/** From weak to strong, for a key. @param {Style} style */
export function gradient(style) {
  const stops = PALETTES[style].map(
    ([at, ...rgba]) => `rgb(${rgba.slice(0, 3).join(" ")} / ${rgba[3] / 255}) ${100 * at}%`,
  );
  return `linear-gradient(to right, ${stops}), #d6d3d1`;
}

/** For each of FIELD positions along one axis, the weight of each grid cell. @param {number} cells */
function smoothingWeights(cells) {
  return Array.from({ length: FIELD }, (_, position) => {
    const centre = ((position + 0.5) / FIELD) * cells - 0.5;
    const weights = Array.from({ length: cells }, (_, cell) => Math.exp(-(((cell - centre) / BLUR) ** 2) / 2));
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  });
}

/** @param {number[]} first @param {number[]} second */
function dot(first, second) {
  let sum = 0;
  for (let at = 0; at < first.length; at++) sum += first[at] * second[at];
  return sum;
}

/** Scaled by its peak and not by its range, so that flat attention looks flat. @param {Grid} map */
function smoothed(map) {
  const columns = smoothingWeights(map[0].length).map((weights) => map.map((row) => dot(weights, row)));
  const field = smoothingWeights(map.length).flatMap((weights) => columns.map((column) => dot(weights, column)));
  const peak = field.reduce((most, value) => Math.max(most, value), 1e-9);
  return field.map((value) => value / peak);
}

/** Each pixel takes its strongest box. @param {Box[]} boxes */
function boxed(boxes) {
  return Array.from({ length: FIELD * FIELD }, (_, index) => {
    const [x, y] = [((index % FIELD) + 0.5) / FIELD, (Math.floor(index / FIELD) + 0.5) / FIELD];
    const over = boxes.filter(([left, top, right, bottom]) => left <= x && x < right && top <= y && y < bottom);
    return Math.max(0, ...over.map((box) => box[4]));
  });
}

/** @param {number[]} field @param {Style} style */
function coloured(field, style) {
  const levels = Array.from({ length: 256 }, (_, level) => colourAt(style, level / 255));
  const colours = new Uint32Array(Uint8ClampedArray.from(levels.flat()).buffer); // one number for a pixel's four bytes
  const pixels = new ImageData(FIELD, FIELD);
  new Uint32Array(pixels.data.buffer).set(field.map((value) => colours[Math.round(255 * value)]));
  return pixels;
}

/** @param {Caption} caption */
export const mapsOf = (caption) => (state.raw && caption.raw) || caption.attention;

const layer = () => pen(h("canvas", { width: FIELD, height: FIELD }));

export class Picture {
  canvas = h("canvas", { role: "img" });
  root = h("div", "picture", this.canvas);
  #layers = { from: layer(), to: layer(), shown: layer() };
  #frame = 0;
  /** @type {Photo | undefined} */
  #photo;

  /** @param {number} side the canvas's longer one, in pixels */
  constructor(side = 960) {
    this.side = side;
  }

  /**
   * Fade to a map, to boxes in its place, or with neither to the bare photo.
   * @param {Photo} photo @param {string} label
   * @param {{map?: Grid, boxes?: Box[], style?: Style, fade?: number}} [what]
   */
  show(photo, label, { map, boxes = [], style = "spotlight", fade = 150 } = {}) {
    const { canvas } = this;
    const { from, to, shown } = this.#layers;
    const isNew = photo !== this.#photo;
    if (isNew) {
      const scale = this.side / Math.max(photo.width, photo.height);
      [canvas.width, canvas.height] = [photo.width, photo.height].map((side) => Math.max(1, Math.round(side * scale)));
      canvas.style.setProperty("--shape", String(canvas.width / canvas.height));
      this.#photo = photo;
    }
    canvas.ariaLabel = label;
    cancelAnimationFrame(this.#frame);
    from.clearRect(0, 0, FIELD, FIELD);
    from.drawImage(shown.canvas, 0, 0);
    to.putImageData(coloured(boxes.length ? boxed(boxes) : map ? smoothed(map) : [], style), 0, 0);
    const start = performance.now();
    const advance = () => {
      const done = isNew || calm.matches || !fade ? 1 : Math.min(1, (performance.now() - start) / fade);
      this.#draw(photo, boxes, done * done * (3 - 2 * done));
      if (done < 1) this.#frame = requestAnimationFrame(advance);
    };
    advance();
  }

  /** Where the model looked for one word. @param {Omit<Panel, "title">} panel */
  showWord({ photo, caption, word, style }, fade = 150) {
    const map = mapsOf(caption)?.[word];
    const label = map ? `The photo, with the attention for “${caption.words[word]}”` : "The photo";
    this.show(photo, label, { map, boxes: caption.outlines?.[word], style, fade });
  }

  /** Where a pointer is, from 0 to 1 across and down. @param {PointerEvent} event */
  place({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(0.999, Math.max(0, share)));
  }

  /** @param {Photo} photo @param {Box[]} boxes @param {number} mix */
  #draw(photo, boxes, mix) {
    const { from, to, shown } = this.#layers;
    shown.clearRect(0, 0, FIELD, FIELD);
    shown.globalCompositeOperation = "lighter"; // Adding the two layers is a true cross-fade.
    shown.globalAlpha = 1 - mix;
    shown.drawImage(from.canvas, 0, 0);
    shown.globalAlpha = mix;
    shown.drawImage(to.canvas, 0, 0);
    const [context, { width, height }] = [pen(this.canvas), this.canvas];
    for (const picture of [photo, shown.canvas]) context.drawImage(picture, 0, 0, width, height);
    context.lineWidth = this.side / 220;
    for (const [left, top, right, bottom, strength] of boxes) {
      context.strokeStyle = `rgb(252 211 77 / ${mix * strength})`;
      context.strokeRect(left * width, top * height, (right - left) * width, (bottom - top) * height);
    }
  }
}
