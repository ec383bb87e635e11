// The Save button of a view. It saves what is on screen, and nothing that is outdated.

import { button, fill, h } from "../core/dom.js";
import { limits } from "../core/setup.js";
import { state, windowOf } from "../core/store.js";
import { ask } from "../core/transport.js";
import { popup } from "./popup.js";
import { optionsText } from "./prompt.js";
import { frames, slide, tiles, wordGrid } from "./slides.js";

/** @typedef {{label: string, ending: string, make: () => Blob | Promise<Blob>}} Kind */
/** @typedef {{phase: string, shown: {asked: Asked, answer: unknown} | null, follow: (follower: () => void) => void}} Source */

/** @param {Asked | undefined} asked */
export const titleOf = (asked) =>
  [
    asked?.model,
    asked?.beam && `beam width ${asked.beam}`,
    asked?.prompt && `“${asked.prompt.slice(0, 60)}”`,
    optionsText(asked?.options ?? {}),
  ]
    .filter(Boolean)
    .join(", ");

/** @param {string} label @param {string} ending @param {() => HTMLCanvasElement} draw @returns {Kind} */
export const png = (label, ending, draw) => ({
  label: `${label} (PNG)`,
  ending: `${ending}.png`,
  make: () => new Promise((resolve) => draw().toBlob((blob) => resolve(blob ?? new Blob()))),
});

/** @param {Asked} asked @param {object} attached */
export async function made(asked, attached) {
  /** @type {Reply<{url: string, file: string}>} */
  const { answer, error } = await ask(asked, { attached });
  if (!answer) throw new Error(error);
  return answer;
}

/** A figure for a paper, in both kinds. @param {string} ending @param {(kind: string) => [Asked, object]} request @returns {Kind[]} */
export const figures = (ending, request) =>
  ["pdf", "svg"].map((kind) => ({
    label: `For a paper (${kind.toUpperCase()})`,
    ending: `${ending}.${kind}`,
    make: async () => (await fetch((await made(...request(kind))).url)).blob(),
  }));

/** @param {Caption} caption @param {number} first @param {number} stop @returns {Caption} */
export function partOf(caption, first, stop) {
  const byWord = /** @type {const} */ (["words", "probabilities", "attention", "raw", "outlines"]);
  const parts = Object.fromEntries(byWord.map((key) => [key, caption[key]?.slice(first, stop) ?? null]));
  return { ...caption, ...parts, cut_off: caption.cut_off && stop === caption.words.length };
}

/** Of a long text, the words around the marked one. @param {Panel} panel @returns {Panel} */
function windowed(panel) {
  const [first, stop] = windowOf(panel.caption, panel.word) ?? [];
  if (stop === undefined) return panel;
  const title = `${panel.title}, words ${first + 1} to ${stop}`;
  return { ...panel, title, caption: partOf(panel.caption, first, stop), word: panel.word - first };
}

/** @param {() => Panel[]} panels @returns {Kind[]} */
export function pictures(panels) {
  const animate = async () => {
    const { canvases, glide } = frames(panels().map(windowed), limits.animationPixels);
    const urls = canvases.map((frame) => frame.toDataURL("image/jpeg", 0.88));
    return (await fetch((await made({ question: "animation", glide }, { frames: urls })).url)).blob();
  };
  return [
    png("This picture", "", () => slide(panels().map(windowed))),
    png("Every word", "-words", () => wordGrid(panels().map(windowed))),
    ...figures("-words", (kind) => [{ question: "figure", kind }, { groups: panels().map(windowed).map(tiles) }]),
    { label: "Animation (GIF)", ending: ".gif", make: animate },
  ];
}

/** @param {() => string} name of the file, without its ending @param {Kind[]} kinds @param {HTMLElement} [choice] stands above them */
export function saveMenu(name, kinds, choice) {
  const error = h("p", { className: "error", role: "alert" });
  /** @param {Kind} kind */
  const save = async (kind) => {
    const download = name().replace(/[^\p{L}\p{N}+_-]+/gu, "-") + kind.ending;
    show(false);
    fill(error);
    fill(opener, "Saving…");
    try {
      const href = URL.createObjectURL(await kind.make());
      h("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (cause) {
      fill(error, /** @type {Error} */ (cause).message);
      show(true);
    }
    fill(opener, "Save");
  };
  const choices = kinds.map((kind) => button(kind.label, () => save(kind), ""));
  const { root, opener, show } = popup("Save", "action", error, choice, ...choices);
  root.classList.add("save");
  opener.addEventListener("click", () => fill(error));
  /** @param {boolean} allowed */
  const allow = (allowed) => {
    opener.disabled = !allowed;
    if (!allowed) show(false);
  };
  allow(false);
  return Object.assign(root, { allow });
}

/** With the views' numbers as one more kind. @param {string} topic @param {Source[]} views @param {Kind[]} kinds */
export function saveViews(topic, views, kinds) {
  const asked = () => views.map(({ shown }) => shown?.asked);
  const numbers = () => {
    const all = views.map(({ shown }) => {
      const { question, photo, beam, stopped, ...inputs } = shown?.asked ?? /** @type {Asked} */ ({});
      const { caption, ...more } = /** @type {{caption?: Caption}} */ (shown?.answer ?? {});
      return { photo: photo && state.photoName, ...inputs, beam_width: beam, ...caption, ...more };
    });
    return new Blob([`${JSON.stringify(all.length > 1 ? all : all[0])}\n`], { type: "application/json" });
  };
  const name = () => {
    const [{ photo, beam } = {}, models] = [asked()[0], asked().map((question) => question?.model)];
    return [photo && state.photoName.slice(0, 60), topic, ...models, beam && `beam${beam}`].filter(Boolean).join("-");
  };
  const root = saveMenu(name, [...kinds, { label: "Numbers (JSON)", ending: ".json", make: numbers }]);
  for (const view of views) view.follow(() => root.allow(views.every(({ phase }) => phase === "fresh")));
  return root;
}
