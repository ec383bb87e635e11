// What the models on screen need beside a photo: a prompt, any options from a link, and a word on what their maps are.

import { button, fill, h, part } from "../core/dom.js";
import { modelOf } from "../core/setup.js";
import { onScreen, set, watch } from "../core/store.js";
import { checkbox, textField } from "./controls.js";

export function promptBar() {
  const [field, explained] = [textField("prompt", "Prompt", ""), h("p", "note")];
  const input = /** @type {HTMLInputElement} */ (field.querySelector("input"));
  const about = h("details", "note", h("summary", "", "What the map shows"), explained);
  const maps = h("div", "map-choice", checkbox("raw", "Raw attention"), about);
  const finish = button("Let it finish", () => set({ stopped: {} }));
  const root = h("div", { className: "prompt", "data-part": "prompt-bar" }, field, finish, maps);
  watch((now) => {
    const models = onScreen(now).flatMap((name) => modelOf(name) ?? []);
    const [asked, mapped] = [models.find(({ prompt }) => prompt), models.find(({ mapNote }) => mapNote)];
    [root.hidden, field.hidden, finish.hidden] = [!mapped, !asked, !Object.keys(now.stopped).length];
    input.placeholder = asked?.prompt ?? "";
    fill(explained, mapped && `For ${mapped.name}: ${mapped.mapNote}`);
  });
  return root;
}

/** @param {Record<string, string>} options */
export const optionsText = (options) =>
  Object.entries(options)
    .map(([name, text]) => `${name.replaceAll("_", " ")} ${text}`)
    .join(", ");

/** They shape every caption but the album's, so they stay in sight. */
export function optionsLine() {
  const text = h("span", "note");
  const root = part(
    "options",
    "controls",
    text,
    button("Leave them out", () => set({ options: {} }), "link"),
  );
  watch((now) => {
    root.hidden = !Object.keys(now.options).length || !onScreen(now).length;
    fill(text, `Options from the link: ${optionsText(now.options)}.`);
  });
  return root;
}
