// What the tabs behind the Compare page share; demo/views.py is the other end.
// A tab asks only while it is on screen. All that comes back is written as text, never as HTML.

const BUSY = "The server is too busy or out of reach. Please try again in a moment.";
const part = (name) => element.querySelector(`[data-part="${name}"]`);
const percent = (share) => (share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`);
const signed = (number, digits) => number.toFixed(digits).replace("-", "−");
const quoted = (words) => words.map((word) => `“${word}”`).join(", ");

function make(tag, className = "", ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function button(className, onClick, ...children) {
  const node = Object.assign(make("button", className, ...children), { type: "button" });
  node.addEventListener("click", onClick);
  return node;
}

// `kinds` gives each column a class.
function table(host, headings, rows, kinds = []) {
  const line = (tag, cells) => make("tr", "", ...cells.map((cell, at) => make(tag, kinds[at] ?? "", cell)));
  host.replaceChildren(make("table", "", make("thead", "", line("th", headings)), make("tbody", "", ...rows.map((row) => line("td", row)))));
}

// A row of a bar chart, with its share from 0 to 1. With `onClick` it is a button.
function bar(label, share, figure, onClick) {
  const cells = [make("span", "bar-label", label), make("span", "bar-track"), make("span", "bar-figure", figure)];
  const row = onClick ? button("bar", onClick, ...cells) : make("div", "bar", ...cells);
  row.style.setProperty("--share", Math.max(0, share));
  return row;
}

// Call `action` once typing has paused, or at once on Enter.
function onTyping(input, action) {
  let timer = 0;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(action, 600);
  });
  input.addEventListener("keydown", ({ key }) => {
    if (key !== "Enter") return;
    clearTimeout(timer);
    action();
  });
}

async function plot(host, { data, layout }, config = {}) {
  window.plotlyLoaded ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "plotly.js", onload, onerror }));
  });
  const mine = (host.latest = Symbol());
  try {
    await window.plotlyLoaded;
  } catch {
    window.plotlyLoaded = null; // The next figure tries again.
    return host.replaceChildren(make("p", "note", "The figure could not be loaded."));
  }
  if (host.latest !== mine) return;
  const { color, fontFamily: family } = getComputedStyle(host);
  host.style.height = `${layout.height}px`;
  await Plotly.react(host, data, { ...layout, font: { color, family, size: 12 } }, { displayModeBar: false, ...config });
  host.resizer ??= new ResizeObserver(() => host.offsetWidth && Plotly.Plots.resize(host));
  host.resizer.observe(host);
  host.themer ??= new MutationObserver(() => Plotly.relayout(host, { "font.color": getComputedStyle(host).color }));
  host.themer.observe(document.body, { attributeFilter: ["class"] }); // The system can turn dark while a figure is up.
}

function plots(host, figures) {
  for (const old of host.children) {
    old.resizer?.disconnect();
    old.themer?.disconnect();
    window.Plotly?.purge(old);
  }
  host.replaceChildren(...figures.map(() => make("div", "plot")));
  return Promise.all(figures.map((figure, at) => plot(host.children[at], figure)));
}

class View {
  // `refresh` runs when the tab is on screen and something that it `follows` has changed. It is told what.
  constructor(name, refresh, follows = ["photo", "model", "beam"]) {
    Object.assign(this, { refresh, follows, number: 0, waiting: new Map(), errors: new Map(), changed: new Set(follows) });
    this.root = element.querySelector(".view");
    this.menu = make("select", "choice", ...props.models.map((model) => new Option(model, model)));
    this.menu.setAttribute("aria-label", "Model");
    this.menu.hidden = !follows.includes("model");
    this.menu.addEventListener("change", () => {
      window.exploredModel = this.menu.value;
      document.dispatchEvent(new CustomEvent("changed", { detail: "model" }));
    });
    [this.meter, this.status, this.error] = [make("div", "view-meter"), make("span", "view-status"), make("p", "view-error")];
    this.status.setAttribute("role", "status");
    this.error.setAttribute("role", "alert");
    this.root.prepend(make("div", "view-head", this.menu, make("p", "view-guide", props.guide), this.status, this.meter), this.error);

    let first = true;
    new IntersectionObserver(([{ isIntersecting }]) => {
      this.visible = isIntersecting;
      if (isIntersecting) this.catchUp(first);
      if (isIntersecting) first = false;
      else this.leave();
    }, { rootMargin: "100000px" }).observe(this.root);
    document.addEventListener("changed", ({ detail }) => this.notice(detail));
    document.addEventListener("input", ({ target }) => target.closest("#beam") && this.notice("beam"));
    document.addEventListener("failed", ({ detail }) => {
      for (const lane of ["quick", "slow"]) if (detail === `${name} ${lane}`) this.receive(lane, { id: this[lane]?.id, error: BUSY });
    });
    watch("value", () => this.receive("quick", props.value));
    watch("slow", () => this.receive("slow", props.slow));
  }

  get model() {
    return window.exploredModel ?? "enhanced";
  }

  get beam() {
    const typed = Math.round(document.querySelector("#beam input[type=number]").valueAsNumber);
    return Number.isNaN(typed) ? null : Math.min(20, Math.max(1, typed));
  }

  notice(what) {
    if (!this.follows.includes(what)) return;
    this.changed.add(what);
    if (this.visible) setTimeout(() => this.catchUp()); // by when the slider's box has its new number
  }

  // Slow work would hold up other visitors' for nothing, so it stops, and begins again on return.
  leave() {
    if (!this.slow) return;
    this.abandon();
    this.changed.add("slow");
  }

  catchUp(anyway = false) {
    this.menu.value = this.model;
    if (!this.changed.size && !anyway) return;
    const changed = this.changed;
    this.changed = new Set();
    this.refresh(changed);
  }

  // Gives the answer, or null after an error or if the same question was asked again meanwhile.
  // One question is in flight at a time, since two answers within one frame would reach us as one.
  ask(question, args = {}) {
    return new Promise((resolve) => {
      this.waiting.get(question)?.resolve(null);
      this.waiting.set(question, { question, args, resolve });
      this.sendNext();
    });
  }

  // The same for slow work, of which the latest takes the place of any other.
  toil(question, label, args = {}) {
    this.abandon();
    return new Promise((resolve) => {
      if (!this.visible) {
        this.changed.add("slow");
        return resolve(null);
      }
      this.slow = { question, args, resolve, label };
      trigger('toil', this.request(this.slow));
      this.report();
    });
  }

  abandon() {
    if (!this.slow) return;
    trigger('abandon', { id: this.slow.id });
    this.slow.resolve(null);
    this.slow = null;
    this.report();
  }

  sendNext() {
    const [next] = this.waiting.values();
    if (next && !this.quick) {
      this.waiting.delete(next.question);
      this.quick = next;
      trigger('ask', this.request(next));
    }
    this.report();
  }

  request(job) {
    job.id = ++this.number;
    return { id: job.id, question: job.question, arguments: job.args, model: this.model, beam: this.beam, has_photo: this.photoKey };
  }

  async receive(lane, reply) {
    const job = this[lane];
    if (!job || job.id !== reply?.id || job.answered) return;
    if ("share" in reply) {
      job.share = reply.share;
      return this.report();
    }
    job.answered = true;
    const { photo, answer, error } = reply;
    if (photo) {
      const image = Object.assign(new Image(), { src: photo.url });
      [this.photo, this.photoKey] = await image.decode().then(() => [image, photo.key], () => [this.photo, null]);
    }
    if (this[lane] === job) this[lane] = null;
    const outdated = lane === "quick" && this.waiting.has(job.question);
    if (!outdated) this.errors.set(job.question, error);
    job.resolve(outdated || !answer ? null : JSON.parse(answer));
    this.sendNext();
  }

  report() {
    const { quick, slow } = this;
    this.root.setAttribute("aria-busy", String(Boolean(quick || slow)));
    this.root.classList.toggle("measured", Boolean(slow?.share));
    this.meter.style.setProperty("--share", slow?.share ?? 0);
    this.status.textContent = slow ? `${slow.label}${slow.share ? `: ${Math.round(100 * slow.share)}%` : slow.share === 0 ? "…" : ": waiting for a turn…"}` : "";
    this.error.textContent = [...new Set(this.errors.values())].filter(Boolean).join(" ");
  }
}
