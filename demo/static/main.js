// The page. docs/map.md says how its parts fit together.

import { fill, h } from "./core/dom.js";
import { exampleOf, followServer } from "./core/setup.js";
import { watch } from "./core/store.js";
import { offline } from "./core/transport.js";
import { header } from "./parts/header.js";
import { picker } from "./parts/picker.js";
import { optionsLine, promptBar } from "./parts/prompt.js";
import { albumTab } from "./tabs/album.js";
import { compareTab } from "./tabs/compare.js";
import { learnTab } from "./tabs/learn.js";
import { steerTab } from "./tabs/steer.js";
import { whyTab } from "./tabs/why.js";

const BUILDERS = { compare: compareTab, learn: learnTab, why: whyTab, steer: steerTab, album: albumTab };

function panels() {
  return Object.entries(BUILDERS).map(([tab, build]) => {
    const panel = h("div", {
      className: "stack",
      role: "tabpanel",
      id: tab,
      tabIndex: -1,
      "aria-labelledby": `${tab}-tab`,
    });
    watch((now) => {
      panel.hidden = now.tab !== tab;
    });
    return fill(panel, ...build());
  });
}

/** @param {HTMLElement} root */
export function start(root) {
  // A Space passes its visitor's theme on, and shows the page in a frame that must scroll.
  const theme = new URLSearchParams(location.search).get("__theme");
  if (theme === "light" || theme === "dark") document.documentElement.style.colorScheme = theme;
  if (parent !== window) parent.postMessage({ type: "SET_SCROLLING", enabled: true }, "https://huggingface.co");
  const chooser = picker();
  watch(({ photo }) => {
    const example = exampleOf(photo); // Its picture has its room before it comes.
    if (example) root.style.setProperty("--shape", String(example.shape));
  });
  fill(root, header(chooser.relist), chooser.root, promptBar(), optionsLine(), ...panels(), offline);
  followServer();
}
