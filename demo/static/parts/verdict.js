// The judge on two sentences: first the words that it doubts, and then how well each fits.

import { fill, h, note, part, quoted, signed } from "../core/dom.js";
import { SIDES } from "../core/setup.js";
import { View } from "../core/view.js";
import { withDoubts } from "./doubts.js";

/** @typedef {Record<Side, Verdict> & {better: Side | null, favoured: string[]}} Judged */

/**
 * @param {string} name of the part that it draws into
 * @param {Omit<View<Judged>["options"], "draw">} options
 * @param {(asked: Asked) => string[]} authors
 */
export function verdictView(name, options, authors) {
  const lines = part(name);
  /** @param {Judged} answer @param {Asked} asked */
  const draw = (answer, asked) => {
    const [{ better, left, right, favoured }, names] = [answer, authors(asked)];
    const doubted = [...new Set([...left.doubted, ...right.doubted])];
    const gap = left.text === right.text ? "Both say the same." : "A gap of under 2 in fit says little.";
    const favours = favoured.length > 0 && ` ${favoured[0]} uses SigLIP too, so the judge favours it.`;
    fill(
      lines,
      h(
        "p",
        "verdict",
        h("b", "", doubted.length ? `The photo does not bear out ${quoted(doubted)}. ` : "No word is doubted. "),
        better ? `${names[SIDES.indexOf(better)]}'s caption fits better.`.replace(/^You's/, "Your") : gap,
      ),
      ...SIDES.map((side, at) => {
        const fit = h("small", "", `fit ${signed(answer[side].score, 1)}`);
        return h("div", "line", h("b", "", names[at]), h("span", "sentence", ...withDoubts(answer[side]), fit));
      }),
      note(
        "The judge is SigLIP, a model that matches photos with sentences. The fit is its log-odds that a sentence describes this photo: 0 is an even chance, and higher is better. True captions often get less than 0, so only compare them. Of the objects that it doubts, six or seven in ten are really absent.",
        favours,
      ),
    );
  };
  return new View({ doing: "Asking the judge", ...options, draw }, lines);
}
