// Why this word and not its rival.

import { card, fill, h, note, row } from "../core/dom.js";
import { state } from "../core/store.js";
import { about, View } from "../core/view.js";
import { whenChanged } from "../parts/controls.js";
import { gate } from "../parts/gate.js";
import { Picture } from "../parts/overlay.js";

/** @param {Explained} why */
export function thisWordOrThat(why) {
  const [pictures, titles] = [
    [new Picture(640), new Picture(640)],
    [h("h4"), h("h4")],
  ];
  const gated = gate("contrast", "why else", why, (now) =>
    now.rival ? { ...about("contrast", now), word: now.word, rival: now.rival } : null,
  );
  /** @type {View<{word: string, map: Grid}>} */
  const view = new View(
    {
      name: "contrast",
      tab: "why else",
      after: [why],
      doing: "Weighing each place",
      ask: gated.ask,
      draw: () => queueMicrotask(show),
    },
    row(...pictures.map(({ root }, at) => h("div", "side", titles[at], root))),
  );
  function show() {
    if (!view.shown) return;
    const { answer, asked, photo } = view.shown;
    for (const [at, word] of [answer.word, asked.rival].entries()) {
      const map = answer.map.map((cells) => cells.map((value) => Math.max(0, at ? -value : value)));
      const bits = map.flat().reduce((sum, value) => sum + value) / Math.LN2;
      fill(titles[at], `For “${word}”: ${bits.toFixed(1)} bits in all`);
      pictures[at].show(photo, `The places that speak for “${word}”`, { map, style: state.style });
    }
  }
  whenChanged(["style"], show);
  const text =
    "Pick one of the rivals above. Bright places speak for a word and against the other, by Integrated Gradients from a grey photo. Each picture has its own scale.";
  const root = card("Why this word and not that one?", gated.around(view), note(text));
  view.follow(() => state.rival && root.scrollIntoView({ block: "nearest" }));
  return root;
}
