// The state as an address, and back.

import { exampleOf, limits, modelOf, QUESTIONS, STEPS, setup, TABS } from "./setup.js";

const OWN = "your-own";
export const FOR_ONE_PHOTO = {
  word: null,
  prefix: "",
  require: "",
  ban: "",
  paint: "",
  grounding: 0,
  stopped: {},
  sentence: "",
  references: "",
  lookup: "",
  rival: "",
  chosen: null,
  penalty: null,
};

/** @type {Omit<State, "album">} */
export const DEFAULTS = {
  ...FOR_ONE_PHOTO,
  photo: setup.examples[0].hash,
  photoName: setup.examples[0].name,
  awaited: "",
  complaint: "",
  tab: "compare",
  // The real pair can arrive while the page is open.
  get left() {
    return setup.left;
  },
  get right() {
    return setup.right;
  },
  get model() {
    return setup[setup.explained];
  },
  beam: null,
  prompt: "",
  options: {},
  style: "outline",
  speed: 1,
  numbers: false,
  more: "",
  step: "seeing",
  scores: false,
  raw: false,
  head: null,
  off: "",
  ask: "",
  everyone: false,
  use: "focus",
  temperature: 0.8,
  topP: 0.9,
  seed: 0,
  query: "",
  searchBy: "judge",
  filter: "",
  order: "added",
};

/** @param {string} text */
const isText = (text) => text.length <= limits.text;
/** What a link can say beside the photo, each with its test. @type {Record<string, (text: string) => unknown>} */
const LINKED = {
  left: modelOf,
  right: modelOf,
  model: modelOf,
  beam: (text) => /^[1-9]\d*$/.test(text) && Number(text) <= limits.beam,
  tab: (text) => Object.hasOwn(TABS, text),
  ask: (text) => Object.hasOwn(QUESTIONS, text),
  step: (text) => Object.hasOwn(STEPS, text),
  word: (text) => /^\d{1,3}$/.test(text),
  rival: isText,
  off: (text) => /^[1-9]\d{0,2}\.[1-9]\d{0,2}(-[1-9]\d{0,2}\.[1-9]\d{0,2})*$/.test(text),
  prompt: isText,
  prefix: isText,
  require: isText,
  ban: isText,
  use: (text) => ["focus", "hide", "erase"].includes(text),
  paint: (text) => /^\w{1,3}(\.\w{1,3})*$/.test(text),
  grounding: (text) => /^\d(\.\d+)?$/.test(text) && Number(text) <= limits.grounding,
  sentence: isText,
};

const ownKeys = () => ["photo", ...Object.keys(LINKED), ...setup.options];

/** The address's parameters, less the token that admits its holder to a private Space. */
function shareable() {
  const query = new URLSearchParams(location.search);
  query.delete("__sign");
  return query;
}

/** Parameters of others, such as a Space's theme, stay. @param {State} state */
export function toLink(state) {
  const query = shareable();
  for (const key of ownKeys()) query.delete(key);
  if (state.photo !== DEFAULTS.photo) query.set("photo", exampleOf(state.photo)?.name ?? OWN);
  for (const key of /** @type {(keyof typeof DEFAULTS)[]} */ (Object.keys(LINKED))) {
    const usual = key === "model" ? state[setup.explained] : DEFAULTS[key];
    if (state[key] !== usual && (key !== "step" || state.tab === "learn")) query.set(key, String(state[key]));
  }
  for (const [key, text] of Object.entries(state.options)) query.set(key, text);
  return query.size ? `?${query}` : "";
}

/** Whether the address says the same as this link, whatever others have added to either. @param {string} link */
export function isLinked(link) {
  const [ours, present] = [new URLSearchParams(link), shareable()];
  return ownKeys().every((key) => ours.get(key) === present.get(key));
}

/** The view that the address gives, and what could not be followed. @param {boolean} wasHere This tab has shown it. */
export function fromLink(wasHere) {
  const query = new URLSearchParams(location.search);
  const [state, complaints] = [{ ...DEFAULTS }, /** @type {string[]} */ ([])];
  for (const [key, text] of query) {
    const example = key === "photo" && setup.examples.find(({ name }) => name === text);
    if (example) Object.assign(state, { photo: example.hash, photoName: example.name });
    else if (key === "tab" && text === "results") Object.assign(state, { tab: "learn", step: "decade", scores: true });
    else if (key === "photo" && text === OWN) {
      const theirs = "This link was made with someone's own photo, which stays in their browser.";
      complaints.push(wasHere ? "This step's photo has been forgotten." : theirs, "Here is an example.");
    } else if (Object.hasOwn(LINKED, key) && LINKED[key](text)) {
      Object.assign(state, { [key]: ["beam", "word", "grounding"].includes(key) ? Number(text) : text });
    } else if (setup.options.includes(key)) {
      state.options = { ...state.options, [key]: text.slice(0, limits.text) };
    } else if (key === "photo" || Object.hasOwn(LINKED, key)) {
      complaints.push(`This app has no ${key} “${text.slice(0, 60)}”, so that part of the link was left out.`);
    }
  }
  if (state.model !== query.get("model")) state.model = state[setup.explained];
  return { view: state, complaints };
}
