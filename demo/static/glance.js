// Every model's caption on request. Else the two panels', for screens so narrow that they stand one above the other.

const cell = (tag, textContent, title = "") => Object.assign(document.createElement(tag), { textContent, title });

function list() {
  element.querySelector("dl").classList.toggle("everyone", props.value.everyone);
  element.querySelector("dl").ariaHidden = String(!props.value.everyone); // The panels announce their own.
  const { captions, about } = props.value;
  element.querySelector("dl").replaceChildren(...captions.flatMap(([name, text]) => [cell("dt", name, about[name]), cell("dd", text, about[name])]));
}

document.addEventListener("change", ({ target }) => {
  if (!target.closest("#everyone") || !target.checked) return;
  element.querySelector("dl").classList.add("everyone");
  element.querySelector("dl").append(cell("dt", "…"), cell("dd", "asking the other models"));
});
document.addEventListener("failed", ({ detail }) => detail === "panels" && list());

watch("value", list);
list();
