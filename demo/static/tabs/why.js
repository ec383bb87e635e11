// Why: where did this word come from? Three further questions follow, folded.

import { arrange, button, fill, h, lead, note, part } from "../core/dom.js";
import { modelOf, QUESTIONS } from "../core/setup.js";
import { markedWord, set, state, watch, windowOf } from "../core/store.js";
import { about, View } from "../core/view.js";
import { modelBar, whenChanged } from "../parts/controls.js";
import { Picture } from "../parts/overlay.js";
import { cellAt, sizeOf, strongest, weightsAt, whenPointed } from "../parts/pointing.js";
import { pictures, saveViews, titleOf } from "../parts/save.js";
import { Strip } from "../parts/strip.js";
import { thisWordOrThat } from "./causes.js";
import { manyHeads, rankedHeads, withoutHeads } from "./heads.js";
import { honestSection } from "./honest.js";
import { insideView } from "./inside.js";
import { originViews } from "./origins.js";
import { searchSection } from "./search.js";
import { wordsSection } from "./words.js";

/** Pointing at the photo lights each word by its attention there. @param {Picture} picture @param {Strip} strip @param {View<{caption: Caption}>} view @param {() => void} restore */
function pointing(picture, strip, view, restore) {
  const size = () => sizeOf(view.answer?.caption.attention?.[0]);
  whenPointed(picture.canvas, size, (place) => {
    const caption = view.answer?.caption;
    if (!caption?.attention || !view.shown) return;
    if (!place) return restore();
    const [weights, [columns, rows], [x, y]] = [weightsAt(caption, place), size(), cellAt(place, size())];
    strip.light(weights);
    // Hard attention reads so few cells that they are marked, or else they would be hard to find.
    const read = caption.outlines?.[0].length === 1 ? caption.outlines.map(([box]) => [...box.slice(0, 4), 0.45]) : [];
    const word = caption.words[strongest(weights)];
    picture.show(view.shown.photo, word ? `“${word}” looked here most` : "No word looked here", {
      boxes: [...read, [x / columns, y / rows, (x + 1) / columns, (y + 1) / rows, 1]],
      style: "clear",
      glide: 0,
    });
  });
  strip.root.addEventListener("click", restore);
}

export function whyTab() {
  const [picture, strip, blind] = [new Picture(), new Strip((word) => set({ word })), note()];
  const beside = h("div", "stack", strip.root);
  /** @type {View<{caption: Caption}>} */
  const view = new View(
    {
      name: "why",
      tab: "why",
      drafts: true,
      ask: (now) => about("another caption", now),
      draw({ caption }, asked) {
        strip.show(caption, `Caption by ${asked.model}`);
        const without = modelOf(String(asked.model))?.lacks.maps ?? "This model has no attention.";
        fill(blind, caption.attention ? "It looks somewhere for every word, even for one from habit." : without);
      },
    },
    part("stage", "beside", h("div", "", picture.root, blind), beside),
  );
  /** @type {Explained} */
  const why = Object.assign(view, {
    windowed: (/** @type {string} */ question, /** @type {State} */ now) =>
      view.shown && { ...about(question, now), window: windowOf(view.shown.answer.caption) },
  });

  /** @returns {Panel[]} */
  const onScreen = () => {
    if (!view.shown) return [];
    const { answer, asked, photo } = view.shown;
    const { caption } = answer;
    return [{ title: titleOf(asked), photo, caption, word: markedWord(caption), style: state.style }];
  };
  function showWord() {
    for (const panel of onScreen()) {
      picture.showWord(panel);
      strip.light(undefined);
      strip.mark(panel.word);
    }
  }
  pointing(picture, strip, view, showWord);
  whenChanged(["word", "style", "raw"], showWord);
  view.follow(showWord);

  const [origins, inside, without] = [originViews(why, strip), insideView(why), withoutHeads(why)];
  beside.append(origins.key, origins.card);
  return [
    modelBar("Pick a word to see where it came from.", saveViews("why", [view], pictures(onScreen))),
    lead(view.root),
    origins.below,
    ...questions({
      "": [without],
      where: [manyHeads(why, inside), without, inside.root],
      else: [inside.root, thisWordOrThat(why), ...searchSection(why), ...wordsSection()],
      cause: [rankedHeads(why), without, ...honestSection(why)],
    }),
  ];
}

/** At most one is open. A card may serve several. @param {Record<string, HTMLElement[]>} answers */
function questions(answers) {
  const openers = Object.entries(QUESTIONS).map(([ask, title]) => {
    const opener = button(title, () => set({ ask: state.ask === ask ? "" : ask }), "");
    watch((now) => {
      opener.ariaPressed = String(now.ask === ask);
    });
    return opener;
  });
  const sections = Object.keys(answers).map((ask) => {
    const section = h("div", "stack");
    watch((now) => {
      section.hidden = now.ask !== ask;
      if (!section.hidden) arrange(section, answers[ask]);
    });
    return section;
  });
  return [h("div", { className: "switch questions", role: "group", ariaLabel: "Questions" }, ...openers), ...sections];
}
