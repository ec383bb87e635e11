// A part of the page that shows one answer. It asks whenever the state calls for another, and draws an answer only if
// that repeats what the state still calls for. Until then, what it shows is dimmed and marked.

import { button, fill, h } from "./dom.js";
import { Draft } from "./draft.js";
import { modelOf } from "./setup.js";
import { beamOf, state, watch } from "./store.js";
import { ask, imageOf, json } from "./transport.js";

const TYPING_MS = 600;

/** The usual start of a request. @param {string} question @param {State} now @returns {Asked} */
export function about(question, now) {
  const { photo, model, prompt, options, stopped } = now;
  return {
    question,
    photo,
    model,
    beam: beamOf(now),
    ...(modelOf(model)?.prompt && prompt.trim() && { prompt }),
    ...(Object.keys(options).length > 0 && { options }),
    ...(modelOf(model)?.large && Object.keys(stopped).length > 0 && { stopped }),
  };
}

/** @param {number} seconds */
export const duration = (seconds) =>
  seconds < 100 ? `${5 * Math.ceil(seconds / 5)} seconds` : `${Math.round(seconds / 60)} minutes`;

/** @type {Set<() => void>} */
const failed = new Set();
/** What the views lacked may have come. */
export function retryFailed() {
  for (const retry of [...failed]) retry();
}

/** A model may change under its name. @param {Asked | null} asked */
const keyOf = (asked) => JSON.stringify([asked, modelOf(asked?.model ?? "")?.id]);

/** @template T */
export class View {
  /** @type {"empty" | "outdated" | "fresh" | "failed"} */
  phase = "empty";
  /** What is drawn. @type {{answer: T, asked: Asked, photo: HTMLImageElement} | null} */
  shown = null;
  /** @type {(() => void)[]} */
  #followers = [];
  #settled = ""; // the request whose answer or error is on screen
  /** @type {{key: string, timer: number, typing: boolean, stop: AbortController} | null} */
  #pending = null;
  #status = h("p", { className: "status", role: "status" });
  #error = h("p", { className: "error", role: "alert" });
  #draft = new Draft();
  /** @type {HTMLElement} */
  #errorPlace = this.#error;

