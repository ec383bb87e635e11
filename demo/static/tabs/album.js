// Album: many photos, their captions, and a search by sentence.

import * as album from "../core/album.js";
import { button, card, fill, h, note, part, percent, quoted } from "../core/dom.js";
import { limits } from "../core/setup.js";
import { state, watch } from "../core/store.js";
import { previewOf } from "../core/transport.js";
import { View } from "../core/view.js";
import { modelMenu, textField } from "../parts/controls.js";
import { fileDialog } from "../parts/picker.js";
import { made, saveMenu } from "../parts/save.js";

/** @param {string} label @param {"csv" | "coco"} kind @param {string} ending @param {string} start */
function tableKind(label, kind, ending, start = "") {
  const make = async () => {
    const rows = state.album.photos.map(({ name, row }) => ({
      image: name,
      model: row?.model,
      caption: row?.caption,
      log_prob: row?.log_prob,
    }));
    return new Blob([start, (await made({ question: "album table", kind }, { rows })).text]);
  };
  return { label, ending, make };
}

/** @param {string} name @param {string} hash */
function photoCard(name, hash) {
  const [image, badge, text, by] = [
    h("img", { alt: "", loading: "lazy" }),
    h("span", "badge"),
    h("span", "sentence"),
    h("em"),
  ];
  previewOf(hash).then((src = "") => Object.assign(image, { src }));
  return { badge, text, by, root: h("figure", "", image, badge, h("figcaption", "", text, by, h("small", "", name))) };
}

export function albumTab() {
  const [gallery, faults, count, said] = [
    part("gallery", "gallery"),
    part("faults", "error"),
    part("count", "note"),
    note(),
  ];
  const [progress, waiting, halted] = [
    h("progress", { "aria-label": "Photos captioned" }),
    h("span", "note"),
    part("halted", "error"),
  ];
  const cancel = button("Cancel", album.cancel);
  const working = h("div", "controls", progress, waiting, cancel);
  const dialog = fileDialog(album.add, true);
  const empty = button("Empty the album", () => confirm("Remove all photos from the album?") && album.empty());
  const save = saveMenu(
    () => `album-${state.album.model}-beam${state.beam}`,
    [tableKind("Table (CSV)", "csv", ".csv", "\ufeff"), tableKind("COCO results (JSON)", "coco", ".json")], // Excel needs the mark.
  );
  /** @type {View<{shares: Record<string, number>, unknown: string[]}>} */
  const search = new View(
    {
      name: "album search",
      tab: "album",
      doing: "Searching",
      pause: 200,
      ask({ query, album: { id, model, photos } }) {
        const hashes = [...new Set(photos.flatMap(({ hash, row }) => (row ? [hash] : [])))];
        return query.trim() && hashes.length
          ? { question: "album search", model, album: id, photos: hashes, query }
          : null;
      },
      draw: ({ unknown }) =>
        fill(said, "The shares add up to 100%.", unknown.length > 0 && ` The model does not know ${quoted(unknown)}.`),
    },
    said,
  );

  /** @type {Map<string, ReturnType<typeof photoCard>>} */
  let cards = new Map();
  const show = () => {
    if (state.tab !== "album") return;
    const { photos, faults: messages } = state.album;
    const share = (hash = "") => search.answer?.shares[hash];
    const listed = photos
      .filter(({ row }) => row)
      .sort((one, other) => (share(other.hash) ?? 0) - (share(one.hash) ?? 0));
    cards = new Map(listed.map(({ id, name, hash = "" }) => [id, cards.get(id) ?? photoCard(name, hash)]));
    for (const entry of listed) {
      const [own, found] = [cards.get(entry.id), share(entry.hash)];
      if (!own) continue;
      own.root.classList.toggle("outdated", !album.isFresh(entry));
      own.text.textContent = entry.row?.caption ?? "";
      own.by.textContent = album.isFresh(entry) ? "" : `Outdated: ${entry.row?.model}, beam width ${entry.row?.beam}`;
      own.badge.textContent = found === undefined ? "" : percent(found);
    }
    fill(gallery, ...[...cards.values()].map(({ root }) => root));

    const done = photos.filter(album.isFresh).length;
    const amount = listed.length ? `${listed.length} ${listed.length === 1 ? "photo" : "photos"}` : "No photos yet";
    fill(count, `${amount}${done < photos.length ? `, and ${photos.length - done} to caption` : ""}.`);
    Object.assign(progress, { max: photos.length || 1, value: done });
    [working.hidden, cancel.hidden, empty.disabled] = [
      done === photos.length,
      listed.length === photos.length,
      !photos.length,
    ];
    save.allow(done > 0 && done === photos.length);
    fill(
      faults,
      ...messages.map((text) => h("p", "", text)),
      messages.length > 0 && button("Dismiss", () => album.change({ faults: [] }), "link"),
    );
    fill(halted, album.haltedBy(), album.haltedBy() && button("Try again", album.retry, "link"));
  };
  watch(show);
  search.follow(show);
  album.work((text) => fill(waiting, text));

  const guide = h(
    "p",
    "key",
    `Drop up to ${limits.album} photos. A search ranks them by how likely the model is to say your sentence of each.`,
  );
  const models = modelMenu(
    "Album's model",
    (now) => now.album.model,
    (model) => album.change({ model }),
  );
  const adding = h(
    "div",
    "controls",
    button("Add photos", () => dialog.click(), "action primary"),
    dialog,
    empty,
  );
  return [
    h("div", "controls", models, guide, save),
    card(null, adding, textField("query", "Search by sentence", "a dog on the beach"), search.root),
    working,
    halted,
    faults,
    count,
    gallery,
  ];
}
