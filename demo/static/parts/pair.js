// Whether Compare's panels show stand-ins, how far the real pair is, and for the owner the way to it.

import { button, fill, h, sleep } from "../core/dom.js";
import { address, refreshSetup, setup } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { persist } from "../core/transport.js";

/**
 * From demo/pair/job.py. Only the owner is told the `cost`.
 * @typedef {object} Status
 * @property {string} state
 * @property {string} step
 * @property {string} task
 * @property {number | null} share
 * @property {string} error
 * @property {string} estimate
 * @property {string[]} offered
 * @property {Record<string, number>} learning
 * @property {boolean} improvable
 * @property {boolean} unbeaten
 * @property {string} [cost]
 */
const POLL_MS = 1000;
const DESIGNED_FOR = "The real pair is baseline on VGG-19 and enhanced on ResNet-101, as they were designed.";
const IMPROVABLE = "The real pair's decoders learned on other encoders. Training them anew can make them better.";
const UNBEATEN = "Where training anew did no better, the earlier model was kept.";

/** @param {Status} status */
const hasBoth = ({ offered }) => offered.length === 2;
/** @param {Status} status */
const showPair = ({ offered: [left, right] }) => set({ left, right, model: right });
const showsStandIn = () => [state.left, state.right].some((name) => setup.standIns.names.includes(name));

/** @param {Status} status */
function headline(status) {
  const share = status.share === null ? "" : `. ${status.task}: ${Math.floor(100 * status.share)}%`;
  const work = `${status.improvable ? "Improving" : "Getting"} the real pair. ${status.step}${share}.`;
  const usual = status.state === "ready" ? "The real pair is finished." : DESIGNED_FOR;
  const outlook = status.unbeaten ? UNBEATEN : status.improvable && IMPROVABLE;
  const atRest = [showsStandIn() ? setup.standIns.text : usual, status.cost && outlook];
  const stage = status.state === "working" ? "still learning" : "unfinished";
  const learning = Object.entries(status.learning).map(
    ([name, cider]) => `${name} is ${stage}, val CIDEr ${cider.toFixed(0)}.`,
  );
  return [...(status.state === "working" ? [work] : atRest), ...learning].filter(Boolean).join(" ");
}

/** @param {Status} status */
function failure({ error, improvable, offered }) {
  if (improvable) return `The real pair could not be improved. ${error}`;
  return `The real pair could not be ${offered.length ? "finished" : "made, so the stand-ins stay"}. ${error}`;
}

export function pairLine() {
  /** @type {Status} */
  let status = {
    state: "absent",
    step: "",
    task: "",
    share: null,
    error: "",
    estimate: "",
    offered: [],
    learning: {},
    improvable: false,
    unbeaten: false,
  };
  let turn = 0;
  const [text, cost] = [h("span"), h("span", { id: "pair-cost" })];
  const [meter, error] = [h("progress", { "aria-label": "This part of the work" }), h("p", { className: "error" })];
  const news = h("span", { className: "unseen", role: "status" });
  const buttons = {
    start: button("Get the real pair", () => follow("start"), "action primary"),
    improve: button("Improve the real pair", () => follow("improve"), "action primary"),
    cancel: button("Cancel", () => follow("cancel")),
    show: button("Show the real pair", () => showPair(status)),
  };
  for (const costly of [buttons.start, buttons.improve]) costly.setAttribute("aria-describedby", cost.id);
  error.role = "alert";
  const root = h("div", { className: "pair", "data-part": "pair" }, text, meter, ...Object.values(buttons), cost);
  root.append(error, news);

  function draw() {
    const isWorking = status.state === "working";
    const hasWork = status.state !== "ready" || status.improvable;
    // In another site's frame, a click could be coaxed out of the owner.
    const canStart = Boolean(status.cost) && parent === window && !isWorking && hasWork;
    fill(text, headline(status));
    fill(buttons.start, status.offered.length ? "Go on with the real pair" : "Get the real pair");
    fill(cost, canStart ? `It ${status.cost}.` : status.estimate);
    fill(error, status.error && failure(status));
    if (status.share === null) meter.removeAttribute("value");
    else meter.value = status.share;
    [meter.hidden, buttons.cancel.hidden] = [!isWorking, !isWorking];
    [buttons.start.hidden, buttons.improve.hidden] = [!canStart || status.improvable, !canStart || !status.improvable];
    buttons.show.hidden = !hasBoth(status) || (state.left === status.offered[0] && state.right === status.offered[1]);
  }

  /** Do it, and keep looking while there is work. A later call takes over. @param {string} action */
  async function follow(action) {
    const myTurn = ++turn;
    const post = async () => (await fetch(address(`pair/${action}`), { method: "POST" })).json();
    const models = (/** @type {Status} */ { offered, learning, improvable }) =>
      JSON.stringify([offered, learning, improvable]);
    for (; myTurn === turn; action = "look") {
      /** @type {Status} */
      const next = await persist(post);
      if (models(next) !== models(status)) await persist(refreshSetup);
      if (myTurn !== turn) return;
      if (status.state === "working" || action === "start" || action === "improve") {
        const hasArrived = hasBoth(next) && !hasBoth(status);
        const isDone = next.state === "ready" && action !== "cancel";
        // Once the panels show the pair, each better model comes under the same name.
        if ((hasArrived || isDone) && showsStandIn()) showPair(next);
        if (isDone) fill(news, "The real pair is ready.");
        else if (hasArrived) fill(news, "The real pair is there for a first look, and is still learning.");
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
