// The page's top: its name, the tabs, Share and About.

import * as album from "../core/album.js";
import { button, fill, h, note } from "../core/dom.js";
import { toLink } from "../core/link.js";
import { exampleOf, limits, setup, TABS } from "../core/setup.js";
import * as shelf from "../core/shelf.js";
import { reset, set, state, watch } from "../core/store.js";
import { popup } from "./popup.js";

const SAID_MS = 4000;

function tabList() {
  const buttons = Object.entries(TABS).map(([tab, title]) => {
    /** @param {MouseEvent} event */
    const onclick = ({ detail }) => {
      set({ tab });
      if (detail) document.getElementById(tab)?.focus({ preventScroll: true }); // After a click, the arrow keys are the panel's.
    };
    const node = h("button", { type: "button", role: "tab", id: `${tab}-tab`, "aria-controls": tab, onclick }, title);
    watch((now) => {
      [node.ariaSelected, node.tabIndex] = [String(now.tab === tab), now.tab === tab ? 0 : -1];
    });
    return node;
  });
  const list = h("div", { role: "tablist" }, ...buttons);
  list.onkeydown = (event) => {
    const step = { ArrowLeft: buttons.length - 1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const next = buttons[(Object.keys(TABS).indexOf(state.tab) + step) % buttons.length];
    next.click();
    next.focus();
  };
  return list;
}

function share() {
  const said = h("p", { role: "status" });
  const address = h("input", { type: "text", readOnly: true, "aria-label": "This view's link" });
  const { root, opener } = popup("Share", "quiet", said, address);
  opener.addEventListener("click", async () => {
    if (opener.ariaExpanded !== "true") return;
    const [link, example] = [new URL(location.pathname + toLink(state), location.href), exampleOf(state.photo)];
    if (example) link.searchParams.set("photo", example.name); // Even the first, since the examples' order may change.
    address.value = link.href;
    const photo = !example && " Your photo is not in it, so others will see an example.";
    try {
      await navigator.clipboard.writeText(address.value);
      fill(said, "The link is copied.", photo);
    } catch {
      fill(said, "The browser did not let the page copy the link, so please copy it here.", photo);
      address.select();
    }
  });
  return root;
}

/** This view's address, with one more parameter. @param {string} title @param {string} key @param {string} value */
function linkWith(title, key, value) {
  const link = h("a", "link", title);
  watch((now) => {
    const query = new URLSearchParams(toLink(now));
    query.set(key, value);
    link.href = `?${query}`;
  });
  return link;
}

/** @param {() => void} relist */
function about(relist) {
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
    setTimeout(() => fill(done), SAID_MS);
  };
  const done = h("b", { role: "status" });
  const credits = setup.examples
    .filter(({ credit }) => credit)
    .map(({ title, credit }) => h("li", "", `${title}: ${credit}`));
  const { root } = popup(
    "About",
    "quiet",
    h(
      "p",
      "",
      "Two models describe a photo, and you see where each one looks. Captions can be wrong or biased: these models often guess a person's gender, for one.",
    ),
    note(
      "This browser keeps your latest photos, your album and what you typed or painted, so that a reload loses nothing. ",
      `The server deletes a photo ${limits.uploadMinutes} minutes after its last use. `,
      button("Forget what this browser keeps", forget, "link"),
      done,
    ),
    credits.length > 0 && h("details", "note", h("summary", "", "Example photo credits"), h("ul", "", ...credits)),
    h(
      "p",
      "controls",
      linkWith("Light", "__theme", "light"),
      linkWith("Dark", "__theme", "dark"),
      linkWith("The API", "view", "gradio"),
    ),
  );
  return root;
}

/** @param {() => void} relist It lists the visitor's photos anew. */
export const header = (relist) => h("header", "", h("h1", "", "Captioner"), tabList(), share(), about(relist));
