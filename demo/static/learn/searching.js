// Searching: the beam's tree, a step at a time, beside the one path that a width of 1 takes.

import { button, calm, fill, h, part, percent, scroller } from "../core/dom.js";
import { about, View } from "../core/view.js";

/** @typedef {{word: string, step: number, parent: number | null, total: number, fate: string, row: number, won: boolean, greedy: boolean}} Branch */
/** @typedef {{branches: Branch[], results: {width: number, caption: string, log_prob: number}[], other: string | null}} Search */
const [COLUMN, ROW, NODE] = [94, 46, 70]; // pixels
const GROW_MS = 900;

/** @param {number} logProb */
function chance(logProb) {
  const format = /** @type {const} */ ({ maximumSignificantDigits: 2, notation: "compact" });
  return logProb < Math.log(0.01)
    ? `1 in ${Math.exp(-logProb).toLocaleString("en", logProb > -Math.log(1e4) ? { ...format, notation: "standard" } : format)}`
    : percent(Math.exp(logProb));
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function drawn(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}

/** @param {Branch} branch @param {Branch} parent @param {string} kind */
function edge(branch, parent, kind) {
  const [left, right] = [parent.step * COLUMN + NODE, branch.step * COLUMN];
  const [from, to, middle] = [(parent.row + 0.5) * ROW, (branch.row + 0.5) * ROW, (left + right) / 2];
  return drawn("path", { class: kind, d: `M${left} ${from}C${middle} ${from} ${middle} ${to} ${right} ${to}` });
}

/** @param {Branch[]} branches @param {number} steps how many are grown @param {boolean} isDone Only then is the winner known. */
function tree(branches, steps, isDone) {
  const [lines, nodes] = [drawn("svg", { "aria-hidden": "true" }), /** @type {HTMLElement[]} */ ([])];
  for (const branch of branches.filter(({ step }) => step <= steps)) {
    const kinds = [branch.fate, isDone && branch.won && "won", branch.greedy && "greedy"].filter(Boolean).join(" ");
    if (branch.parent !== null) lines.append(edge(branch, branches[branch.parent], kinds));
    const style = `left: ${branch.step * COLUMN}px; top: ${(branch.row + 0.5) * ROW}px; width: ${NODE}px`;
    nodes.push(h("div", { className: `branch ${kinds}`, style }, branch.word, h("small", "", chance(branch.total))));
  }
  return [lines, ...nodes];
}

/** @returns {Lesson} */
export function searching() {
  let [grown, timer] = [0, 0];
  const [host, results] = [part("beam-tree", "beam-tree"), part("widths", "widths")];
  const [frame, thumbnail] = [scroller("The search tree", host), h("img", { alt: "The photo that is described" })];
  const steps = h("input", {
    type: "range",
    min: 1,
    "aria-label": "Steps of the search",
    oninput: () => growTo(steps.valueAsNumber),
  });
  const onward = button("Grow a step", () => growTo(grown < Number(steps.max) ? grown + 1 : 1));

  /** @type {View<Search>} */
  const view = new View(
    {
      name: "searching",
      tab: "learn searching",
      doing: "Looking for a case where the width matters",
      ask: (now) => ({ ...about("searching", now), beam: undefined }),
      draw({ branches, results: found, other }, _, photo) {
        thumbnail.src = other ?? photo.src;
        steps.max = String(Math.max(...branches.map(({ step }) => step)));
        host.style.height = `${(Math.max(...branches.map(({ row }) => row)) + 1) * ROW}px`;
        const lines = found.map(({ width, caption, log_prob }) =>
          h(
            "p",
            width === 1 ? "left" : "right",
            h("i", "line-key"),
            h("b", "", `Width ${width}`),
            h("span", "sentence", caption),
            h("small", "", chance(log_prob)),
          ),
        );
        const isSame = found[0].caption === found[1].caption;
        fill(
          results,
          other && h("p", "instead", "This is an example, since on your photo a wider beam finds nothing likelier."),
          ...lines,
          isSame && h("p", "instead", "Here both widths find the same caption."),
        );
        growTo(calm.matches ? Number(steps.max) : 1, true);
      },
    },
    h("div", "case", thumbnail, results),
    frame,
    h(
      "div",
      "controls",
      onward,
      steps,
      h(
        "p",
        "figure-note",
        "Under a word is the chance of its whole draft, which falls with every word. The likeliest is on top, and faint ones were dropped.",
      ),
    ),
  );

  /** @param {number} step */
  function growTo(step, goesOn = false) {
    clearTimeout(timer);
    if (!view.shown) return;
    grown = Math.min(Number(steps.max), Math.max(1, step));
    steps.valueAsNumber = grown;
    const isDone = grown === Number(steps.max);
    fill(onward, isDone ? "Begin again" : "Grow a step");
    host.style.width = `${grown * COLUMN + NODE}px`;
    host.replaceChildren(...tree(view.shown.answer.branches, grown, isDone));
    frame.scrollTo({ left: host.offsetWidth, behavior: calm.matches ? "instant" : "smooth" });
    if (goesOn && !isDone) timer = setTimeout(() => growTo(grown + 1, true), GROW_MS);
  }

  return {
    figure: view.root,
    title: "It keeps several drafts",
    text: "The likeliest next word can lead to a poor sentence. So the search keeps a few drafts, adds a word to each, and keeps the likeliest again. How many it keeps is the beam width.",
    attempt: "Grow the tree, and see where the dashed draft loses the lead for good.",
    move: (by) => growTo(grown + by),
  };
}
