// Steer.

const SIDE = 56; // of the mask, as in demo/limits.py
const BRUSH = 0.08; // its radius, as a share of the photo's longer side
const NOTES = {
  focus: "The decoder reads only the painted places. The encoder saw the whole photo, so they still hint at the rest.",
  hide: "The decoder cannot read the painted places. The encoder saw them, so a hidden thing may still be named.",
  erase: "The painted pixels turn grey before the encoder sees them, so nothing of them is left.",
};
const FIELDS = ["prefix", "require", "ban"];
const mask = new Uint8Array(SIDE * SIDE);
let found = null;
let onEasel = "";

const easel = new Picture(part("easel"));
const after = new Stage(part("after"), showRivals);
const view = new View("steer", (changed) => {
  part("before").classList.add("outdated"); // until an answer comes, which a bad word can prevent
  if (changed.has("photo")) reset();
  else steer();
});

// The photo with the mask over it in one colour.
function painted(colour) {
  const small = Object.assign(make("canvas"), { width: SIDE, height: SIDE });
  const pixels = new ImageData(SIDE, SIDE);
  mask.forEach((on, at) => on && pixels.data.set(colour, 4 * at));
  small.getContext("2d").putImageData(pixels, 0, 0);
  const { naturalWidth: width, naturalHeight: height } = view.photo;
  const large = Object.assign(make("canvas"), { width, height, naturalWidth: width, naturalHeight: height });
  for (const picture of [view.photo, small]) large.getContext("2d").drawImage(picture, 0, 0, width, height);
  return large;
}

function showPaint() {
  const use = part("use").value;
  const pooled = found && !found.after.attention && use !== "erase";
  part("use-note").textContent = `${NOTES[use]}${pooled ? " With no attention, this model averages the places that it may read." : ""}`;
  const wanted = [view.photoKey, use, mask.join("")].join();
  if (!view.photo || (wanted === onEasel && view.photoKey)) return;
  onEasel = wanted;
  easel.paint(painted(use === "focus" ? [252, 211, 77, 130] : [28, 25, 23, 190]), "The photo. Drag to paint on it.");
}

async function steer(index) {
  const [words, use] = [Object.fromEntries(FIELDS.map((name) => [name, part(name).value])), part("use").value];
  showPaint();
  view.errors.delete("objects");
  const answer = await view.ask("steer", { ...words, use, paint: mask.join("") });
  for (const name of ["after", "rivals"]) part(name).classList.toggle("outdated", !answer && Boolean(view.errors.get("steer")));
  if (!answer) return;
  part("before").classList.remove("outdated");
  found = answer;
  const [old, now] = [found.before, found.after.words];
  showPaint();
  part("before").replaceChildren(...old.flatMap((word) => [make(now.includes(word) ? "span" : "del", "", word), " "]));
  const firstNew = now.findIndex((word) => !old.includes(word));
  after.show(use === "erase" ? painted([124, 116, 104, 255]) : view.photo, found.after, index ?? (firstNew < 0 ? undefined : firstNew));
  after.words.buttons.forEach((node, at) => node.classList.toggle("new", !old.includes(now[at])));
}

function showRivals(index) {
  const { words } = found.after;
  part("rivals-title").textContent = `In place of “${words[index]}”, go on from:`;
  const unwanted = ["<end>", "<unk>", ...part("ban").value.toLowerCase().split(",").map((word) => word.trim())];
  const rivals = found.rivals[index].filter(([word]) => word !== words[index] && !unwanted.includes(word));
  part("rivals").replaceChildren(...rivals.map(([word, chance]) => button("chip", () => {
    part("prefix").value = [...words.slice(0, index), word].join(" ");
    steer(index);
  }, word, " ", make("small", "", percent(chance)))));
}

function reset() {
  view.abandon();
  view.errors.clear();
  for (const name of FIELDS) part(name).value = "";
  mask.fill(0);
  steer();
}

function dab([x, y]) {
  const { width, height } = easel.canvas;
  const radius = BRUSH * Math.max(width, height);
  for (let at = 0; at < mask.length; at++) {
    const [across, down] = [((at % SIDE) + 0.5) / SIDE - x, (Math.floor(at / SIDE) + 0.5) / SIDE - y];
    if (Math.hypot(across * width, down * height) <= radius) mask[at] = 1;
  }
}

let last = null; // where the brush was, while it is down
easel.canvas.classList.add("easel");
easel.canvas.addEventListener("pointerdown", (event) => {
  easel.canvas.setPointerCapture(event.pointerId);
  dab((last = easel.place(event)));
  showPaint();
});
easel.canvas.addEventListener("pointermove", (event) => {
  if (!last) return;
  const next = easel.place(event);
  for (let tenth = 1; tenth <= 10; tenth++) dab(last.map((from, axis) => from + ((next[axis] - from) * tenth) / 10));
  last = next;
  showPaint();
});
easel.canvas.addEventListener("lostpointercapture", () => {
  last = null;
  steer();
});

for (const name of FIELDS) onTyping(part(name), () => steer());
part("use").addEventListener("change", () => steer());
part("reset").addEventListener("click", reset);
part("clear").addEventListener("click", () => {
  mask.fill(0);
  steer();
});
part("objects").addEventListener("click", async () => {
  const answer = await view.toil("objects", "Asking the detector");
  if (!answer) return;
  if (!answer.objects.length) {
    view.errors.set("objects", "The detector is sure of no object that this model has a word for.");
    return view.report();
  }
  part("require").value = answer.objects.join(", ");
  steer();
});
