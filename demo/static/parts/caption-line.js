// One model's caption as a plain sentence, for a list of several.

import { cutOff, fill, h, spaced } from "../core/dom.js";
import { about, View } from "../core/view.js";
import { nameAt } from "./strip.js";

/**
 * @param {string} question @param {string} model @param {(state: State) => boolean} isWanted
 * @param {Omit<View<{caption: Caption}>["options"], "ask" | "draw">} options
 * @returns {View<{caption: Caption}>}
 */
export function captionLine(question, model, isWanted, options) {
  const text = h("span", "sentence");
  return new View(
    {
      ...options,
      // These lines stand side by side as captions, so none answers a prompt.
      ask: (now) => (isWanted(now) ? about(question, { ...now, model, prompt: "" }) : null),
      draw({ caption }) {
        const words = caption.words.map((word, at) => h("span", nameAt(caption, at) ? "named" : "", word));
        fill(text, ...spaced(words), cutOff(caption.cut_off));
      },
    },
    text,
  );
}
