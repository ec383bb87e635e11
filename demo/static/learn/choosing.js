// Choosing: the next word's probabilities, which the browser tempers, and any of which the model goes on from.

import { bar, button, fill, h, part, percent } from "../core/dom.js";
import { set, state } from "../core/store.js";
import { about, View } from "../core/view.js";
import { slider } from "../parts/controls.js";
import { Picture } from "../parts/overlay.js";

/** `next` is the text to go on from, and the end has none. @typedef {{word: string, next: string | null}} Candidate */
/** @typedef {{caption: Caption, place: number, candidates: Candidate[], log_probs: number[]}} Choice */
const RANGE = { min: 0.1, max: 3, step: 0.1 };

/** @param {number[]} logProbs the largest first @param {number} temperature */
function tempered(logProbs, temperature) {
  const weights = logProbs.map((value) => Math.exp((value - logProbs[0]) / temperature));
  const total = weights.reduce((sum, weight) => sum + weight);
  return weights.map((weight) => weight / total);
}

/** @returns {Lesson} */
export function choosing() {
  let temperature = 1;
  const [picture, sentence, bars] = [new Picture(720), part("so-far", "strip"), part("candidates", "candidates")];
  /** @param {number} value */
  const temper = (value) => {
    temperature = Math.min(RANGE.max, Math.max(RANGE.min, value));
    dial.show();
    showBars();
  };
  const dial = slider("Temperature", RANGE, () => temperature, temper);
  /** @param {string} chosen */
  const goOn = (chosen) => set({ chosen });

  /** @type {View<Choice>} */
  const view = new View(
    {
      name: "choosing",
      tab: "learn choosing",
      ask: (now) => ({ ...about("choosing", now), chosen: now.chosen }),
      draw({ caption, place }, _, photo) {
        picture.showWord({ photo, caption, word: place, style: state.style });
        const words = caption.words.map((word, at) => {
          const node = button(at === place ? "?" : word, () => goOn(caption.words.slice(0, at).join(" ")), "word");
          node.ariaCurrent = String(at === place);
          node.classList.toggle("ahead", at > place);
          return node;
        });
        if (place >= words.length)
          words.push(
            Object.assign(
              button("?", () => {}, "word"),
              { ariaCurrent: "true" },
            ),
          );
        fill(sentence, ...words.flatMap((node) => [node, " "]));
        showBars();
      },
    },
    sentence,
    h("div", "beside", picture.root, h("div", "", bars, dial)),
  );

  function showBars() {
    if (!view.shown) return;
    const { candidates, log_probs, caption, place } = view.shown.answer;
    const chances = tempered(log_probs, temperature);
    const rest = chances.slice(candidates.length).reduce((sum, chance) => sum + chance, 0);
    const rows = candidates.map(({ word, next }, at) => {
      const node = bar(word, chances[at], percent(chances[at]), next === null ? undefined : () => goOn(next));
      node.classList.toggle("chosen", word === (caption.words[place] ?? "(end)"));
      return node;
    });
    const others = (log_probs.length - candidates.length).toLocaleString("en");
    fill(bars, ...rows, log_probs.length > candidates.length && bar(`${others} others`, rest, percent(rest)));
  }

  return {
    figure: view.root,
    title: "It rates every word",
    text: "From that mix and the words so far, a network called the decoder gives each word a probability. A low temperature favours the likeliest, and a high one evens them out. Whichever is chosen becomes part of the words so far.",
    attempt: "Click an unlikely word, and see how the model goes on.",
    move: (by) => temper(temperature - by * RANGE.step),
  };
}
