// What the server offers. Every other module may count on it being here.

import { unsaved } from "./database.js";
import { sleep } from "./dom.js";

const LOOK_MS = 4000;

/** @param {string} route under /page */
export const address = (route) => new URL(`../../${route}`, import.meta.url);

/** @returns {Promise<Setup>} */
async function fetchSetup() {
  const response = await fetch(address("setup")).catch(() => null);
  return response?.ok ? response.json() : sleep(1000).then(fetchSetup);
}

export const setup = await fetchSetup();

/** @type {(() => void)[]} */
const listeners = [];
/** @param {() => void} listener */
export const whenRefreshed = (listener) => listeners.push(listener);

const first = structuredClone(setup);
/** Further models, such as the real pair, can join a page that is open. Any other change needs it built anew. */
function isOutgrown() {
  const rest = (/** @type {Setup} */ version) =>
    JSON.stringify([version.examples, version.best, version.judge, version.limits]);
  const lasting = first.models.filter(({ replaceable }) => !replaceable);
  return rest(first) !== rest(setup) || lasting.some(({ name, id }) => modelOf(name)?.id !== id);
}

/** Whether the server now offers other models. */
export async function refreshSetup() {
  const fresh = await fetchSetup();
  const hasChanged = JSON.stringify(fresh) !== JSON.stringify(setup);
  if (hasChanged) {
    Object.assign(setup, fresh);
    for (const listener of listeners) listener();
  }
  if (isOutgrown() && !unsaved.size) location.reload();
  return hasChanged;
}

/** A page that asks nothing would never learn of a restart. */
export async function followServer() {
  for (;;) {
    await sleep(LOOK_MS);
    if (!document.hidden) await refreshSetup().catch(() => null);
  }
}

export const { limits } = setup;
export const TABS = { compare: "Compare", learn: "Learn", why: "Why", steer: "Steer", album: "Album" };
export const SIDES = /** @type {const} */ (["left", "right"]);
export const STEPS = {
  seeing: "Seeing",
  looking: "Looking",
  choosing: "Choosing",
  searching: "Searching",
  learning: "Learning",
  decade: "A decade",
};
export const QUESTIONS = {
  where: "Where did it look?",
  else: "What else might it have said?",
  cause: "What made it say that?",
};
/** @param {string} hash */
export const exampleOf = (hash) => setup.examples.find((example) => example.hash === hash);
/** @param {string} name */
export const modelOf = (name) => setup.models.find((model) => model.name === name);
