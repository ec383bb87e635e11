// Learning: stored captions and maps of one photo, from several moments of one training.

import { button, cutOff, fill, h, part } from "../core/dom.js";
import { state } from "../core/store.js";
import { View } from "../core/view.js";
import { Picture } from "../parts/overlay.js";

/** @typedef {{words: string[], cut_off: boolean, noun: number, attention: Grid[]}} Stored */
/** @typedef {{model: string, seen: number[], captions: Stored[], other: string | null}} Moments */

/** @returns {Lesson} */
export function learning() {
  let marked = 0;
  /** @type {Photo | undefined} */
  let shown;
  const [picture, list, remark] = [new Picture(720), part("moments", "moments"), h("p", "figure-note")];
  const [label, instead] = [h("p", "figure-note"), h("p", "instead")];
  /** @type {View<Moments>} */
  const view = new View(
    {
      name: "learning",
      tab: "learn learning",
      ask: ({ photo }) => ({ question: "learning", photo }),
      draw({ model, seen, captions, other }, _, photo) {
        const rows = captions.map(({ words, cut_off }, at) =>
          fill(
            button("", () => mark(at), ""),
            h("small", "", `${seen[at].toLocaleString("en")} photos`),
            h("span", "sentence", words.join(" "), cutOff(cut_off)),
          ),
        );
        fill(list, ...rows);
        fill(instead, other && "Only the examples are stored, so this is one of them.");
        fill(
          remark,
          `Stored from one training of ${model}, by how many photos it had been shown, counting repeats. Even untrained, it looks where the encoder finds most.`,
        );
        shown = other ? h("img", { src: other, onload: () => mark(marked) }) : photo;
        mark(0);
      },
    },
    instead,
    h("div", "beside", h("div", "", picture.root, label), list),
    remark,
  );

  /** @param {number} moment */
  function mark(moment) {
    const captions = view.shown?.answer.captions;
    if (!captions || !shown?.width) return;
    marked = Math.min(captions.length - 1, Math.max(0, moment));
    const { words, noun, attention } = captions[marked];
    for (const [at, node] of [...list.children].entries()) node.ariaPressed = String(at === marked);
    fill(label, `Where it looked for “${words[noun]}”`);
    picture.show(shown, label.textContent, { map: attention[noun], style: state.style, glide: 450 });
  }

  return {
    figure: view.root,
    title: "It learned this from examples",
    text: "At first the decoder's numbers are random, and so are its words. It is shown photos with people's captions, and is nudged each time toward the words that they used. Common words come first, then grammar, and the photo last.",
    attempt: "Click each row, and find the first that names something in the photo.",
    move: (by) => mark(marked + by),
  };
}
