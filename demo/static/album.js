// Album. Each photo is uploaded and captioned on its own, so Cancel works between any two.

const MOST = 200; // as in demo/limits.py, which has the last word
const MOST_BYTES = 50e6;
const TRIES = 5; // for each photo, while the server is too busy
let number = 0; // of this album, among the page's
let kept = []; // {file, card, index}
let queue = [];
let running = false;
let current = null; // the file in flight

// Another model must caption every photo again, so they are all sent again.
const view = new View("album", () => {
  const faults = [...part("faults").children];
  begin([...kept.map(({ file }) => file), ...(current ? [current] : []), ...queue]);
  part("faults").prepend(...faults);
}, ["model"]);

function begin(files) {
  [kept, queue, number, current] = [[], [], number + 1, null];
  part("gallery").replaceChildren();
  add(files);
}

function add(files) {
  part("faults").replaceChildren();
  view.errors.clear();
  queue.push(...files);
  if (!running) work();
}

function fault(text) {
  part("faults").append(make("li", "", text));
}

async function work() {
  running = true;
  for (let done = 0; queue.length; done++) {
    Object.assign(part("progress"), { value: done, max: done + queue.length });
    showCount();
    if (kept.length >= MOST) {
      fault(`An album holds at most ${MOST} photos, so ${queue.splice(0).length} more were left out.`);
    } else {
      await send((current = queue.shift()));
      current = null;
    }
  }
  running = false;
  showCount();
  search();
}

async function send(file) {
  if (file.size > MOST_BYTES) return fault(`${file.name}: it is over the size limit of ${MOST_BYTES / 1e6} MB.`);
  const mine = number;
  const uploaded = await upload(file).catch(() => null);
  if (mine !== number) return;
  if (!uploaded) return fault(`${file.name}: it could not be uploaded.`);
  let answer = null;
  for (let tried = 0; tried < TRIES && mine === number; tried++) {
    answer = await view.ask("add", { number, upload: uploaded.path, name: file.name });
    if (view.errors.get("add") !== BUSY) break;
    await new Promise((resolve) => setTimeout(resolve, 3000));
  }
  if (mine !== number) return;
  if (!answer || answer.fault) return fault(`${file.name}: ${answer?.fault ?? view.errors.get("add")}`);
  const image = Object.assign(new Image(), { src: answer.thumbnail, alt: "" });
  const card = make("figure", "", image, make("span", "badge"), make("figcaption", "", answer.caption, make("small", "", file.name)));
  kept.push({ file, card, index: answer.index });
  part("gallery").append(card);
}

function showCount(more = "") {
  part("working").hidden = !running || !(queue.length || current);
  const count = kept.length ? `${kept.length} ${kept.length === 1 ? "photo" : "photos"}` : "No photos yet";
  part("count").textContent = `${count}${queue.length ? `, and ${queue.length} to go` : ""}. ${more}`.trim();
  for (const name of ["csv", "coco", "empty"]) part(name).disabled = !kept.length;
}

async function search() {
  const [sentence, searched] = [part("query").value.trim(), kept];
  if (!sentence || !kept.length) {
    view.errors.delete("search");
    view.report();
    for (const { card } of kept) card.querySelector(".badge").textContent = "";
    part("gallery").append(...kept.map(({ card }) => card));
    return showCount();
  }
  const answer = await view.ask("search", { number, sentence });
  if (!answer || searched !== kept || sentence !== part("query").value.trim()) return;
  const cards = new Map(kept.map(({ index, card }) => [index, card]));
  const matches = answer.matches.filter(([index]) => cards.has(index));
  for (const [index, share] of matches) cards.get(index).querySelector(".badge").textContent = percent(share);
  part("gallery").prepend(...matches.map(([index]) => cards.get(index)));
  showCount(`The shares add up to 100%.${answer.unknown.length ? ` The model does not know ${quoted(answer.unknown)}.` : ""}`);
}

async function download(kind, name, start) {
  const answer = await view.ask("download", { number, kind });
  if (!answer) return;
  const href = URL.createObjectURL(new Blob([start, answer.text]));
  Object.assign(make("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

part("browse").addEventListener("click", () => part("files").click());
part("files").addEventListener("change", ({ target }) => {
  add([...target.files]);
  target.value = "";
});
// While the album is on screen, a drop is for it and not for the picker.
document.addEventListener("dropped", (event) => {
  if (!view.visible) return;
  event.preventDefault();
  add(event.detail);
});
part("cancel").addEventListener("click", () => (queue = []));
part("empty").addEventListener("click", () => begin([]));
part("csv").addEventListener("click", () => download("csv", "captions.csv", "\ufeff")); // Excel needs the mark to read UTF-8.
part("coco").addEventListener("click", () => download("coco", "captions.json", ""));
onTyping(part("query"), search);
