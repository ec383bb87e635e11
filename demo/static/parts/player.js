// Compare's two captions, played in step, word by word. It asks the server nothing.

import { button, calm, fill, h, percent, quoted } from "../core/dom.js";
import { SIDES } from "../core/setup.js";
import { state, windowOf } from "../core/store.js";
import { BARE, inStep, stepOf } from "./alignment.js";
import { Picture } from "./overlay.js";
import { sizeOf, strongest, weightsAt, whenPointed } from "./pointing.js";
import { Strip } from "./strip.js";
import { KEYS } from "./styles.js";

/** @typedef {{side: Side, picture: Picture, strip: Strip, readout: HTMLElement, shown?: {photo: Photo, caption: Caption}}} Pane */
/** A marked word for each pane that has a caption. @typedef {number[]} Marks */
const [WORD_MS, GLIDE_MS] = [850, 450];
// No more pixels than the screen shows, since each frame of a glide paints them all.
const [PANEL_SIDE, SHARED_SIDE] = [630, 420].map((side) => Math.min(960, Math.round(side * devicePixelRatio)));

export class Player {
  /** @type {Pane[]} */
  panes = SIDES.map((side) => ({
    side,
    picture: new Picture(PANEL_SIDE),
    strip: new Strip(
      (word) => this.#stopAt(this.#stepOf(side, word)),
      (word) => this.#hold(word === null ? null : { marks: this.#stepOf(side, word).marks }),
    ),
    readout: h("p", "readout"),
  }));
  /** On a phone, one photo has both outlines. */
  shared = new Picture(SHARED_SIDE, SHARED_SIDE / 120);
  key = h("span");
  #toggle = button("", () => this.#play(!this.#playing), "toggle");
  #scrub = h("input", {
    type: "range",
    min: 0,
    "aria-label": "Word",
    oninput: () => this.#stopAt({ step: this.#scrub.valueAsNumber, marks: this.#steps[this.#scrub.valueAsNumber] }),
  });
  controls = h("div", "player-controls", this.#toggle, this.#scrub);
  /** @type {Marks[]} */
  #steps = [[]];
  /** @type {{step: number, marks: Marks}} */
  #position = { step: 0, marks: [] };
  /** A word or a place that is pointed at is shown in place of the position, and holds the play. @type {{marks: Marks, weights?: number[][]} | null} */
  #held = null;
  /** By side, where the visitor stopped the play. @type {Partial<Record<Side, {caption: Caption, word: number}>>} */
  #marked = {};
  #playing = !calm.matches;
  #timer = 0;
  /** @type {Photo | undefined} */
  #photo;

  constructor() {
    for (const { canvas } of [this.shared, ...this.panes.map(({ picture }) => picture)]) {
      const size = () => sizeOf(this.#loaded.at(-1)?.caption.attention?.[0]);
      whenPointed(canvas, size, (place) => this.#point(place));
    }
    addEventListener("resize", () => this.render(0));
    this.render();
  }

  get #loaded() {
    return this.panes.flatMap((pane) => (pane.shown ? { ...pane, ...pane.shown } : []));
  }

  get #words() {
    return this.#loaded.map(({ caption }) => caption.words);
  }

  /** A side's marked word, or between two rounds its first noun. @param {Side} side */
  word(side) {
    const at = this.#loaded.findIndex((pane) => pane.side === side);
    const word = (this.#held ?? this.#position).marks[at];
    return word === BARE ? this.#loaded[at].caption.noun : word;
  }

  /** Without `shown`, that side has no caption to play. @param {Side} side @param {Pane["shown"]} shown @param {string} model */
  load(side, shown, model) {
    const pane = this.panes[SIDES.indexOf(side)];
    if (shown?.caption === pane.shown?.caption) return;
    pane.shown = shown;
    if (shown) {
      pane.strip.show(shown.caption, `Caption by ${model}`);
      if (shown.photo !== this.#photo) this.#playing = !calm.matches; // On the same photo, a pause holds.
      this.#photo = shown.photo;
    }
    const [words, others] = [this.#words, this.#loaded.findIndex((other) => other.side !== side)];
    const kept = this.#marked[SIDES[1 - SIDES.indexOf(side)]];
    [this.#steps, this.#held] = [inStep(words), null];
    this.#scrub.max = String(this.#steps.length - 1);
    // The other caption keeps a word that the visitor chose.
    const opening = this.#loaded.at(-1);
    if (others >= 0 && kept?.caption === this.#loaded[others].caption)
      this.#position = stepOf(words, this.#steps, others, kept.word);
    else this.#position = opening ? this.#stepOf(opening.side, opening.caption.noun) : { step: 0, marks: [] };
    const isLong = this.#loaded.some(({ caption }) => windowOf(caption));
    for (const [at, { strip }] of this.#loaded.entries()) strip.contrast(isLong ? undefined : words[1 - at]);
    this.render();
  }

  render(glide = GLIDE_MS / 2) {
    clearTimeout(this.#timer);
    const [loaded, { marks }] = [this.#loaded, this.#held ?? this.#position];
    const pointed = "The words that looked here are lit.";
    fill(this.key, this.#held?.weights ? pointed : `Two models caption the photo. ${KEYS[state.style]}`);
    this.#toggle.ariaLabel = this.#playing ? "Pause" : "Play";
    if (!loaded.length || state.tab !== "compare") return;
    const panels = loaded.map((pane, at) => ({ ...pane, word: marks[at], style: state.style }));
    if (this.shared.root.checkVisibility()) this.shared.showWords(panels, glide);
    else for (const panel of panels) panel.picture.showWord(panel, glide);
    for (const [at, { strip, readout, caption, word }] of panels.entries()) {
      strip.mark(word);
      strip.light(this.#held?.weights?.[at]);
      const figures = word !== BARE &&
        state.numbers && [
          h("b", "", caption.words[word]),
          h("span", "", `probability ${percent(caption.probabilities[word])}`),
          caption.gates && h("span", "", `gate ${caption.gates[word].toFixed(2)}`),
        ];
      fill(readout, ...(figures || []), !caption.attention && h("span", "", "No attention to show"));
    }
    const said = quoted([...new Set(panels.flatMap(({ caption, word }) => caption.words[word] ?? []))]);
    this.#scrub.valueAsNumber = this.#position.step;
    this.#scrub.ariaValueText = said || "No overlay";
    if (this.#playing && !this.#held) this.#timer = setTimeout(() => this.#play(true), WORD_MS / state.speed);
  }

  /** @param {Side} side @param {number} word */
  #stepOf(side, word) {
    const at = this.#loaded.findIndex((pane) => pane.side === side);
    return stepOf(this.#words, this.#steps, at, word);
  }

  /** @param {boolean} playing */
  #play(playing) {
    this.#playing = playing;
    if (playing) {
      const step = (this.#position.step + 1) % this.#steps.length;
      [this.#position, this.#held, this.#marked] = [{ step, marks: this.#steps[step] }, null, {}];
    }
    this.render(GLIDE_MS / state.speed);
  }

  /** @param {{step: number, marks: Marks}} position */
  #stopAt(position) {
    [this.#position, this.#held, this.#playing] = [position, null, false];
    const words = this.#loaded.map(({ side, caption }, at) => ({ side, caption, word: position.marks[at] }));
    this.#marked = Object.fromEntries(words.filter(({ word }) => word !== BARE).map((mark) => [mark.side, mark]));
    this.render();
  }

  /** Each outline is that of the word that looked there most. @param {number[] | null} place */
  #point(place) {
    const weights = place && this.#loaded.map(({ caption }) => weightsAt(caption, place));
    this.#hold(weights && { marks: weights.map(strongest), weights });
  }

  /** @param {{marks: Marks, weights?: number[][]} | null} held */
  #hold(held) {
    if (JSON.stringify(held) === JSON.stringify(this.#held)) return;
    this.#held = held;
    this.render();
  }
}
