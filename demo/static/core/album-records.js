// The album in the browser's database: a record for each photo, and one for the rest.
//
// A change is a pure function of the album. It shows at once, and is applied again, in a transaction, to what is stored
// by then. So every tab may write, and none undoes another's work.

import { attempt, newId, openStore, result, unsaved } from "./database.js";
import { set } from "./store.js";

/** @typedef {(album: Album) => Album} Change */
const [REST, ALBUM_1, PARTING] = ["album", "captioner album 1", "captioner last edits"];
const transact = openStore("captioner album 2", "records");
const otherTabs = new BroadcastChannel("captioner album");
/** @type {Change[]} */
const pending = [];
const blank = emptyAlbum();
let [stored, latest] = [blank, Promise.resolve()];
export let isRefused = false;

/** @returns {Album} */
export function emptyAlbum() {
  return { id: newId(), models: null, beam: null, photos: [], sheets: [], waiting: [], sources: [], faults: [] };
}

/** @param {Album} album @param {Change[]} changes */
const applied = (album, changes) => changes.reduce((before, apply) => apply(before), album);

/** @param {IDBObjectStore} store @param {Change[]} changes */
async function rewrite(store, changes) {
  const records = await result(store.getAll());
  const photos = records.filter((record) => "place" in record).sort((record, other) => record.place - other.place);
  const after = applied({ ...blank, ...records.find((record) => !("place" in record)), photos }, changes);
  const [untouched, staying] = [new Set(photos), new Set(after.photos.map(({ id }) => id))];
  for (const { id } of photos) if (!staying.has(id)) store.delete(id);
  for (const photo of after.photos) if (!untouched.has(photo)) store.put(photo, photo.id);
  if (changes.length) store.put({ ...after, photos: undefined }, REST);
  return after;
}

async function exchange() {
  const changes = [...pending];
  const after = await transact((store) => rewrite(store, changes), changes.length ? "readwrite" : "readonly");
  isRefused = !after; // The changes then wait for the next try.
  if (after) {
    stored = after;
    pending.splice(0, changes.length);
    if (changes.length) otherTabs.postMessage(null);
    if (!pending.length) unsaved.delete(pending);
  }
  set({ album: applied(stored, pending) });
}

/** Done when the page's album and the stored one agree. */
export function agree() {
  latest = latest.then(exchange).catch(reportError);
  return latest;
}

/** @param {Change} wanted */
export function change(wanted) {
  pending.push(wanted);
  unsaved.add(pending);
  set({ album: applied(stored, pending) });
  return latest.then(() => (pending.includes(wanted) ? agree() : undefined));
}

/** Album 1 was one value in localStorage, and had Compare's beam width. */
async function moveAlbum1() {
  /** @type {Album | null} */
  const old = attempt(() => JSON.parse(localStorage[ALBUM_1]));
  if (!old?.photos) return agree();
  const beam = old.photos.flatMap(({ drafts }) => drafts[old.models?.[0] ?? ""]?.beam ?? [])[0] ?? null;
  await change((album) => {
    const [first, edits] = [nextPlace(album), new Map(old.photos.map(({ id, edit }) => [id, edit]))];
    const moved = old.photos.filter(({ id }) => !album.photos.some((photo) => photo.id === id));
    return {
      ...(album.photos.length ? album : { ...album, ...old, beam }),
      photos: [
        ...album.photos.map((photo) => ({ ...photo, edit: photo.edit ?? edits.get(photo.id) })),
        ...moved.map((photo, at) => ({ ...photo, place: first + at })),
      ],
    };
  });
  if (!isRefused) localStorage.removeItem(ALBUM_1);
}

/** @param {Album} album */
export const nextPlace = ({ photos }) => (photos.at(-1)?.place ?? 0) + 1;

/** A closing page can finish no transaction, so it leaves its last edits for another tab, or for the next load. */
function leaveEdits() {
  const edits = applied(stored, pending).photos.flatMap(({ id, edit, undone, replaced, aside, held }) => {
    const old = stored.photos.find((photo) => photo.id === id);
    return old && (old.edit !== edit || old.held !== held) ? [{ id, edit, undone, replaced, aside, held }] : [];
  });
  if (edits.length) attempt(() => localStorage.setItem(PARTING, JSON.stringify(edits)));
}

function takeEdits() {
  /** @type {Partial<AlbumPhoto>[] | null} */
  const edits = attempt(() => JSON.parse(localStorage[PARTING]));
  if (!edits) return;
  localStorage.removeItem(PARTING);
  change((album) => ({
    ...album,
    photos: album.photos.map((photo) => {
      const last = edits.find(({ id }) => id === photo.id);
      if (!last) return photo;
      const { edit, undone, replaced, aside = photo.aside, held } = last;
      return { ...photo, edit, undone, replaced, aside, held };
    }),
  }));
}

addEventListener("pagehide", leaveEdits);
addEventListener("storage", takeEdits);
otherTabs.onmessage = agree;
addEventListener("pageshow", ({ persisted }) => persisted && agree().then(takeEdits));
moveAlbum1();
takeEdits();
