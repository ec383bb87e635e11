// Is attention honest? Two other maps of the picked word.

import { card, fill, h, note, part, percent, sectionHead, signed, table } from "../core/dom.js";
import { markedWord, state, windowOf } from "../core/store.js";
import { about, View } from "../core/view.js";
import { whenChanged } from "../parts/controls.js";
import { gate } from "../parts/gate.js";
import { Picture } from "../parts/overlay.js";
import { partOf, pictures, saveViews, titleOf } from "../parts/save.js";

/** @typedef {{caption: Caption, first: number, gradients: Grid[], gains: number[], missed: number, occlusion: Grid[], agreement: Record<string, number[]>}} Honest */
const TITLES = ["Attention", "Integrated Gradients", "Occlusion"];

/** @param {number} nats */
function factor(nats) {
  const times = Number(Math.exp(Math.abs(nats)).toPrecision(2)).toLocaleString("en");
  return Math.abs(nats) < 0.1 ? "about as likely" : `${times} times ${nats > 0 ? "likelier" : "less likely"}`;
}

/** @param {Explained} why */
export function honestSection(why) {
  const agreement = part("agreement");
  const [shown, notes] = [TITLES.map(() => new Picture(700)), TITLES.map(() => note())];
  const gated = gate("honest", "why cause", why, (now) => {
    // Each word takes a pass through all the text before it, so of a long one only the marked word is tried.
    const caption = why.shown?.answer.caption;
    if (!caption) return null;
    return { ...about("honest", now), window: windowOf(caption) && [markedWord(caption), markedWord(caption) + 1] };
  });
  /** @type {View<Honest>} */
  const view = new View(
    {
      name: "honest",
      tab: "why cause",
      after: [why],
      doing: "Testing each place of the photo",
      pause: 400,
      ask: gated.ask,
      draw: () => queueMicrotask(showWord),
    },
    h("div", "row three", ...TITLES.map((title, at) => card(title, shown[at].root, notes[at]))),
    card(
      "How far they agree",
      agreement,
      note("Rank correlation over a 7×7 grid: 1 is the same order of places, 0 is unrelated, and −1 is the opposite."),
    ),
  );

  /** @returns {Panel[]} */
  const onScreen = () => {
    if (!view.shown) return [];
    const {
      answer: { caption: whole, first, gradients, occlusion },
      asked,
      photo,
    } = view.shown;
    const [caption, word] = [partOf(whole, first, first + gradients.length), markedWord(whole) - first];
    const others = [gradients, occlusion].map((maps) => ({
      ...caption,
      outlines: null,
      raw: null,
      attention: maps.map((map) => map.map((cells) => cells.map((value) => Math.max(0, value)))),
    }));
    return [caption, ...others].map((mapped, at) => ({
      title: `${TITLES[at]}: ${titleOf(asked)}`,
      photo,
      caption: mapped,
      word,
      style: state.style,
    }));
  };
  const showWord = () => {
    if (!view.answer) return;
    const [answer, panels] = [view.answer, onScreen()];
    const { word } = panels[0];
    const name = `“${panels[0].caption.words[word]}”`;
    panels.forEach((panel, at) => {
      shown[at].showWord(panel);
      if (at) shown[at].canvas.ariaLabel = `The places that made ${name} likelier, by ${TITLES[at]}`;
    });
    fill(notes[0], answer.caption.attention ? `Where the model read for ${name}.` : "This model has no attention.");
    fill(
      notes[1],
      `This photo, against a grey one, makes ${name} ${factor(answer.gains[word])}. Bright places count for the word. The method's numerical error is ${percent(answer.missed)}.`,
    );
    fill(
      notes[2],
      `A grey patch over the brightest place makes ${name} ${factor(-Math.max(...answer.occlusion[word].flat()))}.`,
    );
    const mean = (/** @type {number[]} */ values) => values.reduce((sum, value) => sum + value) / values.length;
    const rows = Object.entries(answer.agreement).map(([pair, values]) => [
      pair,
      signed(values[word], 2),
      signed(mean(values), 2),
    ]);
    fill(agreement, table(["", name, "All words"], rows, [""]));
  };
  whenChanged(["word", "style", "raw", "tab", "ask"], showWord);

  const guide = "Attention shows where the model read. The other two maps show which places made the word likelier.";
  return [
    sectionHead("Is attention honest?", guide, saveViews("honest", [view], pictures(onScreen))),
    gated.around(view),
  ];
}
