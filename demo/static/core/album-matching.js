// Which photo a row of a captions file is about. A caption belongs to a photo's content, so a hash decides. A name
// decides only where there is no hash and no doubt. Any other row waits in sight, for its photo or for an answer.
//
// Each function is pure.

import { otherWords, restore } from "./album-words.js";
import { quoted } from "./dom.js";
import { limits } from "./setup.js";

/** @typedef {Pick<AlbumPhoto, "name" | "dropped" | "hash">} Named */
const MOST_NAMED = 5;

/** Without its folder, and the same for names that Windows or macOS takes for the same. @param {string} name */
const fold = (name) =>
  name
    .replace(/^.*[/\\]/s, "")
    .normalize("NFC")
    .toLowerCase();
/** The album numbers a second photo of one name, so “a (2).jpg” may have come as “a.jpg”. @param {string} name */
export const unnumbered = (name) => fold(name).replace(/ \(\d+\)(?=(\.\w{1,5})?$)/, "");

/** A file may leave out the ending, and a spreadsheet drops the zeros of 007. @param {string} name */
function spellings(name) {
  const stem = fold(name).replace(/\.\w{1,5}$/, "");
  return [fold(name), stem, stem.replace(/^0+(?=\d+$)/, "")];
}

/** A search among things by any spelling of their names. @template T @param {T[]} things @param {(thing: T) => string[]} namesOf */
function byName(things, namesOf) {
  /** @type {Map<string, Set<T>>} */
  const index = new Map();
  for (const thing of things)
    for (const key of namesOf(thing).flatMap(spellings)) index.set(key, (index.get(key) ?? new Set()).add(thing));
  return (/** @type {string} */ name) => [...(index.get(fold(name)) ?? [])];
}

/** A search for the photos that a name could mean. @template {Named} T @param {T[]} photos */
export function namesakes(photos) {
  const came = byName(
    photos.filter(({ hash }) => hash),
    ({ dropped }) => [dropped],
  );
  return (/** @type {string} */ name) => (came(name).length ? came(name) : came(unnumbered(name)));
}

/** Among copies of one photo, a row means the one of its name. @param {Row} row @param {AlbumPhoto[]} photos */
function byHash({ hash, name }, photos) {
  const copies = hash ? photos.filter((photo) => photo.hash === hash) : [];
  const named = copies.filter((photo) => spellings(photo.name).includes(fold(name)));
  return named.length ? named : copies;
}

/** @param {string[]} names */
const some = (names) =>
  quoted(names.slice(0, MOST_NAMED)) + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "");

/** Those of the waiting rows that get no photo wait on. @param {Album} album @param {(row: Row) => AlbumPhoto[]} photosOf @returns {Album} */
export function give(album, photosOf) {
  const photos = new Map(album.photos.map((photo) => [photo.id, photo]));
  const [waiting, sources, crowded] = [/** @type {Row[]} */ ([]), new Set(album.sources), new Set()];
  for (const row of album.waiting) {
    const owners = photosOf(row);
    if (!owners.length) waiting.push(row);
    for (const { id, name } of owners) {
      const before = /** @type {AlbumPhoto} */ (photos.get(id));
      if (row.saved) {
        photos.set(id, { ...before, ...restore(before, row.saved) });
        continue;
      }
      const references = [...new Set([...(before.references ?? []), ...row.references])];
      if (references.length > limits.referenceCount) crowded.add(name);
      photos.set(id, { ...before, references: references.slice(0, limits.referenceCount), ciders: undefined });
      sources.add(row.file);
    }
  }
  const after = [...photos.values()];
  const torn = after.filter((photo, at) => otherWords(photo).length > otherWords(album.photos[at]).length);
  const faults = [
    torn.length > 0 &&
      `There are now several captions for ${some(torn.map(({ name }) => name))}. Click the one to keep, on the photo's card.`,
    crowded.size > 0 &&
      `A photo takes ${limits.referenceCount} references, so the rest were left out for ${some([...crowded])}.`,
  ].flatMap((fault) => fault || []);
  return {
    ...album,
    photos: after,
    waiting,
    sources: [...sources],
    faults: [...new Set([...album.faults, ...faults])],
  };
}

