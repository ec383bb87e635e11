// Captions that have no photo in the album. Each stays in sight until it gets one, or is discarded.

import * as album from "../core/album.js";
import { bySureName, give, namesakes } from "../core/album-matching.js";
import { button, fill, h, note, part, quoted } from "../core/dom.js";
import { state, watch } from "../core/store.js";
import { previewOf } from "../core/transport.js";

/** @param {number} count */
const captionsText = (count) => `${count} ${count === 1 ? "caption" : "captions"}`;

/** @param {Row} row @param {AlbumPhoto} photo */
function candidate(row, { id, name, hash = "" }) {
  const image = h("img", { alt: `Give “${row.saved?.caption ?? row.references[0]}” to ${name}`, title: name });
  previewOf(hash).then((src = "") => Object.assign(image, { src }));
  const choose = () =>
    album.revise((before) =>
      give(before, (other) => before.photos.filter((photo) => other.id === row.id && photo.id === id)),
    );
  return fill(button("", choose, "action candidate"), image, h("span", { ariaHidden: "true" }, "This one"));
}

/** @param {Row} row @param {AlbumPhoto[]} photos that its name could mean */
function line(row, photos) {
  const asking = row.hash ? "It was saved for another photo of this name. Give it to this one?" : "Which photo is it?";
  const words = h(
    "div",
    "",
    h("span", "sentence", quoted(row.saved ? [row.saved.caption] : row.references)),
    note(`For ${row.name}, from “${row.file}”. `, photos.length ? asking : "That photo is not in the album."),
  );
  const discard = () => album.revise(({ waiting }) => ({ waiting: waiting.filter(({ id }) => id !== row.id) }));
  const answers = h(
    "div",
    "controls",
    ...photos.map((photo) => candidate(row, photo)),
    button("Discard", discard, "link"),
  );
  return h("li", "", words, answers);
}

export function waitingRows() {
  const [title, list] = [h("h3"), h("ul")];
  const giveAll = button("", () => album.revise((before) => give(before, bySureName(before.waiting, before.photos))));
  const discardAll = () =>
    confirm(`Discard ${captionsText(state.album.waiting.length)}?`) && album.revise(() => ({ waiting: [] }));
  const controls = h("div", "controls", title, giveAll, button("Discard all", discardAll, "link"));
  const root = part("waiting", "card waiting", controls, list);
  let drawn = "";
  watch(({ album: { waiting, photos } }) => {
    root.hidden = !waiting.length;
    const present = photos.filter(({ hash }) => hash);
    const due = String([...waiting, ...(waiting.length ? present : [])].map(({ id }) => id));
    if (due === drawn) return;
    drawn = due;
    const [candidates, photoOf] = [namesakes(present), bySureName(waiting, present)];
    const sure = waiting.filter((row) => photoOf(row).length).length;
    fill(title, `${captionsText(waiting.length)} without a photo`);
    fill(giveAll, sure > 1 ? `Give ${sure} to the photos of their names` : "Give 1 to the photo of its name").hidden =
      !sure;
    const rows = waiting.map((row) => ({ row, photos: candidates(row.name) }));
    rows.sort((first, second) => second.photos.length - first.photos.length);
    fill(list, ...rows.map(({ row, photos }) => line(row, photos)));
  });
  return root;
}
