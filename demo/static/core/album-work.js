// The album's work: one request at a time, for the first thing that it lacks. Two tabs may do a job twice, to no harm.

import * as album from "./album.js";
import { giveByHash, takeRows, unnumbered } from "./album-matching.js";
import { withDraft } from "./album-words.js";
import { limits, modelOf, setup } from "./setup.js";
import * as shelf from "./shelf.js";
import { set, state, watch } from "./store.js";
import { ask, sendPhoto } from "./transport.js";

/** @typedef {import("./transport.js").Options & {signal: AbortSignal}} Options */
/** `run` gives the message of an error that would strike all jobs of its `kind`. */
/** @typedef {{key: unknown[], kind: string, run: (options: Options) => Promise<string | undefined>}} Job */
/** The kinds of job that failed, and why. They wait for `retry`. @type {Map<string, string>} */
const halted = new Map();

export const haltedBy = () => [
  ...new Set([...album.models(), "scores", "judge"].flatMap((kind) => halted.get(kind) ?? [])),
];

export function retry() {
  halted.clear();
  set({ album: state.album });
}

/** @template T @param {string} kind @param {Asked} asked @param {(answer: T, by?: string) => void} take @returns {Job} */
const asking = (kind, asked, take) => ({
  kind,
  key: [asked],
  async run(options) {
    const { answer, error, by } = await ask(asked, options);
    options.signal.throwIfAborted();
    if (answer) take(answer, by);
    return error;
  },
});

/** A copy under another name stays, since it may want a sidecar of its own. A zip may have renamed it, though. @param {AlbumPhoto} added @param {AlbumPhoto} other of the same content */
const isRepeat = (added, other) =>
  added.zip
    ? added.zip !== other.zip
    : [other.name, other.dropped].some((name) => unnumbered(name) === unnumbered(added.dropped));

/** @param {Album} before @param {AlbumPhoto} added @param {string} hash @returns {Album} */
function withHash(before, added, hash) {
  const isThere = before.photos.some((other) => other.hash === hash && isRepeat(added, other));
  const photos = before.photos.flatMap((photo) => (photo !== added ? photo : isThere ? [] : { ...photo, hash }));
  const sheets = before.sheets.map((unread) => ({
    ...unread,
    zipped: unread.zipped?.map((photo) => (photo.id === added.id ? { ...photo, hash } : photo)),
  }));
  return giveByHash({ ...before, photos, sheets });
}

/** @param {AlbumPhoto} entry @returns {Job} */
const sending = ({ id, name }) => ({
  kind: "photos",
  key: [id],
  async run(options) {
    const kept = await shelf.get(id);
    options.signal.throwIfAborted();
    if (!kept) return void album.update(id, ({ hash }) => ({ absent: !hash })); // Another tab may just have sent it.
    const { answer: hash, error = "" } = await sendPhoto(kept.file, name, options);
    await album.revise((before) => {
      const added = before.photos.find((photo) => photo.id === id && !photo.hash);
      if (!added) return {};
      if (hash) return withHash(before, added, hash);
      return {
        photos: before.photos.filter((photo) => photo !== added),
        faults: [...new Set([...before.faults, error])],
      };
    });
    await shelf.remove(id);
  },
});

/** @param {Blob} file @returns {Promise<string>} */
const base64 = (file) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(String(reader.result ?? "").replace(/^data:(.*,)?/, ""));
    reader.readAsDataURL(file);
  });

/** An album that is all from one save goes on with the model that drafted it. @param {Album} after @param {Omit<Row, "id">[]} rows @param {string[]} models */
function withItsDrafter(after, rows, [drafting, other]) {
  const drafter = modelOf(rows.find(({ saved }) => saved?.model)?.saved?.model ?? "")?.name;
  const goesOn = drafter && drafter !== drafting && after.photos.every(album.isSettled);
  return goesOn ? { ...after, models: [drafter, other === drafter ? drafting : other] } : after;
}

