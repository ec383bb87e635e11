// Album: many photos under two models, to sort, search, correct and download.

import * as album from "../core/album.js";
import { haltedBy, retry, work } from "../core/album-work.js";
import { arrange, button, card, fill, h, note, part, percent, quoted } from "../core/dom.js";
import { address, limits, setup } from "../core/setup.js";
import { albumIsStored, set, state, watch } from "../core/store.js";
import { View } from "../core/view.js";
import { AlbumCard } from "../parts/album-card.js";
import { ORDERS, wordsOf } from "../parts/album-orders.js";
import { menu, modelMenu, textField } from "../parts/controls.js";
import { fileDialog } from "../parts/picker.js";
import { made, saveMenu } from "../parts/save.js";

const DOWNLOADS = [
  ["data", "Photos and captions, to train on (zip)", ".zip"],
  ["csv", "Table (CSV)", ".csv"],
  ["coco", "COCO results (JSON)", ".json"],
  ["txt", "A text file for each photo (zip)", "-txt.zip"],
  ["xmp", "An XMP file for each photo (zip)", "-xmp.zip"],
];

/** @param {number} count */
const photosText = (count) => `${count} ${count === 1 ? "photo" : "photos"}`;

/** @param {string} label @param {HTMLElement} input */
const labelled = (label, input) => h("div", "field", h("label", "", label, input));

function downloads() {
  const kinds = DOWNLOADS.map(([kind, label, ending]) => {
    const make = async () => {
      const { file } = await made({ question: "album download", kind }, { rows: state.album.photos.map(album.kept) });
      const response = await fetch(address(`file/${file}`)).catch(() => null);
      if (!response?.ok) throw new Error("The download broke off. Please try again.");
      return response.blob();
    };
    return { label, ending, make };
  });
  return saveMenu(() => `album-${album.models()[0]}-beam${state.beam}`, kinds);
}

function sentenceSearch() {
  const said = note();
  /** @type {View<{shares: Record<string, number>, unknown: string[]}>} */
  const view = new View(
    {
      name: "album search",
      tab: "album",
      doing: "Searching",
      pause: 200,
      ask({ query, searchBy, album: { id, photos } }) {
        const hashes = [...new Set(photos.filter(album.isListed).map(({ hash }) => hash))];
        const [by, model] =
          setup.judge && searchBy === "judge" ? ["judge", setup.judge] : ["likelihood", album.models()[0]];
        return query.trim() && hashes.length
          ? { question: "album search", model, album: id, photos: hashes, query, by }
          : null;
      },
      draw: ({ unknown }, { by, model }) =>
        fill(
          said,
          by === "judge" ? "By how well the judge finds that it fits." : `By how likely ${model} is to say it.`,
          " The shares add up to 100%.",
          unknown.length > 0 && ` The model does not know ${quoted(unknown)}.`,
        ),
    },
    said,
  );
  return view;
}

/** Each word of the filter must begin a word of the photo's. @param {AlbumPhoto} entry */
function passesFilter(entry) {
  const captions = album.models().map((model) => entry.drafts[model]?.caption);
  const words = wordsOf([entry.name, entry.edit, ...captions, ...(entry.references ?? [])].join(" "));
  return wordsOf(state.filter).every((wanted) => words.some((word) => word.startsWith(wanted)));
}

/** A sentence takes over from the chosen order. @param {ReturnType<typeof sentenceSearch>} search */
function gallery(search) {
  const [root, guide] = [part("gallery", "gallery"), note()];
  /** @type {Map<string, AlbumCard>} */
  let cards = new Map();
  const show = () => {
    if (state.tab !== "album") return;
    const [order, shares] = [ORDERS[state.order], search.answer?.shares];
    const listed = state.album.photos.filter(album.isListed);
    const own = listed.map((entry) => {
      const share = shares?.[entry.hash ?? ""];
      const place = share === undefined ? order.place(entry) : { rank: share, badge: percent(share) };
      return { entry, place, card: cards.get(entry.id) ?? new AlbumCard(entry) };
    });
    cards = new Map(own.map(({ entry, card }) => [entry.id, card]));
    const shown = own
      .filter(({ entry, card }) => passesFilter(entry) || card.root.contains(document.activeElement))
      .sort((one, other) => (other.place?.rank ?? -1e9) - (one.place?.rank ?? -1e9));
    for (const { entry, place, card } of shown) card.show(entry, place?.badge ?? "");
    arrange(
      root,
      shown.map(({ card }) => card.root),
    );
    const unscored = order.scored && !listed.some(({ references }) => references?.length);
    fill(
      guide,
      !shares && (unscored ? "CIDEr needs references. Add a captions file for these photos." : order.guide),
      shown.length < listed.length && ` The filter leaves ${shown.length} of ${photosText(listed.length)}.`,
    );
  };
  watch(show);
  search.follow(show);
  return [guide, root];
}

