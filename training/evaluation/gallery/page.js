// The report's gallery. It draws a screenful at a time, and puts all that it is given into the page as text.

/** @typedef {{model: string, caption: string, cider: number | null, absent: string[] | null, doubted: string[] | null}} Said */
/** @typedef {{image: string, references: string[], said: Said[], picture: string}} Row */
const [AT_ONCE, OBJECTS_LISTED] = [48, 12];

/** @param {string} id */
const find = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} tag @param {object} properties @param {(Node | string)[]} children */
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const pictures = find("pictures").textContent.split("\n");
/** @type {Row[]} */
const rows = JSON.parse(find("rows").textContent);
for (const [at, row] of rows.entries()) row.picture = pictures[at];
const [first, second] = rows[0].said;
const [kind, FALSE] = rows.some(({ said }) => said[0].absent)
  ? /** @type {const} */ (["absent", "Named, but not in the photo"])
  : /** @type {const} */ (["doubted", "Doubted by the judge"]);

/** @param {Row} row */
const lead = ({ said }) => (said[0].cider ?? 0) - (said[1].cider ?? 0);
/** Each with the number that it sorts by, the lowest first. @type {[unknown, string, (row: Row) => number][]} */
const ORDERS = [
  [first.cider !== null, `Worst first, for ${first.model}`, ({ said }) => said[0].cider ?? 0],
  [first.cider !== null, `Best first, for ${first.model}`, ({ said }) => -(said[0].cider ?? 0)],
  [first.cider !== null && second, "Largest difference", (row) => -Math.abs(lead(row))],
  [first.cider !== null && second, `${first.model} furthest ahead`, (row) => -lead(row)],
  [first.cider !== null && second, `${second?.model} furthest ahead`, lead],
  [
    kind === "absent" || first.doubted,
    "Most false objects",
    ({ said }) => -said.flatMap((own) => own[kind] ?? []).length,
  ],
  [true, "As in the data", () => 0],
];

/** @param {Row} row */
function card({ image, references, said, picture }) {
  const captions = said.map(({ model, caption, cider, absent, doubted }) =>
    make(
      "p",
      {},
      make("small", {}, model, cider === null ? "" : ` · CIDEr ${cider.toFixed(0)}`),
      caption,
      absent?.length ? make("small", { className: "false" }, `Not in the photo: ${absent.join(", ")}`) : "",
      doubted?.length ? make("small", { className: "false" }, `The judge doubts: ${doubted.join(", ")}`) : "",
    ),
  );
  const photo = picture && make("img", { src: `data:image/jpeg;base64,${picture}`, alt: "" });
  const truths = make("ul", {}, ...references.map((text) => make("li", {}, text)));
  return make("figure", {}, photo, make("small", {}, image), ...captions, truths);
}

/** @type {Row[]} */
let waiting = [];
/** The false object whose photos are shown. @type {{at: number, name: string, button: HTMLElement} | null} */
let chosen = null;
const lookout = new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && more(), { rootMargin: "600px" });

function more() {
  find("gallery").append(...waiting.splice(0, AT_ONCE).map(card));
  find("more").hidden = !waiting.length;
}

function show() {
  const [wanted, rank] = [find("filter").value.trim().toLowerCase(), ORDERS[Number(find("order").value)][2]];
  waiting = rows
    .filter(({ said }) => !chosen || said[chosen.at][kind]?.includes(chosen.name))
    .filter(({ image, references, said }) =>
      [image, ...references, ...said.map(({ caption }) => caption)].some((text) => text.toLowerCase().includes(wanted)),
    )
    .sort((one, other) => rank(one) - rank(other));
  find("count").textContent = `${waiting.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} photos`;
  find("gallery").replaceChildren();
  more();
}

/** @param {Said} own @param {number} at */
function commonest({ model }, at) {
  const counts = new Map();
  for (const name of rows.flatMap(({ said }) => said[at][kind] ?? [])) counts.set(name, (counts.get(name) ?? 0) + 1);
  const listed = [...counts].sort((one, other) => other[1] - one[1]).slice(0, OBJECTS_LISTED);
  const buttons = listed.map(([name, count]) => {
    const onclick = () => {
      if (chosen) chosen.button.ariaPressed = "false";
      chosen = chosen?.button === button ? null : { at, name, button };
      button.ariaPressed = String(Boolean(chosen));
      show();
    };
    const button = make("button", { type: "button", onclick }, `${name} ${count}`);
    return button;
  });
  return make("div", { className: "controls" }, make("b", {}, model), ...(buttons.length ? buttons : ["None"]));
}

find("objects").append(
  make("h2", {}, "The commonest false objects"),
  ...(kind === "absent" || first.doubted
    ? [make("p", { className: "note" }, `${FALSE}. Press one to see its photos.`), ...rows[0].said.map(commonest)]
    : [
        make("p", { className: "note" }, "This data has no boxes to tell them by. Add --judge for the judge's doubts."),
      ]),
);
find("order").append(...ORDERS.flatMap(([offered, title], at) => (offered ? new Option(title, String(at)) : [])));
find("order").onchange = show;
find("filter").oninput = show;
find("more").onclick = more;
show();
lookout.observe(find("more"));

export {};
