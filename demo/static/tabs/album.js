// Album: many photos under two models, to sort, search, correct and download.

import * as album from "../core/album.js";
import { add, arriving } from "../core/album-files.js";
import { isRefused } from "../core/album-records.js";
import { haltedBy, retry, work } from "../core/album-work.js";
import { arrange, button, card, fill, h, note, part, quoted } from "../core/dom.js";
import { address, limits, setup } from "../core/setup.js";
import * as shelf from "../core/shelf.js";
import { set, state, watch } from "../core/store.js";
import { persist } from "../core/transport.js";
import { View } from "../core/view.js";
import { gallery, photosText } from "../parts/album-gallery.js";
import { ORDERS } from "../parts/album-orders.js";
import { waitingRows } from "../parts/album-waiting.js";
import { beamSlider, menu, modelMenu, textField } from "../parts/controls.js";
import { fileDialog } from "../parts/picker.js";
import { made, saveMenu } from "../parts/save.js";

const EXAMPLES_OFFERED = 6;
const DOWNLOADS = [
  ["data", "Photos and captions, to train on (zip)", ".zip"],
  ["csv", "Table (CSV)", ".csv"],
  ["coco", "COCO results (JSON)", ".json"],
  ["txt", "A text file for each photo (zip)", "-txt.zip"],
  ["xmp", "An XMP file for each photo (zip)", "-xmp.zip"],
];

/** @param {string} label @param {HTMLElement} input */
const labelled = (label, input) => h("div", "field", h("label", "", label, input));

