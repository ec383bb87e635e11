// A word's neighbours in the model's embedding, and a map of the commonest words.

import { bar, button, card, fill, fold, h, note, part, scroller, sectionHead, signed } from "../core/dom.js";
import { set } from "../core/store.js";
import { about, View } from "../core/view.js";
import { textField, whenChanged } from "../parts/controls.js";
import { saveViews } from "../parts/save.js";

const LABEL = [74, 24]; // the room that one takes in the overview, in pixels

export function wordsSection() {
  const [list, absent, sheet] = [part("neighbours", "columns"), note(), part("map", "word-map")];
  const frame = scroller("The map of the vocabulary", sheet);
  /** @type {View<{word: string, neighbours: [string, number][], why?: string}>} */
  const near = new View(
    {
      name: "near",
      tab: "why else",
      ask: (now) => ({ ...about("near", now), lookup: now.lookup, word: now.word }),
      draw({ word, neighbours, why }) {
        const bars = neighbours.map(([lookup, cosine]) =>
          bar(lookup, cosine, signed(cosine, 2), () => set({ lookup })),
        );
        const text = why ?? "By the cosine of their vectors. Pick one to go on from it.";
        fill(list, h("h3", "", `Nearest to “${word}”`), ...bars, note(text));
      },
    },
    list,
  );
  /** @type {Map<string, HTMLElement>} */
  let labels = new Map();
  /** @type {View<{columns: number, rows: number, places: [string, number, number][]}>} */
  const atlas = new View(
    {
      name: "atlas",
      tab: "why else",
      doing: "Drawing the map",
      ask: ({ model }) => (map.open ? { question: "atlas", model } : null),
      draw({ columns, rows, places }) {
        labels = new Map(
          places.map(([lookup, x, y]) => {
            const node = Object.assign(
              button(lookup, () => set({ lookup }), ""),
              { tabIndex: -1, title: lookup },
            );
            Object.assign(node.style, { left: `${(100 * (x + 0.5)) / columns}%`, top: `${(100 * (y + 0.5)) / rows}%` });
            return [lookup, node];
          }),
        );
        fill(sheet, ...labels.values()).style.cssText = `--columns: ${columns}; --rows: ${rows}`;
      },
    },
    frame,
    absent,
  );

  /** In the overview, a word whose label would cover another's is a dot. The marked words go first, and then the commonest. */
  function layOut(isOverview = false) {
    const { word = "", neighbours = [] } = near.answer ?? {};
    const marked = [word, ...neighbours.map(([other]) => other)].filter((text) => labels.has(text));
    sheet.classList.toggle("whole", isOverview);
    fill(zoom, isOverview ? "Zoom in" : "Show all");
    const nodes = [...new Set([...marked, ...labels.keys()])].flatMap((text) => labels.get(text) ?? []);
    const places = nodes.map((node) => [node.offsetLeft, node.offsetTop]);
    /** @type {number[][]} */
    const taken = [];
    nodes.forEach((node, at) => {
      const covers =
        isOverview &&
        taken.some((other) => other.every((value, axis) => Math.abs(value - places[at][axis]) < LABEL[axis]));
      if (!covers) taken.push(places[at]);
      node.className = `${covers ? "dot" : ""} ${at < marked.length ? "near" : ""} ${node.textContent === word ? "own" : ""}`;
    });
    if (marked.length) frame.scrollTo(places[0][0] - frame.clientWidth / 2, places[0][1] - frame.clientHeight / 2);
    const missing = near.answer
      ? [word, ...neighbours.map(([other]) => other)].filter((text) => !labels.has(text))
      : [];
    fill(
      absent,
      `The map has the ${labels.size} commonest words, and only nearness has a meaning. `,
      missing.length > 0 && `Too rare to be on it: ${missing.join(", ")}.`,
    );
  }
  const zoom = button("Show all", () => layOut(!sheet.classList.contains("whole")));
  for (const view of [near, atlas]) view.follow(() => layOut());
  whenChanged(["tab", "ask"], () => queueMicrotask(layOut));

  const map = fold("A map of the vocabulary", zoom, atlas.root);
  map.ontoggle = () => set({});

  const guide = "The model keeps a vector for each word. Words that it uses in the same way end up close together.";
  return [
    sectionHead("Its neighbours", guide, saveViews("neighbours", [near], [])),
    card(null, textField("lookup", "Another word", "the picked one, until you type"), near.root),
    map,
  ];
}
