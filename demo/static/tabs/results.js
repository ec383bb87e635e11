// The scores under Learn's decade: all drawn from the files that training, evaluation and the benchmarks wrote.

import { button, card, fill, h, note, part, row, scroller, table } from "../core/dom.js";
import { setup } from "../core/setup.js";
import { View } from "../core/view.js";
import { plot } from "../parts/plot.js";
import { saveViews } from "../parts/save.js";

/**
 * @typedef {object} Results
 * @property {{title: string, rows: string[][]}[]} scores one table for each set of photos
 * @property {string[][]} gender
 * @property {string[][]} published
 * @property {Figure[]} curves
 * @property {string[]} names
 * @property {string[]} about
 * @property {[Figure, string] | null} time
 * @property {Record<string, [Figure, string]>} experiments
 */

const HEADINGS = ["Model", "CIDEr", "BLEU-4", "Encoder", "In the box", "The centre", "Beam", "Trained on"];
/** @type {Record<string, string>} */
const TITLES = {
  ablation: "Mercado's six changes, each undone alone",
  choices: "What should M² learn from?",
  time: "Quality against time",
};

/** @param {Results["scores"][number]} scores */
const scoreTable = ({ title, rows }) =>
  scroller(title, table(HEADINGS, rows, ["name", "number", "number", "setting", "number", "number", "number", "long"]));

/** @param {Results} results */
function learning({ curves, names, scores }) {
  const host = part("curves", "row");
  const compared = names.map((name) => scores[0].rows.some(([scored]) => scored === name));
  const chips = names.map((name, at) => {
    const toggle = () => {
      chip.ariaPressed = String(chip.ariaPressed !== "true");
      for (const figure of host.querySelectorAll(".js-plotly-plot"))
        Plotly.restyle(figure, { visible: chip.ariaPressed === "true" }, at);
    };
    const chip = Object.assign(button(name, toggle, "chip keyed"), { ariaPressed: String(compared[at]) });
    chip.style.setProperty("--key", curves[0].data[at].line?.color ?? "");
    return chip;
  });
  plot(
    host,
    ...curves.map(({ data, layout }) => ({
      layout,
      data: data.map((trace, at) => ({ ...trace, visible: compared[at] })),
    })),
  );
  const text =
    "After each pass over its training photos, a model captions other photos. Diamonds are passes that reward CIDEr directly.";
  return card("Learning, epoch by epoch", part("names", "chips", ...chips), host, note(text));
}

export function results() {
  const page = h("div", "stack");
  /** @type {View<Results>} */
  const view = new View(
    {
      name: "results",
      tab: "learn decade",
      ask: (now) => (now.scores ? { question: "results", models: setup.models.map(({ id }) => id) } : null),
      draw(results) {
        const [first, ...others] = results.scores;
        const [highest, cider, , encoder] = first.rows[0];
        const leads = `${highest} has the highest CIDEr, ${cider.split(" ")[0]}`;
        const { best } = setup;
        const figures = Object.entries({ ...results.experiments, time: results.time }).flatMap(([name, shown]) => {
          if (!shown) return [];
          const host = part(name);
          plot(host, shown[0]);
          return [card(TITLES[name], host, note(shown[1]))];
        });
        const key = results.names.flatMap((name, at) => [h("dt", "", name), h("dd", "", results.about[at])]);
        fill(
          page,
          card(
            null,
            h("h2", "", best ? `${best.name} writes the best captions` : leads),
            best &&
              h(
                "p",
                "",
                `That goes by ${best.measure}. The table goes by CIDEr, which only counts the words that people also used. There ${leads}.`,
              ),
            h(
              "p",
              "",
              h("b", "", "BLEU-4"),
              " counts the runs of up to four words that a caption shares with people's captions. ",
              h("b", "", "CIDEr"),
              " does too, but counts rare, telling words more. Higher is better.",
            ),
            h(
              "p",
              "",
              h("b", "", "The encoders differ, so this is no ranking of the decoders."),
              ` A better encoder lifts any model, and ${highest} has ${encoder}.`,
            ),
            h("h3", "", first.title),
            part("scores", "", scoreTable(first)),
            note(
              "Brackets hold 95% intervals: where two overlap, the difference may be chance. “In the box” is how often attention peaks inside the object that the word names, in percent. Big objects are easy to hit, so compare it with how often the photo's centre lies there.",
            ),
            h("dl", "facts", ...key),
          ),
          card(
            "Gender errors, in percent",
            part(
              "gender",
              "",
              scroller(
                "Gender errors",
                table(["Model", "Women called men", "Men called women", "Called neither"], results.gender, ["name"]),
              ),
            ),
            note(
              "Among the same photos, those whose human captions speak only of women, or only of men. This compares words with words, and knows nobody's gender.",
            ),
          ),
          ...others.map((scores) =>
            card(
              scores.title,
              part("other-scores", "", scoreTable(scores)),
              note("These do not compare with the scores above."),
            ),
          ),
          card(
            "Published figures",
            part(
              "published",
              "",
              scroller(
                "Published figures",
                table(["Model", "By", "BLEU-4", "CIDEr", "Data", "Features"], results.published, [
                  "name",
                  "setting",
                  "number",
                  "number",
                  "long",
                  "long",
                ]),
              ),
            ),
            note(
              "These come from more data, other features and other test photos, so they are a guide and not the same benchmark.",
            ),
          ),
          learning(results),
          row(...figures),
        );
      },
    },
    page,
  );
  const guide = h("p", "key", "How well each model does on photos that it has not seen.");
  return { view, nodes: [h("div", "controls", guide, saveViews("results", [view], [])), view.root] };
}
