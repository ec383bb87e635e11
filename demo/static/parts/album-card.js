// One photo of the album: both models' captions, its references, and the caption that is kept.

import * as album from "../core/album.js";
import { adopt, discard, hasWords, otherWords, undoOrRedo } from "../core/album-words.js";
import { button, cutOff, fill, h } from "../core/dom.js";
import { limits } from "../core/setup.js";
import { set } from "../core/store.js";
import { previewOf } from "../core/transport.js";
import { withDoubts } from "./doubts.js";
import { withoutEnding } from "./picker.js";

/** @param {AlbumPhoto} entry @param {string} model */
function modelLine({ drafts, verdicts, ciders }, model) {
  if (!drafts[model]) return h("p", "said", h("em", "", model), "…");
  const [{ caption: text, cut_off, beam }, author] = [drafts[model], album.authorOf(model, drafts[model])];
  const score = ciders?.[text] && ` · CIDEr ${ciders[text].cider.toFixed(0)}`;
  return h(
    "p",
    beam === album.beam() ? "said" : "said outdated",
    h("em", "", beam === album.beam() ? author : `Outdated: ${author}, beam width ${beam}`, score),
    h("span", "sentence", ...withDoubts(verdicts?.[text] ?? { text, doubted: [] }), cutOff(cut_off)),
  );
}

/** Texts that a click makes the caption to keep. @param {string} id the photo's @param {string} title @param {string[]} texts */
function choices(id, title, texts, canDiscard = false) {
  /** @param {string} label @param {string} verb @param {typeof adopt} change @param {string} text */
  const action = (label, verb, change, text) =>
    Object.assign(
      button(label, () => album.update(id, (entry) => change(entry, text)), label === verb ? "link" : ""),
      { ariaLabel: `${verb} “${text}”` },
    );
  const items = texts.map((text) =>
    h("li", "", action(text, "Adopt", adopt, text), canDiscard && action("Discard", "Discard", discard, text)),
  );
  return items.length > 0 && h("div", "said", h("em", "", `${title}. A click adopts one`), h("ul", "", ...items));
}

export class AlbumCard {
  #entry;
  #drawn = "";
  #badge = h("span", "badge");
  #lines = h("div");
  #status = h("em");
  #field = h("textarea", { rows: 2, maxLength: limits.references });
  #undo = button("Undo", () => album.update(this.#entry.id, undoOrRedo), "link");
  #accept = button("Accept", () => this.#acceptDraft(), "link");

  /** @param {AlbumPhoto} entry @param {(backward: boolean) => Element | null | undefined} next the card that Enter goes to */
  constructor(entry, next) {
    this.next = next;
    this.#entry = entry;
    const { name, hash = "" } = entry;
    const image = h("img", { alt: `Open ${name} in Compare`, loading: "lazy" });
    previewOf(hash).then((src = "") => Object.assign(image, { src }));
    const open = () => {
      const [right, left] = album.models();
      set({
        tab: "compare",
        photo: hash,
        photoName: withoutEnding(name),
        left,
        right,
        model: right,
        beam: album.beam(),
        prompt: "",
        options: {},
      });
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
    const foot = h("div", "foot", h("small", { title: name }, name), this.#undo, this.#accept, remove);
    const words = h("figcaption", "", this.#lines, this.#status, this.#field, foot);
    this.root = h("figure", "", button(image, open, "opener"), this.#badge, words);
  }

  /** @param {AlbumPhoto} entry @param {string} badge */
  show(entry, badge) {
    this.#entry = entry;
    const models = album.models();
    const drawn = JSON.stringify([entry, badge, models, album.beam(), album.kept(entry)]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    fill(
      this.#lines,
      ...[...new Set(models.toReversed())].map((model) => modelLine(entry, model)),
      choices(entry.id, "References", entry.references ?? []),
      choices(entry.id, "Your other captions", otherWords(entry), true),
    );
    const { model, caption, accepted } = album.kept(entry);
    fill(this.#badge, badge);
    fill(this.#status, model ? `To keep: ${model}'s draft${accepted ? ", accepted" : ""}` : "To keep: edited");
    const isOwn = !model || accepted;
    this.root.classList.toggle("edited", isOwn);
    this.#accept.hidden = isOwn || !caption;
    Object.assign(this.#undo, { hidden: !isOwn && !entry.undone, textContent: isOwn ? "Undo" : "Redo" });
    if (this.#field.value !== (entry.edit ?? caption)) this.#field.value = entry.edit ?? caption;
  }

  /** @param {string | undefined} text */
  #edit(text) {
    album.update(this.#entry.id, () => ({ edit: text }));
  }

  #acceptDraft() {
    const { model, caption } = album.kept(this.#entry);
    if (model && caption) album.update(this.#entry.id, () => ({ held: { model, caption, accepted: true } }));
    if (document.activeElement !== this.#field) this.#undo.focus();
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) this.#acceptDraft();
    const field = this.next(event.shiftKey)?.querySelector("textarea");
    field?.focus();
    field?.setSelectionRange(field.value.length, field.value.length);
  }

  #remove() {
    const { id, name } = this.#entry;
    if (hasWords(this.#entry) && !confirm(`Remove “${name}” and your captions for it?`)) return;
    const neighbour = this.root.nextElementSibling ?? this.root.previousElementSibling;
    neighbour?.querySelector("button")?.focus();
    album.remove((photo) => photo.id === id);
  }
}
