// Plotly's figures. The library is fetched when the first one is drawn.

import { fill, h } from "../core/dom.js";
import { address } from "../core/setup.js";
import { persist } from "../core/transport.js";

/** @type {Promise<unknown> | undefined} */
let loaded;
const resizer = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) if (contentRect.width) Plotly.Plots.resize(target);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const host of document.querySelectorAll("#app .js-plotly-plot")) {
    Plotly.relayout(host, { "font.color": getComputedStyle(host).color });
  }
}); // The theme can change while a figure is up.

/** The figures take the place of the host's earlier ones at once, and are drawn soon after. @param {HTMLElement} host @param {Figure[]} figures */
export async function plot(host, ...figures) {
  for (const old of host.querySelectorAll(".js-plotly-plot")) {
    resizer.unobserve(old);
    Plotly.purge(old);
  }
  const places = figures.map(({ layout }) => h("div", { className: "plot", style: `height: ${layout.height}px` }));
  fill(host, ...places);
  if (!figures.length) return;
  const src = address("plotly.js").href;
  loaded ??= persist(
    () => new Promise((onload, onerror) => document.head.append(h("script", { src, onload, onerror }))),
  );
  await loaded;
  for (const [at, place] of places.entries()) {
    if (!place.isConnected) return;
    const { color, fontFamily: family } = getComputedStyle(place);
    const { data, layout } = structuredClone(figures[at]);
    await Plotly.react(place, data, { ...layout, font: { color, family, size: 12 } }, { displayModeBar: false });
    if (place.isConnected) resizer.observe(place);
  }
}

/** Show only these columns of a figure that has one for each word. @param {HTMLElement} host @param {number[] | undefined} window */
export function plotWindow(host, window) {
  const place = host.querySelector(".js-plotly-plot");
  // It rejects if another figure takes this one's place meanwhile.
  if (place && window) Plotly.relayout(place, { "xaxis.range": window.map((word) => word - 0.5) }).catch(() => null);
}

/** A PNG on white. @param {Figure} figure @param {string} title */
export async function plotPicture({ data, layout }, title) {
  await loaded;
  const text = title.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const page = {
    title: { text, y: 0.98, yanchor: "top" },
    paper_bgcolor: "white",
    margin: { l: 20, r: 20, t: 80, b: 20 },
  };
  const size = { width: Math.max(layout.meta ?? 0, 960), height: layout.height + 100 };
  const url = await Plotly.toImage(
    { data, layout: { ...layout, ...page, ...size } },
    { format: "png", scale: 2, ...size },
  );
  return (await fetch(url)).blob();
}
