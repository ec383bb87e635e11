// Choosing the photo: by dialog, drop, paste or webcam, or among the examples.

import { button, fill, h } from "../core/dom.js";
import { address, exampleOf, setup } from "../core/setup.js";
import { dropOldest } from "../core/shelf.js";
import { complaints, set, state, watch } from "../core/store.js";
import { sendPhoto } from "../core/transport.js";
import { whenChanged } from "./controls.js";
import { webcam } from "./webcam.js";

/** @param {(files: File[]) => void} take */
export function fileDialog(take, multiple = false) {
  const input = h("input", { type: "file", accept: "image/*,.heic,.heif,.avif,.tif,.tiff", multiple, hidden: true });
  input.onchange = () => {
    take([...(input.files ?? [])]);
    input.value = ""; // The same file can then be chosen again.
  };
  return input;
}

/** @param {(files: File[]) => void} addToAlbum */
export function picker(addToAlbum) {
  const notice = h("p", { className: "notice", role: "status" });
  const error = h("p", { className: "error", role: "alert" }, complaints.join(" "));
  /** @type {AbortController | null} */
  let sending = null;

  const describe = () => {
    const example = exampleOf(state.photo);
    root.classList.toggle("busy", Boolean(sending));
    if (sending) fill(notice, "Sending the photo…");
    else if (example)
      fill(notice, h("b", "", `${example.lesson ? "A lesson: " : ""}${example.title}. `), example.notice);
    else fill(notice, h("b", "", `${state.photoName}. `), "Drop or paste another photo anywhere on the page.");
  };
  const settle = (message = "") => {
    sending?.abort();
    sending = null;
    fill(error, message);
    describe();
    if (message) error.scrollIntoView({ block: "nearest" });
  };
  /** @param {File[]} files */
  const take = async ([file]) => {
    if (!file) return;
    settle();
    sending = new AbortController();
    const { signal } = sending;
    describe();
    const reply = await sendPhoto(file, file.name, { signal }).catch(() => null);
    if (!reply || signal.aborted) return;
    if (reply.answer) set({ photo: reply.answer, photoName: file.name.replace(/(.)\.\w+$/, "$1") });
    settle(reply.error);
    dropOldest();
  };
  /** @param {File[]} files */
  const takeAnywhere = (files) => (state.tab === "album" ? addToAlbum(files) : take(files));
  const paste = async () => {
    try {
      for (const item of await navigator.clipboard.read()) {
        const type = item.types.find((candidate) => candidate.startsWith("image/"));
        if (type) return takeAnywhere([new File([await item.getType(type)], "pasted photo")]);
      }
      settle("The clipboard holds no picture. Copy one first.");
    } catch {
      settle("The browser did not let the page read the clipboard. Press Ctrl+V or ⌘V instead.");
    }
  };

  const examples = setup.examples.map(({ name, hash, title, lesson }) => {
    const image = h("img", { src: address(`example/${hash}?small`), alt: title, draggable: false });
    const choose = () => {
      set({ photo: hash, photoName: name });
      settle();
    };
    const node = Object.assign(button(image, choose, lesson ? "lesson" : ""), {
      title: lesson ? `${title} (a lesson)` : title,
    });
    watch((now) => {
      node.ariaPressed = String(now.photo === hash);
    });
    return node;
  });
  const dialog = fileDialog(take);
  const own = [
    button("Choose a photo", () => dialog.click(), "action primary"),
    button("Paste", paste),
    ...webcam(take, settle),
  ];
  const gallery = h("div", { className: "examples", role: "group", "aria-label": "Example photos" }, ...examples);
  const root = h("div", "picker", h("div", "own", ...own, dialog), gallery, notice, error);

  addEventListener("dragover", (event) => {
    event.preventDefault();
    root.classList.add("dragging");
  });
  addEventListener("dragleave", () => root.classList.remove("dragging"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    root.classList.remove("dragging");
    const files = [...(event.dataTransfer?.files ?? [])];
    if (files.length) takeAnywhere(files);
    else settle("That was a link or text, not a file. Save or copy the photo first.");
  });
  addEventListener(
    "paste",
    ({ clipboardData }) => clipboardData?.files.length && takeAnywhere([...clipboardData.files]),
  );
  whenChanged(["photo"], () => settle());
  describe();
  return root;
}
