// Looking's sums written out, for one cell and one channel.

import { h, percent, signed } from "../core/dom.js";

const TERMS = 3;

/** @param {string} title @param {import("../core/dom.js").Child[]} sum */
const line = (title, ...sum) => h("p", "", h("b", "", title), h("span", "", ...sum));
/** @param {number} value */
const factor = (value) => (value < 0 ? `(${signed(value, 3)})` : signed(value, 3));
/** @param {number} value */
const rounded = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

/**
 * @param {Record<"scores" | "shares" | "sums" | "gates" | "context", number[]> & {values: number[][]}} word
 * @param {{cell: number, channel: number}} about
 */
export function arithmetic({ scores, shares, values, sums, gates, context }, { cell, channel }) {
  const total = scores.reduce((sum, score) => sum + Math.exp(score), 0);
  const others = [...shares.keys()].filter((at) => at !== cell).sort((first, second) => shares[second] - shares[first]);
  const written = [cell, ...others.slice(0, TERMS - 1)];
  const terms = written.map((at) => `${shares[at].toFixed(3)} × ${factor(values[at][channel])}`);
  const rest = written.reduce((left, at) => left - shares[at] * values[at][channel], sums[channel]);
  return [
    line(
      `Cell ${cell + 1}'s share`,
      "e",
      h("sup", "", signed(scores[cell], 3)),
      ` ÷ the total for all ${scores.length} cells ≈ ${rounded(Math.exp(scores[cell]))} ÷ ${rounded(total)} ≈ ${percent(shares[cell])}`,
    ),
    line(
      `Sum, number ${channel + 1}`,
      `${terms.join(" + ")} + ${factor(rest)} from the other cells ≈ ${signed(sums[channel], 3)}`,
    ),
    line(
      "Times the gate",
      `${signed(sums[channel], 3)} × ${signed(gates[channel], 3)} ≈ ${signed(context[channel], 3)}`,
    ),
  ];
}
