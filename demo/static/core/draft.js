// A large model's words as they are written, beside the photo, with a button that stops it there.

import { button, h } from "./dom.js";
import { set, state } from "./store.js";
import { previewOf } from "./transport.js";

export class Draft {
  /** @type {Writing | null} */
  #latest = null;
  #hash = "";
  #photo = h("img", { alt: "The photo" });
  #text = h("p", { className: "draft-text", tabIndex: 0, "data-part": "draft" });
  #stop = button("Stop", () => {
    if (!this.#latest) return;
    this.#stop.disabled = true;
    set({ stopped: { ...state.stopped, [this.#latest.id]: this.#latest.text } });
  });
  root = h("div", { className: "draft", hidden: true }, this.#photo, h("div", "", this.#stop, this.#text));

  /** It then stays until its maps come. */
  get isStopped() {
    return Boolean(this.#latest && state.stopped[this.#latest.id]);
  }

  /** @param {Writing} draft @param {string} hash the photo's */
  show(draft, hash) {
    const text = this.#text;
    const isAtEnd = text.scrollHeight - text.scrollTop - text.clientHeight < 40;
    [this.#latest, this.root.hidden, this.#stop.disabled, text.textContent] = [draft, false, false, draft.text];
    if (isAtEnd) text.scrollTop = text.scrollHeight;
    if (hash !== this.#hash) previewOf(hash).then((src) => Object.assign(this.#photo, { src }));
    this.#hash = hash;
  }

  hide() {
    [this.#latest, this.root.hidden, this.#text.textContent] = [null, true, ""];
  }
}
