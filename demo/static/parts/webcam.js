import { button, h, pen } from "../core/dom.js";

/** Its button and its dialog. @param {(files: File[]) => void} take @param {(message: string) => void} complain */
export function webcam(take, complain) {
  const video = h("video", { autoplay: true, playsInline: true, muted: true });
  const open = async () => {
    if (!navigator.mediaDevices) return complain("Browsers offer the webcam only on https:// or localhost addresses.");
    try {
      const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
      video.srcObject = stream;
      dialog.onclose = () => {
        for (const track of stream.getTracks()) track.stop();
      };
      dialog.showModal();
    } catch (error) {
      const causes = { NotAllowedError: "permission was refused", NotFoundError: "no camera was found" };
      const cause = Object.entries(causes).find(([name]) => name === /** @type {Error} */ (error).name)?.[1];
      complain(`The webcam cannot start: ${cause ?? "it may be in use by another program"}.`);
    }
  };
  const shoot = () => {
    if (!video.videoWidth) return; // No frame has come yet.
    const still = h("canvas", { width: video.videoWidth, height: video.videoHeight });
    pen(still).drawImage(video, 0, 0);
    still.toBlob((blob) => blob && take([new File([blob], "webcam.jpg")]), "image/jpeg", 0.92);
    dialog.close();
  };
  const buttons = h(
    "div",
    "controls",
    button("Take the photo", shoot, "action primary"),
    button("Cancel", () => dialog.close()),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": "Webcam" }, video, buttons);
  return [button("Webcam", open, ""), dialog];
}
