// A photo with a caption under it, of which one word is picked. It looks like the player, and does not play.

class Words {
  constructor(host, onPick) {
    this.line = make("p", "player-caption");
    this.line.setAttribute("role", "toolbar");
    this.line.setAttribute("aria-label", "The caption's words");
    this.line.addEventListener("keydown", (event) => {
      const target = { ArrowLeft: this.index - 1, ArrowRight: this.index + 1, Home: 0, End: this.buttons.length - 1 }[event.key];
      if (target === undefined) return;
      event.preventDefault();
      this.buttons[target]?.focus();
    });
    this.onPick = onPick;
    host.append(this.line);
  }

  // It opens on `index`, or else on the first word of more than two letters, which tends to name something.
  show(caption, index) {
    this.buttons = caption.words.map((word, at) => {
      const node = button("player-word", () => this.pick(at), word);
      node.style.setProperty("--probability", caption.probabilities[at]);
      node.addEventListener("focus", () => this.pick(at));
      return node;
    });
    this.line.replaceChildren(...this.buttons.flatMap((node) => [node, " "]));
    if (caption.cut_off) this.line.append(make("span", "player-cut", "… cut off at the length limit"));
    this.pick(Math.min(index ?? Math.max(0, caption.words.findIndex((word) => word.length > 2)), caption.words.length - 1));
  }

  pick(index) {
    this.index = index;
    this.buttons.forEach((node, at) => {
      node.setAttribute("aria-current", String(at === index));
      node.tabIndex = at === index ? 0 : -1;
    });
    this.onPick(index);
  }
}

class Picture extends Overlay {
  constructor(host, side) {
    super(make("canvas"), side);
    this.canvas.setAttribute("role", "img");
    host.append(make("div", "player-stage", this.canvas));
  }

  paint(photo, label, map = null, { style = "spotlight", boxes } = {}) {
    if (photo !== this.photo) this.setPhoto(photo);
    this.canvas.setAttribute("aria-label", label);
    this.show(map, style, matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 150, boxes);
  }

  // Where a pointer event lies, from 0 to 1 across and down.
  place({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(0.999, Math.max(0, share)));
  }
}

class Stage {
  constructor(host, onPick = () => {}) {
    host.classList.add("player");
    this.picture = new Picture(host);
    this.words = new Words(host, (index) => {
      const { words, attention, outlines } = this.caption;
      const label = attention ? `The photo, with the attention for “${words[index]}”` : "The photo";
      this.picture.paint(this.photo, label, attention?.[index], { boxes: outlines?.[index] });
      onPick(index);
    });
    this.note = make("p", "note");
    host.append(this.note);
  }

  show(photo, caption, index) {
    Object.assign(this, { photo, caption });
    this.note.textContent = caption.attention ? "" : "This model has no attention. “Is attention honest?” maps its own caption by other means.";
    this.words.show(caption, index);
  }
}
