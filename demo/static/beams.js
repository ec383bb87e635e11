// Beam search.

let penalty = null; // the model's own, until the visitor moves the slider
const view = new View("beams", (changed) => {
  if (changed.has("model")) penalty = null;
  showTree();
  if (changed.size === 1 && changed.has("beam")) return;
  showSamples();
  showWidths();
});

async function showTree() {
  const answer = await view.ask("tree", { penalty });
  if (!answer) return;
  part("tree").style.minWidth = `${answer.figure.layout.meta}px`;
  plot(part("tree"), answer.figure);
  part("penalty").value = part("penalty").nextElementSibling.value = answer.penalty;
  const rows = answer.finalists.map(({ caption, novel, log_prob, score }) => [
    make("span", "", caption, ...(novel ? [" ", make("span", "badge", "new")] : [])), signed(log_prob, 2), signed(score, 2),
  ]);
  table(part("finalists"), ["Caption", "log p", "Score"], rows, ["sentence", "number", "number"]);
  const novelty = answer.finalists[0].novel === null ? "This checkpoint does not know its training captions." : "A “new” one never occurs in the training set.";
  part("finalists-note").textContent = `The score is log p over the length to the power of the penalty. ${novelty}`;
  table(part("by-penalty"), ["Penalty", "Caption"], answer.by_penalty, ["setting", "sentence"]);
}

async function showWidths() {
  part("by-width").replaceChildren();
  const answer = await view.toil("widths", "Trying every width", { penalty });
  if (answer) table(part("by-width"), ["Width", "Caption"], answer.by_width, ["setting", "sentence"]);
}

async function showSamples() {
  const seed = Math.abs(Math.round(part("seed").valueAsNumber)) || 0;
  const answer = await view.ask("samples", { temperature: part("temperature").valueAsNumber, top_p: part("top-p").valueAsNumber, seed });
  if (answer) table(part("samples"), ["Caption", "log p"], answer.samples.map(([text, total]) => [text, signed(total, 1)]), ["sentence", "number"]);
}

for (const slider of element.querySelectorAll("input[type=range]")) {
  slider.addEventListener("input", () => (slider.nextElementSibling.value = slider.value));
}
part("penalty").addEventListener("change", () => {
  penalty = part("penalty").valueAsNumber;
  showTree();
  showWidths();
});
for (const name of ["temperature", "top-p", "seed"]) part(name).addEventListener("input", showSamples);
part("again").addEventListener("click", () => {
  part("seed").value = (part("seed").valueAsNumber || 0) + 1;
  showSamples();
});
