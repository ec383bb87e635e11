// The ways to sort an album. The photo with the highest `rank` comes first, and those without one last.

import { drafts } from "../core/album.js";
import { percent, signed } from "../core/dom.js";
import { setup } from "../core/setup.js";

/** @typedef {{rank: number, badge: string} | undefined} Place */
/** @typedef {{title: string, guide: string, scored?: boolean, place: (entry: AlbumPhoto) => Place}} Order */
const LITTLE_WORDS = new Set(["a", "an", "the", "of", "is", "are", "and"]);

/** @param {string} text */
export const wordsOf = (text) =>
  text
    .toLowerCase()
    .replace(/[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]/gu, " $& ")
    .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

/** A place from something that both captions must have. @template T @param {(draft: Draft, entry: AlbumPhoto) => T | undefined} read @param {(first: T, second: T) => Place} place */
const fromBoth = (read, place) => (/** @type {AlbumPhoto} */ entry) => {
  const [first, second] = drafts(entry).map((draft) => draft && read(draft, entry));
  return first === undefined || second === undefined ? undefined : place(first, second);
};

/** @param {Draft} draft @param {AlbumPhoto} entry */
const cider = ({ caption }, { ciders }) => ciders?.[caption]?.cider;

/** @type {Record<string, Order>} */
export const ORDERS = {
  added: { title: "As added", guide: "", place: () => undefined },
  disagreement: {
    title: "Most disagreement",
    guide: "By the share of their words that the two captions do not have in common.",
    place: fromBoth(
      ({ caption }) => new Set(wordsOf(caption).filter((word) => !LITTLE_WORDS.has(word))),
      (first, second) => {
        const all = new Set([...first, ...second]).size;
        const rank = (2 * all - first.size - second.size) / (all || 1);
        return { rank, badge: rank ? `${percent(rank)} differ` : "the same" };
      },
    ),
  },
  trust: setup.judge
    ? {
        title: "Least trusted",
        guide:
          "By the number of words that the judge doubts in the two captions, and then by the worse one's fit: the judge's log-odds that it describes the photo, where lower is worse.",
        place: fromBoth(
          ({ caption }, { verdicts }) => verdicts?.[caption],
          (first, second) => {
            const [doubted, fit] = [first.doubted.length + second.doubted.length, Math.min(first.score, second.score)];
            return { rank: 1000 * doubted - fit, badge: `${doubted} doubted, fit ${signed(fit, 1)}` };
          },
        ),
      }
    : {
        title: "Least trusted",
        guide: "This app has no judge, so this goes by the mean probability of a word, in the less sure caption.",
        place: fromBoth(
          ({ caption, log_prob }) => Math.exp(log_prob / (wordsOf(caption).length + 1)),
          (...both) => ({ rank: -Math.min(...both), badge: `${percent(Math.min(...both))} sure` }),
        ),
      },
  cider: {
    title: "Lowest CIDEr",
    guide: "By the drafts' agreement with the references. Phrases weigh by how rare they are in COCO's captions.",
    scored: true,
    place: fromBoth(cider, (score) => ({ rank: -score, badge: `CIDEr ${score.toFixed(0)}` })),
  },
  difference: {
    title: "Largest CIDEr difference",
    guide: "By how far the two models' CIDEr lie apart, whichever is ahead.",
    scored: true,
    place: fromBoth(cider, (score, other) => {
      const rank = Math.abs(score - other);
      return { rank, badge: `${rank.toFixed(0)} apart` };
    }),
  },
};
