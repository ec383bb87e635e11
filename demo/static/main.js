// The page. docs/map.md says how its parts fit together.

import * as album from "./core/album.js";
import { button, fill, h, note } from "./core/dom.js";
import { followServer, limits, setup, TABS } from "./core/setup.js";
import * as shelf from "./core/shelf.js";
import { reset, set, state, watch } from "./core/store.js";
import { offline } from "./core/transport.js";
import { slider } from "./parts/controls.js";
import { picker } from "./parts/picker.js";
import { optionsLine, promptBar } from "./parts/prompt.js";
import { albumTab } from "./tabs/album.js";
import { compareTab } from "./tabs/compare.js";
import { resultsTab } from "./tabs/results.js";
import { steerTab } from "./tabs/steer.js";
import { whyTab } from "./tabs/why.js";

const BUILDERS = { compare: compareTab, why: whyTab, steer: steerTab, album: albumTab, results: resultsTab };
const NAMES = /** @type {(keyof typeof TABS)[]} */ (Object.keys(TABS));

function tabs() {
  const buttons = NAMES.map((tab) =>
    h(
      "button",
      { type: "button", role: "tab", id: `${tab}-tab`, "aria-controls": tab, onclick: () => set({ tab }) },
      TABS[tab],
    ),
  );
  const panels = NAMES.map((tab) =>
    h("div", { className: "stack", role: "tabpanel", id: tab, "aria-labelledby": `${tab}-tab` }),
  );
  watch((now) => {
    NAMES.forEach((tab, at) => {
      const open = tab === now.tab;
      [panels[at].hidden, buttons[at].ariaSelected, buttons[at].tabIndex] = [!open, String(open), open ? 0 : -1];
    });
  });
  for (const [at, tab] of NAMES.entries()) fill(panels[at], ...BUILDERS[tab]());
  const list = h("div", { role: "tablist" }, ...buttons);
  list.onkeydown = ({ key }) => {
    const step = { ArrowLeft: NAMES.length - 1, ArrowRight: 1 }[key];
    if (!step) return;
    const next = buttons[(Object.keys(TABS).indexOf(state.tab) + step) % NAMES.length];
    next.click();
    next.focus();
  };
  return { list, panels };
}

/** @param {() => void} relist */
function footer(relist) {
  const forget = async () => {
    if (
      state.album.photos.length + state.album.waiting.length &&
      !confirm(`Forget your photos, the album too?${album.unsavedWords()}`)
    )
      return;
    reset();
    await Promise.all([album.empty(), shelf.clear()]);
    relist();
    fill(done, " Forgotten.");
    setTimeout(() => fill(done), 4000);
  };
  const done = h("b", { role: "status" });
  const credits = setup.examples
    .filter(({ credit }) => credit)
    .map(({ title, credit }) => h("li", "", `${title}: ${credit}`));
  return h(
    "div",
    "small-print",
    note(
      "This browser keeps your latest photos, your album and what you typed or painted, so that a reload loses nothing. ",
      `The server deletes a photo ${limits.uploadMinutes} minutes after its last use. `,
      button("Forget what this browser keeps", forget, "link"),
      done,
    ),
    credits.length > 0 && h("details", "note", h("summary", "", "Example photo credits"), h("ul", "", ...credits)),
  );
}

/** @param {HTMLElement} root */
export function start(root) {
  const { list, panels } = tabs();
  const beam = slider(
    "Beam width",
    { min: 1, max: limits.beam, step: 1 },
    (now) => (now.tab === "album" ? album.beam() : now.beam),
    (width) => (state.tab === "album" ? album.choose({ beam: width }) : set({ beam: width })),
  );
  const [title, chooser] = [/** @type {HTMLElement} */ (beam.firstChild), picker()];
  watch(({ tab }) => fill(title, tab === "album" ? "Album's beam" : "Beam width"));
  Object.assign(beam, { id: "beam", title: "How many captions the search weighs at once" });
  const masthead = h(
    "header",
    "",
    h("h1", "", "Captioner"),
    h("p", "", "Two models describe your photo. Watch where each one looks, word by word."),
  );
  const bar = h("div", "tab-bar", list, beam);
  fill(root, masthead, chooser.root, bar, promptBar(), optionsLine(), ...panels, footer(chooser.relist), offline);
  followServer();
}
