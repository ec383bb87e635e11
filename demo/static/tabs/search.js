// The beam search: its tree, its finalists, other widths and penalties, and sampling.

import { button, card, fill, h, note, part, quoted, row, scroller, sectionHead, signed, table } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { View } from "../core/view.js";
import { slider } from "../parts/controls.js";
import { gate } from "../parts/gate.js";
import { plot, plotPicture } from "../parts/plot.js";
import { figures, saveViews, titleOf } from "../parts/save.js";

/** @typedef {{caption: string, log_prob: number, score: number, novel: boolean | null}} Finalist */
const SLIDING_MS = 150;

/** @param {Asked | null} asked @param {object} more */
const withMore = (asked, more) => asked && { ...asked, ...more };

/** @param {Explained} why */
function sampling(why) {
  const drawn = part("samples");
  /** @type {View<{samples: [string, number][]}>} */
  const view = new View(
    {
      name: "samples",
      tab: "why else",
      pause: SLIDING_MS,
      after: [why],
      ask(now) {
        const asked = why.windowed("samples", now);
        const beam = asked?.window ? asked.beam : undefined; // In a window they go on from the caption.
        return withMore(asked, { beam, temperature: now.temperature, top_p: now.topP, seed: now.seed });
      },
      draw: ({ samples }) =>
        fill(
          drawn,
          table(
            ["Caption", "log p"],
            samples.map(([text, total]) => [text, signed(total, 1)]),
            ["sentence"],
          ),
        ),
    },
    drawn,
  );
  const controls = [
    slider(
      "Temperature",
      { min: 0.1, max: 2, step: 0.1 },
      (now) => now.temperature,
      (temperature) => set({ temperature }),
    ),
    slider(
      "Top-p",
      { min: 0.05, max: 1, step: 0.05 },
      (now) => now.topP,
      (topP) => set({ topP }),
    ),
    slider(
      "Seed",
      { min: 0, max: 99, step: 1 },
      (now) => now.seed,
      (seed) => set({ seed }),
    ),
    button("Draw again", () => set({ seed: (state.seed + 1) % 100 })),
  ];
  const text =
    "Each word is drawn at random. A higher temperature is wilder, and a lower top-p keeps to the likeliest words.";
  return card("Sampling in place of search", h("div", "controls", ...controls), view.root, note(text));
}

/** @param {Explained} why */
export function searchSection(why) {
  const [tree, finalists, byPenalty, byWidth] = ["tree", "finalists", "by-penalty", "by-width"].map((name) =>
    part(name),
  );
  const secondBeam = part("second-beam", "note");
  /** @type {View<{figure: Figure, penalty: number, names: string[], finalists: Finalist[], by_penalty: string[][]}>} */
  const view = new View(
    {
      name: "tree",
      tab: "why else",
      pause: SLIDING_MS,
      after: [why],
      ask: (now) => withMore(why.windowed("tree", now), { penalty: now.penalty }),
      draw(answer, { model }) {
        tree.style.minWidth = `${answer.figure.layout.meta}px`;
        plot(tree, answer.figure);
        fill(
          secondBeam,
          answer.names.length > 0 &&
            (modelOf(String(model))?.prompt
              ? `For this photo the model's prompt ends with the name ${quoted(answer.names)}, which it may use or drop.`
              : `For this photo the model must use the name ${quoted(answer.names)}. So it keeps two beams of that width: one of the beginnings that have the name, and one of those that are yet to say it.`),
        );
        const rows = answer.finalists.map(({ caption, novel, log_prob, score }) => [
          h("span", "", caption, novel && " ", novel && h("span", "badge", "new")),
          signed(log_prob, 2),
          signed(score, 2),
        ]);
        const novelty =
          answer.finalists[0].novel === null
            ? "This model does not know its training captions."
            : "A “new” one never occurs in the training set.";
        fill(
          finalists,
          table(["Caption", "log p", "Score"], rows, ["sentence"]),
          note(`The score is log p over the length to the power of the penalty. ${novelty}`),
        );
        fill(byPenalty, table(["Penalty", "Caption"], answer.by_penalty, ["setting", "sentence"]));
        penalty.show();
      },
    },
    card(
      null,
      secondBeam,
      scroller("The search tree", tree),
      note(
        "A number is the log-probability of all words so far. The thick line won. Each step shows its three best pruned words, of thousands.",
      ),
    ),
    row(card("The finished captions", finalists), card("What another length penalty would pick", byPenalty)),
  );
  const gated = gate("widths", "why else", why, (now) =>
    withMore(why.windowed("widths", now), { beam: undefined, penalty: now.penalty }),
  );
  /** @type {View<{by_width: string[][]}>} */
  const widths = new View(
    {
      name: "widths",
      tab: "why else",
      pause: 4 * SLIDING_MS,
      after: [why],
      doing: "Trying every width",
      ask: gated.ask,
      draw: (answer) => fill(byWidth, table(["Width", "Caption"], answer.by_width, ["setting", "sentence"])),
    },
    byWidth,
  );

  const read = (/** @type {State} */ now) => now.penalty ?? view.shown?.answer.penalty ?? 0;
  const penalty = slider("Length penalty", { min: -1, max: 3, step: 0.1 }, read, (value) => set({ penalty: value }));
  const undo = button("Back to the model's own", () => set({ penalty: null }), "link");
  watch((now) => {
    undo.hidden = now.penalty === null;
  });
  const picture = () => {
    const { figure, penalty } = /** @type {NonNullable<typeof view.answer>} */ (view.answer);
    return plotPicture(figure, `${titleOf(view.shown?.asked)}, length penalty ${penalty}`);
  };
  const save = saveViews(
    "search",
    [view],
    [
      { label: "The tree (PNG)", ending: ".png", make: picture },
      ...figures("", (kind) => [{ ...view.shown?.asked, question: "tree file", kind }, {}]),
    ],
  );
  const guide = "At each step the search keeps the likeliest beginnings, as many as the beam is wide.";
  return [
    sectionHead("The search tree", guide, save),
    h("div", "controls", penalty, undo),
    view.root,
    row(card("What another beam width would pick", gated.around(widths)), sampling(why)),
  ];
}
