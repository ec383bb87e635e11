// The album's work: one request at a time, for the first thing that the store's album lacks.

import * as album from "./album.js";
import { setup } from "./setup.js";
import * as shelf from "./shelf.js";
import { isWorker, state, watch } from "./store.js";
import { ask, sendPhoto } from "./transport.js";

/** @typedef {import("./transport.js").Options & {signal: AbortSignal}} Options */
/** `run` gives the message of an error that would strike all jobs of its `kind`. */
/** @typedef {{key: unknown[], kind: string, run: (options: Options) => Promise<string | undefined>}} Job */
/** The kinds of job that failed, and why. They wait for `retry`. @type {Map<string, string>} */
const halted = new Map();

export const haltedBy = () => [
  ...new Set([...album.models(), "scores", "judge"].flatMap((one) => halted.get(one) ?? [])),
];

export function retry() {
  halted.clear();
  album.change({});
}

/** @template T @param {string} kind @param {Asked} asked @param {(answer: T) => void} take @returns {Job} */
const asking = (kind, asked, take) => ({
  kind,
  key: [asked],
  async run(options) {
    const { answer, error } = await ask(asked, options);
    options.signal.throwIfAborted();
    if (answer) take(answer);
    return error;
  },
});

/** @param {AlbumPhoto} entry @returns {Job} */
const sending = ({ id, name, dropped }) => ({
  kind: "photos",
  key: [id],
  async run(options) {
    const own = await shelf.get(id);
    const gone = { answer: undefined, error: `“${name}” is no longer in this browser. Please add it again.` };
    const { answer: hash, error } = own ? await sendPhoto(own.file, name, options) : gone;
    options.signal.throwIfAborted();
    const isTwin = state.album.photos.some((other) => hash && other.hash === hash && other.dropped === dropped);
    if (hash && !isTwin) album.update(id, () => ({ hash }));
    else album.remove((other) => other.id === id);
    if (error) album.complain(error);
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

/** @param {AlbumPhoto[]} photos @param {Sheets} sheets @returns {Job} */
const reading = (photos, sheets) => ({
  kind: "references",
  key: [sheets, photos.map(({ id }) => id)],
  async run(options) {
    const contents = sheets.files.map(async ({ id, name }) => [
      name,
      await base64((await shelf.get(id))?.file ?? new Blob()),
    ]);
    const attached = { photos: photos.map(({ name }) => name), files: Object.fromEntries(await Promise.all(contents)) };
    /** @type {Reply<{all: string[][]}>} */
    const { answer, error = "" } = await ask({ question: "album references" }, { ...options, attached });
    options.signal.throwIfAborted();
    if (answer) return void album.addReferences(sheets.id, answer.all);
    album.removeSheets(({ id }) => id === sheets.id);
    album.complain(error);
  },
});

/** @template {{text: string}} T @param {T[]} all */
const byText = (all) => Object.fromEntries(all.map((one) => [one.text, one]));

/** The most urgent first. @returns {Generator<Job>} */
function* jobs() {
  const { beam, tab, album: own } = state;
  for (const entry of own.photos) {
    const { id, hash: photo } = entry;
    if (!photo) yield sending(entry);
    for (const [at, model] of album.models().entries()) {
      // New photos go on behind other tabs. Old ones are captioned again only in sight.
      if (!photo || album.drafts(entry)[at] || (entry.drafts[model] && tab !== "album")) continue;
      const asked = { question: "album draft", photo, model, beam, album: at ? undefined : own.id };
      yield asking(model, asked, (/** @type {Draft} */ draft) =>
        album.update(id, ({ drafts }) => ({ drafts: { ...drafts, [model]: { ...draft, beam } } })),
      );
    }
  }
  if (tab !== "album") return;
  for (const sheets of own.sheets)
    if (own.photos.some(({ sought }) => !sought?.includes(sheets.id))) yield reading(own.photos, sheets);
  const captioned = own.photos.map((entry) => ({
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
    if (!setup.judge || texts.every((text) => verdicts?.[text])) continue;
    const asked = { question: "album verdicts", photo, model: setup.judge, album: own.id, texts };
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
    const job = isWorker() ? nextJob() : undefined;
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
        album.change({});
      },
      (error) => stop.signal.aborted || reportError(error),
    );
  });
}
