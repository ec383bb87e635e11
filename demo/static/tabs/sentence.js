// Your own sentence: how the model reads it, and how it scores against your references.

import { card, fill, note, part, quoted, row, scroller, sectionHead, table } from "../core/dom.js";
import { setup } from "../core/setup.js";
import { state, windowOf } from "../core/store.js";
import { about, View } from "../core/view.js";
import { textField, whenChanged } from "../parts/controls.js";
import { Picture } from "../parts/overlay.js";
import { plot, plotWindow } from "../parts/plot.js";
import { pictures, saveViews, titleOf } from "../parts/save.js";
import { Strip } from "../parts/strip.js";
import { verdictView } from "../parts/verdict.js";

/** @param {{phase: string, follow: (follower: () => void) => void}} steered It goes first, since it shows a draft. */
export function sentenceSection(steered) {
  const [picture, surprise, summary, scores] = [
    new Picture(),
    part("surprise"),
    part("summary", "note"),
    part("scores"),
  ];
  /** @type {Panel[]} */
  let panels = [];
  const showWord = (word = panels[0]?.word) => {
    for (const panel of panels) picture.showWord(Object.assign(panel, { word, style: state.style }));
    strip.mark(word);
    for (const { caption } of read.answer ? panels : []) plotWindow(surprise, windowOf(caption, word));
  };
  const strip = new Strip(showWord);
  whenChanged(["style", "raw"], showWord);

  /** @type {View<{caption: Caption, figure: Figure, mean: number, own: [string, number], unknown: string[], unoffered: string[]}>} */
  const read = new View(
    {
      name: "sentence",
      tab: "steer",
      after: [steered],
      regardless: true,
      ask: (now) => ({ ...about("read", now), sentence: now.sentence }),
      draw({ caption, figure, mean, own: [modelText, modelMean], unknown, unoffered }, asked, photo) {
        const isGiven = Boolean(String(asked.sentence).trim());
        panels = [
          {
            title: titleOf(asked) + (isGiven ? ", reading a given sentence" : ""),
            photo,
            caption,
            word: 0,
            style: state.style,
          },
        ];
        strip.show(caption, "The sentence's words");
        showWord(caption.noun);
        plot(surprise, figure).then(() => showWord());
        fill(
          summary,
          `${mean.toFixed(1)} bits a word on average. Each bit halves the probability.`,
          isGiven && ` The model's own caption, “${modelText}”, has ${modelMean.toFixed(1)}.`,
          unknown.length > 0 && ` The model does not know ${quoted(unknown)}, and reads “some rare word” there.`,
          unoffered.length > 0 &&
            ` It can write ${quoted(unoffered)}, but only when its list of names offers that for a photo. Here it reads “some rare word”, which surprises it as much whether it is true or false.`,
        );
      },
    },
    row(card(null, picture.root, strip.root), card("Surprise", surprise, summary)),
  );
  /** @type {View<{rows: [string, string, Record<string, number>][]}>} */
  const scored = new View(
    {
      name: "scores",
      tab: "steer",
      after: [read],
      ask: (now) =>
        now.references.trim() ? { ...about("scores", now), sentence: now.sentence, references: now.references } : null,
      draw({ rows }) {
        const cells = rows.map(([who, text, metrics]) => [
          who,
          text,
          ...Object.values(metrics).map((score) => score.toFixed(1)),
        ]);
        fill(
          scores,
          table(["", "Caption", "BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "CIDEr"], cells, ["setting", "sentence"]),
        );
      },
    },
    scroller("Scores", scores),
  );

  /** @param {State} now */
  const ask = ({ photo, model, sentence }) =>
    setup.judge && sentence.trim()
      ? { question: "verdict", photo, texts: [sentence.trim(), read.answer?.own[0]], models: [model, model] }
      : null;
  const options = { name: "your verdict", tab: "steer", after: [read], ask };
  const judged = verdictView("your-verdict", options, () => ["You", state.model]);
  const judge = Object.assign(card("The judge", judged.root), { hidden: true });
  judged.follow(() => {
    judge.hidden = judged.phase === "empty";
  });

  const guide = "Type a caption, true or false. A tall bar is a word that the model did not expect from this photo.";
  return [
    sectionHead(
      "Your sentence",
      guide,
      saveViews(
        "sentence",
        [read],
        pictures(() => panels),
      ),
    ),
    card(null, textField("sentence", "Your caption", "Until you type one, the model reads its own")),
    read.root,
    judge,
    card(
      "Score it as the papers do",
      textField("references", "References, one on each line", "Describe the photo in a few different ways", 3),
      scored.root,
      note(
        "BLEU-n counts shared phrases of up to n words. CIDEr also weighs each by how rare it is in COCO's captions, and can pass 100.",
      ),
    ),
  ];
}
