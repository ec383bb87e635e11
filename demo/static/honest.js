// Is attention honest?

const METHODS = { gradients: "Integrating gradients", covered: "Covering the photo, patch by patch" };
const pictures = Object.fromEntries(["attention", ...Object.keys(METHODS)].map((name) => [name, new Picture(part(name), 700)]));
const words = new Words(part("words"), showWord);
let caption = null;
let found = {};

const view = new View("honest", async () => {
  view.abandon();
  const mine = (found = {});
  const answer = await view.ask("attention");
  if (!answer || mine !== found) return;
  view.errors.clear();
  words.show((caption = answer.caption));
  for (const [method, label] of Object.entries(METHODS)) {
    mine[method] = await view.toil(method, label);
    if (mine !== found) return;
    showWord(words.index);
  }
});

function showWord(index) {
  const word = `“${caption.words[index]}”`;
  const { gradients, covered } = found;
  pictures.attention.paint(view.photo, `Attention for ${word}`, caption.attention?.[index], { style: "heat", boxes: caption.outlines?.[index] });
  for (const method of Object.keys(METHODS)) {
    const map = found[method]?.maps[index].map((row) => row.map((value) => Math.max(0, value)));
    pictures[method].paint(view.photo, `The places that made ${word} likelier`, map, { style: "heat" });
    part(method).classList.toggle("outdated", !map);
  }
  const factor = (nats) => (Math.abs(nats) < 0.1 ? "about as likely" : `${Number(Math.exp(Math.abs(nats)).toPrecision(2)).toLocaleString("en")} times ${nats > 0 ? "likelier" : "less likely"}`);
  const waiting = (answer) => (answer === null ? "Not available." : "On its way…");
  part("attention-note").textContent = caption.attention ? `Where the model read for ${word}.` : "This model has no attention.";
  part("gradients-note").textContent = gradients
    ? `This photo, against a grey one, makes ${word} ${factor(gradients.gains[index])}. Bright places count for the word, and those against it stay dark. The method's numerical error is ${percent(gradients.missed)}.`
    : waiting(gradients);
  part("covered-note").textContent = covered
    ? `A grey patch over the brightest place makes ${word} ${factor(-Math.max(...covered.maps[index].flat()))}.`
    : waiting(covered);

  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const rows = Object.entries({ ...gradients?.agreement, ...covered?.agreement }).map(([pair, values]) => [pair, signed(values[index], 2), signed(mean(values), 2)]);
  table(part("agreement"), ["", word, "All words"], rows, ["", "number", "number"]);
}
