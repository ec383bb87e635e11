// Your own sentence.

const stage = new Stage(part("stage"));
const view = new View("sentence", read);

async function read() {
  const sentence = part("sentence").value;
  const asked = view.ask("read", { sentence });
  judge();
  const answer = await asked;
  if (!answer) return;
  stage.show(view.photo, answer.caption);
  plot(part("surprise"), answer.figure);
  const own = sentence.trim() ? ` The model's own caption, “${answer.own[0]}”, has ${answer.own[1].toFixed(1)}.` : "";
  part("summary").textContent = `${answer.mean.toFixed(1)} bits a word on average.${own} Each bit halves the probability.`;
  part("unknown").textContent = answer.unknown.length ? `The model does not know ${quoted(answer.unknown)}, and reads “some rare word” there.` : "";
}

async function judge() {
  const answer = await view.ask("judge", { sentence: part("sentence").value, references: part("references").value });
  if (!answer?.rows.length) return part("scores").replaceChildren();
  const rows = answer.rows.map(([who, text, scores]) => [who, text, ...Object.values(scores).map((score) => score.toFixed(1))]);
  table(part("scores"), ["", "Caption", "BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "CIDEr"], rows, ["setting", "sentence", ...Array(5).fill("number")]);
}

onTyping(part("sentence"), read);
onTyping(part("references"), judge);
