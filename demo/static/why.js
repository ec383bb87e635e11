// Why this word.

let found = null;
let heads = [];
const oneCell = () => found.caption.outlines?.[0]?.length === 1;
const stage = new Stage(part("stage"), showWord);
const view = new View("why", async () => {
  const answer = await view.ask("inside");
  if (!answer) return;
  found = answer;
  for (const name of ["heads", "mesh", "memory", "locality"]) part(`${name}-card`).hidden = !found[name];
  part("lacking").textContent = found.heads ? "" : "Only a Transformer, such as m2 or lstnet, has layers and heads to show.";
  heads = thumbnails("heads", (found.heads?.[0] ?? []).map((layer, row) => layer.map((_, column) => `Layer ${row + 1}, head ${column + 1}`)));
  stage.show(view.photo, found.caption);

  const entropy = oneCell() ? "Hard attention reads one cell, so its entropy is always 0." : "Low entropy is a sharp look, and high entropy a broad one.";
  part("along-card").hidden = !found.along.length;
  part("along-note").textContent = `${found.caption.gates ? "The gate rises where the model leans on the photo." : ""} ${entropy}`.trim();
  plots(part("along"), found.along);
  if (found.mesh) plot(part("mesh"), found.mesh);
  for (const name of ["memory", "locality"]) showLayers(name, found[name] ?? []);
});

// A grid of small pictures with these titles, row by row.
function thumbnails(name, titles) {
  const cells = titles.flat().map((title) => make("figure", "player", make("figcaption", "", title)));
  part(name).replaceChildren(...cells);
  part(name).style.setProperty("--columns", titles[0]?.length ?? 1);
  return cells.map((cell) => new Picture(cell, 420));
}

// These maps are nearly flat, so each is stretched from its least to its most, which its title gives.
function showLayers(name, maps) {
  const ranges = maps.map((map) => [Math.min(...map.flat()), Math.max(...map.flat())]);
  const titles = ranges.map(([least, most], at) => `Encoder layer ${at + 1}: ${percent(least)} to ${percent(most)}`);
  thumbnails(name, [titles]).forEach((picture, at) => {
    picture.paint(view.photo, titles[at], maps[at].map((row) => row.map((value) => value - ranges[at][0])), { style: "heat" });
  });
}

function showWord(index) {
  const { words, probabilities } = found.caption;
  const rivals = found.rivals[index].some(([word]) => word === words[index]) ? found.rivals[index] : [...found.rivals[index], [words[index], probabilities[index]]];
  part("rivals-title").textContent = index ? `After “${index > 4 ? "… " : ""}${words.slice(Math.max(0, index - 4), index).join(" ")}”` : "The first word";
  part("rivals").replaceChildren(...rivals.map(([word, chance]) => {
    const row = bar(word, chance, percent(chance));
    row.classList.toggle("chosen", word === words[index]);
    return row;
  }));
  found.heads?.[index].flat().forEach((map, at) => heads[at].paint(view.photo, `One head's attention for “${words[index]}”`, map));
}

// Light each word by its attention on one cell, relative to the word that looked there most.
let cell = null;
function pointAt(next) {
  const maps = found?.caption.attention;
  if (!maps) return;
  cell = next;
  const weights = maps.map((map) => (cell ? map[cell[0]][cell[1]] : 0));
  const most = Math.max(...weights, 1e-9);
  stage.words.line.classList.toggle("pointed", Boolean(cell));
  stage.words.buttons.forEach((node, at) => node.style.setProperty("--lit", (weights[at] / most) ** 2));
  if (!cell) return stage.words.pick(stage.words.index);
  const [rows, columns] = [maps[0].length, maps[0][0].length];
  const box = [cell[1] / columns, cell[0] / rows, (cell[1] + 1) / columns, (cell[0] + 1) / rows, 1];
  const label = most > 1e-9 ? `“${found.caption.words[weights.indexOf(most)]}” looked here most` : "No word looked here";
  // Hard attention reads so few cells that they are marked, or else they would be hard to find.
  const read = oneCell() ? found.caption.outlines.map(([own]) => [...own.slice(0, 4), 0.45]) : [];
  stage.picture.paint(view.photo, label, null, { boxes: [...read, box], style: "clear" });
}

const canvas = stage.picture.canvas;
canvas.tabIndex = 0;
for (const kind of ["pointermove", "pointerdown"]) {
  canvas.addEventListener(kind, (event) => {
    const map = found?.caption.attention?.[0];
    if (!map) return;
    const [x, y] = stage.picture.place(event);
    const next = [Math.floor(y * map.length), Math.floor(x * map[0].length)];
    if (String(next) !== String(cell)) pointAt(next);
  });
}
canvas.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && pointAt(null));
canvas.addEventListener("blur", () => pointAt(null));
stage.words.line.addEventListener("click", () => cell && pointAt(null));
canvas.addEventListener("keydown", (event) => {
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const map = found?.caption.attention?.[0];
  if (!move || !map) return;
  event.preventDefault();
  pointAt([map.length, map[0].length].map((size, axis) => (cell ? Math.min(size - 1, Math.max(0, cell[axis] + move[axis])) : size >> 1)));
});