/** @param {Album} album */
export const giveByHash = (album) => give(album, (row) => byHash(row, album.photos));

/** A search for a row's photo, if its name is that of one alone, among the rows as among the photos. @template {Named} T @param {Row[]} rows @param {T[]} photos */
function onlyOfItsName(rows, photos) {
  const came = byName(photos, ({ dropped }) => [dropped]);
  // Two folders of the file may have a name, or the album that saved it may have numbered a second photo of it.
  const rivals = byName(rows, ({ name, saved }) => [saved && !came(name).length ? unnumbered(name) : name]);
  return (/** @type {Row} */ row) => {
    const [photo, ...others] = came(row.name);
    const isShared =
      others.length || rivals(row.name).some(({ name }) => name.toLowerCase() !== row.name.toLowerCase());
    return photo?.hash && !isShared && photo.name === photo.dropped ? photo : undefined;
  };
}

/** For `give`: the photo of each of these rows that has no hash, and whose name is sure. @param {Row[]} rows @param {AlbumPhoto[]} photos */
export function bySureName(rows, photos) {
  const [only, ids] = [onlyOfItsName(rows, photos), new Set(rows.map(({ id }) => id))];
  return (/** @type {Row} */ row) => [ids.has(row.id) && !row.hash && only(row)].flatMap((photo) => photo || []);
}

/** A search for a row's photo in the zip that both came in. @param {Row[]} rows @param {NonNullable<Sheets["zipped"]>} photos */
function inZip(rows, photos) {
  const [only, named] = [onlyOfItsName(rows, photos), byName(photos, ({ name }) => [name])];
  const folderOf = (/** @type {string} */ path) =>
    `/${path.toLowerCase().replaceAll("\\", "/")}`.replace(/^\/\.\/|^\/+/, "/").replace(/[^/]*$/, "");
  return (/** @type {Row} */ row) => {
    const [folder, photo] = [folderOf(row.name), only(row)];
    const there = named(row.name).filter(({ path }) => folderOf(path) === folder);
    if (there.length === 1 && (folder !== "/" || photo || named(row.name).length > 1)) return there[0];
    return photo && (folderOf(photo.path).endsWith(folder) || folder.endsWith(folderOf(photo.path)))
      ? photo
      : undefined;
  };
}

/** The rows of captions files that have just been read. @param {Album} album @param {Sheets} sheets @param {Omit<Row, "id">[]} read @returns {Album} */
export function takeRows(album, sheets, read) {
  const done = namesakes(album.photos.filter(({ sought }) => sought?.includes(sheets.id)));
  const numbered = read.map((row, at) => ({ ...row, id: `${sheets.id} ${at}` }));
  const inItsZip = inZip(numbered, sheets.zipped ?? []);
  const content = (/** @type {Row} */ { name, hash, references, saved }) =>
    JSON.stringify([name, hash, references, saved]);
  const rows = numbered
    .filter(({ name }) => done(name).length !== 1)
    .map((row) => ({ ...row, hash: row.hash || (inItsZip(row)?.hash ?? "") }));
  const again = new Set(rows.map(content));
  const before = album.waiting.filter((row) => !again.has(content(row)));
  const [byItsName, zipped] = [bySureName(rows, album.photos), byName(sheets.zipped ?? [], ({ name }) => [name])];
  const sure = (/** @type {Row} */ row) => (zipped(row.name).length ? [] : byItsName(row));
  const after = give({ ...album, waiting: [...before, ...rows] }, (row) => [
    ...byHash(row, album.photos),
    ...sure(row),
  ]);

  const candidates = namesakes(album.photos);
  const strays = after.waiting.slice(before.length).filter(({ name }) => !candidates(name).length);
  if (strays.length <= limits.album) return after;
  const gone = new Set(strays);
  const fault = `“${strays[0].file}” also describes ${strays.length} photos that are not in the album. If you add some of them, drop it again.`;
  return { ...after, waiting: after.waiting.filter((row) => !gone.has(row)), faults: [...after.faults, fault] };
}
