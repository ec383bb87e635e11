// The photo picker: file dialog, drop, paste, webcam and examples.
// It sends 'select' with {example} or {upload}. The server answers in props.value with {example} or {error}.

const part = (name) => element.querySelector(`[data-part="${name}"]`);
const root = element.querySelector(".picker");
const IDLE_HINT = "or drop one anywhere on the page";
let latestChoice = 0;

function report({ busy = "", error = "" }) {
  root.classList.toggle("busy", Boolean(busy));
  part("hint").textContent = busy || IDLE_HINT;
  part("error").textContent = error;
}

function showAnswer() {
  const { example, error } = props.value;
  report({ error });
  if (error) return;
  document.dispatchEvent(new CustomEvent("changed", { detail: "photo" }));
  for (const button of part("examples").children) {
    button.setAttribute("aria-pressed", String(button.dataset.name === example));
  }
}

function choose(choice) {
  latestChoice += 1;
  report({ busy: "Looking at the photo…" });
  trigger('select', choice);
}

async function send(file) {
  if (!file) return;
  const mine = ++latestChoice;
  if (file.size > props.max_bytes) {
    report({ error: `“${file.name}” is over the size limit of ${props.max_bytes / 1e6} MB.` });
    return;
  }
  report({ busy: "Uploading…" });
  try {
    const { path } = await upload(file);
    if (mine === latestChoice) choose({ upload: path });
  } catch {
    report({ error: `“${file.name}” could not be uploaded. Check that it is a file and that the app is running.` });
  }
}

for (const { name, title, thumbnail } of props.examples) {
  const button = Object.assign(document.createElement("button"), { type: "button", title });
  button.dataset.name = name;
  button.append(Object.assign(new Image(), { src: thumbnail, alt: title, draggable: false }));
  button.addEventListener("click", () => choose({ example: name }));
  part("examples").append(button);
}

part("browse").addEventListener("click", () => part("file").click());
part("file").addEventListener("change", ({ target }) => {
  send(target.files[0]);
  target.value = ""; // The same file can then be chosen again.
});

// Drop and paste work on the whole page.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  root.classList.add("dragging");
});
document.addEventListener("dragleave", () => root.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  root.classList.remove("dragging");
  const files = [...event.dataTransfer.files];
  const taken = files.length && !document.dispatchEvent(new CustomEvent("dropped", { detail: files, cancelable: true }));
  if (taken) return; // by the album
  if (files.length) send(files[0]);
  else report({ error: "That was a link or text, not a file. Save or copy the photo first." });
});
document.addEventListener("paste", (event) => send(event.clipboardData.files[0]));

part("paste").addEventListener("click", async () => {
  try {
    for (const item of await navigator.clipboard.read()) {
      const type = item.types.find((candidate) => candidate.startsWith("image/"));
      if (type) return send(new File([await item.getType(type)], "pasted photo", { type }));
    }
    report({ error: "The clipboard holds no picture. Copy one first." });
  } catch {
    report({ error: "The browser did not let the page read the clipboard. Press Ctrl+V or ⌘V instead." });
  }
});

part("webcam").addEventListener("click", async () => {
  if (!navigator.mediaDevices) {
    report({ error: "Browsers offer the webcam only on https:// or localhost addresses." });
    return;
  }
  try {
    part("video").srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    part("camera").showModal();
  } catch ({ name }) {
    const cause = { NotAllowedError: "permission was refused", NotFoundError: "no camera was found" }[name];
    report({ error: `The webcam cannot start: ${cause ?? "it may be in use by another program"}.` });
  }
});
part("shoot").addEventListener("click", () => {
  const video = part("video");
  if (!video.videoWidth) return; // No frame has come yet.
  const still = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
  still.getContext("2d").drawImage(video, 0, 0);
  still.toBlob((blob) => send(new File([blob], "webcam.jpg")), "image/jpeg", 0.92);
  part("camera").close();
});
part("cancel").addEventListener("click", () => part("camera").close());
part("camera").addEventListener("close", () => {
  for (const track of part("video").srcObject.getTracks()) track.stop();
});

document.addEventListener("failed", ({ detail }) => {
  if (detail === "picker") report({ error: "The server is too busy or out of reach. Please choose the photo again in a moment." });
});
watch("value", showAnswer);
showAnswer();
