// The line above Compare's panels: that they show stand-ins, and for the owner the way to the real pair.

import { button, fill, h, sleep } from "../core/dom.js";
import { address, refreshSetup, setup } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { persist } from "../core/transport.js";

/** From demo/pair/routes.py. Only the owner is told the `cost`. */
/** @typedef {{state: string, step: string, task: string, share: number | null, error: string, cost?: string}} Status */
const POLL_MS = 1000;

const showOpeningPair = () => set({ left: setup.left, right: setup.right, model: setup.right });

export function pairLine() {
  /** @type {Status} */
  let status = { state: "absent", step: "", task: "", share: null, error: "" };
  let turn = 0;
  const [text, cost] = [h("span"), h("span", { id: "pair-cost" })];
  const [meter, error] = [h("progress", { "aria-label": "This part of the work" }), h("p", { className: "error" })];
  const news = h("span", { className: "unseen", role: "status" });
  const buttons = {
    start: button("Get the real pair", () => follow("start"), "action primary"),
    cancel: button("Cancel", () => follow("cancel")),
    show: button("Show the real pair", showOpeningPair),
  };
  buttons.start.setAttribute("aria-describedby", cost.id);
  error.role = "alert";
  const root = h("div", { className: "pair", "data-part": "pair" }, text, meter, ...Object.values(buttons), cost);
  root.append(error, news);

  function draw() {
    const [isWorking, isReady] = [status.state === "working", status.state === "ready"];
    const shown = [state.left, state.right].some((name) => setup.standIns.names.includes(name));
    // In another site's frame, a click could be coaxed out of the owner.
    const offered = Boolean(status.cost) && parent === window && !isWorking && !isReady;
    const share = status.share === null ? "" : `. ${status.task}: ${Math.floor(100 * status.share)}%`;
    root.hidden = !shown && !isWorking && !status.error;
    fill(text, isWorking ? `Getting the real pair. ${status.step}${share}` : setup.standIns.text);
    fill(cost, offered && `It ${status.cost}.`);
    fill(error, status.error && `The real pair could not be made, so the stand-ins stay. ${status.error}`);
    if (status.share === null) meter.removeAttribute("value");
    else meter.value = status.share;
    [meter.hidden, buttons.cancel.hidden] = [!isWorking, !isWorking];
    [buttons.start.hidden, buttons.show.hidden] = [!offered, !isReady || setup.standIns.names.includes(setup.left)];
  }

  /** Do it, and keep looking while there is work. A later call takes over. @param {string} action */
  async function follow(action) {
    const myTurn = ++turn;
    const post = async () => (await fetch(address(`pair/${action}`), { method: "POST" })).json();
    for (; myTurn === turn; action = "look") {
      /** @type {Status} */
      const next = await persist(post);
      if (myTurn !== turn) return;
      if (next.state === "ready" && (status.state === "working" || action === "start")) {
        await persist(refreshSetup);
        showOpeningPair();
        fill(news, "The real pair is ready.");
      }
      status = next;
      draw();
      if (status.state !== "working") return;
      await sleep(POLL_MS);
    }
  }

  watch(draw);
  addEventListener("focus", () => status.state === "working" || follow("look")); // Another tab may have begun it.
  follow("look");
  return root;
}
