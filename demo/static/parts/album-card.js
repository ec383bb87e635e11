// One photo of the album: both models' captions, its references, and the caption that is kept.

import * as album from "../core/album.js";
import { button, fill, h } from "../core/dom.js";
import { limits } from "../core/setup.js";
import { set, state } from "../core/store.js";
import { previewOf } from "../core/transport.js";
import { withDoubts } from "./doubts.js";

/** @param {AlbumPhoto} entry @param {string} model */
function modelLine({ drafts, verdicts, ciders }, model) {
  if (!drafts[model]) return h("p", "said", h("em", "", model), "…");
  const { caption: text, beam } = drafts[model];
  const score = ciders?.[text] && ` · CIDEr ${ciders[text].cider.toFixed(0)}`;
  return h(
    "p",
    beam === state.beam ? "said" : "said outdated",
    h("em", "", beam === state.beam ? model : `Outdated: ${model}, beam width ${beam}`, score),
    h("span", "sentence", ...withDoubts(verdicts?.[text] ?? { text, doubted: [] })),
  );
}

export class AlbumCard {
  #entry;
  #drawn = "";
  #badge = h("span", "badge");
  #lines = h("div");
  #status = h("em");
  #field = h("textarea", { rows: 2, maxLength: limits.text });
  #undo = button("Undo", () => this.#undoOrRedo(), "link");

  /** @param {AlbumPhoto} entry */
  constructor(entry) {
    this.#entry = entry;
    const { name, hash = "" } = entry;
    const image = h("img", { alt: `Open ${name} in Compare`, loading: "lazy" });
    previewOf(hash).then((src = "") => Object.assign(image, { src }));
    const open = () => {
      const [right, left] = album.models();
      set({ tab: "compare", photo: hash, photoName: name.replace(/(.)\.\w+$/, "$1"), left, right, model: right });
      scrollTo(0, 0);
    };
    const remove = Object.assign(
      button("Remove", () => this.#remove(), "link"),
      { ariaLabel: `Remove ${name}` },
    );
    Object.assign(this.#field, {
      ariaLabel: `Caption of ${name}`,
      oninput: () => this.#edit(this.#field.value),
      onblur: () => this.#entry.edit?.trim() === "" && setTimeout(() => this.#edit(undefined)),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#key(event),
    });
    const foot = h("div", "foot", h("small", { title: name }, name), this.#undo, remove);
    const words = h("figcaption", "", this.#lines, this.#status, this.#field, foot);
    this.root = h("figure", "", button(image, open, "opener"), this.#badge, words);
  }

  /** @param {AlbumPhoto} entry @param {string} badge */
  show(entry, badge) {
    this.#entry = entry;
    const models = album.models();
    const drawn = JSON.stringify([entry, badge, models, state.beam]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    const references = (entry.references ?? []).map((text) => h("li", "", text));
    fill(
      this.#lines,
      ...[...new Set(models.toReversed())].map((model) => modelLine(entry, model)),
      references.length > 0 && h("div", "said", h("em", "", "References"), h("ul", "", ...references)),
    );
    const { model, caption } = album.kept(entry);
    fill(this.#badge, badge);
    fill(this.#status, model ? `To keep: ${model}'s draft` : "To keep: edited");
    this.root.classList.toggle("edited", !model);
    Object.assign(this.#undo, { hidden: Boolean(model && !entry.undone), textContent: model ? "Redo" : "Undo" });
    if (this.#field.value !== (entry.edit ?? caption)) this.#field.value = entry.edit ?? caption;
  }

  /** @param {string | undefined} text */
  #edit(text) {
    album.update(this.#entry.id, () => ({ edit: text }));
  }

  #undoOrRedo() {
    album.update(this.#entry.id, ({ edit, undone }) =>
      edit?.trim() ? { edit: undefined, undone: edit } : { edit: undone },
    );
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    const field =
      this.root[event.shiftKey ? "previousElementSibling" : "nextElementSibling"]?.querySelector("textarea");
    field?.focus();
    field?.setSelectionRange(field.value.length, field.value.length);
  }

  #remove() {
    const { id, name, edit } = this.#entry;
    if (edit && !confirm(`Remove “${name}” and its edited caption?`)) return;
    const neighbour = this.root.nextElementSibling ?? this.root.previousElementSibling;
    neighbour?.querySelector("button")?.focus();
    album.remove((own) => own.id === id);
  }
}
