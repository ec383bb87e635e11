// Under Compare: what the judge makes of the two captions, and a model that knows more words.

import { card, fill, h, note, row } from "../core/dom.js";
import { state } from "../core/store.js";
import { captionLine } from "../parts/caption-line.js";
import { verdictView } from "../parts/verdict.js";

const AFTER_THE_PANELS_MS = 300; // While the slider moves, the panels have the processor to themselves.

/** @param {State} now */
const isOpen = (now) => now.more === "judge";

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
  const explain = () =>
    fill(lacking, panels.some(({ phase }) => phase === "failed") && "It needs the captions of both panels.");
  for (const panel of panels) panel.follow(explain);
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
          "Where a rare name fits the photo, this model takes it from a list of thousands. Such a name is dotted. The judge would favour this model, since the two share an encoder, which downloads 813 MB the first time.",
        ),
      ),
    ),
  ];
}
