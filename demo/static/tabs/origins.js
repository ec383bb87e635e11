// Where the marked word came from: the photo or the text, when it was decided, and what the photo's places hold.

import { bar, card, fill, h, note, part, percent, signed } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { set, watch } from "../core/store.js";
import { about, View } from "../core/view.js";
import { Arcs } from "../parts/arcs.js";
import { Picture } from "../parts/overlay.js";

/** @typedef {import("../parts/strip.js").Strip} Strip */
/** @typedef {{position: number, word: string, summary: string, photo: number, earlier: [number, string, number][], prompt: [string, number][], note: string}} Sources */
/** @typedef {{word: string, lens: number[], leaders: string[], blindfold: number[] | null, notes: string[]}} Layers */
const [FULL_BITS, SLIGHT_BITS] = [6, 0.5];
const [EARLIER_SHOWN, PROMPT_SHOWN] = [4, 1];
const WALKING_MS = 150; // The arrow keys may only be passing a word.

/** It colours the text. @param {Explained} why @param {Strip} strip */
function gainView(why, strip) {
  /** @type {View<{gains: number[]}>} */
  const view = new View(
    {
      name: "gain",
      tab: "why",
      after: [why],
      doing: "Trying other photos",
      ask: (now) => about("gain", now),
      draw() {},
    },
    h("p", "note gain-key", "From habit", h("i"), "from the photo. Neither tells whether a word is true."),
  );
  view.follow(() => {
    for (const [at, node] of strip.buttons.entries()) {
      const bits = view.answer?.gains[at];
      node.style.setProperty("--gain", String(Math.min(1, Math.max(0, (bits ?? 0) / FULL_BITS))));
      node.title = bits === undefined ? "" : `The photo: ${signed(bits, 1)} bits`;
    }
  });
  return view;
}

/** @param {View<{gains: number[]}>} gains @param {Strip} strip */
function sourcesView(gains, strip) {
  const [summary, bars, method] = [part("origin", "summary"), part("sources"), note()];
  const arcs = new Arcs(strip);
  /** @type {View<Sources>} */
  const view = new View(
    {
      name: "sources",
      tab: "why",
      after: [gains],
      pause: WALKING_MS,
      doing: "Leaving words out",
      ask: (now) => ({ ...about("sources", now), word: now.word }),
      draw({ word, summary: said, photo, earlier, prompt, note: text }) {
        const most = Math.max(4, photo, earlier[0]?.[2] ?? 0, prompt[0]?.[1] ?? 0);
        /** @param {string} label @param {number} bits @param {() => void} [onclick] */
        const row = (label, bits, onclick) => bar(label, bits / most, `${signed(bits, 1)} bits`, onclick);
        fill(summary, h("b", "", `“${word}”:`), " ", said);
        fill(
          bars,
          Object.assign(row("The photo", photo), { className: "bar of-photo" }),
          ...earlier
            .slice(0, EARLIER_SHOWN)
            .map(([at, other, bits]) => row(`“${other}”`, bits, () => set({ word: at }))),
          ...prompt.slice(0, PROMPT_SHOWN).map(([other, bits]) => row(`Prompt: “${other}”`, bits)),
        );
        fill(method, text);
      },
    },
    h("div", "card", summary, bars, method),
  );
  summary.role = "status";
  view.follow(() => {
    const { position = 0, earlier = [] } = view.answer ?? {};
    const strong = earlier.slice(0, EARLIER_SHOWN).filter(([, , bits]) => bits >= SLIGHT_BITS);
    arcs.show(
      position,
      strong.map(([at, , bits]) => [at, Math.min(1, bits / FULL_BITS)]),
    );
  });
  return view;
}

/** A lone comma would look like a speck. @param {string} word */
const legible = (word) => (/[\p{L}\p{N}]/u.test(word) ? word : "(mark)");

/** A column for each probability, on a scale up to the highest. @param {string} label @param {number[]} chances @param {number} first its first tick @param {string[]} [words] */
function columns(label, chances, first, words) {
  const [most, every] = [Math.max(...chances, Number.MIN_VALUE), chances.length > 12 ? 5 : 1];
  const nodes = chances.map((chance, at) =>
    h(
      "div",
      { title: `${first + at}: ${percent(chance)}` },
      h("i", { style: `--share: ${chance / most}` }),
      h("small", "", (first + at) % every === 0 && `${words && chances.length < 7 ? "Layer " : ""}${first + at}`),
      words && h("span", "", (every === 1 || words[at] !== words[at - 1]) && words[at]),
    ),
  );
  return h("div", { className: "by-layer", role: "img", ariaLabel: label, "data-most": percent(most) }, ...nodes);
}

