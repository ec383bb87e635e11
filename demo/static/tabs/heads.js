// A Transformer's heads: where each one looks, how much it matters, and what the model says without it.

import { among, bar, button, card, fill, h, note, part, percent, signed, spaced } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { set, state, watch, windowOf } from "../core/store.js";
import { about, View } from "../core/view.js";
import { whenChanged } from "../parts/controls.js";
import { Picture } from "../parts/overlay.js";

/** @typedef {{word: string, shares: Grid, map: Grid, head: number[]}} Head */
/** @type {Record<string, number[]>} */
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const RANKED = 8;

/** @param {number[]} head from 0 */
const keyOf = ([layer, head]) => `${layer + 1}.${head + 1}`;
/** @param {number[]} head */
export const nameOf = ([layer, head]) => `Layer ${layer + 1}, head ${head + 1}`;
const offKeys = () => state.off.split("-").filter(Boolean);
/** @param {number[]} head */
export const isOff = (head) => offKeys().includes(keyOf(head));
/** @param {number[]} head */
export function toggle(head) {
  const others = offKeys().filter((key) => key !== keyOf(head));
  set({ off: (isOff(head) ? others : [...others, keyOf(head)]).join("-") });
}

/** @param {Explained} why */
export function rankedHeads(why) {
  const [bars, said] = [part("effects", "columns"), note()];
  /** @type {View<{word: string, effects: Grid, measured: boolean[][], photo: Grid | null}>} */
  const view = new View(
    {
      name: "effects",
      tab: "why cause",
      after: [why],
      doing: "Switching each head off",
      ask: (now) => (modelOf(now.model)?.lacks.heads ? null : { ...about("effects", now), word: now.word }),
      draw: () => queueMicrotask(show),
    },
    bars,
    said,
  );
  function show() {
    if (!view.shown) return;
    const { word, effects, measured, photo } = view.shown.answer;
    const all = effects.flatMap((row, layer) => row.map((effect, at) => ({ effect, head: [layer, at] })));
    const tried = all.filter(({ head: [layer, at] }) => measured[layer][at]);
    const best = tried.sort((first, second) => Math.abs(second.effect) - Math.abs(first.effect)).slice(0, RANKED);
    const nodes = best.map(({ effect, head }) => {
      const node = bar(nameOf(head), Math.abs(effect / best[0].effect), `${signed(effect, 2)} bits`, () =>
        toggle(head),
      );
      const ofPhoto = photo?.[head[0]][head[1]];
      if (ofPhoto !== undefined)
        node.append(h("small", "split", `photo ${signed(ofPhoto, 2)}, text ${signed(effect - ofPhoto, 2)}`));
      return Object.assign(node, { ariaPressed: String(isOff(head)) });
    });
    fill(bars, ...nodes);
    fill(
      said,
      `Of all ${all.length} heads, these move “${word}” most. Above 0, the word is likelier with that head than without. Pick one to switch it off.`,
      photo &&
        " The photo's part is what the word loses if the head is kept from the photo alone, and the text's is the rest.",
      tried.length < all.length &&
        ` The ranking is an estimate: a gradient picked ${tried.length} heads, and only those were tried.`,
    );
  }
  whenChanged(["off"], show);
  const root = Object.assign(card("Which heads matter", view.root), { hidden: true });
  view.follow(() => {
    root.hidden = view.phase === "empty";
  });
  return root;
}

