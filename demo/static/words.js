// Words.

let atlas = null;
let found = null;

const view = new View("words", async () => {
  atlas = null;
  showNeighbours();
  const answer = await view.toil("atlas", "Drawing the map");
  part("map").hidden = !answer;
  if (!answer) return;
  await plot(part("map"), answer.figure, { scrollZoom: true, doubleClick: "autosize" });
  atlas = answer;
  part("map").removeAllListeners("plotly_click");
  part("map").on("plotly_click", ({ points }) => pick(atlas.words[points[0].pointIndex]));
  mark();
}, ["model"]);

function pick(word) {
  part("word").value = word;
  showNeighbours();
}

async function showNeighbours() {
  const answer = await view.ask("near", { word: part("word").value });
  if (!answer) return;
  found = answer;
  part("word").placeholder = found.word;
  part("neighbours").replaceChildren(...found.neighbours.map(([word, cosine]) => bar(word, cosine, signed(cosine, 2), () => pick(word))));
  mark();
}

// Colour the word and its neighbours on the map, and move in on it.
function mark() {
  if (!atlas || !found) return;
  const near = new Set([found.word, ...found.neighbours.map(([word]) => word)]);
  const style = getComputedStyle(part("map"));
  const [accent, ink] = ["--accent", "--body-text-color-subdued"].map((name) => style.getPropertyValue(name));
  const at = atlas.words.findIndex((word) => word === found.word);
  const centre = at < 0 ? atlas.words.findIndex((word) => word === found.neighbours.find(([other]) => atlas.words.includes(other))?.[0]) : at;
  const around = (values, pixels) => {
    const reach = ((Math.max(...values) - Math.min(...values)) * pixels) / 3400;
    return [values[centre] - reach, values[centre] + reach];
  };
  const [{ x, y }] = atlas.figure.data;
  Plotly.update(part("map"), {
    "textfont.color": [atlas.words.map((word) => (near.has(word) ? accent : ink))],
    "textfont.size": [atlas.words.map((word) => (word === found.word ? 18 : 12))],
    "textfont.weight": [atlas.words.map((word) => (near.has(word) ? 700 : 400))],
  }, centre < 0 ? {} : { "xaxis.range": around(x, part("map").offsetWidth), "yaxis.range": around(y, part("map").offsetHeight) });
}

onTyping(part("word"), showNeighbours);
part("whole").addEventListener("click", () => atlas && Plotly.relayout(part("map"), { "xaxis.autorange": true, "yaxis.autorange": true }));
