// Pictures to keep, drawn by the same overlay as the page's.

import { h, pen, percent } from "../core/dom.js";
import { inStep } from "./alignment.js";
import { Picture } from "./overlay.js";
import { KEYS, LINES } from "./styles.js";

/** It may be on its way from another word. @typedef {Panel & {glide?: {from: number, done: number}}} Moving */
const [WIDTH, HEIGHT, MARGIN, TILES] = [1920, 1080, 48, 5];
const [GLIDE_FRAMES, MOST_GLIDING_STEPS] = [2, 20];
const [INK, SERIF] = ["#1c1917", 'Charter, Georgia, "Noto Serif", serif'];

/** @param {number} height @param {number} scale */
function page(height, scale = 1) {
  const context = pen(h("canvas", { width: Math.floor(WIDTH * scale), height: Math.floor(height * scale) }));
  context.scale(scale, scale);
  Object.assign(context, { fillStyle: "white", textBaseline: "middle" });
  context.fillRect(0, 0, WIDTH, height);
  return context;
}

/** @param {CanvasRenderingContext2D} context @param {string} text @param {number[]} place left, middle, width and size */
function label(context, text, [left, middle, width, size]) {
  Object.assign(context, { fillStyle: INK, font: `${size}px system-ui, sans-serif`, textAlign: "center" });
  context.fillText(text, left + width / 2, middle, width);
}

/** Gives its bottom edge. @param {CanvasRenderingContext2D} context @param {Moving} panel @param {number[]} room */
function photo(context, panel, [left, top, width, height]) {
  const picture = new Picture(Math.max(width, height));
  if (panel.glide) picture.showWord({ ...panel, word: panel.glide.from }, 0);
  picture.showWord(panel, 0);
  if (panel.glide) picture.draw(panel.glide.done);
  const scale = Math.min(width / picture.canvas.width, height / picture.canvas.height);
  const [across, down] = [picture.canvas.width * scale, picture.canvas.height * scale];
  context.drawImage(picture.canvas, left + (width - across) / 2, top, across, down);
  return top + down;
}

/** Centred lines, in type as large as fits. @param {CanvasRenderingContext2D} context @param {Panel} panel @param {number[]} room */
function words(context, panel, room, size = 48) {
  const [{ caption, word }, [left, top, width, height]] = [panel, room];
  Object.assign(context, { font: `${size}px ${SERIF}`, textAlign: "left" });
  const gap = size / 3;
  const lines = [{ width: 0, words: /** @type {{at: number, left: number, width: number}[]} */ ([]) }];
  const texts = caption.cut_off ? [...caption.words, "… (cut off)"] : caption.words;
  texts.forEach((text, at) => {
    const wordWidth = Math.min(context.measureText(text).width, width - gap);
    if (lines[lines.length - 1].width + wordWidth > width) lines.push({ width: 0, words: [] });
    const line = lines[lines.length - 1];
    line.words.push({ at, left: line.width, width: wordWidth });
    line.width += wordWidth + gap;
  });
  if (lines.length * 1.4 * size > height && size > 12) {
    words(context, panel, room, size - 4);
    return;
  }
  lines.forEach((line, row) => {
    for (const placed of line.words) {
      const [x, y] = [left + (width - line.width + gap) / 2 + placed.left, top + (row + 0.5) * 1.4 * size];
      context.fillStyle = LINES[panel.side ?? "right"].colour;
      if (placed.at === word) context.fillRect(x - gap / 2, y - 0.65 * size, placed.width + gap, 1.3 * size);
      context.fillStyle = INK;
      context.fillText(texts[placed.at], x, y, placed.width);
    }
  });
}

/** The panels side by side, in the shape of a slide. @param {Moving[]} panels */
export function slide(panels, scale = 1) {
  const [context, width] = [page(HEIGHT, scale), (WIDTH - MARGIN) / panels.length - MARGIN];
  panels.forEach((panel, at) => {
    const left = MARGIN + at * (width + MARGIN);
    const tall = Math.min(720, (width * panel.photo.height) / panel.photo.width);
    const top = 110 + (720 - tall) / 2;
    label(context, panel.title, [left, top - 50, width, 34]);
    const bottom = photo(context, panel, [left, top, width, tall]) + 24;
    words(context, panel, [left, bottom, width, HEIGHT - bottom - 72]);
  });
  if (panels.some(({ caption }) => caption.attention))
    label(context, KEYS[panels[0].style], [MARGIN, HEIGHT - 44, WIDTH - 2 * MARGIN, 28]);
  return context.canvas;
}

/** A slide for each step, with `glide` more between two, and no more pixels in all than `budget`. @param {Panel[]} panels @param {number} budget */
export function frames(panels, budget) {
  const steps = inStep(panels.map(({ caption }) => caption.words));
  const glide = steps.length > MOST_GLIDING_STEPS ? 0 : GLIDE_FRAMES;
  const count = 1 + (steps.length - 1) * (glide + 1);
  const scale = Math.min(2 / 3, Math.sqrt(budget / count / WIDTH / HEIGHT));
  const canvases = Array.from({ length: count }, (_, frame) => {
    const [step, done] = [Math.ceil(frame / (glide + 1)), (frame % (glide + 1)) / (glide + 1)];
    const moving = panels.map((panel, at) => ({
      ...panel,
      word: steps[step][at],
      glide: done ? { from: steps[step - 1][at], done } : undefined,
    }));
    return slide(moving, scale);
  });
  return { canvases, glide };
}

/** A tile for each word, as in the papers. @param {Panel[]} panels */
export function wordGrid(panels) {
  const width = (WIDTH - MARGIN) / TILES - MARGIN / 2;
  const tall = Math.min(width, (width * panels[0].photo.height) / panels[0].photo.width);
  const heights = panels.map(({ caption }) => 90 + Math.ceil((caption.words.length + 1) / TILES) * (tall + 64));
  const context = page(heights.reduce((sum, height) => sum + height, MARGIN / 2));
  let top = 0;
  panels.forEach((panel, at) => {
    label(context, panel.title, [MARGIN, top + 54, WIDTH - 2 * MARGIN, 34]);
    const titles = panel.caption.words.map((text, word) => `${text} (${percent(panel.caption.probabilities[word])})`);
    ["", ...titles].forEach((title, tile) => {
      const [x, y] = [
        0.75 * MARGIN + (tile % TILES) * (width + MARGIN / 2),
        top + 90 + Math.floor(tile / TILES) * (tall + 64),
      ];
      label(context, title, [x, y + 26, width, 28]);
      photo(context, { ...panel, word: tile - 1 }, [x, y + 50, width, tall]);
    });
    top += heights[at];
  });
  return context.canvas;
}

/** Each word's picture with its label, which the server sets as text. @param {Panel} panel */
export function tiles(panel) {
  const { words, probabilities } = panel.caption;
  const picture = new Picture(words.length > 30 ? 240 : 400);
  const labelled = words.map((text, word) => {
    picture.showWord({ ...panel, word }, 0);
    return [`${text} (${probabilities[word].toFixed(2)})`, picture.canvas.toDataURL("image/jpeg", 0.9)];
  });
  return { title: panel.title.slice(0, 200), tiles: labelled };
}