/** @param {() => AlbumPhoto[]} onScreen */
function downloads(onScreen) {
  const all = () => state.album.photos.filter(({ absent }) => !absent);
  const options = [new Option("", "all"), new Option("", "shown")];
  const which = h("select", { "aria-label": "Which photos to save" }, ...options);
  const leftOut = part("left-out", "note");
  const kinds = DOWNLOADS.map(([kind, label, ending]) => {
    const make = async () => {
      const rows = (which.value === "shown" ? onScreen() : all()).map(album.kept);
      const { file } = await made({ question: "album download", kind }, { rows });
      const response = await fetch(address(`file/${file}`)).catch(() => null);
      if (!response?.ok) throw new Error("The download broke off. Please try again.");
      return response.blob();
    };
    return { label, ending, make };
  });
  const root = saveMenu(
    () => `album-${album.models()[0]}-beam${album.beam()}`,
    kinds,
    h("div", "stack", which, leftOut),
  );
  root.addEventListener("click", () => {
    fill(leftOut, album.unsavedWords()).hidden = !album.unsavedWords();
    options[0].text = `All ${photosText(all().length)}, as added`;
    options[1].text = `The ${onScreen().length} shown, in this order`;
    options[1].disabled = !onScreen().length;
    if (options[1].disabled) which.value = "all";
  });
  const isReady = (/** @type {AlbumPhoto} */ photo) => photo.hash && (album.isSettled(photo) || album.drafts(photo)[0]);
  watch(() => root.allow(all().length > 0 && all().every(isReady)));
  return root;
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

/** How far the work is, and what went wrong. */
function progress() {
  const [bar, waiting] = [h("progress", { "aria-label": "Photos captioned" }), h("span", "note")];
  const [halted, faults, absent] = ["halted", "faults", "absent"].map((name) => part(name, "error"));
  const [count, sheet] = [part("count"), part("sheets")];
  const unstored = h("p", "error", "This browser does not let the page store the album. Save it before you leave.");
  const cancel = button("Cancel", album.cancel);
  const working = h("div", "controls", bar, cancel);
  const forgetSheets = button("Remove the references", album.removeReferences, "link");
  const dismiss = button("Dismiss", () => album.revise(() => ({ faults: [] })), "link");
  const giveUp = button("Do without them", () => album.remove((photo) => Boolean(photo.absent)), "link");
  const again = button("Try again", retry, "link");
  /** @param {HTMLElement} place @param {string[]} messages @param {HTMLElement} action */
  const list = (place, messages, action) =>
    arrange(place, messages.length ? [...messages.map((text) => h("p", "", text)), action] : []);
  watch(({ tab, album: { photos: all, sources, faults: messages } }) => {
    if (tab !== "album") return;
    const lost = all.filter((photo) => photo.absent && !arriving.has(photo.id));
    const photos = all.filter((photo) => !lost.includes(photo));
    const [listed, done, edited, accepted, referenced] = [
      album.isListed,
      album.isFresh,
      (/** @type {AlbumPhoto} */ { edit }) => edit?.trim(),
      (/** @type {AlbumPhoto} */ photo) => album.kept(photo).accepted,
      (/** @type {AlbumPhoto} */ { references }) => references?.length,
    ].map((test) => photos.filter(test).length);
    const left = done < photos.length && `, and ${photos.length - done} to caption`;
    const checked = [edited > 0 && `, ${edited} edited`, accepted > 0 && `, ${accepted} accepted`];
    fill(count, listed ? photosText(listed) : "No photos yet", ...checked, left, ".");
    const source = sources.length === 1 ? quoted(sources) : `${sources.length || "your"} files`;
    list(sheet, referenced ? [`References for ${photosText(referenced)}, from ${source}.`] : [], forgetSheets);
    Object.assign(bar, { max: photos.length || 1, value: done });
    [working.hidden, cancel.hidden] = [done === photos.length, listed === photos.length];
    list(faults, messages, dismiss);
    const which = `Unless another tab is still adding them, add these again: ${quoted(lost.map((photo) => photo.dropped))}.`;
    list(
      absent,
      lost.length ? [`${photosText(lost.length)} did not reach this browser's storage. ${which}`] : [],
      giveUp,
    );
    unstored.hidden = !(isRefused || shelf.isRefused) || !photos.length;
    list(halted, haltedBy(), again);
  });
  work((text) => fill(waiting, text));
  return [working, unstored, absent, halted, faults, h("div", "controls tally", count, sheet, waiting)];
}

/** What an empty album shows. */
function invitation() {
  const examples = setup.examples.filter(({ listed }) => listed).slice(0, EXAMPLES_OFFERED);
  const fetched = async (/** @type {Example} */ { name, hash }) =>
    new File([await (await fetch(address(`example/${hash}`))).blob()], `${name}.jpg`);
  const tryThem = button("Try it with these", async () => {
    tryThem.disabled = true;
    add(await persist(() => Promise.all(examples.map(fetched))));
    tryThem.disabled = false;
  });
  const photos = examples.map(({ hash }) => h("img", { src: address(`example/${hash}`), loading: "lazy", alt: "" }));
  const root = part(
    "invitation",
    "invitation",
    h("div", "", ...photos),
    h("h2", "", "How does it do on your photos?"),
    h("p", "", "Each one gets two captions, which you can correct, sort and save."),
    tryThem,
  );
  watch(({ album: { photos, waiting } }) => {
    root.hidden = photos.length + waiting.length > 0;
  });
  return root;
}

export function albumTab() {
  const [search, dialog] = [sentenceSearch(), fileDialog(add)];
  const cards = gallery(search);
  const warning = "Remove all photos from the album, with your edits?";
  const empty = button("Empty the album", () => confirm(warning + album.unsavedWords()) && album.empty());
  watch(({ album: { photos, waiting } }) => {
    empty.disabled = !photos.length && !waiting.length;
  });
  const [drafting, other] = ["Album's model", "Model to compare with"].map((label, at) =>
    labelled(
      at ? label : "Model that drafts",
      modelMenu(
        label,
        () => album.models()[at],
        (model) => album.choose({ models: album.models().with(at, model) }),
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
  const guide = `Drop up to ${limits.album} photos, with a captions file if you have one, or an album that you saved. A click on a photo opens it. In a caption, Enter goes to the next, and Ctrl+Enter accepts it too.${setup.judge ? " The judge doubts the words in red." : ""}`;
  const adding = button("Add photos", () => dialog.click(), "action primary");
  const fields = [
    other,
    drafting,
    beamSlider(album.beam, (beam) => album.choose({ beam })),
    choice("Sort", "order", orders, { query: "" }),
    textField("filter", "Filter by word", "dog"),
    textField("query", "Sort by a sentence", "a dog on the beach"),
    setup.judge && choice("Who ranks it", "searchBy", methods),
  ];
  return [
    invitation(),
    h("div", "controls", adding, dialog, empty, h("p", "key", guide), downloads(cards.onScreen)),
    ...progress(),
    waitingRows(),
    card(null, h("div", "fields settings", ...fields), search.root),
    ...cards.nodes,
  ];
}
