// From the photo to the next word, with one model's real numbers for the marked word.

import { fill, h, note, part, percent, signed } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { about, View } from "../core/view.js";
import { mapsOf, Picture } from "./overlay.js";
import { rivalBars } from "./strip.js";

/** @typedef {{rows: number, columns: number, width: number, regions: boolean}} Shape */
/** @typedef {{caption: Caption, grid: Shape, contexts: number[][] | null, length: number | null, rivals: Rival[][]}} Flow */

/** @param {Caption} caption */
function contextIs({ attention, gates }) {
  if (!attention) return "The mean of the cells, projected. The decoder reads it once, before the first word.";
  return gates
    ? "The cells as the decoder has projected them, mixed by those weights, times the gate."
    : "Each head mixes its own projection of the cells. These are that layer's mixes, side by side.";
}

/** @param {() => number} markedWord */
export function diagram(markedWord) {
  const [photo, grid, looked] = [0, 1, 2].map(() => new Picture(400));
  const [context, next, heading] = [part("context", "numbers"), part("next"), note()];
  const notes = [0, 1, 2, 3, 4].map(() => note());
  const steps = Object.entries({
    Photo: photo.root,
    Grid: grid.root,
    Attention: looked.root,
    Context: context,
    "Next word": next,
  });
  /** @type {View<Flow>} */
  const view = new View(
    {
      name: "diagram",
      tab: "compare",
      ask: (now) => (now.diagram ? about("flow", { ...now, model: now[now.followed] }) : null),
      draw({ grid: { rows, columns, width, regions } }, asked, image) {
        const cells = Array.from({ length: regions ? 0 : rows * columns }, (_, at) => [
          at % columns,
          Math.floor(at / columns),
        ]);
        const boxes = cells.map(([x, y]) => [x / columns, y / rows, (x + 1) / columns, (y + 1) / rows, 0.7]);
        photo.show(image, "The photo");
        grid.show(image, "The photo's grid", { boxes, style: "clear" });
        fill(
          heading,
          "This follows the marked word of ",
          h("b", "", String(asked.model)),
          ". A click in the other panel follows that one.",
        );
        fill(notes[0], "The encoder reads it once, squashed to a square.");
        fill(
          notes[1],
          `It gives ${regions ? `${rows} regions` : `${rows}×${columns} cells`}, of ${width.toLocaleString("en")} numbers each.`,
        );
        queueMicrotask(show);
      },
    },
    heading,
    h("ol", "diagram", ...steps.map(([title, node], at) => h("li", "", h("h4", "", title), node, notes[at]))),
  );

  function show() {
    if (!view.answer || !view.shown) return;
    const { caption, contexts, length, rivals } = view.answer;
    const word = Math.min(markedWord(), caption.words.length - 1);
    const [map, numbers] = [mapsOf(caption)?.[word].flat(), contexts?.[word] ?? []];
    const largest = Math.max(1e-9, ...(contexts ?? []).flat().map(Math.abs));
    looked.showWord({ photo: view.shown.photo, caption, word, style: state.style });
    fill(context, ...numbers.map((value) => h("i", { title: signed(value, 2), style: `--size: ${value / largest}` })));
    fill(next, ...rivalBars(rivals[word].filter(({ written }, at) => written || at < 4)));
    const weighed =
      map && `For “${caption.words[word]}”, each place gets a weight. The largest is ${percent(Math.max(...map))}.`;
    fill(notes[2], weighed ?? "This model has no attention, so all cells weigh the same for every word.");
    const first = numbers.slice(0, 3).map((value) => signed(value, 2));
    fill(
      notes[3],
      contexts
        ? `${contextIs(caption)} Here are the first ${numbers.length} of its ${length?.toLocaleString("en")} numbers: ${first.join(", ")} and so on.`
        : modelOf(String(view.shown.asked.model))?.lacks.context,
    );
    const before = word ? `“${caption.words.slice(0, word).join(" ")}”` : "no words yet";
    fill(notes[4], `From what it has read and ${before}, the decoder rates every word.`);
  }

  const root = h("details", "card", h("summary", "", "How the marked word is made"), view.root);
  root.ontoggle = () => root.open !== state.diagram && set({ diagram: root.open });
  watch((now) => {
    root.open = now.diagram;
  });
  return { root, show };
}
