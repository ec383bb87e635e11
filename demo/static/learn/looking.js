// Looking: one word's attention, from the scores to what the decoder reads. All parts light the same cell and channel.

import { fill, h, note, part, percent, signed } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { markedWord, set } from "../core/store.js";
import { about, View } from "../core/view.js";
import { whenChanged } from "../parts/controls.js";
import { mapsOf } from "../parts/overlay.js";
import { sizeOf, strongest } from "../parts/pointing.js";
import { Strip } from "../parts/strip.js";
import { arithmetic } from "./arithmetic.js";
import { Cells } from "./cells.js";
import { Channels } from "./channels.js";

/** By word and cell, by cell and channel, and by word and channel. @typedef {{scores: number[][], values: number[][], gates: number[][]}} Numbers */
/** @typedef {{caption: Caption, contexts: number[][] | null, width: number | null, arithmetic: Numbers | null}} Looking */

const LEAST_LABELLED = 0.005;

/** @param {string} name @param {string} title @param {HTMLElement} node @param {string} text */
const stage = (name, title, node, text) => part(name, "stage", h("h3", "", title), node, note(text));

/** For a model that has no single weighted sum. @param {Looking} answer @param {string} model */
function otherwise({ caption, contexts }, model) {
  if (!caption.attention)
    return "This model has no attention. It reads the mean of the cells once, before the first word. Choose another model to see this step.";
  if (!contexts) return modelOf(model)?.lacks.context;
  return caption.gates
    ? "This model reads single cells or boxes, so there is no sum over the grid to show."
    : "Each head has its own scores and its own sum. The weights are their mean, and the context has their sums side by side.";
}

/** @returns {Lesson} */
export function looking() {
  /** @type {{cell: number | null, channel: number | null}} */
  let pointed = { cell: null, channel: null };
  /** What the arithmetic is about, once a click has opened it. @type {typeof pointed | null} */
  let clicked = null;
  /** @param {Partial<typeof pointed>} what */
  const point = (what) => {
    pointed = { ...pointed, ...what };
    show();
  };
  const strip = new Strip((word) => set({ word }));
  const [scores, weights] = [0, 1].map(() => new Cells((cell) => point({ cell })));
  const [sum, gate, context] = [0, 1, 2].map(() => new Channels((channel) => point({ channel })));
  const stages = {
    scores: stage("cell-scores", "Scores", scores.root, "How well each cell suits the next word."),
    weights: stage("cell-weights", "Softmax: the attention", weights.root, "The scores as shares of 100%."),
    sum: stage("sum", "Weighted sum", sum.root, "The cells' numbers, mixed by those shares."),
    gate: stage("gate", "× Gate", gate.root, "How much of each to let through, from 0 to 1."),
    context: stage("context", "= Context", context.root, "What the model reads for this word."),
  };
  const [remark, worked] = [h("p", "figure-note"), part("arithmetic", "arithmetic")];
  const diagram = h("div", "diagram", ...Object.values(stages));
  const open = () => {
    clicked = { cell: pointed.cell ?? clicked?.cell ?? null, channel: pointed.channel ?? clicked?.channel ?? null };
    show();
    worked.scrollIntoView({ block: "nearest" });
  };
  diagram.onclick = open;
  diagram.onkeydown = ({ key }) => (key === "Enter" ? open() : undefined);

  /** @type {View<Looking>} */
  const view = new View(
    {
      name: "looking",
      tab: "learn looking",
      ask: (now) => about("looking", now),
      draw(answer, asked, photo) {
        const { caption, contexts, width } = answer;
        [pointed, clicked] = [{ cell: null, channel: null }, null];
        strip.show(caption, `Caption by ${asked.model}`);
        for (const cells of [scores, weights]) cells.show(photo, sizeOf(caption.attention?.[0]));
        for (const node of [stages.scores, stages.sum, stages.gate]) node.hidden = !answer.arithmetic;
        [stages.weights.hidden, stages.context.hidden] = [!caption.attention, !contexts];
        const shown =
          contexts && `The bars are the first ${contexts[0].length} of ${width?.toLocaleString("en")} numbers. `;
        fill(remark, shown, !answer.arithmetic && otherwise(answer, String(asked.model)));
        show();
      },
    },
    strip.root,
    diagram,
    remark,
    worked,
  );

  function show() {
    if (!view.shown) return;
    const { caption, contexts, arithmetic: numbers } = view.shown.answer;
    const [word, { cell, channel }] = [markedWord(caption), pointed];
    const shares = mapsOf(caption)?.[word].flat() ?? [];
    strip.mark(word);
    weights.paint("The attention on each cell", shares, percent, cell, LEAST_LABELLED);
    fill(worked);
    if (!numbers) return context.paint("The context", contexts?.[word] ?? [], { marked: channel });

    const [{ values }, gates] = [numbers, numbers.gates[word]];
    const sums = gates.map((_, at) => shares.reduce((total, share, place) => total + share * values[place][at], 0));
    const limit = Math.max(...sums.map(Math.abs));
    const own = cell === null ? undefined : values[cell].map((value) => shares[cell] * value);
    scores.paint("Each cell's score", numbers.scores[word], (score) => signed(score, 1), cell);
    sum.paint("The weighted sum", sums, { limit, marked: channel, own });
    gate.paint("The gate", gates, { limit: 1, marked: channel });
    context.paint("The context", contexts?.[word] ?? [], {
      limit,
      marked: channel,
      own: own?.map((value, at) => value * gates[at]),
    });
    if (channel !== null) {
      const given = shares.map((share, place) => Math.abs(share * values[place][channel]));
      for (const cells of [scores, weights]) cells.light(given);
    }
    if (cell !== null)
      fill(remark, `This cell has ${percent(shares[cell])} of the attention. The thin bars are its part.`);
    else if (channel !== null) fill(remark, `The cells that give most to number ${channel + 1} are lit.`);
    else
      fill(
        remark,
        `The bars are the first ${gates.length} of ${view.shown.answer.width?.toLocaleString("en")} numbers, to which the model shortens each cell's list.`,
      );
    if (clicked) {
      const about = {
        cell: clicked.cell ?? strongest(shares),
        channel: clicked.channel ?? Math.max(0, strongest(sums.map(Math.abs))),
      };
      const steps = { scores: numbers.scores[word], shares, values, sums, gates, context: contexts?.[word] ?? [] };
      fill(worked, ...arithmetic(steps, about));
    }
  }
  whenChanged(["word", "raw"], show);

  return {
    figure: view.root,
    title: "For each word, it looks again",
    text: "Before each word, the model gives every cell of the photo a score. The scores become shares of 100%, and those are the attention. The model then reads a mix of the cells, with most from where it looks.",
    attempt: "Point at any cell or bar, and click for the arithmetic.",
    move(by) {
      const caption = view.answer?.caption;
      if (caption) set({ word: (markedWord(caption) + by + caption.words.length) % caption.words.length });
    },
  };
}
