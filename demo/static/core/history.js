// The tab's views, one for each step of its history. A load, a reload and Back all find theirs here.

import { attempt, newId } from "./database.js";
import { DEFAULTS, fromLink, isLinked, toLink } from "./link.js";
import { TABS } from "./setup.js";

/** @typedef {{step: string, link: string, view: Omit<State, "album">}} Step */
const [KEY, MOST_STEPS] = ["captioner views", 100];
/** Where the browser stores none. @type {Step[]} */
let unstored = [];

/** The latest last. @returns {Step[]} */
const steps = () => attempt(() => JSON.parse(sessionStorage[KEY])) ?? unstored;

/** Choosing a theme, and a Space's reload, make a step of their own. It has the latest view with its address. */
export function restore() {
  const [step, linked] = [history.state?.step, steps().filter(({ link, view }) => isLinked(link) && view.tab in TABS)];
  const saved = step ? linked.find((entry) => entry.step === step) : linked.at(-1);
  return saved ? { view: { ...DEFAULTS, ...saved.view }, complaints: [] } : fromLink(Boolean(step));
}

/** @param {State} state @param {boolean} isStep */
export function record(state, isStep) {
  const [{ album, lookup, ...view }, link] = [state, toLink(state)];
  const step = (!isStep && history.state?.step) || newId();
  unstored = [...steps().filter((entry) => entry.step !== step), { step, link, view: { ...view, lookup: "" } }];
  attempt(() => sessionStorage.setItem(KEY, JSON.stringify(unstored.slice(-MOST_STEPS))));
  attempt(() => history[isStep ? "pushState" : "replaceState"]({ step }, "", location.pathname + link));
  // A Space shows the page in a frame, and takes its address from this message.
  if (parent !== window) parent.postMessage({ queryString: link }, "https://huggingface.co");
}

export function forget() {
  unstored = [];
  for (const storage of /** @type {const} */ (["sessionStorage", "localStorage"]))
    for (const key of attempt(() => Object.keys(window[storage])) ?? [])
      if (key.startsWith("captioner ")) window[storage].removeItem(key);
}
