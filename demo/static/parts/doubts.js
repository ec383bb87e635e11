// A caption, with the words marked that the judge doubts.

import { h, plain, spaced } from "../core/dom.js";

/** @param {{text: string, doubted: string[]}} verdict */
export function withDoubts({ text, doubted }) {
  const words = text.split(/\s+/);
  const isDoubted = (/** @type {number} */ at) =>
    doubted.some((noun) =>
      noun.split(" ").some(
        (_, place, parts) =>
          at >= place &&
          words
            .slice(at - place, at - place + parts.length)
            .map(plain)
            .join(" ") === noun,
      ),
    );
  return spaced(
    words.map((word, at) =>
      isDoubted(at)
        ? h("mark", { title: "The judge doubts this, and is right six or seven times in ten" }, word)
        : h("span", "", word),
    ),
  );
}
