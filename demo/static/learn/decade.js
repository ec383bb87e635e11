// A decade: the photo's caption by each model that brought something new, and under them all the scores.

import { button, fill, fold, h, part } from "../core/dom.js";
import { setup } from "../core/setup.js";
import { set, state, watch } from "../core/store.js";
import { previewOf } from "../core/transport.js";
import { captionLine } from "../parts/caption-line.js";
import { checkbox, whenChanged, whenModelsChange } from "../parts/controls.js";
import { results } from "../tabs/results.js";

/** @param {Model} model @param {number} highest CIDEr */
function entry({ name, label, design, year, encoder, milestone, cider, costly }, highest) {
  let isAsked = !costly && Boolean(milestone);
  const isWanted = (/** @type {State} */ now) => isAsked || now.everyone;
  const view = captionLine("another caption", name, isWanted, { name: `line ${name}`, tab: "learn decade" });
  const begin = () => {
    isAsked = true;
    set({});
  };
  const start = button("Caption it (its first use downloads over 500 MB)", begin, "link");
  const score =
    cider !== null &&
    h("span", { className: "score", style: `--share: ${cider / highest}` }, `CIDEr ${cider.toFixed(0)}`);
  const root = h(
    "li",
    "",
    h("span", "year", String(year ?? "")),
    h(
      "div",
      "",
      h("p", "", h("b", { title: label }, design ?? name), " ", h("span", "note", milestone ?? name)),
      h("div", "said", view.root, start),
    ),
    h("div", "measure", score, h("small", "", encoder)),
  );
  watch((now) => {
    [root.hidden, start.hidden] = [!milestone && !now.everyone, isWanted(now)];
  });
  return root;
}

function allScores() {
  const { view, nodes } = results();
  const root = fold("All the scores, and how they were measured", ...nodes);
  view.follow(() => view.phase === "fresh" && root.scrollIntoView());
  root.ontoggle = () => root.open !== state.scores && set({ scores: root.open });
  watch((now) => {
    root.open = now.scores;
  });
  return root;
}

/** @returns {Lesson} */
export function decade() {
  const [list, photo] = [h("ol", "decade"), h("img", { loading: "lazy", alt: "The photo that they describe" })];
  /** @type {Record<string, HTMLElement>} */
  const entries = {};
  whenModelsChange(() => {
    const highest = Math.max(...setup.models.map(({ cider }) => cider ?? 0));
    for (const model of setup.models) entries[model.name] ??= entry(model, highest);
    fill(list, ...setup.models.map(({ name }) => entries[name]));
  });
  const showPhoto = async () => {
    const hash = state.photo;
    const src = await previewOf(hash);
    if (hash === state.photo) photo.src = src ?? "";
  };
  whenChanged(["photo"], showPhoto);
  showPhoto();
  const everyone = checkbox("everyone", "List every model's caption, which can download over 1 GB");
  return {
    figure: part("decade", "timeline", photo, h("div", "", list, everyone)),
    title: "How it got so good",
    text: "Each of these brought one new idea. CIDEr measures how much a model's captions are like people's, on photos that it never saw. The encoders under the scores differ too, and cause part of each gain or loss.",
    attempt: "Choose a photo of something unusual, and see which model still knows it.",
    below: allScores(),
  };
}
