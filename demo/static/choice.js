// A model picker. It is a native menu because Gradio's own stays open when the keyboard tabs past it.

const menu = element.querySelector("select");
menu.setAttribute("aria-label", props.spoken_name);
menu.append(...props.choices.map((name) => new Option(name, name, false, name === props.value)));
menu.addEventListener("change", () => {
  props.value = menu.value;
  trigger('input');
  window.exploredModel = menu.value; // The other tabs open on the model last picked.
  document.dispatchEvent(new CustomEvent("changed", { detail: "model" }));
});
