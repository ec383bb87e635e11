// Why this word, by three questions: where did it look, what else might it have said, and what made it say that.

import { arrange, bar, button, card, fill, fold, h, lead, note, part, percent, signed } from "../core/dom.js";
import { modelOf, QUESTIONS } from "../core/setup.js";
import { markedWord, set, state, watch } from "../core/store.js";
import { about, View } from "../core/view.js";
import { modelBar, whenChanged } from "../parts/controls.js";
import { Picture } from "../parts/overlay.js";
import { plot } from "../parts/plot.js";
import { cellAt, sizeOf, strongest, weightsAt, whenPointed } from "../parts/pointing.js";
import { pictures, saveViews, titleOf } from "../parts/save.js";
import { nameAt, rivalBars, Strip } from "../parts/strip.js";
import { photoOrHabit, thisWordOrThat } from "./causes.js";
import { isOff, manyHeads, nameOf, rankedHeads, toggle, withoutHeads } from "./heads.js";
import { honestSection } from "./honest.js";
import { searchSection } from "./search.js";
import { wordsSection } from "./words.js";

/**
 * @typedef {object} Inside
 * @property {Caption} caption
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

/** Pointing at the photo lights each word by its attention there. @param {Picture} picture @param {Strip} strip @param {View<Inside>} view @param {() => void} restore */
function pointing(picture, strip, view, restore) {
  const size = () => sizeOf(view.answer?.caption.attention?.[0]);
  whenPointed(picture.canvas, size, (place) => {
    const caption = view.answer?.caption;
    if (!caption?.attention || !view.shown) return;
    if (!place) return restore();
    const [weights, [columns, rows], [x, y]] = [weightsAt(caption, place), size(), cellAt(place, size())];
    strip.light(weights);
    // Hard attention reads so few cells that they are marked, or else they would be hard to find.
    const read = caption.outlines?.[0].length === 1 ? caption.outlines.map(([box]) => [...box.slice(0, 4), 0.45]) : [];
    const word = caption.words[strongest(weights)];
    picture.show(view.shown.photo, word ? `“${word}” looked here most` : "No word looked here", {
      boxes: [...read, [x / columns, y / rows, (x + 1) / columns, (y + 1) / rows, 1]],
      style: "clear",
      glide: 0,
    });
  });
  strip.root.addEventListener("click", restore);
}

export function whyTab() {
  const [picture, strip] = [new Picture(), new Strip((word) => set({ word }))];
  const [after, rivals, names, along] = [h("span"), part("rivals"), part("runners-up"), part("along", "row")];
  const [blind, alongNote, lacking] = [note(), note(), note()];
  const alongCard = card("Along the sentence", along, alongNote);
  const hosts = { heads: part("heads"), mesh: part("mesh"), memory: part("memory"), locality: part("locality") };
  const cards = LAYERS.map(([name, title, text]) => (name === "heads" ? card : fold)(title, hosts[name], note(text)));
  /** @type {Picture[]} */
  let heads = [];
  /** @type {{node: HTMLElement, head: number[]}[]} */
  let switches = [];

  /** @type {View<Inside>} */
  const view = new View(
    {
      name: "why",
      tab: "why",
      ask: (now) => about("inside", now),
      draw(answer, asked, photo) {
        const { caption } = answer;
        for (const [at, [name]] of LAYERS.entries()) cards[at].hidden = !answer[name];
        alongCard.hidden = !answer.along.length;
        strip.show(caption, `Caption by ${asked.model}`);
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
        fill(
          blind,
          caption.attention
            ? "Point at the photo to light up the words that looked there."
            : "This model has no attention. The maps further down need none.",
        );
        fill(lacking, modelOf(String(asked.model))?.lacks.heads);
        fill(
          alongNote,
          caption.gates &&
            "The gate scales what the decoder reads of the photo. It tells little of how much a word owes to the photo. ",
          "Low entropy is a sharp look, and high entropy a broad one.",
        );
        showWord();
      },
    },
    h(
      "div",
      "row wide-narrow",
      part("stage", "card", picture.root, strip.root, blind),
      card(
        after,
        rivals,
        note(
          "The search weighs whole captions and blocks repeats, so the likeliest word does not always win. Pick a rival to see what speaks for each.",
        ),
        names,
      ),
    ),
  );
  const insides = h("div", { className: "stack", hidden: true }, lacking, alongCard, ...cards.slice(1));
  cards[0].hidden = true;
  view.follow(() => {
    [insides.hidden, cards[0].hidden] = [!view.shown, !view.shown?.answer.heads];
    for (const node of [insides, cards[0]]) node.inert = view.phase !== "fresh";
  });

  /** @returns {Panel[]} */
  const onScreen = () => {
    if (!view.shown) return [];
    const {
      answer: { caption },
      asked,
      photo,
    } = view.shown;
    return [
      {
        title: titleOf(asked),
        photo,
        caption,
        word: markedWord(caption),
        style: state.style,
      },
    ];
  };
  function showWord() {
    for (const panel of onScreen()) {
      const { caption, word, photo, style } = panel;
      const named = nameAt(caption, word);
      picture.showWord(panel);
      strip.light(undefined);
      strip.mark(word);
      fill(
        after,
        word
          ? `After “${word > 4 ? "… " : ""}${caption.words.slice(Math.max(0, word - 4), word).join(" ")}”`
          : "The first word",
      );
      fill(rivals, ...rivalBars(view.shown?.answer.rivals[word] ?? [], (rival) => set({ rival, ask: "else" })));
      for (const node of rivals.querySelectorAll("button"))
        node.ariaCurrent = String(node.firstChild?.textContent === state.rival);
      for (const { node, head } of switches) node.ariaPressed = String(isOff(head));
      fill(names, ...(named ? runnersUp(named) : []));
      for (const [at, map] of (view.shown?.answer.heads?.[word].flat() ?? []).entries()) {
        heads[at].show(photo, `One head's attention for “${caption.words[word]}”`, { map, style });
      }
    }
  }
  pointing(picture, strip, view, showWord);
  whenChanged(["word", "style", "raw", "off", "rival"], showWord);
  view.follow(showWord);

  const without = withoutHeads();
  const guide = "Pick a word, and then a question about it.";
  return [
    modelBar(guide, saveViews("why", [view], pictures(onScreen))),
    lead(view.root),
    ...questions({
      where: [manyHeads(view), cards[0], without, insides],
      else: [thisWordOrThat(), ...searchSection(), ...wordsSection()],
      cause: [photoOrHabit(), rankedHeads(view), without, ...honestSection()],
    }),
  ];
}

/** One is open at a time. A card may serve several. @param {Record<string, HTMLElement[]>} answers */
function questions(answers) {
  const all = Object.entries(QUESTIONS).map(([ask, title]) => {
    const [opener, section] = [button(title, () => set({ ask }), ""), h("div", "stack")];
    watch((now) => {
      [opener.ariaPressed, section.hidden] = [String(now.ask === ask), now.ask !== ask];
      if (now.ask === ask) arrange(section, answers[ask]);
    });
    return [opener, section];
  });
  const openers = h(
    "div",
    { className: "switch questions", role: "group", ariaLabel: "Questions" },
    ...all.map(([opener]) => opener),
  );
  return [openers, ...all.map(([, section]) => section)];
}
