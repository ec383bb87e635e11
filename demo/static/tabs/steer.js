// Steer: by words, and by paint.

import { button, card, cutOff, fill, h, has, note, part, percent, plain, quoted, spaced } from "../core/dom.js";
import { set, state, watch } from "../core/store.js";
import { about, View } from "../core/view.js";
import { menu, modelBar, textField, whenChanged } from "../parts/controls.js";
import { easel } from "../parts/easel.js";
import { painted, unpack } from "../parts/mask.js";
import { Picture } from "../parts/overlay.js";
import { pictures, saveViews, titleOf } from "../parts/save.js";
import { Strip } from "../parts/strip.js";
import { sentenceSection } from "./sentence.js";

/** @typedef {{prefix: string, require: string[], ban: string[]}} Read */
/** @typedef {{before: string[], before_cut_off: boolean, caption: Caption, rivals: Rival[][], read: Read, counted: boolean[][] | null}} Steered */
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
  ];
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
      ask(now) {
        const { prefix, require, ban, use, paint } = now;
        return { ...about("steer", now), prefix, require, ban, use, paint: paint && unpack(paint) };
      },
      draw(answer, asked, image) {
        const { caption, read } = answer;
        const photo = asked.use === "erase" ? painted(image, String(asked.paint), GREY) : image;
        const firstNew = caption.words.findIndex((word) => !has(answer.before, word));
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
        strip.contrast(answer.before);
        fill(
          before,
          ...spaced(answer.before.map((word) => h(has(caption.words, word) ? "span" : "del", "", word))),
          cutOff(answer.before_cut_off),
        );
        showWord(firstNew < 0 ? caption.noun : firstNew);
      },
    },
    picture.root,
    strip.root,
    h("div", "line", h("span", "note", "Unsteered"), before),
    rivalsTitle,
    rivals,
  );

  /** @param {number} word */
  function showWord(word) {
    if (!view.shown) return;
    const { caption, read, rivals: all } = view.shown.answer;
    picture.showWord(Object.assign(panels[0], { word, style: state.style }));
    strip.mark(word);
    const spelled = (/** @type {string[]} */ words) => ` ${words.join(" ").split(" ").map(plain).join(" ")} `;
    const isBanned = (/** @type {string} */ rival) =>
      read.ban.some((phrase) => spelled([...caption.words.slice(0, word), rival]).includes(spelled([phrase])));
    const chips = all[word]
      .filter((rival) => !rival.special && !rival.written && !isBanned(rival.word))
      .map((rival) => {
        const begin = () => set({ prefix: [...caption.words.slice(0, word), rival.word].join(" ") });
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
  const startOver = button("Start over", () => set({ prefix: "", require: "", ban: "", paint: "" }));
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
      card("The steered caption", view.root),
    ),
    ...sentenceSection(),
  ];
}
