// With a large model, a slow view says how long it would take, waits to be started, and can be stopped.

import { button, fill, h } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { set, state } from "../core/store.js";
import { about, duration, View } from "../core/view.js";

/** @param {string} name the slow question @param {string} tab @param {Explained} why @param {(state: State) => Asked | null} ask */
export function gate(name, tab, why, ask) {
  let begun = "";
  const isOpen = (/** @type {State} */ now) => !modelOf(now.model)?.large || begun === JSON.stringify(ask(now));
  /** @param {string} key */
  const begin = (key) => {
    begun = key;
    set({});
  };
  const cost = h("span", "note");
  /** @type {View<{seconds: number}>} */
  const view = new View(
    {
      name: `${name} cost`,
      tab,
      after: [why],
      ask: (now) =>
        isOpen(now) || !ask(now) ? null : { ...about("how long", now), of: name, window: ask(now)?.window },
      draw: ({ seconds }) => fill(cost, `With this model it takes about ${duration(seconds)}. You can stop it.`),
    },
    h(
      "div",
      "controls",
      button("Work it out", () => begin(JSON.stringify(ask(state)))),
      cost,
    ),
  );
  const stop = Object.assign(
    button("Stop", () => begin("")),
    { hidden: true },
  );
  return {
    ask: (/** @type {State} */ now) => (isOpen(now) ? ask(now) : null),
    /** @param {{phase: string, root: HTMLElement, follow: (follower: () => void) => void}} slow */
    around(slow) {
      slow.follow(() => {
        stop.hidden = slow.phase !== "outdated" || !modelOf(state.model)?.large;
      });
      return h("div", "gated", view.root, slow.root, stop);
    },
  };
}
