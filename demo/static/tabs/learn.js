// Learn: six steps from a photo to its caption, one at a time. Left and Right turn the page, and Up and Down work it.

import { button, h } from "../core/dom.js";
import { STEPS } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { choosing } from "../learn/choosing.js";
import { decade } from "../learn/decade.js";
import { learning } from "../learn/learning.js";
import { looking } from "../learn/looking.js";
import { searching } from "../learn/searching.js";
import { seeing } from "../learn/seeing.js";
import { modelLabel } from "../parts/controls.js";

const NAMES = Object.keys(STEPS);
/** @type {Record<string, () => Lesson>} */
const LESSONS = { seeing, looking, choosing, searching, learning, decade };
/** @type {Record<string, number | undefined>[]} */
const [TURNS, MOVES] = [
  { ArrowLeft: -1, PageUp: -1, ArrowRight: 1, PageDown: 1 },
  { ArrowUp: -1, ArrowDown: 1 },
];

/** @param {number} by */
function turn(by) {
  const step = NAMES[NAMES.indexOf(state.step) + by];
  if (step) set({ step });
}

/** @param {string} step @param {Lesson} lesson */
function slide(step, { figure, title, text, attempt, below }) {
  const next = Object.values(STEPS)[NAMES.indexOf(step) + 1];
  const words = h(
    "div",
    "slide-text",
    h("h2", "", title),
    h("p", "", text),
    h("p", "attempt", h("b", "", "Try it. "), attempt),
    next && button(`Next: ${next}`, () => turn(1), "action primary"),
  );
  const root = h("section", { className: "slide", "data-step": step }, h("div", "figure", figure), words, below);
  watch((now) => {
    root.hidden = now.step !== step;
  });
  return root;
}

export function learnTab() {
  const lessons = Object.fromEntries(NAMES.map((step) => [step, LESSONS[step]()]));
  const links = Object.entries(STEPS).map(([step, title], at) => {
    const node = h(
      "button",
      { type: "button", onclick: () => set({ step }) },
      h("b", "", String(at + 1)),
      " ",
      h("span", "", title),
    );
    watch((now) => {
      node.ariaCurrent = now.step === step ? "step" : null;
    });
    return node;
  });
  addEventListener("keydown", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (state.tab !== "learn" || event.altKey || event.ctrlKey || event.metaKey || event.defaultPrevented) return;
    // A presenter's clicker sends PageUp and PageDown, which a slider or a menu can spare.
    if (target.matches("input, select, textarea, dialog *") && !event.key.startsWith("Page")) return;
    const [by, move] = [TURNS[event.key], MOVES[event.key]];
    if (by) turn(by);
    else if (move && lessons[state.step].move) lessons[state.step].move?.(move);
    else return;
    event.preventDefault();
  });
  const model = modelLabel();
  watch(({ step }) => {
    model.hidden = ["learning", "decade"].includes(step);
  });
  return [
    h("div", "controls steps", h("nav", { ariaLabel: "Steps" }, ...links), model),
    ...NAMES.map((step) => slide(step, lessons[step])),
  ];
}