/** @param {Explained} why */
export function withoutHeads(why) {
  const [title, texts, moved] = [h("span"), part("without"), part("moved", "columns")];
  /** @type {View<{words: string[], before: number[], after: number[], caption: Caption}>} */
  const view = new View(
    {
      name: "without",
      tab: "why",
      after: [why],
      ask: (now) =>
        now.off
          ? { ...about("without", now), heads: offKeys().map((key) => key.split(".").map((at) => +at - 1)) }
          : null,
      draw: () => queueMicrotask(show),
    },
    texts,
    moved,
    note("Each word of the old caption, with its probability before and after."),
  );
  function show() {
    if (!view.answer || !why.answer) return;
    const { words, before, after, caption } = view.answer;
    const window = windowOf(why.answer.caption) ?? [];
    /** @param {string} label @param {string[]} sentence @param {string[]} others */
    const line = (label, sentence, others) => {
      const isShared = among(others);
      const nodes = sentence.slice(...window).map((word) => h(isShared(word) ? "span" : "b", "", word));
      return h("div", "line", h("span", "note", label), h("span", "sentence", ...spaced(nodes)));
    };
    fill(texts, line("All heads", words, caption.words), line("Without", caption.words, words));
    const bars = words.map((word, at) => bar(word, after[at], `${percent(before[at])} → ${percent(after[at])}`));
    for (const [at, node] of bars.entries()) node.classList.toggle("chosen", Math.abs(after[at] - before[at]) > 0.1);
    fill(moved, ...bars.slice(...window));
  }
  whenChanged(["word"], show);
  const root = card(
    title,
    view.root,
    button("Switch all on again", () => set({ off: "" }), "link"),
  );
  watch(({ off }) => {
    root.hidden = !off;
    fill(
      title,
      `Switched off: ${offKeys()
        .map((key) => `layer ${key.replace(".", ", head ")}`)
        .join("; ")}`,
    );
  });
  return root;
}

/** Too many for pictures: a table of how much each looks at the photo, and the map of one. @param {Explained} why @param {View<import("./inside.js").Inside>} inside */
export function manyHeads(why, inside) {
  const [picture, said] = [new Picture(640), h("p", { className: "note", role: "status" })];
  const switcher = button(picture.root, () => view.shown && toggle(view.shown.answer.head), "head");
  const table = part("head-table", "head-table");
  /** @type {View<Head>} */
  const view = new View(
    {
      name: "head",
      tab: "why where",
      after: [inside],
      ask(now) {
        const asked = inside.shown?.answer.many_heads && why.windowed("head", now);
        return asked ? { ...asked, word: now.word, head: now.head } : null;
      },
      draw: () => queueMicrotask(show),
    },
    switcher,
    said,
  );

  function show() {
    if (!view.shown) return;
    const { shares, map, head, word } = view.shown.answer;
    const [most, name] = [Math.max(...shares.flat()), nameOf(head)];
    const cells = shares.flatMap((row, layer) =>
      row.map((share, at) =>
        h("i", {
          title: `${nameOf([layer, at])}: ${percent(share)}`,
          className: layer === head[0] && at === head[1] ? "chosen" : "",
          style: `--share: ${share / most}`,
          onclick: () => set({ head: [layer, at] }),
        }),
      ),
    );
    fill(table, ...cells).style.cssText = `--layers: ${shares.length}; --heads: ${shares[0].length}`;
    picture.show(view.shown.photo, `${name}: its attention for “${word}”`, { map, style: state.style });
    fill(
      said,
      `${name} gives the photo ${percent(shares[head[0]][head[1]])} of its attention at “${word}”. A click on its picture switches it off.`,
    );
    switcher.ariaPressed = String(isOff(head));
  }
  Object.assign(table, { tabIndex: 0, role: "group", ariaLabel: "The heads. The arrow keys pick one." });
  table.onkeydown = (event) => {
    const [move, answer] = [MOVES[event.key], view.shown?.answer];
    if (!move || !answer) return;
    event.preventDefault();
    const sizes = [answer.shares.length, answer.shares[0].length];
    set({ head: (state.head ?? answer.head).map((at, axis) => (at + move[axis] + sizes[axis]) % sizes[axis]) });
  };
  whenChanged(["style", "off"], show);

  const guide = note(
    "Each square is a head, with the first layer on the left. A stronger colour gives the photo more of its attention. Pick one to see its raw map.",
  );
  const root = h(
    "div",
    "card",
    h("h3", "", "Layers and heads"),
    h("div", "row", h("div", "", table, guide), view.root),
  );
  root.hidden = true;
  inside.follow(() => {
    root.hidden = !inside.shown?.answer.many_heads;
  });
  return root;
}
