// Compare: one photo, two models, and what the judge makes of them.

import { button, card, cutOff, fill, h, note, part, spaced } from "../core/dom.js";
import { modelOf, setup } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { about, View } from "../core/view.js";
import { checkbox, modelMenu, styleSwitch, whenChanged, whenModelsChange } from "../parts/controls.js";
import { diagram } from "../parts/diagram.js";
import { gradient } from "../parts/overlay.js";
import { pairLine } from "../parts/pair.js";
import { Player } from "../parts/player.js";
import { pictures, saveViews, titleOf } from "../parts/save.js";
import { nameAt } from "../parts/strip.js";
import { verdictView } from "../parts/verdict.js";

/** @typedef {View<{caption: Caption, time: string}>} CaptionView */
const SIDES = /** @type {const} */ (["left", "right"]);
const AFTER_THE_PANELS_MS = 300; // While the slider moves, the panels have the processor to themselves.

/** @param {Side} side @param {() => void} onWord */
function panel(side, onWord) {
  const [player, facts] = [new Player(onWord), part("facts")];
  const spoken = h("p", { className: "unseen", role: "status" });
  /** @type {CaptionView} */
  const view = new View(
    {
      name: side,
      tab: "compare",
      ask: (now) => about("caption", { ...now, model: now[side] }),
      draw({ caption, time }, asked, photo) {
        const model = modelOf(String(asked.model));
        const rows = Object.entries({ ...model?.facts, Time: time }).flatMap(([name, text]) => [
          h("dt", "", name),
          h("dd", "", text),
        ]);
        player.load(photo, caption, String(asked.model));
        fill(facts, note(model?.description), h("dl", "facts", ...rows), note(model?.note));
        fill(spoken, `${asked.model}: ${caption.caption}`);
      },
    },
    player.root,
    spoken,
  );
  for (const use of ["click", "focusin"])
    player.root.addEventListener(use, () => state.followed === side || set({ followed: side }));
  const details = h("div", "about", facts);
  view.follow(() => {
    details.hidden = view.phase !== "fresh";
  });
  whenChanged(["style", "raw", "tab"], () => player.render());
  const menu = modelMenu(
    `${side === "left" ? "Left" : "Right"} model`,
    (now) => now[side],
    (model) => set({ [side]: model, model, followed: side }),
  );
  return { player, view, details, root: h("div", { className: "card", id: `${side}-panel` }, menu, view.root) };
}

/** @param {string} name @param {string} question @param {string} model @param {CaptionView["options"]["after"]} after @param {() => boolean} wanted */
function captionLine(name, question, model, after, wanted) {
  const text = h("span", "sentence");
  /** @type {CaptionView} */
  const view = new View(
    {
      name,
      tab: "compare",
      after,
      regardless: question === "another caption",
      pause: AFTER_THE_PANELS_MS,
      // Only the panels answer a prompt. These lines stand side by side as captions.
      ask: (now) => (wanted() ? about(question, { ...now, model, prompt: "" }) : null),
      draw({ caption }) {
        fill(
          text,
          ...spaced(caption.words.map((word, at) => h("span", nameAt(caption, at) ? "named" : "", word))),
          cutOff(caption.cut_off),
        );
      },
    },
    text,
  );
  const { label, year } = modelOf(model) ?? {};
  const dated = question === "another caption" && h("span", "year", String(year ?? ""));
  return h("div", "line", dated, h("b", { title: label }, model), view.root);
}

/** @param {CaptionView[]} panels */
function judge(panels) {
  /** @param {State} now */
  const ask = ({ photo, left, right }) => {
    const texts = panels.map(({ shown }) => shown?.answer.caption.caption);
    return { question: "verdict", photo, texts, models: [left, right] };
  };
  const options = { name: "judge", tab: "compare", after: panels, pause: AFTER_THE_PANELS_MS, ask };
  const [view, lacking] = [verdictView("verdict", options, () => [state.left, state.right]), note()];
  view.follow(() => fill(lacking, view.phase === "empty" && "It needs the captions of both panels."));
  view.root.append(lacking);
  return view;
}

/** It is too slow to open on, and so is a click away. */
function bestLine() {
  const { best } = setup;
  if (!best) return null;
  const show = button("Show the best", () => set({ right: best.name, model: best.name, followed: "right" }));
  const text = h(
    "span",
    "",
    h("b", "", best.name),
    ` writes the best captions, by how often they are true. It ${best.cost}.`,
  );
  const root = part("best", "pair", text, show);
  watch((now) => {
    root.hidden = [now.left, now.right].includes(best.name);
  });
  return root;
}

export function compareTab() {
  const flow = diagram(() => panels[SIDES.indexOf(state.followed)].player.word);
  const panels = SIDES.map((side) => panel(side, () => flow.show()));
  const views = panels.map(({ view }) => view);
  for (const view of views) {
    view.follow(() => {
      for (const [at, { player }] of panels.entries()) player.strip.contrast(views[1 - at].answer?.caption.words);
    });
  }
  /** @returns {Panel[]} */
  const onScreen = () =>
    panels.flatMap(({ view: { shown }, player: { word } }) =>
      shown
        ? [{ title: titleOf(shown.asked), photo: shown.photo, caption: shown.answer.caption, word, style: state.style }]
        : [],
    );

  const swatch = h("i", "swatch");
  const key = h(
    "p",
    "key",
    swatch,
    "Bright is where the model looked for the marked word. A word's bar is its probability. ",
    h("b", "", "Bold"),
    " words differ.",
  );
  const [everyone, listed] = [part("everyone"), /** @type {Record<string, HTMLElement>} */ ({})];
  whenModelsChange(() => {
    for (const { name } of setup.models)
      listed[name] ??= captionLine(`line ${name}`, "another caption", name, views, () => state.everyone);
    const cost = note("A model that has not been used before downloads first, which can be hundreds of MB.");
    fill(everyone, ...setup.models.map(({ name }) => listed[name]), cost);
  });
  watch((now) => {
    swatch.style.background = gradient(now.style);
    everyone.hidden = !now.everyone;
  });
  const open = setup.judge;
  const verdict = open ? judge(views) : null;
  // The second waits for the first, so that a failed download is told once.
  const third = open &&
    verdict && [
      card("The judge", verdict.root),
      card(
        "A model that knows more words",
        captionLine("named", "named caption", open, [verdict], () => true),
        note(
          "Where a rare name fits the photo, this model takes it from a list of thousands. Such a name is dotted. The judge would favour this model, since the two share an encoder.",
        ),
      ),
    ];
  return [
    pairLine(),
    h("div", "panels", ...panels.map(({ root }) => root)),
    h("div", "controls", key, styleSwitch(), saveViews("", views, pictures(onScreen))),
    bestLine(),
    third && h("div", "row", ...third),
    flow.root,
    h("div", "row", ...panels.map(({ details }, at) => card(`About the ${SIDES[at]} model`, details))),
    h("div", "card", checkbox("everyone", "The decade on one photo: list every model's caption"), everyone),
    note(
      "The gate scales what the decoder reads of the photo. To see how much a word owes to the photo, open Why and “What made it say that?”. Captions can be wrong or biased: these models often guess a person's gender, for one.",
    ),
  ];
}
