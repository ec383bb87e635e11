// Steer: by words, and by paint.

import { among, asWritten, button, card, fill, h, note, part, percent, plain, quoted } from "../core/dom.js";
import { limits, setup } from "../core/setup.js";
import { set, state, watch, windowOf } from "../core/store.js";
import { about, View } from "../core/view.js";
import { menu, modelBar, slider, textField, whenChanged } from "../parts/controls.js";
import { easel } from "../parts/easel.js";
import { painted, unpack } from "../parts/mask.js";
import { Picture } from "../parts/overlay.js";
import { pictures, saveViews, titleOf } from "../parts/save.js";
import { ending, Strip } from "../parts/strip.js";
import { sentenceSection } from "./sentence.js";

/** @typedef {{prefix: string, require: string[], ban: string[]}} Read */
/** @typedef {{before: Caption, caption: Caption, read: Read, counted: boolean[][] | null}} Steered */
const GREY = [124, 116, 104, 255];
const USES = {
  focus: [
    "attend only there",
    "The decoder reads only the outlined cells. The encoder saw the whole photo, so they still hint at the rest.",
  ],
  hide: [
    "hide it from attention",
    "The decoder cannot read the outlined cells. The encoder saw them, so a hidden thing may still be named.",
  ],
  erase: [
    "erase it from the photo",
    "The painted pixels turn grey before the encoder sees them, so nothing of them is left.",
  ],
};

/** @param {string[]} phrases */
function reading(phrases) {
  const joined = phrases.some((phrase) => phrase.includes(" "));
  return phrases.length
    ? `Read as ${quoted(phrases)}.${joined ? " Words with no comma between them count only together." : ""}`
    : "";
}

/** @param {Read} read @param {Asked} asked */
function steering({ prefix, require, ban }, asked) {
  const painting = asked.paint && `paint: ${USES[state.use][0]}`;
  return [
    prefix && `begins “${prefix}”`,
    require.length && `requires ${quoted(require)}`,
    ban.length && `bans ${quoted(ban)}`,
    painting,
    asked.grounding && `grounding ${asked.grounding}`,
  ];
}

/** @param {string} question @param {State} now */
function steered(question, now) {
  const { prefix, require, ban, use, paint, grounding } = now;
  return { ...about(question, now), prefix, require, ban, use, paint: paint && unpack(paint), grounding };
}

function groundingSlider() {
  const range = { min: 0, max: limits.grounding, step: 0.25 };
  const text = "It holds back the names of things that the judge is unsure of, and so some true ones too. 0 is off.";
  const input = slider(
    "Grounding",
    range,
    (now) => now.grounding,
    (grounding) => set({ grounding }, true),
  );
  return h("div", "grounding", input, note(text));
}

/** A button that asks the detector, and requires what it sees. */
function detector() {
  /** @type {string | null} */
  let wantedFor = null;
  const said = note();
  const subject = () => `${state.photo} ${state.model}`;
  /** @type {View<{objects: string[]}>} */
  const view = new View(
    {
      name: "objects",
      tab: "steer",
      doing: "Asking the detector",
      ask: ({ photo, model }) => (wantedFor === subject() ? { question: "objects", photo, model } : null),
      draw({ objects }) {
        fill(said, !objects.length && "The detector is sure of no object that this model has a word for.");
        if (!objects.length) return;
        wantedFor = null;
        queueMicrotask(() => set({ require: objects.join(", ") }));
      },
    },
    said,
  );
  const begin = () => {
    wantedFor = subject();
    set({});
  };
  whenChanged(["photo", "model"], () => {
    wantedFor = null;
  });
  return [button("Require what a detector sees", begin), view.root];
}

