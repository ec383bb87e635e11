// The album's cards: those that pass the filter, in the chosen order.

import * as album from "../core/album.js";
import { haltedBy } from "../core/album-work.js";
import { arrange, fill, h, note, part, percent } from "../core/dom.js";
import { state, watch } from "../core/store.js";
import { AlbumCard } from "./album-card.js";
import { ORDERS, wordsOf } from "./album-orders.js";
import { whenChanged } from "./controls.js";

/** @param {number} count */
export const photosText = (count) => `${count} ${count === 1 ? "photo" : "photos"}`;

/** Each word of the filter must begin a word of the photo's. @param {AlbumPhoto} entry */
function passesFilter(entry) {
  const captions = album.models().map((model) => entry.drafts[model]?.caption);
  const words = wordsOf([entry.name, album.kept(entry).caption, ...captions, ...(entry.references ?? [])].join(" "));
  return wordsOf(state.filter).every((wanted) => words.some((word) => word.startsWith(wanted)));
}

/**
 * The card that Enter goes to. A ranking may still be moving them, so it is the first that has not had its turn.
 * @param {HTMLElement} root
 */
function trail(root) {
  /** The cards that have had their turn, and the present one. @type {Element[]} */
  let visited = [];
  /** @type {Element | undefined} */
  let present;
  root.addEventListener("focusin", () => {
    const cards = [...root.children];
    const at = cards.findIndex((card) => card.contains(document.activeElement));
    if (cards[at] !== present) [visited, present] = [cards.slice(0, at + 1), cards[at]];
  });
  whenChanged(["order", "filter", "query"], () => {
    present = undefined;
  });
  return (/** @type {boolean} */ backward) => {
    visited = visited.filter((card) => card.isConnected);
    const at = present ? visited.indexOf(present) : -1;
    const card = backward
      ? visited[at - 1]
      : (visited[at + 1] ?? [...root.children].find((other) => !visited.includes(other)));
    if (card && !visited.includes(card)) visited.push(card);
    present = card ?? present;
    return card;
  };
}

/** A sentence takes over from the chosen order. @param {import("../core/view.js").View<{shares: Record<string, number>, unknown: string[]}>} search */
export function gallery(search) {
  const [root, guide] = [part("gallery", "gallery"), note()];
  const ranking = h("p", { className: "status", role: "status", "data-part": "ranking" });
  /** @type {Map<string, AlbumCard>} */
  let cards = new Map();
  /** @type {AlbumPhoto[]} */
  let onScreen = [];
  const next = trail(root);

  const show = () => {
    if (state.tab !== "album") return;
    const [order, shares] = [ORDERS[state.order], search.answer?.shares];
    const listed = state.album.photos.filter(album.isListed);
    const placed = listed.map((entry) => {
      const share = shares?.[entry.hash ?? ""];
      const place = share === undefined ? order.place(entry) : { rank: share, badge: percent(share) };
      return { entry, place, card: cards.get(entry.id) ?? new AlbumCard(entry, next) };
    });
    cards = new Map(placed.map(({ entry, card }) => [entry.id, card]));
    const shown = placed
      .filter(({ entry, card }) => passesFilter(entry) || card.root.contains(document.activeElement))
      .sort((first, second) => (second.place?.rank ?? -1e9) - (first.place?.rank ?? -1e9));
    onScreen = shown.map(({ entry }) => entry);
    for (const { entry, place, card } of shown) card.show(entry, place?.badge ?? "");
    arrange(
      root,
      shown.map(({ card }) => card.root),
    );

    const due = state.album.photos.filter(({ absent, references }) => (order.scored ? references?.length : !absent));
    const ranked = due.filter(order.place).length;
    const isRanking = !shares && order !== ORDERS.added && ranked < due.length;
    const so = haltedBy().length ? "The ranking has stopped at" : "Ranking: the order holds for";
    fill(ranking, isRanking && `${so} ${ranked} of ${photosText(due.length)} so far.`);
    root.ariaBusy = String(isRanking);
    fill(
      guide,
      !shares &&
        (order.scored && !due.length ? "CIDEr needs references. Add a captions file for these photos." : order.guide),
      shown.length < listed.length && ` The filter leaves ${shown.length} of ${photosText(listed.length)}.`,
    );
  };
  watch(show);
  search.follow(show);
  return { nodes: [guide, ranking, root], onScreen: () => onScreen };
}
