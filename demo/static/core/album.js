// What a visitor can do to the album. album-files.js adds to it, and album-work.js fills in what it lacks.

import { agree, change, emptyAlbum } from "./album-records.js";
import { hasWords, otherWords } from "./album-words.js";
import { modelOf } from "./setup.js";
import * as shelf from "./shelf.js";
import { beamOf, set, state } from "./store.js";

/** @param {(album: Album) => Partial<Album>} changes a pure function */
export const revise = (changes) => change((album) => ({ ...album, ...changes(album) }));
/** @param {string} id @param {(entry: AlbumPhoto) => Partial<AlbumPhoto>} changes a pure function */
export const update = (id, changes) =>
  revise(({ photos }) => ({
    photos: photos.map((photo) => (photo.id === id ? { ...photo, ...changes(photo) } : photo)),
  }));
/** @param {string[]} messages */
export const complain = (...messages) => revise(({ faults }) => ({ faults: [...new Set([...faults, ...messages])] }));

/** The first one drafts the captions. Until it has photos or a choice, an album has Compare's models and beam width. */
export const models = () =>
  [state.right, state.left].map((usual, at) => modelOf(state.album.models?.[at] ?? "")?.name ?? usual);
export const beam = () => state.album.beam ?? beamOf(state);

/** Other drafts take the place of those that nobody has accepted. @param {Partial<Pick<Album, "models" | "beam">>} settings */
export function choose(settings) {
  const redrafts = settings.beam || settings.models?.[0] !== models()[0];
  revise(({ photos }) => ({
    ...settings,
    photos: photos.map((photo) =>
      redrafts && photo.held && !photo.held.accepted ? { ...photo, held: undefined } : photo,
    ),
  }));
}

/** Those at the album's beam width. @param {AlbumPhoto} entry */
export const drafts = (entry) =>
  models().map((model) => (entry.drafts[model]?.beam === beam() ? entry.drafts[model] : undefined));
/** @param {AlbumPhoto} entry */
export const isFresh = (entry) => drafts(entry).every(Boolean);
/** @param {AlbumPhoto} entry */
export const isListed = (entry) =>
  Boolean(Object.keys(entry.drafts).length || (entry.hash && (isSettled(entry) || hasWords(entry))));
/** Whether its caption needs no model. @param {AlbumPhoto} entry */
export const isSettled = ({ edit, held }) => Boolean(edit?.trim() || held);

/** A restart of the server may have given the name to another. @param {string} model @param {Draft | undefined} draft */
export const authorOf = (model, draft) =>
  draft?.by && draft.by !== modelOf(model)?.id ? `an earlier “${model}”` : model;

/** @param {AlbumPhoto} entry @returns {{image: string, hash?: string, log_prob?: number} & Saved} */
export function kept({ name: image, hash, edit, held, aside, drafts: byModel }) {
  if (edit?.trim()) return { image, hash, caption: edit.trim(), model: "", accepted: false };
  if (held) return { image, hash, ...held, unsure: !held.accepted && aside?.includes(held.caption) };
  const [model] = models();
  const { caption = "", log_prob } = byModel[model] ?? {};
  return { image, hash, caption, log_prob, model: authorOf(model, byModel[model]), accepted: false };
}

/** A sentence for any step that would lose a person's other captions. Empty if there are none. */
export function unsavedWords() {
  const names = state.album.photos.filter((entry) => otherWords(entry).length).map(({ name }) => name);
  const where = `“${names[0]}”${names.length > 1 ? ` and ${names.length - 1} more` : ""}`;
  return names.length ? ` A saved file has one caption for each photo, and not your other captions on ${where}.` : "";
}

/** The shelf's keys that the album needs. */
export async function keys() {
  await agree();
  const { photos, sheets } = state.album;
  return [...photos.flatMap(({ id, hash }) => [id, hash]), ...sheets.flatMap(({ files }) => files.map(({ id }) => id))];
}

/** Change the album, and then clear the shelf of what it no longer needs. @param {(album: Album) => Partial<Album>} changes */
export async function prune(changes) {
  const { photos, sheets } = state.album;
  const before = [
    ...photos.map(({ id, hash }) => hash ?? id),
    ...sheets.flatMap(({ files }) => files.map(({ id }) => id)),
  ];
  await revise(changes);
  const needed = [state.photo, ...(await keys())];
  await Promise.all(before.filter((key) => !needed.includes(key)).map(shelf.remove));
}

export const removeReferences = () =>
  revise(({ photos }) => ({ sources: [], photos: photos.map(({ references, ciders, ...rest }) => rest) }));
/** @param {(entry: AlbumPhoto) => boolean} goes a pure function */
export const remove = (goes) => prune(({ photos }) => ({ photos: photos.filter((photo) => !goes(photo)) }));
/** Only the photos that never had a caption go. */
export const cancel = () => remove((entry) => !isListed(entry));

export function empty() {
  const fresh = emptyAlbum();
  set({ query: "", filter: "" });
  return prune(() => fresh);
}