/** How far the work is, and what went wrong. */
function progress() {
  const [bar, waiting] = [h("progress", { "aria-label": "Photos captioned" }), h("span", "note")];
  const [halted, faults, count, sheet] = [
    part("halted", "error"),
    part("faults", "error"),
    part("count"),
    part("sheets"),
  ];
  const unstored = h("p", "error", "This browser does not let the page store the album. Save it before you leave.");
  const cancel = button("Cancel", album.cancel);
  const working = h("div", "controls", bar, cancel);
  const forgetSheets = button("Remove the references", album.removeReferences, "link");
  const dismiss = button("Dismiss", () => album.change({ faults: [] }), "link");
  const again = button("Try again", retry, "link");
  /** @param {HTMLElement} place @param {string[]} messages @param {HTMLElement} action */
  const list = (place, messages, action) =>
    arrange(place, messages.length ? [...messages.map((text) => h("p", "", text)), action] : []);
  watch(({ tab, album: { photos, sheets, faults: messages } }) => {
    if (tab !== "album") return;
    const [listed, done, edited, referenced] = [
      album.isListed,
      album.isFresh,
      (/** @type {AlbumPhoto} */ { edit }) => edit?.trim(),
      (/** @type {AlbumPhoto} */ { references }) => references?.length,
    ].map((test) => photos.filter(test).length);
    const left = done < photos.length && `, and ${photos.length - done} to caption`;
    fill(count, listed ? photosText(listed) : "No photos yet", edited > 0 && `, ${edited} edited`, left, ".");
    const names = sheets.flatMap(({ files }) => files.map(({ name }) => name));
    const source = names.length > 1 ? `${names.length} files` : quoted(names);
    list(sheet, sheets.length ? [`References for ${photosText(referenced)}, from ${source}.`] : [], forgetSheets);
    Object.assign(bar, { max: photos.length || 1, value: done });
    [working.hidden, cancel.hidden] = [done === photos.length, listed === photos.length];
    list(faults, messages, dismiss);
    unstored.hidden = albumIsStored || !photos.length;
    list(halted, haltedBy(), again);
  });
  work((text) => fill(waiting, text));
  return [working, unstored, halted, faults, h("div", "controls tally", count, sheet, waiting)];
}

export function albumTab() {
  const [search, save, dialog] = [sentenceSearch(), downloads(), fileDialog(album.add, true)];
  dialog.accept += `,${setup.captionFiles}`;
  const warning = "Remove all photos from the album, with your edits?";
  const empty = button("Empty the album", () => confirm(warning) && album.empty());
  watch(({ album: { photos } }) => {
    empty.disabled = !photos.length;
    save.allow(photos.length > 0 && photos.every((own) => own.edit?.trim() || album.drafts(own)[0]));
  });
  const [drafting, other] = ["Album's model", "Model to compare with"].map((label, at) =>
    labelled(
      at ? label : "Model that drafts the captions",
      modelMenu(
        label,
        () => album.models()[at],
        (model) => album.change({ models: album.models().with(at, model) }),
      ),
    ),
  );
  /** @param {string} label @param {"order" | "searchBy"} key @param {string[][]} choices @param {Partial<State>} [also] */
  const choice = (label, key, choices, also) =>
    labelled(
      label,
      menu(
        label,
        choices,
        (now) => now[key],
        (value) => set({ [key]: value, ...also }),
      ),
    );
  const orders = Object.entries(ORDERS).map(([key, { title }]) => [key, title]);
  const methods = [
    ["judge", "The judge"],
    ["likelihood", "The drafting model"],
  ];
  const guide = `Drop up to ${limits.album} photos, and a captions file if you have one. A click on a photo opens it. In a caption, Enter goes to the next.${setup.judge ? " The judge doubts the words in red." : ""}`;
  const add = button("Add photos", () => dialog.click(), "action primary");
  return [
    h("div", "controls", add, dialog, empty, h("p", "key", guide), save),
    card(
      null,
      h("div", "fields", other, drafting),
      h(
        "div",
        "fields",
        choice("Sort", "order", orders, { query: "" }),
        textField("filter", "Filter by word", "dog"),
        textField("query", "Sort by a sentence", "a dog on the beach"),
        setup.judge && choice("Who ranks it", "searchBy", methods),
      ),
      search.root,
    ),
    ...progress(),
    ...gallery(search),
  ];
}
