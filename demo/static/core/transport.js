// Every request of the page. It is tried until it is answered or no longer wanted; demo/routes.py is the other end.

import { h, sleep } from "./dom.js";
import { address, exampleOf, limits, modelOf, refreshSetup } from "./setup.js";
import * as shelf from "./shelf.js";

/** @typedef {{signal?: AbortSignal, report?: (note: string, share?: number | null, draft?: Writing) => void}} Options */
const [RETRY_MS, SILENCE_MS, MOST_RESENDS] = [700, 20_000, 4];
const VISITOR = Math.random().toString(36).slice(2); // The server's queues take visitors in turn.
const GONE = "Neither this browser nor the server has that photo any more. Please choose it again.";

/** Cutting a text can leave half of an emoji, which the server would not repeat as it is. @param {unknown} value */
export const json = (value) =>
  JSON.stringify(value, (_, part) => (typeof part === "string" ? part.replace(/\p{Cs}/gu, "?") : part));

export const offline = h(
  "p",
  { className: "offline", role: "status", hidden: true },
  "The server is out of reach. Nothing is lost, and the page keeps trying.",
);

/** @template T @param {() => Promise<T>} attempt @param {AbortSignal} [signal] @returns {Promise<T>} */
export async function persist(attempt, signal) {
  for (;;) {
    try {
      const result = await attempt();
      offline.hidden = true;
      return result;
    } catch {
      if (signal?.aborted) offline.hidden = true;
      signal?.throwIfAborted();
      offline.hidden = false;
      await sleep(RETRY_MS);
    }
  }
}

/** The last line of the response. @param {URL} url @param {Blob | string} body @param {Options} options @returns {Promise<Reply<unknown>>} */
async function exchange(url, body, { signal, report }) {
  const silence = new AbortController();
  let timer = 0;
  const listen = () => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), SILENCE_MS);
  };
  // The server speaks several times a second, so silence is a dead connection. A large body may take its time to go up.
  if (typeof body === "string" && body.length < 100_000) listen();
  try {
    const response = await fetch(url, {
      method: "POST",
      body,
      headers: { "X-Visitor": VISITOR },
      signal: AbortSignal.any([silence.signal, signal ?? silence.signal]),
    });
    if (response.status === 413) return { error: "That is more than the server takes at once." };
    if (!response.ok || !response.body) throw new Error(response.statusText);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      listen();
      const { done, value } = await reader.read();
      if (done) throw new Error("The answer broke off.");
      const lines = value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines.map((text) => JSON.parse(text))) {
        if (!("progress" in line)) return line;
        offline.hidden = true;
        report?.("", line.progress, line.draft);
      }
    }
  } finally {
    clearTimeout(timer);
  }
}

/** @param {URL} url @param {Blob | string} body @param {Options} options */
async function send(url, body, options) {
  for (;;) {
    const reply = await persist(() => exchange(url, body, options), options.signal);
    if (!reply.later) return reply;
    options.report?.(reply.later);
    await sleep(100 + 400 * Math.random());
  }
}

/**
 * Give the server a photo, and keep it for when the server loses it.
 * @param {Blob} original @param {string} name @param {Options} [options] @returns {Promise<Reply<string>>} its hash
 */
export async function sendPhoto(original, name, options = {}) {
  if (original.size > limits.photoBytes)
    return { error: `“${name}” is over the size limit of ${limits.photoBytes / 1e6} MB.` };
  const bytes = await original.arrayBuffer().catch(() => null);
  if (!bytes) return { error: `“${name}” cannot be read. It may be a folder, or have been moved.` };
  const file = new Blob([bytes]);
  const reply = await send(address(`photo?${new URLSearchParams({ name })}`), file, options);
  const { answer, error } = /** @type {Reply<{hash: string, preview: string}>} */ (reply);
  if (!answer) return { error };
  await shelf.put(answer.hash, { file, name, preview: answer.preview });
  return { answer: answer.hash };
}

/**
 * It rejects only when `signal` aborts. `attached` are arguments too large to be repeated in the reply.
 * @template T @param {Asked} asked @param {Options & {attached?: object}} [options] @returns {Promise<Reply<T>>}
 */
export async function ask(asked, options = {}) {
  const body = json({ asked, attached: options.attached });
  for (let round = 0; round <= MOST_RESENDS; round++) {
    const reply = /** @type {Reply<T>} */ (await send(address("ask"), body, options));
    // A restart may have put another model under this name.
    if (asked.model && "by" in reply && reply.by !== (modelOf(asked.model)?.id ?? null)) await refreshSetup();
    if (!reply.missing) return reply;
    for (const hash of reply.missing) {
      const kept = await shelf.get(hash);
      options.report?.("Sending the photo again");
      const { error } = kept ? await sendPhoto(kept.file, kept.name, options) : { error: GONE };
      if (error) return { error };
    }
  }
  return { error: "The server has no room for these photos now. Please try again later." };
}

/** @param {string} hash */
export const previewOf = async (hash) =>
  exampleOf(hash) ? address(`example/${hash}`).href : (await shelf.get(hash))?.preview;

/** @type {{hash: string, image: Promise<HTMLImageElement>} | null} */
let latest = null;

/** The photo as the models saw it, upright. @param {string} hash */
export function imageOf(hash) {
  const load = async () => {
    const src = await previewOf(hash);
    if (!src) {
      latest = null;
      throw new Error(GONE);
    }
    return persist(async () => {
      const image = h("img", { src });
      await new Promise((onload, onerror) => Object.assign(image, { onload, onerror }));
      return image;
    });
  };
  if (latest?.hash !== hash) latest = { hash, image: load() };
  return latest.image;
}