/** @param {AlbumPhoto[]} photos @param {Sheets} sheets @returns {Job} */
const reading = (photos, sheets) => ({
  kind: "references",
  key: [sheets, photos.map(({ id }) => id)],
  async run(options) {
    const contents = sheets.files.map(async ({ id, name }) => [
      name,
      await base64((await shelf.get(id))?.file ?? new Blob()),
    ]);
    const names = (sheets.zipped?.length ? sheets.zipped : photos).flatMap(({ name, dropped }) => [name, dropped]);
    const attached = { photos: [...new Set(names)].slice(0, 2 * limits.album), files: await Promise.all(contents) };
    /** @type {Reply<{rows: Omit<Row, "id">[], faults: string[]}>} */
    const { answer, error = "" } = await ask({ question: "album captions" }, { ...options, attached });
    options.signal.throwIfAborted();
    const { rows = [], faults = [`“${sheets.files[0].name}” could not be read. ${error}`] } = answer ?? {};
    const models = album.models();
    await album.prune((before) => {
      const left = before.sheets.filter(({ id }) => id !== sheets.id);
      if (left.length === before.sheets.length) return {}; // Another tab has read them.
      const after = { ...before, sheets: left, faults: [...new Set([...before.faults, ...faults])] };
      return withItsDrafter(takeRows(after, sheets, rows), rows, models);
    });
  },
});

/** @template {{text: string}} T @param {T[]} all */
const byText = (all) => Object.fromEntries(all.map((item) => [item.text, item]));

/** The most urgent first. @returns {Generator<Job>} */
function* jobs() {
  const [{ tab, album: current }, beam] = [state, album.beam()];
  const present = current.photos.filter(({ absent }) => !absent);
  // Captions go by their photo's hash, so they wait until every photo has one.
  if (current.sheets.length) yield* present.filter(({ hash }) => !hash).map(sending);
  const absent = current.photos.flatMap(({ id, absent }) => (absent ? id : []));
  for (const sheets of current.sheets)
    if (!sheets.zipped?.some(({ id }) => absent.includes(id))) yield reading(present, sheets);
  for (const entry of present) {
    const { id, hash: photo } = entry;
    if (!photo) yield sending(entry);
    for (const [at, model] of album.models().entries()) {
      // New photos go on behind other tabs. Old ones are captioned again only in sight.
      if (!photo || album.drafts(entry)[at] || (entry.drafts[model] && tab !== "album")) continue;
      const asked = { question: "album draft", photo, model, beam, album: at ? undefined : current.id };
      yield asking(model, asked, (/** @type {Draft} */ draft, by) =>
        album.update(id, (before) => ({
          ...withDraft(before, model, draft),
          drafts: { ...before.drafts, [model]: { ...draft, beam, by } },
        })),
      );
    }
  }
  if (tab !== "album") return;
  const captioned = present.map((entry) => ({
    ...entry,
    texts: album.drafts(entry).flatMap((draft) => draft?.caption ?? []),
  }));
  for (const { id, texts, references, ciders } of captioned) {
    if (!references?.length || texts.every((text) => ciders?.[text])) continue;
    yield asking("scores", { question: "album scores", texts, references }, (/** @type {{all: Cider[]}} */ { all }) =>
      album.update(id, () => ({ ciders: byText(all) })),
    );
  }
  for (const { id, hash: photo, texts, verdicts } of captioned) {
    if (!setup.judge || !photo || texts.every((text) => verdicts?.[text])) continue;
    const asked = { question: "album verdicts", photo, model: setup.judge, album: current.id, texts };
    yield asking("judge", asked, (/** @type {{all: Verdict[]}} */ { all }) =>
      album.update(id, () => ({ verdicts: byText(all) })),
    );
  }
}

function nextJob() {
  for (const job of jobs()) if (!halted.has(job.kind)) return job;
}

/** @param {(note: string) => void} report */
export function work(report) {
  /** @type {{key: string, stop: AbortController} | null} */
  let running = null;
  watch(() => {
    const job = nextJob();
    const key = JSON.stringify(job?.key ?? null);
    if (key === running?.key) return;
    running?.stop.abort();
    running = { key, stop: new AbortController() };
    report("");
    const { stop } = running;
    job?.run({ signal: stop.signal, report }).then(
      (error) => {
        if (error) halted.set(job.kind, error);
        if (running?.stop !== stop) return; // Its answer changed the album, which began the next job.
        running = null;
        set({ album: state.album });
      },
      (error) => stop.signal.aborted || reportError(error),
    );
  });
}
