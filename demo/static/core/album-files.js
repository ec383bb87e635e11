// Files that are dropped on the album: photos, their captions, and zips of either.

import * as album from "./album.js";
import { nextPlace } from "./album-records.js";
import { newId, unsaved } from "./database.js";
import { limits, setup } from "./setup.js";
import * as shelf from "./shelf.js";
import { state } from "./store.js";
import { unzip } from "./zip.js";

/** The photos that this tab has listed, and is yet to store. @type {Set<string>} */
export const arriving = new Set();

/** Downloads go by name, so no two photos share one. @param {string} wanted @param {AlbumPhoto[]} photos */
function freeName(wanted, photos) {
  const [, stem, ending = ""] = wanted.replace(/[\p{Cc}/\\]|^\./gu, "_").match(/^(.*?)(\.\w{1,5})?$/s) ?? [];
  const taken = new Set(photos.map(({ name }) => name.toLowerCase()));
  for (let number = 1; ; number++) {
    const name = `${[...stem].slice(0, 150).join("") || "photo"}${number > 1 ? ` (${number})` : ""}${ending}`;
    if (!taken.has(name.toLowerCase())) return name;
  }
}

/** @param {File[]} files */
export async function add(files) {
  const [zips, others] = split(files, [".zip"]);
  const [sheets, photos] = split(others, setup.captionFiles);
  unsaved.add(files);
  await addPhotos(photos);
  const shelved = await shelve(sheets);
  await album.revise((before) => ({ sheets: [...before.sheets, ...shelved] }));
  for (const zip of zips) await unzip(zip, limits.photoBytes).then(addZipped, ({ message }) => album.complain(message));
  unsaved.delete(files);
}

/** A zip's captions are about its own photos. @param {Map<string, File[]>} folders */
async function addZipped(folders) {
  const parts = [...folders].map(([folder, files]) => ({ folder, kinds: split(files, setup.captionFiles) }));
  const photos = parts.flatMap(({ folder, kinds }) =>
    kinds[1].map((file) => ({ file, id: newId(), path: folder + file.name })),
  );
  /** @param {string} folder */
  const seenFrom = (folder) =>
    photos.map(({ file: { name }, id, path }) => ({
      id,
      name,
      dropped: name,
      path: path.slice(path.startsWith(folder) ? folder.length : 0),
    }));
  const sheets = await Promise.all(parts.map(({ folder, kinds }) => shelve(kinds[0], seenFrom(folder))));
  await addPhotos(
    photos.map(({ file }) => file),
    photos.map(({ id }) => id),
    newId(),
    sheets.flat(),
  );
}

/** Those with these endings, and the rest. @param {File[]} files @param {string[]} endings */
function split(files, endings) {
  const matching = files.filter(({ name }) => endings.some((ending) => name.toLowerCase().endsWith(ending)));
  return [matching, files.filter((file) => !matching.includes(file))];
}

/** Their names are stored first, so that the album can tell which ones a reload has cut off. @param {File[]} files @param {string} [zip] @param {Sheets[]} sheets those of the zip */
async function addPhotos(files, ids = files.map(newId), zip = undefined, sheets = []) {
  const [models, beam] = [album.models(), album.beam()];
  for (const id of ids) arriving.add(id);
  await album.revise((before) => {
    const [photos, left] = [[...before.photos], /** @type {string[]} */ ([])];
    for (const [at, { name }] of files.entries()) {
      const lost = photos.findIndex((photo) => photo.absent && photo.dropped === name && !ids.includes(photo.id));
      const entry = { id: ids[at], dropped: name, zip, absent: true };
      if (lost >= 0) photos[lost] = { ...photos[lost], ...entry };
      else if (photos.length >= limits.album) left.push(name);
      else photos.push({ ...entry, name: freeName(name, photos), place: nextPlace({ ...before, photos }), drafts: {} });
    }
    const full = `An album holds at most ${limits.album} photos, so ${left.length} more were left out, from “${left[0]}” on.`;
    const settings = files.length && { models: before.models ?? models, beam: before.beam ?? beam };
    const faults = left.length ? [...before.faults, full] : before.faults;
    return { ...settings, photos, faults, sheets: [...before.sheets, ...sheets] };
  });
  for (const [at, id] of ids.entries()) {
    const isWanted = () => state.album.photos.some((photo) => photo.id === id);
    if (isWanted()) await shelf.put(id, { file: files[at], name: files[at].name });
    if (isWanted()) album.update(id, () => ({ absent: undefined }));
    else shelf.remove(id);
    arriving.delete(id);
  }
}

/** Store captions files, unless there are none or too many. @param {File[]} dropped @param {Sheets["zipped"]} [zipped] @returns {Promise<Sheets[]>} */
async function shelve(dropped, zipped) {
  if (!dropped.length) return [];
  const most = limits.album + 1; // with their README
  if (dropped.length > most || dropped.reduce((sum, { size }) => sum + size, 0) > limits.sheetBytes) {
    const which = `“${dropped[0].name}”${dropped.length > 1 ? ` and ${dropped.length - 1} more` : ""}`;
    const limit = `${limits.album} captions files at once, of ${limits.sheetBytes / 1e6} MB in all`;
    album.complain(`An album takes ${limit}, so it left out ${which}.`);
    return [];
  }
  const sheets = { id: newId(), zipped, files: dropped.map(({ name }) => ({ id: newId(), name })) };
  await Promise.all(dropped.map((file, at) => shelf.put(sheets.files[at].id, { file, name: file.name })));
  return [sheets];
}
