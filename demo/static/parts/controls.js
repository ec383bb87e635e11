// Inputs. Each writes to the store, and shows what the store holds.

import { button, fill, h } from "../core/dom.js";
import { limits, modelOf, setup } from "../core/setup.js";
import { beamOf, set, state, watch } from "../core/store.js";

/** A view puts its error into the place under it. @param {KeyOf<string>} key @param {string} label @param {string} placeholder */
export function textField(key, label, placeholder, lines = 1) {
  const shared = { placeholder, "data-part": key, "aria-describedby": `${key}-error`, autocapitalize: "off" };
  /** @type {HTMLInputElement | HTMLTextAreaElement} */
  const input =
    lines > 1
      ? h("textarea", { ...shared, rows: lines, maxLength: limits.references })
      : h("input", { ...shared, type: "text", maxLength: limits.text });
  input.oninput = () => set({ [key]: input.value }, true);
  input.onkeydown = (event) => (event.key === "Enter" && lines === 1 ? set({}) : undefined);
  watch((now) => {
    if (input.value !== now[key]) input.value = now[key];
  });
  const error = h("p", { className: "error", id: `${key}-error`, role: "alert" });
  return h("div", "field", h("label", "", label, input), error);
}

/**
 * @param {string} label @param {{min: number, max: number, step: number}} range
 * @param {(state: State) => number} read @param {(value: number) => void} write
 */
export function slider(label, range, read, write) {
  const input = h("input", { type: "range", ...range, "aria-label": label, oninput: () => write(input.valueAsNumber) });
  const output = h("output");
  const show = () => {
    input.value = String(read(state));
    output.value = input.value.replace("-", "−");
  };
  watch(show);
  return Object.assign(h("div", "slider", h("span", "", label), input, output), { show });
}

/** @param {string} label @param {string[][]} choices values and titles @param {(state: State) => string} read @param {(value: string) => void} write */
export function menu(label, choices, read, write) {
  const options = choices.map(([value, title]) => new Option(title, value));
  const select = h("select", { "aria-label": label, onchange: () => write(select.value) }, ...options);
  watch((now) => {
    if (select.value !== read(now)) select.value = read(now);
  });
  return select;
}

/** @param {string} label @param {(state: State) => string} read @param {(value: string) => void} write */
export function modelMenu(label, read, write) {
  const select = menu(label, [], read, write);
  whenModelsChange(() => {
    fill(select, ...setup.models.map((model) => new Option(model.label, model.name))).value = read(state);
  });
  select.className = "models";
  return select;
}

/** A model's name and the encoder that it really has, over the menu that changes it. @param {string} label @param {(state: State) => string} read @param {(value: string) => void} write */
export function modelLabel(label = "Model", read = (now) => now.model, write = (model) => set({ model })) {
  const [name, encoder] = [h("b"), h("span")];
  watch((now) => {
    fill(name, read(now));
    const model = modelOf(read(now));
    fill(encoder, `sees with ${model?.encoder}`, model?.learning && `, ${model.learning}`);
  });
  return h("div", "model-label", h("i", "line-key"), name, encoder, modelMenu(label, read, write));
}

/** @param {(state: State) => number} read @param {(width: number) => void} write */
export function beamSlider(read = beamOf, write = (beam) => set({ beam })) {
  const root = slider("Beam width", { min: 1, max: limits.beam, step: 1 }, read, write);
  root.classList.add("beam");
  return Object.assign(root, { title: "How many drafts the search keeps at once" });
}

export function styleSwitch() {
  const buttons = /** @type {const} */ ([
    ["outline", "Outline"],
    ["spotlight", "Spotlight"],
    ["heat", "Heat"],
  ]).map(([style, title]) => {
    const node = button(title, () => set({ style }), "");
    watch((now) => {
      node.ariaPressed = String(now.style === style);
    });
    return node;
  });
  return h("div", { className: "switch", role: "group", "aria-label": "Overlay style" }, ...buttons);
}

/** The row above a tab that is about one model. @param {string} guide @param {HTMLElement} save */
export const modelBar = (guide, save) =>
  h("div", "controls", modelLabel(), h("p", "key", guide), beamSlider(), styleSwitch(), save);

/** @param {KeyOf<boolean>} key @param {string} label */
export function checkbox(key, label) {
  const input = h("input", { type: "checkbox", onchange: () => set({ [key]: input.checked }) });
  watch((now) => {
    input.checked = now[key];
  });
  return h("label", "check", input, label);
}

/** Call `action` now, and when the server has come to offer other models. @param {() => void} action */
export function whenModelsChange(action) {
  /** @type {unknown} */
  let before;
  watch(() => {
    if (before === setup.models) return;
    before = setup.models;
    action();
  });
}

/** Call `action` when one of these parts of the state has changed. @param {(keyof State)[]} keys @param {() => void} action */
export function whenChanged(keys, action) {
  let before = state;
  watch((now) => {
    const changed = keys.some((key) => now[key] !== before[key]);
    before = now;
    if (changed) action();
  });
}
