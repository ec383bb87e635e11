// Arcs over a caption, from a word to the earlier words that it follows from.

const SVG = "http://www.w3.org/2000/svg";

export class Arcs {
  #root = document.createElementNS(SVG, "svg");
  #word = 0;
  /** @type {[number, number][]} */
  #sources = [];

  /** @param {import("./strip.js").Strip} strip */
  constructor(strip) {
    this.strip = strip;
    this.#root.classList.add("arcs");
    this.#root.ariaHidden = "true";
    new ResizeObserver(() => this.#draw()).observe(strip.root);
  }

  /** @param {number} word @param {[number, number][]} sources each a word's place, and its strength from 0 to 1 */
  show(word, sources) {
    [this.#word, this.#sources] = [word, sources];
    const places = new Set(sources.map(([place]) => place));
    for (const [at, node] of this.strip.buttons.entries()) node.classList.toggle("source", places.has(at));
    this.#draw();
  }

  #draw() {
    const { buttons, root } = this.strip;
    const top = (/** @type {HTMLElement} */ node) => [node.offsetLeft + node.offsetWidth / 2, node.offsetTop];
    const paths = this.#sources.flatMap(([place, strength]) => {
      const [from, to] = [buttons[place], buttons[this.#word]];
      if (!from || !to) return [];
      const [[x, y], [endX, endY]] = [top(from), top(to)];
      const lift = Math.min(22, 8 + Math.abs(endX - x) / 8);
      const start = y < endY - 4 ? y + from.offsetHeight : y; // From a line above, it leaves the word downward.
      const bend = start === y ? y - lift : (start + endY) / 2 + 4;
      const path = document.createElementNS(SVG, "path");
      path.setAttribute("d", `M ${x} ${start} C ${x} ${bend}, ${endX} ${endY - lift}, ${endX} ${endY}`);
      path.style.strokeWidth = String(1 + 2.5 * strength);
      return path;
    });
    this.#root.replaceChildren(...paths);
    if (this.#root.parentNode !== root) root.append(this.#root);
  }
}