  /**
   * @param {object} options
   * @param {string} options.name
   * @param {string} options.tab It asks only while this one is open. It may name a part of that too: "why cause".
   * @param {(state: State) => Asked | null} options.ask Null if there is nothing to show.
   * @param {(answer: T, asked: Asked, photo: HTMLImageElement) => void} options.draw
   * @param {{phase: string, follow: (follower: () => void) => void}[]} [options.after] views that it waits for
   * @param {boolean} [options.regardless] It asks even if one of those has failed.
   * @param {number} [options.pause] milliseconds to wait before asking
   * @param {string} [options.doing] for the status
   * @param {boolean} [options.drafts] It shows a large model's words as they are written.
   * @param {import("./dom.js").Child[]} children
   */
  constructor(options, ...children) {
    this.options = options;
    this.body = h("div", { className: "view-body", hidden: true }, ...children);
    this.root = h("div", { className: "view", "data-view": options.name }, this.#status, this.#error, this.body);
    if (options.drafts) this.body.before(this.#draft.root);
    for (const other of options.after ?? []) other.follow(() => this.#update(false));
    queueMicrotask(() => watch((_, typing) => this.#update(typing)));
  }

  /** The answer, if it is that of the present state. */
  get answer() {
    return this.phase === "fresh" ? this.shown?.answer : undefined;
  }

  /** @param {() => void} follower It is called when the phase changes. */
  follow(follower) {
    this.#followers.push(follower);
  }

  /** @param {boolean} typing */
  #update(typing) {
    const { tab, after = [], regardless, pause = 0 } = this.options;
    if (![state.tab, `${state.tab} ${state.ask}`, `${state.tab} ${state.step}`].includes(tab)) {
      this.#cancel();
      if (!this.shown) this.#settled = ""; // What failed is tried again on return.
      return;
    }
    const asked = !regardless && after.some(({ phase }) => phase === "failed") ? null : this.options.ask(state);
    const key = keyOf(asked);
    const waits = after.some(({ phase }) => phase === "outdated");
    if (key === this.#pending?.key && !waits && (typing || !this.#pending.typing)) return;
    this.#cancel();
    if (!asked) return this.#settle(key, null, "empty");
    if (key === this.#settled && !waits) return this.#mark(this.shown ? "fresh" : "failed");
    this.#mark("outdated");
    if (waits) return;
    const stop = new AbortController();
    const timer = setTimeout(() => this.#ask(asked, stop.signal), typing ? TYPING_MS : pause);
    this.#pending = { key, timer, typing, stop };
  }

  #retry = () => {
    this.#settle("", null, "empty");
    this.#update(false);
  };

  #cancel() {
    clearTimeout(this.#pending?.timer);
    this.#pending?.stop.abort();
    if (!this.#draft.isStopped) this.#draft.hide();
    this.#pending = null;
  }

  /** @param {Asked} asked @param {AbortSignal} signal */
  async #ask(asked, signal) {
    if (this.#pending) this.#pending.typing = false;
    const key = keyOf(asked);
    let began = performance.now();
    /** @param {string} note @param {number | null} [share] @param {Writing} [draft] */
    const report = (note, share, draft) => {
      if (draft?.text && this.options.drafts && !signal.aborted) this.#draft.show(draft, String(asked.photo));
      if (share === null || note) began = performance.now();
      const spent = (performance.now() - began) / 1000;
      const left = share && spent > 3 ? `, about ${duration(spent / share - spent)} left` : "";
      const how = share ? `: ${Math.round(100 * share)}%${left}` : share === null ? ": waiting for a turn" : "";
      if (!signal.aborted) this.#mark("outdated", note || `${this.options.doing ?? "Working"}${how}`);
    };
    /** @type {[Reply<T>, HTMLImageElement]} */
    const [reply, photo] = await Promise.all([
      ask(asked, { signal, report }),
      asked.photo ? imageOf(asked.photo) : h("img"),
    ]).catch((error) => [{ error: error.message }, h("img")]);
    if (signal.aborted) return;
    this.#pending = null;
    const { answer } = reply;
    if (answer && json(reply.asked) === json(this.options.ask(state))) {
      this.body.hidden = false;
      this.#draft.hide(); // What is drawn may need its size.
      this.shown = { answer, asked, photo };
      this.options.draw(answer, asked, photo);
      return this.#settle(key, this.shown, "fresh");
    }
    this.#settle(key, null, "failed");
    this.#complain(reply.error ?? "The server answered another question.", reply.field);
  }

  /** @param {string} key @param {View<T>["shown"]} shown @param {View<T>["phase"]} phase */
  #settle(key, shown, phase) {
    [this.#settled, this.shown, this.body.hidden] = [key, shown, !shown];
    fill(this.#errorPlace);
    failed.delete(this.#retry);
    this.#mark(phase);
  }

  /** @param {string} message @param {string} [field] */
  #complain(message, field) {
    const place = field ? document.getElementById(`${field}-error`) : null;
    const beside = place?.closest("[hidden]") ? null : place;
    failed.add(this.#retry);
    this.#errorPlace = beside
      ? fill(beside, message)
      : fill(this.#error, message, " ", button("Try again", this.#retry, "link"));
    if (beside?.parentElement?.contains(document.activeElement)) beside.scrollIntoView({ block: "nearest" });
  }

  /** @param {View<T>["phase"]} phase */
  #mark(phase, note = this.options.doing ?? "Working") {
    const changed = phase !== this.phase;
    this.phase = phase;
    if (phase !== "outdated") this.#draft.hide();
    this.root.dataset.phase = phase;
    this.root.ariaBusy = String(phase === "outdated");
    this.body.inert = phase !== "fresh";
    this.#status.textContent = phase === "outdated" ? `${this.shown ? "Outdated. " : ""}${note}…` : "";
    if (changed) for (const follower of this.#followers) follower();
  }
}
