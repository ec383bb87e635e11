// The page's one state. album-records.js keeps the album for all tabs, and history.js the rest for this one.

import { forget, record, restore } from "./history.js";
import { DEFAULTS, FOR_ONE_PHOTO, toLink } from "./link.js";
import { modelOf, setup, whenRefreshed } from "./setup.js";

/** @typedef {(state: State, typing: boolean) => void} Listener */
const ONE_STEP_MS = 1500; // Changes of one input that follow closer than this are one step for Back.
const [LONG_TEXT, STRIDE] = [40, 10]; // words
/** @type {Listener[]} */
const listeners = [];
let latest = { keys: "", at: 0 };

/** The server may have come back with other models. @param {Omit<State, "album">} view */
const offered = (view) =>
  Object.fromEntries(
    /** @type {const} */ (["left", "right", "model"]).map((key) => [key, modelOf(view[key])?.name ?? DEFAULTS[key]]),
  );

/** @param {Album} album @returns {State} */
function restored(album) {
  const { view, complaints } = restore();
  return { ...view, ...offered(view), complaint: complaints.join(" "), album };
}

export let state = restored({
  id: "",
  models: null,
  beam: null,
  photos: [],
  sheets: [],
  waiting: [],
  sources: [],
  faults: [],
});

/** It is called now, and after every change. @param {Listener} listener */
export function watch(listener) {
  listeners.push(listener);
  listener(state, false);
}

/** `typing` lets views wait for a pause. @param {Partial<State>} changes */
export function set(changes, typing = false) {
  const before = state;
  /** @param {(keyof State)[]} keys */
  const changed = (...keys) => keys.some((key) => key in changes && changes[key] !== before[key]);
  state = {
    ...before,
    ...("photo" in changes && { awaited: "", complaint: "" }),
    ...("word" in changes && { lookup: "", ...(changed("word") && { rival: "" }) }),
    ...(changed("photo") && FOR_ONE_PHOTO),
    ...(changed("model") && { penalty: null, head: null, off: "", lookup: "" }),
    ...(changed("model", "beam", "prompt", "options") && { word: null, rival: "", chosen: null }),
    ...(changed("beam", "prompt", "options") && { stopped: {} }),
    ...changes,
  };
  const keys = Object.keys(changes).join();
  const moved = changed("photo") || toLink({ ...state, word: null }) !== toLink({ ...before, word: null });
  const goesOn = keys === latest.keys && Date.now() - latest.at < ONE_STEP_MS && (typing || keys === "beam");
  if (moved) latest = { keys, at: Date.now() };
  if (keys !== "album") record(state, moved && !goesOn);
  tell(typing);
}

/** The names of the models that the open tab is about. @param {State} now */
export const onScreen = (now) =>
  ({ compare: [now.left, now.right], learn: [now.model], why: [now.model], steer: [now.model] })[now.tab] ?? [];

/** An answer to a prompt may be long, and then a wide beam is slow, and favours one that stops early. @param {State} now */
export const beamOf = (now) =>
  now.beam ?? (now.prompt.trim() && onScreen(now).some((name) => modelOf(name)?.prompt) ? 1 : setup.beam);

/** The word that the visitor picked, or else the caption's first noun. @param {Caption} caption */
export const markedWord = (caption) => Math.min(state.word ?? caption.noun, caption.words.length - 1);

/** Of a long text, the first word around a marked one and the one after the last. It moves in strides. @param {Caption} caption */
export function windowOf(caption, word = markedWord(caption)) {
  if (caption.words.length <= LONG_TEXT) return undefined;
  const first = STRIDE * Math.max(0, Math.round(word / STRIDE) - 1);
  return [first, Math.min(first + 2 * STRIDE, caption.words.length)];
}

export function reset() {
  forget();
  state = { ...DEFAULTS, album: state.album };
  record(state, false);
  tell();
}

function tell(typing = false) {
  for (const listener of listeners) listener(state, typing);
}

record(state, false);
addEventListener("popstate", () => {
  state = restored(state.album);
  record(state, false);
  tell();
});
whenRefreshed(() => set(offered(state)));
