// The album's work: it sends and captions one photo at a time, until the store lists none that needs it.

import { limits } from "./setup.js";
import * as shelf from "./shelf.js";
import { emptyAlbum, newId, set, state, watch } from "./store.js";
import { ask, sendPhoto } from "./transport.js";

/** @typedef {Album["photos"][number]} Entry */
/** @type {{key: string, stop: AbortController} | null} */
let running = null;
/** What stopped the work, which a change of model or `retry` ends. */
let halted = { model: "", message: "" };
/** @type {(note: string) => void} */
let report = () => {};

/** @param {Partial<Album>} changes */
export const change = (changes) => set({ album: { ...state.album, ...changes } });
/** @param {Entry} entry */
export const isFresh = ({ row }) => row?.model === state.album.model && row.beam === state.beam;
export const haltedBy = () => (halted.model === state.album.model ? halted.message : "");

export function retry() {
  halted = { model: "", message: "" };
  change({});
}

/** The files are kept first, so that a reload loses none. @param {File[]} files */
export async function add(files) {
  const room = () => Math.max(0, limits.album - state.album.photos.length);
  const { id: album } = state.album;
  for (const [at, file] of files.entries()) {
    if (state.album.id !== album) return;
    if (!room())
      return fail(null, `An album holds at most ${limits.album} photos, so ${files.length - at} more were left out.`);
    const id = newId();
    await shelf.put(id, { file, name: file.name });
    change({ photos: [...state.album.photos, { id, name: file.name }] });
  }
}

/** Only the photos that never had a caption go. */
export function cancel() {
  for (const { id, row } of state.album.photos) if (!row) shelf.remove(id);
  change({ id: newId(), photos: state.album.photos.filter(({ row }) => row) });
}

export function empty() {
  for (const { id, hash } of state.album.photos) if (hash !== state.photo) shelf.remove(hash ?? id);
  set({ album: emptyAlbum(state.album.model), query: "" });
}

/** @param {string | null} id @param {string} message */
const fail = (id, message) =>
  change({ photos: state.album.photos.filter((own) => own.id !== id), faults: [...state.album.faults, message] });
/** @param {string} id @param {Partial<Entry>} changes */
const update = (id, changes) =>
  change({ photos: state.album.photos.map((own) => (own.id === id ? { ...own, ...changes } : own)) });

/** @param {Entry} entry @param {AbortSignal} signal */
async function advance({ id, name, hash }, signal) {
  const options = { signal, report: (/** @type {string} */ note) => report(note) };
  const kept = await shelf.get(hash ?? id);
  signal.throwIfAborted();
  if (!kept) return fail(id, `“${name}” is no longer in this browser. Please add it again.`);
  if (!hash) {
    const { answer, error = "" } = await sendPhoto(kept.file, name, options);
    signal.throwIfAborted();
    if (answer) update(id, { hash: answer });
    else fail(id, error);
    return shelf.remove(id);
  }
  const {
    beam,
    album: { id: album, model },
  } = state;
  /** @type {Reply<{caption: string, log_prob: number}>} */
  const { answer, error = "" } = await ask({ question: "album add", photo: hash, model, beam, album }, options);
  signal.throwIfAborted();
  if (answer) return update(id, { row: { ...answer, model, beam } });
  halted = { model, message: error };
  change({});
}

/** @param {(note: string) => void} onNote */
export function work(onNote) {
  report = onNote;
  watch(({ album, beam, tab }) => {
    // New photos go on behind other tabs. Old ones are captioned again only in sight.
    const next = haltedBy()
      ? undefined
      : album.photos.find((entry) => !entry.row || (tab === "album" && !isFresh(entry)));
    const key = next ? JSON.stringify([next.id, next.hash ? [album.model, beam] : null]) : "";
    if (key === (running?.key ?? "")) return;
    running?.stop.abort();
    running = next ? { key, stop: new AbortController() } : null;
    report("");
    const signal = running?.stop.signal;
    if (next && signal) advance(next, signal).catch((error) => signal.aborted || reportError(error));
  });
}
