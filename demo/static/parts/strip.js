// A caption as a row of words, of which one is marked. It is one tab stop, and the arrow keys move inside it.

import { among, asWritten, bar, button, cutOff, fill, h, percent } from "../core/dom.js";
import { state, windowOf } from "../core/store.js";

/** The name from the lexicon that a word is, or is part of. @param {Caption} caption @param {number} at */
export const nameAt = ({ words, named }, at) =>
  named.find(({ position, word }) => {
    const soFar = words.slice(position, at + 1).join(" ");
    return at === position || (at > position && soFar.split(" ").length <= word.split(" ").length);
  });

/** The mark behind a caption that did not end by itself. @param {Caption} caption */
export const ending = (caption) =>
  caption.cut_off && Object.values(state.stopped).includes(caption.caption)
    ? h("span", "note cut", " … stopped")
    : cutOff(caption.cut_off);

export class Strip {
  root = h("p", { className: "strip", role: "toolbar" });
  /** @type {HTMLButtonElement[]} */
  buttons = [];

  /** @param {(word: number) => void} onPick @param {(word: number | null) => void} [onHover] */
  constructor(onPick, onHover) {
    this.onPick = onPick;
    this.onHover = onHover;
    this.root.onpointerleave = () => onHover?.(null);
    this.root.onkeydown = (event) => {
      const at = this.buttons.indexOf(/** @type {HTMLButtonElement} */ (event.target));
      const target = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: this.buttons.length - 1 }[event.key];
      if (target === undefined) return;
      event.preventDefault();
      this.buttons[target]?.focus();
    };
  }

  /** @param {Caption} caption @param {string} label */
  show(caption, label) {
    this.root.ariaLabel = label;
    this.root.classList.toggle("long", caption.words.length > 24);
    this.root.classList.toggle("paragraphs", Boolean(windowOf(caption)));
    this.buttons = caption.words.map((word, at) => {
      const node = button(word, () => this.onPick(at), "word"); // Safari does not focus a tapped button.
      node.style.setProperty("--probability", String(caption.probabilities[at]));
      node.classList.toggle("named", Boolean(nameAt(caption, at)));
      node.onfocus = () => this.onPick(at);
      node.onpointermove = ({ pointerType }) => pointerType === "mouse" && this.onHover?.(at);
      return node;
    });
    fill(this.root, ...asWritten(caption, this.buttons), ending(caption));
  }

  /** @param {number} word */
  mark(word) {
    this.buttons.forEach((node, at) => {
      node.ariaCurrent = String(at === word);
      node.tabIndex = at === Math.max(word, 0) ? 0 : -1;
    });
    // A long text scrolls by itself, so that the page and the photo stay where they are.
    const [{ root }, node] = [this, this.buttons[word]];
    if (!node || !root.classList.contains("paragraphs")) return;
    const top = node.offsetTop - root.scrollTop;
    if (top < 0 || top + node.offsetHeight > root.clientHeight) root.scrollTop = node.offsetTop - root.clientHeight / 2;
  }

  /** Light each word by its attention on one place, or with no weights put that out. @param {number[] | undefined} weights */
  light(weights) {
    const most = Math.max(...(weights ?? []), 1e-9);
    this.root.classList.toggle("pointed", Boolean(weights));
    for (const [at, node] of this.buttons.entries())
      node.style.setProperty("--lit", String(((weights?.[at] ?? 0) / most) ** 2));
  }

  /** Set off the words that another caption lacks. @param {string[] | undefined} others */
  contrast(others) {
    const isShared = others ? among(others) : () => true;
    for (const node of this.buttons) node.classList.toggle("differs", !isShared(node.textContent));
  }
}

/** The likeliest words at one place, with the one that was written. @param {Rival[]} rivals @param {(rival: string) => void} [onPick] */
export function rivalBars(rivals, onPick) {
  return rivals.map(({ word, chance, special, written }) => {
    const node = bar(word, chance, percent(chance), onPick && !special && !written ? () => onPick(word) : undefined);
    node.classList.toggle("chosen", written);
    return node;
  });
}