/** The first place from which the chances stay above this. @param {number[]} chances @param {number} level */
const staysAbove = (chances, level) => chances.findLastIndex((chance) => chance < level) + 1;

/** @param {string} word @param {number[]} chances */
function decided(word, chances) {
  const [last, layers] = [chances[chances.length - 1], chances.length];
  const layer = staysAbove(chances, last / 2) + 1;
  const when =
    layer < layers
      ? `has half of that or more from layer ${layer} of ${layers} on`
      : `gets most of that only in the last of ${layers} layers`;
  return `“${word}” ends at ${percent(last)}, and ${when}.`;
}

/** @param {string} word @param {number[]} chances by the number of layers that see the photo */
function read(word, chances) {
  const [blind, seeing] = [chances[0], chances[chances.length - 1]];
  const both = `“${word}” has ${percent(blind)} if no layer may read the photo, and ${percent(seeing)} if all may.`;
  if (seeing <= 1.5 * blind) return both;
  return `${both} Half of that rise has come by layer ${staysAbove(chances, (blind + seeing) / 2)}.`;
}

/** @param {View<Sources>} sources */
function layersView(sources) {
  const [lens, blindfold] = [part("lens"), part("blindfold")];
  /** @type {View<Layers>} */
  const view = new View(
    {
      name: "layers",
      tab: "why",
      after: [sources],
      doing: "Going through the layers",
      ask: (now) => (modelOf(now.model)?.lacks.heads ? null : { ...about("layers", now), word: now.word }),
      draw({ word, lens: chances, leaders, blindfold: blinded, notes }) {
        const byLayer = columns(`The probability of “${word}” after each layer`, chances, 1, leaders.map(legible));
        fill(
          lens,
          h("p", "", decided(word, chances)),
          byLayer,
          note(`The columns are for “${word}”. Under each layer stands the word that leads there. `, notes[0]),
        );
        fill(
          blindfold,
          blinded && h("p", "", read(word, blinded)),
          blinded && columns(`The probability of “${word}” if so many first layers see the photo`, blinded, 0),
          note(blinded && "The numbers count the first layers that may read the photo. ", notes[1]),
        );
      },
    },
    h("div", "row three", card("When it was decided", lens), card("When it read the photo", blindfold)),
  );
  return view;
}

/** Where the grid is fine, a word gives way to a surer one that it would cover. @param {HTMLElement[]} labels the surest first */
function thinOut(labels) {
  /** @type {DOMRect[]} */
  const kept = [];
  for (const label of labels) {
    const { left, right, top, bottom } = label.getBoundingClientRect();
    if (kept.some((box) => left < box.right && right > box.left && top < box.bottom && bottom > box.top))
      label.remove();
    else kept.push(label.getBoundingClientRect());
  }
}

/** @param {View<{gains: number[]}>} gains */
function cellsView(gains) {
  const [picture, host, method] = [new Picture(640), part("cell-words", "cell-words"), note()];
  /** @type {View<{words: [number, number, string][], note: string}>} */
  const view = new View(
    {
      name: "cells",
      tab: "why",
      after: [gains],
      doing: "Reading each place",
      ask: ({ photo, model }) => (modelOf(model)?.lacks["cell words"] ? null : { question: "cells", photo, model }),
      draw({ words, note: text }, _, photo) {
        picture.show(photo, "The photo");
        const labels = words.map(([x, y, word]) => h("span", { style: `left: ${100 * x}%; top: ${100 * y}%` }, word));
        fill(host, picture.canvas, ...labels).style.setProperty("--shape", String(photo.width / photo.height));
        thinOut(labels);
        fill(method, !words.length && "It is sure of no place in this photo. ", text);
      },
    },
    card("What each place holds", host, method),
  );
  return view;
}

/** The key and the card go beside the photo, and the rest below it. @param {Explained} why @param {Strip} strip */
export function originViews(why, strip) {
  const gains = gainView(why, strip);
  const [sources, lacking] = [sourcesView(gains, strip), note()];
  watch((now) => fill(lacking, modelOf(now.model)?.lacks.heads));
  const below = h("div", "origins", layersView(sources).root, cellsView(gains).root, lacking);
  return { key: gains.root, card: sources.root, below };
}
