// Choosing the photo: by dialog, drop, paste or webcam, or among the examples.

import * as album from "../core/album.js";
import { add as addToAlbum } from "../core/album-files.js";
import { newId } from "../core/database.js";
import { button, fill, h } from "../core/dom.js";
import { address, exampleOf, limits, setup } from "../core/setup.js";
import * as shelf from "../core/shelf.js";
import { set, state, watch } from "../core/store.js";
import { sendPhoto } from "../core/transport.js";
import { retryFailed } from "../core/view.js";
import { whenChanged } from "./controls.js";
import { popup } from "./popup.js";
import { webcam } from "./webcam.js";

const PHOTOS = "image/*,.heic,.heif,.avif,.tif,.tiff";

/** @param {string} name */
export const withoutEnding = (name) => name.replace(/(.)\.\w+$/, "$1");

/** On the Album it takes many files, captions and zips too. @param {(files: File[]) => void} take */
export function fileDialog(take) {
  const input = h("input", { type: "file", hidden: true });
  watch(({ tab }) => {
    input.multiple = tab === "album";
    input.accept = String(input.multiple ? [PHOTOS, ".zip", ...setup.captionFiles] : PHOTOS);
  });
  input.onchange = () => {
    take([...(input.files ?? [])]);
    input.value = ""; // The same file can then be chosen again.
  };
  return input;
}

/** The photos that this browser keeps, outside the album. */
function recentPhotos() {
  const root = h("div", { className: "recent", role: "group", "aria-label": "Your latest photos" });
  let turn = 0;
  const mark = () => {
    for (const node of root.querySelectorAll("button")) node.ariaPressed = String(node.value === state.photo);
  };
  const list = async () => {
    const myTurn = ++turn;
    const photos = await shelf.recent(album.keys);
    const nodes = photos.map(({ key, name, preview }) => {
      const choose = () => set(preview ? { photo: key, photoName: withoutEnding(name) } : { awaited: key });
      const face = preview ? h("img", { src: preview, alt: name, draggable: false }) : name;
      return Object.assign(button(face, choose, ""), { title: name, value: key });
    });
    if (myTurn === turn) fill(root, ...nodes);
    mark();
  };
  whenChanged(["photo", "awaited"], list);
  addEventListener("focus", list);
  watch(mark);
  list();
  return { root, list };
}

/** The state's `awaited` photo takes the place of the present one, once the server has seen it. */
function sendWhatIsChosen() {
  let sending = new AbortController();
  const send = async () => {
    sending.abort();
    sending = new AbortController();
    const [{ signal }, { awaited }] = [sending, state];
    if (!awaited) return;
    const kept = await shelf.get(awaited);
    const reply = kept && (await sendPhoto(kept.file, kept.name, { signal }).catch(() => null));
    if (signal.aborted) return;
    shelf.remove(awaited);
    if (!kept || !reply?.answer) return set({ awaited: "", complaint: reply?.error ?? "" });
    set({ photo: reply.answer, photoName: withoutEnding(kept.name) });
    retryFailed();
  };
  whenChanged(["awaited"], send);
  send();
}

export function picker() {
  const notice = h("p", { className: "notice", role: "status" });
  const error = h("p", { className: "error", role: "alert" });
  const describe = () => {
    const example = exampleOf(state.photo);
    root.classList.toggle("busy", Boolean(state.awaited));
    if (state.awaited) fill(notice, "Sending the photo…");
    else if (example) fill(notice, example.lesson && h("b", "", "A lesson. "), example.notice);
    else fill(notice, h("b", "", `${state.photoName}. `), "Drop or paste another anywhere.");
    fill(error, state.complaint);
    if (state.complaint) error.scrollIntoView({ block: "nearest" });
  };
  const settle = (complaint = "") => set({ awaited: "", complaint });
  /** @param {File[]} files */
  const take = ([file]) => {
    if (!file) return;
    if (/\.zip$/i.test(file.name)) return settle(`“${file.name}” is no photo. Drop it on the Album.`);
    if (file.size > limits.photoBytes) return sendPhoto(file, file.name).then((reply) => settle(reply.error));
    const awaited = newId();
    shelf.put(awaited, { file, name: file.name, chosen: true });
    set({ awaited, complaint: "" });
  };
  /** @param {File[]} files */
  const takeAnywhere = (files) => (state.tab === "album" ? addToAlbum(files) : take(files));
  const paste = async () => {
    try {
      for (const item of await navigator.clipboard.read()) {
        const type = item.types.find((candidate) => candidate.startsWith("image/"));
        if (type) return takeAnywhere([new File([await item.getType(type)], `pasted photo.${type.slice(6, 10)}`)]);
      }
      settle("The clipboard holds no picture. Copy one first.");
    } catch {
      settle("The browser did not let the page read the clipboard. Press Ctrl+V or ⌘V instead.");
    }
  };

  const examples = setup.examples.map(({ name, hash, title, lesson, listed }) => {
    const image = h("img", { src: address(`example/${hash}?small`), loading: "lazy", alt: title, draggable: false });
    const choose = () => set({ photo: hash, photoName: name });
    const node = Object.assign(button(image, choose, lesson ? "lesson" : ""), {
      title: lesson ? `${title} (a lesson)` : title,
    });
    watch((now) => {
      [node.ariaPressed, node.hidden] = [String(now.photo === hash), !listed && now.photo !== hash];
    });
    return node;
  });
  const [dialog, recent] = [fileDialog(takeAnywhere), recentPhotos()];
  const [camera, viewfinder] = webcam(takeAnywhere, settle);
  const others = popup("", "action primary other-sources", button("Paste", paste, ""), camera);
  others.opener.ariaLabel = "Other ways to add a photo";
  others.root.lastChild?.addEventListener("click", () => others.show(false));
  const sources = [button("Your photo", () => dialog.click(), "action primary"), others.root, viewfinder];
  const gallery = h("div", { className: "examples", role: "group", "aria-label": "Example photos" }, ...examples);
  const photos = h("div", "photos", recent.root, gallery);
  const root = h("div", "picker", h("div", "sources", ...sources, dialog), photos, notice, error);
  watch(({ tab }) => root.classList.toggle("for-album", tab === "album"));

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
  whenChanged(["photo", "awaited", "complaint"], describe);
  describe();
  sendWhatIsChosen();
  return { root, relist: recent.list };
}
