// The album in the store, and what a visitor can do to it. album-work.js fills in what it lacks.

import { limits, setup } from "./setup.js";
import * as shelf from "./shelf.js";
import { emptyAlbum, newId, set, state } from "./store.js";

/** @param {Partial<Album>} changes */
export const change = (changes) => set({ album: { ...state.album, ...changes } });
/** @param {string} id @param {(entry: AlbumPhoto) => Partial<AlbumPhoto>} changes */
export const update = (id, changes) =>
  change({ photos: state.album.photos.map((own) => (own.id === id ? { ...own, ...changes(own) } : own)) });
/** @param {string} message */
export const complain = (message) => change({ faults: [...new Set([...state.album.faults, message])] });

/** The first one drafts the captions. Until it has photos or a choice, an album has Compare's. */
export const models = () => state.album.models ?? [state.right, state.left];
/** Those at the present beam width. @param {AlbumPhoto} entry */
export const drafts = (entry) =>
  models().map((model) => (entry.drafts[model]?.beam === state.beam ? entry.drafts[model] : undefined));
/** @param {AlbumPhoto} entry */
export const isFresh = (entry) => drafts(entry).every(Boolean);
/** @param {AlbumPhoto} entry */
export const isListed = (entry) => Object.keys(entry.drafts).length > 0;
/** @param {AlbumPhoto} entry */
export function kept({ name: image, hash, edit, drafts: own }) {
  const [model] = models();
  if (edit?.trim()) return { image, hash, caption: edit.trim() };
  return { image, hash, model, caption: own[model]?.caption ?? "", log_prob: own[model]?.log_prob };
}

/** Downloads and captions files go by name, so no two photos share one. @param {string} wanted */
function freeName(wanted) {
  const [, stem, ending = ""] = wanted.replace(/[\p{Cc}/\\]|^\./gu, "_").match(/^(.*?)(\.\w{1,5})?$/s) ?? [];
  for (let number = 1; ; number++) {
    const name = `${[...stem].slice(0, 150).join("") || "photo"}${number > 1 ? ` (${number})` : ""}${ending}`;
    if (!state.album.photos.some((own) => own.name.toLowerCase() === name.toLowerCase())) return name;
  }
}

/** Photos, and files of their captions. All are kept first, so that a reload loses none. @param {File[]} files */
export async function add(files) {
  const { id: album } = state.album;
  const sheets = files.filter(({ name }) => setup.captionFiles.some((ending) => name.toLowerCase().endsWith(ending)));
  const photos = files.filter((file) => !sheets.includes(file));
  for (const [at, file] of photos.entries()) {
    if (state.album.photos.length >= limits.album) {
      complain(`An album holds at most ${limits.album} photos, so ${photos.length - at} more were left out.`);
      break;
    }
    const id = newId();
    await shelf.put(id, { file, name: file.name });
    if (state.album.id !== album) return;
    const entry = { id, name: freeName(file.name), dropped: file.name, drafts: {} };
    change({ models: models(), photos: [...state.album.photos, entry] });
  }
  if (sheets.length) await addSheets(sheets);
}

/** @param {File[]} dropped */
async function addSheets(dropped) {
  if (dropped.length > limits.album || dropped.reduce((sum, { size }) => sum + size, 0) > limits.sheetBytes)
    return complain(`An album takes ${limits.album} captions files at once, of ${limits.sheetBytes / 1e6} MB in all.`);
  const files = dropped.map(({ name }) => ({ id: newId(), name }));
  await Promise.all(dropped.map((file, at) => shelf.put(files[at].id, { file, name: file.name })));
  change({ sheets: [...state.album.sheets, { id: newId(), files }] });
}

/** A photo's latest ones count. @param {string} sheets their id @param {string[][]} found for each photo */
export function addReferences(sheets, found) {
  const { photos } = state.album;
  const unclear = photos.filter(
    ({ dropped }, at) =>
      found[at].length && photos.some((other, index) => other.dropped === dropped && !found[index].length),
  );
  const read = photos.map((own, at) => {
    if (own.sought?.includes(sheets)) return own;
    const taken = found[at].length > 0 && !unclear.includes(own) && { references: found[at], ciders: undefined };
    return { ...own, ...taken, sought: [...(own.sought ?? []), sheets] };
  });
  change({ photos: read });
  for (const own of unclear)
    if (!own.sought?.includes(sheets))
      complain(`Several photos came as “${own.dropped}”, so its references were left out. Rename the files.`);
}

/** @param {(sheets: Sheets) => boolean} goes */
export function removeSheets(goes) {
  for (const { id } of state.album.sheets.filter(goes).flatMap(({ files }) => files)) shelf.remove(id);
  change({ sheets: state.album.sheets.filter((own) => !goes(own)) });
}

export function removeReferences() {
  removeSheets(() => true);
  change({ photos: state.album.photos.map(({ references, ciders, sought, ...rest }) => rest) });
}

/** @param {(entry: AlbumPhoto) => boolean} goes */
export function remove(goes) {
  const [gone, photos] = [state.album.photos.filter(goes), state.album.photos.filter((own) => !goes(own))];
  const needed = [state.photo, ...photos.map(({ hash }) => hash)];
  for (const { id, hash } of gone) if (!hash || !needed.includes(hash)) shelf.remove(hash ?? id);
  change({ photos });
}

/** Only the photos that never had a caption go. */
export function cancel() {
  change({ id: newId() });
  remove((entry) => !isListed(entry));
}

export function empty() {
  remove(() => true);
  removeReferences();
  set({ album: emptyAlbum(), query: "", filter: "" });
}
