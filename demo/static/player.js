// One panel of the Compare page. props.value comes from demo/panel.py; from then on the server is not asked.

const part = (name) => element.querySelector(`[data-part="${name}"]`);
const make = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
const calm = matchMedia("(prefers-reduced-motion: reduce)");
const overlay = new Overlay(part("canvas"));

const BARE = -1; // the position before the first word, where the photo has no overlay
const WORD_MS = 850;
const FADE_MS = 380;

let result = null;
let buttons = [];
let position = BARE;
let hovered = null; // A word under the mouse is shown in place of `position`, and holds playback.
let playing = false;
let style = "spotlight";
let timer = 0;

const speed = () => Number(part("speed").value);
const percent = (share) => (share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);

function render(fadeMs = FADE_MS / 2) {
  if (!result) return;
  const index = hovered ?? position;
  const word = result.words[index];
  overlay.show(result.attention?.[index], style, calm.matches ? 0 : fadeMs, result.outlines?.[index]);
  part("canvas").setAttribute("aria-label", word && result.attention ? `The photo, with the attention for “${word}”` : "The photo");
  part("scrub").value = index + 1;
  part("scrub").setAttribute("aria-valuetext", word ?? "No overlay");
  part("toggle").setAttribute("aria-label", playing ? "Pause" : "Play");
  part("toggle").classList.toggle("playing", playing);
  buttons.forEach((button, at) => {
    button.setAttribute("aria-current", String(at === index));
    button.tabIndex = at === Math.max(position, 0) ? 0 : -1; // The caption is one tab stop; arrows move inside it.
  });
  if (word) part("readout").replaceChildren(make("b", word), ...figures(index).map((text) => make("span", text)));
  else part("readout").textContent = `Point at a word to see ${result.attention ? "where the model looked" : "its probability"}.`;

  clearTimeout(timer);
  if (playing && hovered === null) timer = setTimeout(advance, WORD_MS / speed());
}

function figures(index) {
  const gate = result.gates ? [`gate ${result.gates[index].toFixed(2)}`] : [];
  return [`probability ${percent(result.probabilities[index])}`, ...gate];
}

function advance() {
  position = position + 1 < result.words.length ? position + 1 : BARE;
  render(FADE_MS / speed());
}

function stopAt(index) {
  [position, hovered, playing] = [index, null, false];
  render();
}

function wordButton(word, index) {
  const button = make("button", word, "player-word");
  button.type = "button";
  button.style.setProperty("--probability", result.probabilities[index]);
  button.setAttribute("aria-label", [word, ...figures(index)].join(", "));
  button.addEventListener("focus", () => stopAt(index));
  button.addEventListener("click", () => stopAt(index)); // Safari does not focus a tapped button.
  button.addEventListener("pointermove", ({ pointerType }) => {
    if (pointerType !== "mouse" || hovered === index) return;
    hovered = index;
    render();
  });
  return button;
}

async function load() {
  const text = props.value;
  const value = { ...JSON.parse(text), photo: props.photo };
  const newPhoto = value.photo !== result?.photo;
  if (newPhoto) {
    const photo = Object.assign(new Image(), { src: value.photo });
    await photo.decode();
    if (text !== props.value || value.photo !== props.photo) return; // A newer answer came meanwhile.
    overlay.setPhoto(photo);
  }
  result = value;
  buttons = value.words.map(wordButton);
  part("caption").replaceChildren(...buttons.flatMap((button) => [button, " "]));
  if (value.cut_off) part("caption").append(make("span", "… cut off at the length limit", "player-cut"));
  part("caption").setAttribute("aria-label", `Caption by ${value.model}`);
  part("announce").textContent = `${value.model}: ${value.caption}`;
  part("description").textContent = value.description;
  part("facts").replaceChildren(...value.facts.flatMap(([name, text]) => [make("dt", name), make("dd", text)]));
  part("note").textContent = value.note;
  if (value.real_command) part("note").append(" For the real one, in minutes: ", make("code", value.real_command));
  part("note").hidden = !value.note;
  part("styles").hidden = !value.attention;
  part("blind").hidden = Boolean(value.attention);
  part("scrub").max = value.words.length;

  if (newPhoto) playing = !calm.matches; // On the same photo, a pause holds.
  [position, hovered] = [playing && newPhoto ? BARE : 0, null];
  render();
}

part("caption").addEventListener("pointerleave", () => {
  if (hovered === null) return;
  hovered = null;
  render();
});
part("caption").addEventListener("keydown", (event) => {
  const target = { ArrowLeft: position - 1, ArrowRight: position + 1, Home: 0, End: buttons.length - 1 }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  buttons[target]?.focus();
});
part("toggle").addEventListener("click", () => {
  playing = !playing;
  if (playing) advance();
  else render();
});
part("scrub").addEventListener("input", ({ target }) => stopAt(Number(target.value) - 1));
part("speed").addEventListener("change", () => render());
for (const button of part("styles").children) {
  button.addEventListener("click", () => {
    style = button.dataset.style;
    for (const other of part("styles").children) other.setAttribute("aria-pressed", String(other === button));
    render();
  });
}

// A model's first use loads it, which can take seconds.
element.closest(".panel-card").addEventListener("change", ({ target }) => {
  if (target.matches(".choice")) part("description").textContent = `Asking ${target.value}…`;
});
document.addEventListener("failed", ({ detail }) => {
  if (detail === "panels") part("description").textContent = `No new answer came. This is still ${result.model}.`;
});

watch("value", load);
watch("photo", load);
load();
