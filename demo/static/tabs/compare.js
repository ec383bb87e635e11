// Compare: what do these two say, and where do they look?

import { button, card, fill, h, note, part, row } from "../core/dom.js";
import { modelOf, SIDES, setup } from "../core/setup.js";
import { beamOf, set, state, watch } from "../core/store.js";
import { about, View } from "../core/view.js";
import { beamSlider, checkbox, menu, modelLabel, styleSwitch, whenChanged } from "../parts/controls.js";
import { pairLine } from "../parts/pair.js";
import { Player } from "../parts/player.js";
import { pictures, saveViews, titleOf } from "../parts/save.js";
import { judgeSection } from "./judge.js";

/** @param {Player} player @param {Side} side */
function panel(player, side) {
  const { picture, strip, readout } = player.panes[SIDES.indexOf(side)];
  const [facts, spoken] = [part("facts"), h("p", { className: "unseen", role: "status" })];
  /** @type {View<{caption: Caption, time: string}>} */
  const view = new View(
    {
      name: side,
      tab: "compare",
      drafts: true,
      ask: (now) => about("caption", { ...now, model: now[side] }),
      draw({ caption, time }, asked) {
        const model = modelOf(String(asked.model));
        const rows = Object.entries({ ...model?.facts, Time: time }).flatMap(([name, text]) => [
          h("dt", "", name),
          h("dd", "", text),
        ]);
        fill(facts, note(model?.description), h("dl", "facts", ...rows), note(model?.note));
        fill(spoken, `${asked.model}: ${caption.caption}`);
      },
    },
    picture.root,
    strip.root,
    readout,
    spoken,
  );
  view.follow(() => {
    const { answer, shown } = view;
    facts.hidden = !answer;
    player.load(side, answer && shown ? { photo: shown.photo, caption: answer.caption } : undefined, state[side]);
  });
  const label = modelLabel(
    `${side === "left" ? "Left" : "Right"} model`,
    (now) => now[side],
    (model) => set({ [side]: model, model }),
  );
  return { view, facts, root: h("div", { className: `panel ${side}`, id: `${side}-panel` }, label, view.root) };
}

/** It is too slow to open on, and so is a click away. */
function bestLine() {
  const { best } = setup;
  if (!best) return null;
  const show = button("Show the best", () => set({ right: best.name, model: best.name }));
  const text = h(
    "span",
    "note",
    h("b", "", best.name),
    ` writes the best captions, by how often they are true. It ${best.cost}.`,
  );
  const root = part("best", "controls", text, show);
  watch((now) => {
    root.hidden = [now.left, now.right].includes(best.name);
  });
  return root;
}

/** @param {HTMLElement[]} facts each panel's */
function options(facts) {
  const speeds = [0.5, 1, 2].map((speed) => [String(speed), `${speed}×`]);
  const speed = menu(
    "Speed",
    speeds,
    (now) => String(now.speed),
    (text) => set({ speed: Number(text) }),
  );
  return [
    card(
      null,
      h(
        "div",
        "controls",
        styleSwitch(),
        h("label", "inline", "Speed", speed),
        checkbox("numbers", "Show each word's probability and gate"),
      ),
      note(
        "A bold word is one that the other caption lacks. An outline holds half of the attention, so a small one means that it is focused. Spotlight and Heat scale each map by its own peak, so they compare places only within one word. The gate scales what the decoder reads of the photo.",
      ),
    ),
    bestLine(),
    row(...facts.map((node, at) => card(`About the ${SIDES[at]} model`, node))),
  ];
}

/** A further part, which is one click away. One is open at a time. @param {string} name @param {string} title @param {import("../core/dom.js").Child[]} children */
function more(name, title, ...children) {
  const section = h("div", { className: "stack further", id: `more-${name}` }, ...children);
  const toggle = () => {
    set({ more: state.more === name ? "" : name });
    if (state.more) section.scrollIntoView({ block: "nearest" });
  };
  const opener = button(title, toggle, "quiet");
  opener.setAttribute("aria-controls", section.id);
  watch((now) => {
    opener.ariaExpanded = String(section.classList.toggle("open", now.more === name));
  });
  return { opener, section };
}

/** @param {string} title @param {string} step */
const toLearn = (title, step, className = "link") => button(title, () => set({ tab: "learn", step }), className);

export function compareTab() {
  const player = new Player();
  const panels = SIDES.map((side) => panel(player, side));
  const views = panels.map(({ view }) => view);
  /** @returns {Panel[]} */
  const onScreen = () =>
    SIDES.flatMap((side, at) => {
      const { shown } = views[at];
      if (!shown) return [];
      const { photo, answer, asked } = shown;
      return {
        title: titleOf(asked),
        photo,
        caption: answer.caption,
        word: player.word(side),
        style: state.style,
        side,
      };
    });

  const stage = h("div", "panels", h("div", "shared", player.shared.root), ...panels.map(({ root }) => root));
  const [beam, drafts] = [beamSlider(), h("span", "note")];
  watch((now) => {
    stage.classList.toggle("outlined", now.style === "outline");
    stage.classList.toggle("with-numbers", now.numbers);
    fill(drafts, beamOf(now) > 1 ? "drafts kept at once" : "draft kept");
  });
  whenChanged(["style", "raw", "tab", "numbers"], () => player.render());
  beam.append(drafts, toLearn("Why?", "searching"));

  const further = [
    setup.judge && more("judge", "Judge captions", ...judgeSection(views, setup.judge)),
    more("pair", "Use bigger encoders", card(null, pairLine())),
    more("options", "Options", ...options(panels.map(({ facts }) => facts))),
  ].flatMap((found) => found || []);
  return [
    stage,
    h("p", "attention-key", player.key, " ", toLearn("How?", "looking")),
    h("div", "transport", player.controls, beam),
    h(
      "div",
      "controls more",
      toLearn("A decade of models", "decade", "quiet"),
      ...further.map(({ opener }) => opener),
      saveViews("", views, pictures(onScreen)),
    ),
    ...further.map(({ section }) => section),
  ];
}
