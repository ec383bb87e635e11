// A caption that plays, word by word. It asks the server nothing.

import { button, calm, fill, h, percent } from "../core/dom.js";
import { state } from "../core/store.js";
import { Picture } from "./overlay.js";
import { Strip } from "./strip.js";

const BARE = -1; // the place before the first word, where the photo has no overlay
const [WORD_MS, FADE_MS] = [850, 380];

export class Player {
  picture = new Picture();
  strip = new Strip(
    (word) => this.#stopAt(word),
    (word) => this.#hover(word),
  );
  #readout = h("p", "readout");
  #toggle = button("", () => this.#play(!this.#playing), "toggle");
  #scrub = h("input", {
    type: "range",
    min: 0,
    "aria-label": "Word",
    oninput: () => this.#stopAt(this.#scrub.valueAsNumber - 1),
  });
  #speed = h(
    "select",
    { "aria-label": "Speed" },
    ...[0.5, 1, 2].map((speed) => new Option(`${speed}×`, `${speed}`, false, speed === 1)),
  );
  /** @type {{photo: Photo, caption: Caption} | undefined} */
  #shown;
  #position = BARE;
  /** A word under the mouse is shown in place of `position`, and holds the play. @type {number | null} */
  #hovered = null;
  #playing = !calm.matches;
  #timer = 0;

  /** @param {(word: number) => void} onWord */
  constructor(onWord) {
    this.onWord = onWord;
    const controls = h("div", "player-controls", this.#toggle, this.#scrub, this.#speed);
    this.root = h("div", "player", this.picture.root, this.strip.root, this.#readout, controls);
  }

  /** The marked word, or between two rounds the first noun. */
  get word() {
    const word = this.#hovered ?? this.#position;
    return word === BARE ? (this.#shown?.caption.noun ?? 0) : word;
  }

  /** @param {Photo} photo @param {Caption} caption @param {string} model */
  load(photo, caption, model) {
    if (photo !== this.#shown?.photo) this.#playing = !calm.matches; // On the same photo, a pause holds.
    [this.#shown, this.#position, this.#hovered] = [{ photo, caption }, caption.noun, null];
    this.strip.show(caption, `Caption by ${model}`);
    this.#scrub.max = String(caption.words.length);
    this.render();
  }

  render(fade = FADE_MS / 2) {
    clearTimeout(this.#timer);
    if (!this.#shown || state.tab !== "compare") return;
    const [{ caption }, word] = [this.#shown, this.#hovered ?? this.#position];
    this.picture.showWord({ ...this.#shown, word, style: state.style }, fade);
    this.strip.mark(word);
    this.#scrub.valueAsNumber = word + 1;
    this.#scrub.ariaValueText = caption.words[word] ?? "No overlay";
    this.#toggle.ariaLabel = this.#playing ? "Pause" : "Play";
    const figures =
      word === BARE
        ? []
        : [
            h("b", "", caption.words[word]),
            h("span", "", `probability ${percent(caption.probabilities[word])}`),
            caption.gates && h("span", "", `gate ${caption.gates[word].toFixed(2)}`),
          ];
    fill(this.#readout, ...figures, !caption.attention && h("span", "", "No attention to show"));
    if (word !== BARE) this.onWord(word);
    if (this.#playing && this.#hovered === null)
      this.#timer = setTimeout(() => this.#play(true), WORD_MS / Number(this.#speed.value));
  }

  /** @param {boolean} playing */
  #play(playing) {
    this.#playing = playing;
    if (playing) this.#position = this.#position + 1 < this.strip.buttons.length ? this.#position + 1 : BARE;
    this.render(FADE_MS / Number(this.#speed.value));
  }

  /** @param {number} word */
  #stopAt(word) {
    [this.#position, this.#hovered, this.#playing] = [word, null, false];
    this.render();
  }

  /** @param {number | null} word */
  #hover(word) {
    if (word === this.#hovered) return;
    this.#hovered = word;
    this.render();
  }
}
