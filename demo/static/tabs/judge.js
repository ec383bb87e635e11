// Under Compare: what the judge makes of the two captions, and the models that do better.

import { button, card, fill, h, note, part, row } from "../core/dom.js";
import { setup } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { captionLine } from "../parts/caption-line.js";
import { verdictView } from "../parts/verdict.js";

const AFTER_THE_PANELS_MS = 300; // While the slider moves, the panels have the processor to themselves.

/** @param {State} now */
const isOpen = (now) => now.more === "judge";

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

/** @param {import("../core/view.js").View<{caption: Caption, time: string}>[]} panels @param {string} namer the model that shares the judge's encoder */
export function judgeSection(panels, namer) {
  /** @param {State} now */
  const ask = (now) => {
    const texts = panels.map(({ shown }) => shown?.answer.caption.caption);
    return isOpen(now) ? { question: "verdict", photo: now.photo, texts, models: [now.left, now.right] } : null;
  };
  const waiting = { tab: "compare", pause: AFTER_THE_PANELS_MS };
  const verdict = verdictView("verdict", { ...waiting, name: "judge", after: panels, ask }, () => [
    state.left,
    state.right,
  ]);
  const lacking = note();
  verdict.follow(() => fill(lacking, verdict.phase === "empty" && "It needs the captions of both panels."));
  verdict.root.append(lacking);
  // It waits for the verdict, so that a failed download is told once.
  const named = captionLine("named caption", namer, isOpen, { ...waiting, name: "named", after: [verdict] });
  return [
    row(
      card("The judge", verdict.root),
      card(
        "A model that knows more words",
        h("div", "line", h("b", "", namer), named.root),
        note(
          "Where a rare name fits the photo, this model takes it from a list of thousands. Such a name is dotted. The judge would favour this model, since the two share an encoder.",
        ),
      ),
    ),
    bestLine(),
  ];
}
