// What the model's layers did at the marked word, and which words it weighed there.

import { bar, button, card, fill, fold, h, note, part, percent, signed } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { markedWord, set, state } from "../core/store.js";
import { View } from "../core/view.js";
import { whenChanged } from "../parts/controls.js";
import { Picture } from "../parts/overlay.js";
import { plot } from "../parts/plot.js";
import { nameAt, rivalBars } from "../parts/strip.js";
import { isOff, nameOf, toggle } from "./heads.js";

/**
 * @typedef {object} Inside
 * @property {number} first the word at which the fields by word begin
 * @property {Rival[][]} rivals
 * @property {Figure[]} along
 * @property {Grid[][][] | null} heads by word, layer and head
 * @property {boolean} many_heads too many for pictures
 * @property {Figure | null} mesh
 * @property {Grid[] | null} memory
 * @property {Grid[] | null} locality
 */

const LAYERS = /** @type {const} */ ([
  [
    "heads",
    "Layers and heads",
    "Each head of each decoder layer attends on its own. The large picture is the mean over one layer's heads. Click a head to switch it off.",
  ],
  [
    "mesh",
    "Mesh gates",
    "Each decoder layer of M² reads every encoder layer. A darker cell lets more of that one through.",
  ],
  [
    "memory",
    "Memory share",
    "In M²'s encoder, a place can consult learned memory slots in place of the photo. Bright places do so most.",
  ],
  ["locality", "Locality", "LSTNet strengthens each place by what its neighbours hold. Bright places gain most."],
]);

/** Small pictures with these titles, row by row. @param {HTMLElement} host @param {string[][]} titles @param {(picture: HTMLElement, at: number) => HTMLElement} wrap */
function thumbnails(host, titles, wrap = (picture) => picture) {
  const made = titles.flat().map(() => new Picture(420));
  const figures = titles
    .flat()
    .map((title, at) => h("figure", "", h("figcaption", "", title), wrap(made[at].root, at)));
  fill(host, h("div", { className: "thumbnails", style: `--columns: ${titles[0]?.length ?? 1}` }, ...figures));
  return made;
}

/** These maps are nearly flat, so each is stretched from its least to its most. @param {HTMLElement} host @param {Grid[]} maps @param {Photo} photo */
function showLayers(host, maps, photo) {
  const ranges = maps.map((map) => [Math.min(...map.flat()), Math.max(...map.flat())]);
  const titles = ranges.map(([least, most], at) => `Encoder layer ${at + 1}: ${percent(least)} to ${percent(most)}`);
  thumbnails(host, [titles]).forEach((picture, at) => {
    picture.show(photo, titles[at], {
      map: maps[at].map((cells) => cells.map((value) => value - ranges[at][0])),
      style: "heat",
    });
  });
}

/** @param {Caption["named"][number]} named */
function runnersUp({ word, fit, runners_up }) {
  const fits = [/** @type {[string, number]} */ ([word, fit ?? 0]), ...runners_up].sort(
    (first, second) => second[1] - first[1],
  );
  const bars = fits.map(([name, score]) => bar(name, Math.exp(score - fits[0][1]), signed(score, 1)));
  bars[fits.findIndex(([name]) => name === word)].classList.add("chosen");
  return [
    h("h3", "", `The runners-up to “${word}”`),
    ...bars,
    note(
      "This name came from the model's list of things. The figure is how well each fits the photo. An everyday name is preferred.",
    ),
  ];
}

/** One pass gives both, so they are one view, which stands in whichever question is open. @param {Explained} why */
export function insideView(why) {
  const [after, rivals, names, along] = [h("span"), part("rivals"), part("runners-up"), part("along", "row")];
  const [alongNote, lacking] = [note(), note()];
  const alongCard = card("Along the sentence", along, alongNote);
  const hosts = { heads: part("heads"), mesh: part("mesh"), memory: part("memory"), locality: part("locality") };
  const cards = LAYERS.map(([name, title, text]) => (name === "heads" ? card : fold)(title, hosts[name], note(text)));
  const layers = h("div", "stack", cards[0], lacking, alongCard, ...cards.slice(1));
  const choice = card(
    after,
    rivals,
    note(
      "The search weighs whole captions and blocks repeats, so the likeliest word does not always win. Pick a rival to see what speaks for each.",
    ),
    names,
  );
  rivals.classList.add("columns");
  /** @type {Picture[]} */
  let heads = [];
  /** @type {{node: HTMLElement, head: number[]}[]} */
  let switches = [];

  /** @type {View<Inside>} */
  const view = new View(
    {
      name: "inside",
      tab: "why",
      after: [why],
      ask: (now) => (["where", "else"].includes(now.ask) ? why.windowed("inside", now) : null),
      draw(answer, asked, photo) {
        for (const [at, [name]] of LAYERS.entries()) cards[at].hidden = !answer[name];
        alongCard.hidden = !answer.along.length;
        const places = (answer.heads?.[0] ?? []).map((row, layer) => row.map((_, head) => [layer, head]));
        switches = places.flat().map((head) => {
          const node = Object.assign(
            button("", () => toggle(head), "head"),
            { ariaLabel: `Switch off ${nameOf(head)}` },
          );
          return { node, head };
        });
        const titles = places.map((row) => row.map(nameOf));
        heads = thumbnails(hosts.heads, titles, (picture, at) => fill(switches[at].node, picture));
        showLayers(hosts.memory, answer.memory ?? [], photo);
        showLayers(hosts.locality, answer.locality ?? [], photo);
        plot(along, ...answer.along);
        plot(hosts.mesh, ...(answer.mesh ? [answer.mesh] : []));
        const lacks = modelOf(String(asked.model))?.lacks;
        fill(lacking, lacks?.heads ?? lacks?.maps);
        fill(
          alongNote,
          why.answer?.caption.gates &&
            "The gate scales what the decoder reads of the photo. It tells little of how much a word owes to the photo. ",
          "Low entropy is a sharp look, and high entropy a broad one.",
        );
      },
    },
    layers,
    choice,
  );

  function showWord() {
    [layers.hidden, choice.hidden] = [state.ask !== "where", state.ask !== "else"];
    const [caption, shown] = [why.answer?.caption, view.answer && view.shown];
    if (!caption || !shown) return;
    const word = markedWord(caption);
    const [named, at] = [nameAt(caption, word), word - shown.answer.first];
    fill(
      after,
      word
        ? `After “${word > 4 ? "… " : ""}${caption.words.slice(Math.max(0, word - 4), word).join(" ")}”`
        : "The first word",
    );
    fill(rivals, ...rivalBars(shown.answer.rivals[at] ?? [], (rival) => set({ rival })));
    for (const node of rivals.querySelectorAll("button"))
      node.ariaCurrent = String(node.firstChild?.textContent === state.rival);
    for (const { node, head } of switches) node.ariaPressed = String(isOff(head));
    fill(names, ...(named ? runnersUp(named) : []));
    for (const [place, map] of (shown.answer.heads?.[at]?.flat() ?? []).entries()) {
      heads[place].show(shown.photo, `One head's attention for “${caption.words[word]}”`, { map, style: state.style });
    }
  }
  whenChanged(["word", "style", "off", "rival", "ask"], showWord);
  view.follow(showWord);
  return view;
}
