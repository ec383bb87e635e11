// The visitor's own photos, kept in the browser so that the server need not keep them.

import { state } from "./store.js";

/** @typedef {{file: Blob, name: string, preview?: string}} Kept */
const STORE = "photos";
const RECENT = 12; // outside the album, so that Back finds them
/** What the browser would not store lasts as long as the page. @type {Map<string, Kept>} */
const unstored = new Map();
/** @type {Promise<IDBDatabase>} */
const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("captioner", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE).createIndex("age", "at");
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = reject;
});

/** Undefined if the browser refuses. @template T @param {(store: IDBObjectStore) => IDBRequest<T>} action @returns {Promise<T | undefined>} */
async function transact(action) {
  try {
    const transaction = (await database).transaction(STORE, "readwrite");
    const request = action(transaction.objectStore(STORE));
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
    return request.result;
  } catch {
    return undefined;
  }
}

/** @param {string} key @param {Kept} kept */
export async function put(key, kept) {
  if (!(await transact((store) => store.put({ ...kept, at: Date.now() }, key)))) unstored.set(key, kept);
}

/** @param {string} key @returns {Promise<Kept | undefined>} */
export const get = async (key) => unstored.get(key) ?? transact((store) => store.get(key));

/** @param {IDBValidKey} key */
export async function remove(key) {
  unstored.delete(String(key));
  await transact((store) => store.delete(key));
}

export async function dropOldest() {
  const keys = (await transact((store) => store.index("age").getAllKeys())) ?? [];
  const { photos, sheets } = state.album;
  const needed = [
    state.photo,
    ...photos.map(({ id, hash }) => hash ?? id),
    ...sheets.flatMap(({ files }) => files.map(({ id }) => id)),
  ];
  await Promise.all(
    keys
      .filter((key) => !needed.includes(String(key)))
      .slice(0, -RECENT)
      .map(remove),
  );
}

export async function clear() {
  unstored.clear();
  await transact((store) => store.clear());
}
