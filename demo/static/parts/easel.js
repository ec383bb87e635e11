// The photo to paint on, with the cells that count as painted.

import { button } from "../core/dom.js";
import { set, state } from "../core/store.js";
import { imageOf } from "../core/transport.js";
import { whenChanged } from "./controls.js";
import { dabbed, pack, painted, unpack } from "./mask.js";
import { Picture } from "./overlay.js";
import { placeIn } from "./pointing.js";

/** @param {() => boolean[][] | null | undefined} counted */
export function easel(counted) {
  const picture = new Picture();
  /** @type {{hash: string, image: Photo} | undefined} */
  let photo;
  /** While the brush is down. @type {{mask: string, place: number[]} | null} */
  let stroke = null;

  const draw = () => {
    picture.root.style.visibility = photo?.hash === state.photo ? "" : "hidden";
    if (!photo) return;
    const boxes = (counted() ?? []).flatMap((cells, row, { length: rows }) =>
      cells.flatMap((on, at) =>
        on ? [[at / cells.length, row / rows, (at + 1) / cells.length, (row + 1) / rows, 1]] : [],
      ),
    );
    const colour = state.use === "focus" ? [252, 211, 77, 130] : [28, 25, 23, 190];
    const label = `The photo. Drag to paint on it.${boxes.length ? ` ${boxes.length} cells count as painted.` : ""}`;
    picture.show(painted(photo.image, stroke?.mask ?? unpack(state.paint), colour), label, { boxes, style: "clear" });
  };
  const load = async () => {
    const hash = state.photo;
    if (state.tab !== "steer") return;
    draw();
    const image = await imageOf(hash).catch(() => null); // The view beside it says why not.
    if (image && hash === state.photo) photo = { hash, image };
    draw();
  };
  /** @param {PointerEvent} event */
  const brush = (event) => {
    if (!stroke || !photo) return;
    const [from, to] = [stroke.place, placeIn(picture.canvas, event)];
    const steps = Math.ceil(Math.hypot(to[0] - from[0], to[1] - from[1]) / 0.02) || 1;
    for (let step = 1; step <= steps; step++) {
      stroke.mask = dabbed(
        stroke.mask,
        photo.image,
        from.map((start, axis) => start + ((to[axis] - start) * step) / steps),
      );
    }
    stroke.place = to;
    draw();
  };

  const { canvas } = picture;
  canvas.classList.add("easel");
  const finger = button("Paint with a finger", () => {
    finger.ariaPressed = String(canvas.classList.toggle("painting"));
  });
  Object.assign(finger, { className: "action finger", ariaPressed: "false" });
  canvas.onpointerdown = (event) => {
    if (event.pointerType === "touch" && !canvas.classList.contains("painting")) return; // It scrolls.
    canvas.setPointerCapture(event.pointerId);
    stroke = { mask: unpack(state.paint), place: placeIn(picture.canvas, event) };
    brush(event);
  };
  canvas.onpointermove = brush;
  canvas.onpointercancel = () => {
    stroke = null;
    draw();
  };
  canvas.onlostpointercapture = () => {
    const mask = stroke?.mask;
    stroke = null;
    if (mask) set({ paint: pack(mask) });
  };
  whenChanged(["photo", "tab", "paint", "use"], load);
  load();
  return { root: picture.root, finger, load };
}
