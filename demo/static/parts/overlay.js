// A photo with attention over it, which glides from one map to the next: the maps are blended, and not their outlines.
// The model saw the whole photo squashed to a square, so stretching a map over the photo lines the two up.

import { calm, h, pen } from "../core/dom.js";
import { state } from "../core/store.js";
import { bicubic, blend, blurred, boxed } from "./field.js";
import { paint, versionsOf } from "./styles.js";

/** A map, or boxes in its place, or with neither nothing. @typedef {{map?: Grid, boxes?: Box[], side?: Side}} Overlay */
/** @typedef {import("./styles.js").Layer} Layer */
const GLIDE_MS = 200;

/** @param {Pick<Caption, "attention" | "raw">} caption */
export const mapsOf = (caption) => (state.raw && caption.raw) || caption.attention;

/** @param {Omit<Panel, "title">} panel @returns {Overlay} */
const overlayOf = ({ caption, word, side }) => ({
  map: mapsOf(caption)?.[word],
  boxes: caption.outlines?.[word],
  side,
});

/** @param {Overlay} overlay @param {Style} style @returns {Layer[]} */
function layerOf({ map, boxes = [], side = "right" }, style) {
  const field = boxes.length ? boxed(boxes) : map && (style === "outline" ? bicubic : blurred)(map);
  return field ? [{ field, boxes, side, opacity: 1 }] : [];
}

export class Picture {
  canvas = h("canvas", { role: "img" });
  root = h("div", "picture", this.canvas);
  /** @type {Record<"from" | "to" | "shown", Layer[]>} */
  #layers = { from: [], to: [], shown: [] };
  /** @type {Style} */
  #style = "outline";
  #frame = 0;
  /** @type {{photo: Photo, versions: ReturnType<typeof versionsOf>} | undefined} */
  #loaded;

  /** @param {number} side the canvas's longer one, in pixels */
  constructor(side = 960, lineWidth = Math.max(2.5, side / 170)) {
    this.side = side;
    this.lineWidth = lineWidth;
  }

  /** @param {Photo} photo @param {string} label @param {Overlay & {style?: Style, glide?: number}} [what] */
  show(photo, label, { style = "outline", glide = GLIDE_MS, ...overlay } = {}) {
    this.#glideTo(photo, label, [overlay], style, glide);
  }

  /** Where the model looked for one word. @param {Omit<Panel, "title">} panel */
  showWord(panel, glide = GLIDE_MS) {
    this.showWords([panel], glide);
  }

  /** Several models' words on one photo. @param {Omit<Panel, "title">[]} panels */
  showWords(panels, glide = GLIDE_MS) {
    const said = panels.flatMap(({ caption, word }) => (caption.attention?.[word] ? `“${caption.words[word]}”` : []));
    const label = said.length ? `The photo, with the attention for ${said.join(" and ")}` : "The photo";
    this.#glideTo(panels[0].photo, label, panels.map(overlayOf), panels[0].style, glide);
  }

  /** A moment of the latest glide. @param {number} done from 0 to 1 */
  draw(done) {
    if (!this.#loaded) return;
    const [{ from, to }, mix] = [this.#layers, done * done * (3 - 2 * done)];
    const coming = to.map((layer) => {
      const before = from.find(({ side }) => side === layer.side) ?? { ...layer, opacity: 0 };
      const opacity = before.opacity + (1 - before.opacity) * mix;
      return { ...layer, field: blend(before.field, layer.field, mix), opacity };
    });
    const going = from.filter(({ side }) => mix < 1 && !to.some((layer) => layer.side === side));
    this.#layers.shown = [...coming, ...going.map((layer) => ({ ...layer, opacity: layer.opacity * (1 - mix) }))];
    paint(pen(this.canvas), this.#loaded.versions, this.#layers.shown, this.#style, this.lineWidth);
  }

  /** @param {Photo} photo @param {string} label @param {Overlay[]} overlays @param {Style} style @param {number} glide milliseconds */
  #glideTo(photo, label, overlays, style, glide) {
    const { canvas } = this;
    const isAtOnce = photo !== this.#loaded?.photo || style !== this.#style || calm.matches || !glide;
    if (photo !== this.#loaded?.photo) {
      const scale = this.side / Math.max(photo.width, photo.height);
      [canvas.width, canvas.height] = [photo.width, photo.height].map((side) => Math.max(1, Math.round(side * scale)));
      canvas.style.setProperty("--shape", String(canvas.width / canvas.height));
      this.#loaded = { photo, versions: versionsOf(photo, canvas) };
    }
    canvas.ariaLabel = label;
    cancelAnimationFrame(this.#frame);
    this.#style = style;
    Object.assign(this.#layers, {
      from: this.#layers.shown,
      to: overlays.flatMap((overlay) => layerOf(overlay, style)),
    });
    const start = performance.now();
    const advance = () => {
      const done = isAtOnce ? 1 : Math.min(1, (performance.now() - start) / glide);
      this.draw(done);
      if (done < 1) this.#frame = requestAnimationFrame(advance);
    };
    advance();
  }
}
