// The visitor's own files, kept in the browser so that the server need not keep them.

import { openStore, result, unsaved } from "./database.js";

/** A photo that the server has seen lies under its hash, and has a `preview`. One that is `chosen` waits for that. */
/** @typedef {{file: Blob, name: string, preview?: string, chosen?: boolean}} Kept */
const RECENT = 12;
const transact = openStore("captioner", "photos", (store) => store.createIndex("age", "at"));
/** What the browser has not stored lasts as long as the page. @type {Map<string, Kept>} */
const unstored = new Map();

export let isRefused = false;

/** @param {string} key @param {Kept} kept */
export async function put(key, kept) {
  unstored.set(key, kept);
  unsaved.add(key);
  /** @param {Blob | ArrayBuffer} file */
  const keep = async (file) =>
    unstored.get(key) !== kept || transact((store) => result(store.put({ ...kept, file, at: Date.now() }, key)));
  // Safari's private windows store no Blob. Bytes come second, since they are loaded whole with every preview.
  const isStored = (await keep(kept.file)) ?? (await kept.file.arrayBuffer().then(keep, () => true));
  isRefused = !isStored;
  if (isStored && unstored.get(key) === kept) release(key);
}

/** @param {string} key */
function release(key) {
  unstored.delete(key);
  unsaved.delete(key);
}

/** @param {string} key @returns {Promise<Kept | undefined>} */
export async function get(key) {
  const kept = unstored.get(key) ?? (await transact((store) => result(store.get(key)), "readonly"));
  return kept && { ...kept, file: kept.file instanceof Blob ? kept.file : new Blob([kept.file]) };
}

/** @param {string} key */
export async function remove(key) {
  release(key);
  await transact((store) => result(store.delete(key)));
}

/** The latest photos, the newest first. Older ones go. @param {() => Promise<unknown[]>} others the keys that others need */
export async function recent(others) {
  const keys = (await transact((store) => result(store.index("age").getAllKeys()), "readonly")) ?? [];
  const [needed, latest] = [await others(), /** @type {(Kept & {key: string})[]} */ ([])];
  for (const key of [...new Set([...keys.map(String), ...unstored.keys()])].reverse()) {
    const kept = needed.includes(key) ? undefined : await get(key);
    if (!kept?.preview && !kept?.chosen) continue;
    if (latest.length < RECENT) latest.push({ ...kept, key });
    else await remove(key);
  }
  return latest;
}

export async function clear() {
  for (const key of unstored.keys()) release(key);
  await transact((store) => result(store.clear()));
}