export function steerTab() {
  const [picture, before, rivals, rivalsTitle] = [
    new Picture(),
    part("before", "sentence before"),
    part("rivals", "chips"),
    note(),
  ];
  const readings = { require: part("require-read", "note"), ban: part("ban-read", "note") };
  const strip = new Strip((word) => showWord(word));
  /** @type {Panel[]} */
  let panels = [];

  /** @type {View<Steered>} */
  const view = new View(
    {
      name: "steer",
      tab: "steer",
      drafts: true,
      ask: (now) => steered("steer", now),
      draw(answer, asked, image) {
        const { caption, read } = answer;
        const photo = asked.use === "erase" ? painted(image, String(asked.paint), GREY) : image;
        const [isOld, isKept] = [among(answer.before.words), among(caption.words)];
        const firstNew = caption.words.findIndex((word) => !isOld(word));
        panels = [
          {
            title: [titleOf(asked), ...steering(read, asked)].filter(Boolean).join("; "),
            photo,
            caption,
            word: 0,
            style: state.style,
          },
        ];
        strip.show(caption, `Steered caption by ${asked.model}`);
        strip.contrast(answer.before.words);
        const unsteered = answer.before.words.map((word, at) => {
          const isUnreached = caption.cut_off && at >= caption.words.length;
          return h(isKept(word) || isUnreached ? "span" : "del", "", word);
        });
        fill(before, ...asWritten(answer.before, unsteered), ending(answer.before));
        before.tabIndex = before.classList.toggle("paragraphs", Boolean(windowOf(answer.before))) ? 0 : -1;
        showWord(firstNew < 0 ? caption.noun : firstNew);
      },
    },
    picture.root,
    h("div", "both-texts", h("div", "", note("Steered"), strip.root), h("div", "", note("Unsteered"), before)),
  );
  /** @type {View<{first: number, rivals: Rival[][]}>} */
  const rivalsView = new View(
    {
      name: "steered rivals",
      tab: "steer",
      after: [view],
      ask: (now) => ({
        ...steered("steered rivals", now),
        window: panels[0] && windowOf(panels[0].caption, panels[0].word),
      }),
      draw() {},
    },
    rivalsTitle,
    rivals,
  );
  rivalsView.follow(showRivals);

  /** @param {number} word */
  function showWord(word) {
    if (!view.shown) return;
    const [{ caption, word: last }] = panels;
    picture.showWord(Object.assign(panels[0], { word, style: state.style }));
    strip.mark(word);
    if (view.answer && String(windowOf(caption, word)) !== String(windowOf(caption, last))) set({});
    showRivals();
  }

  function showRivals() {
    if (!view.answer || !rivalsView.answer) return;
    const [{ caption, read }, { first, rivals: all }, { word }] = [view.answer, rivalsView.answer, panels[0]];
    const earlier = caption.words.slice(0, word).map((text, at) => caption.gaps[at] + text);
    const spelled = (/** @type {string[]} */ words) => ` ${words.join(" ").split(" ").map(plain).join(" ")} `;
    const isBanned = (/** @type {string} */ rival) =>
      read.ban.some((phrase) => spelled([...caption.words.slice(0, word), rival]).includes(spelled([phrase])));
    const chips = (all[word - first] ?? [])
      .filter((rival) => !rival.special && !rival.written && !isBanned(rival.word))
      .map((rival) => {
        const begin = () => set({ prefix: earlier.join("") + caption.gaps[word] + rival.word });
        return fill(button("", begin, "chip"), `${rival.word} `, h("small", "", percent(rival.chance)));
      });
    fill(rivalsTitle, `In place of “${caption.words[word]}”, go on from:`);
    fill(rivals, ...chips);
  }
  whenChanged(["style", "raw"], () => showWord(panels[0]?.word));

  const canvas = easel(() => view.answer?.counted);
  view.follow(() => {
    canvas.load();
    fill(readings.require, reading(view.answer?.read.require ?? []));
    fill(readings.ban, reading(view.answer?.read.ban ?? []));
  });
  const fields = [
    textField("prefix", "Begin with", "two"),
    textField("require", "Require", "up to three"),
    textField("ban", "Ban", "dog, bike"),
  ];
  fields[1].append(readings.require);
  fields[2].append(readings.ban);
  const choices = Object.entries(USES).map(([use, [title]]) => [use, title]);
  const uses = menu(
    "Where I paint",
    choices,
    (now) => now.use,
    (use) => set({ use: /** @type {State["use"]} */ (use) }),
  );
  const useNote = part("use-note", "note");
  watch((now) => fill(useNote, USES[now.use][1]));

  const guide = "Paint on the photo, or force or forbid words.";
  const startOver = button("Start over", () => set({ prefix: "", require: "", ban: "", paint: "", grounding: 0 }));
  return [
    modelBar(
      guide,
      saveViews(
        "steered",
        [view],
        pictures(() => panels),
      ),
    ),
    h(
      "div",
      "row result-first",
      card(
        "Paint here",
        canvas.root,
        h(
          "div",
          "controls",
          canvas.finger,
          h("label", "inline", "Where I paint", uses),
          button("Clear the paint", () => set({ paint: "" })),
        ),
        useNote,
        h("div", "fields words", ...fields, h("div", "controls", ...detector(), startOver)),
      ),
      card("The steered caption", setup.judge && groundingSlider(), h("div", "steered", view.root, rivalsView.root)),
    ),
    ...sentenceSection(view),
  ];
}
