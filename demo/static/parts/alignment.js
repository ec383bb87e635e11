// Two captions in step: a word that both have plays in both at once.

import { plain } from "../core/dom.js";

export const BARE = -1; // the place before the first word, where the photo has no overlay

/** The pairs of places that match, in order. Long words count most, so that “horse” wins over “a”. @param {string[]} left @param {string[]} right */
function matches(left, right) {
  const best = Array.from({ length: left.length + 1 }, () => Array(right.length + 1).fill(0));
  const gain = (/** @type {number} */ i, /** @type {number} */ j) =>
    left[i] === right[j] ? left[i].length + best[i + 1][j + 1] : -1;
  for (let i = left.length - 1; i >= 0; i--)
    for (let j = right.length - 1; j >= 0; j--) best[i][j] = Math.max(gain(i, j), best[i + 1][j], best[i][j + 1]);
  const pairs = [];
  for (let [i, j] = [0, 0]; i < left.length && j < right.length; ) {
    if (best[i][j] === gain(i, j)) pairs.push([i++, j++]);
    else if (best[i][j] === best[i + 1][j]) i++;
    else j++;
  }
  return pairs;
}

/** For each step, the marked word of each caption. Between two matches, the one with fewer words waits. @param {string[][]} captions one or two */
export function inStep(captions) {
  const shared = captions.length === 2 ? matches(captions[0].map(plain), captions[1].map(plain)) : [];
  const steps = [captions.map(() => BARE)];
  for (const goal of [...shared, captions.map(({ length }) => length)]) {
    for (let marks = steps[steps.length - 1]; marks.some((word, at) => word + 1 < goal[at]); steps.push(marks))
      marks = marks.map((word, at) => Math.min(word + 1, goal[at] - 1));
    steps.push(goal);
  }
  return steps.slice(0, -1);
}

/**
 * The step of one caption's word, and its marks. A word that the other says once, at another time, is marked there too.
 * @param {string[][]} captions @param {number[][]} steps @param {number} caption @param {number} word
 */
export function stepOf(captions, steps, caption, word) {
  const [step, wanted] = [steps.findIndex((marks) => marks[caption] === word), plain(captions[caption][word])];
  const marks = steps[step].map((mark, at) => {
    const same = captions[at].flatMap((other, place) => (plain(other) === wanted ? place : []));
    return same.length === 1 ? same[0] : mark;
  });
  return { step, marks };
}
