// Every model's caption on request. Else the two panels', for screens so narrow that they stand one above the other.

function list() {
  const cell = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  element.querySelector("dl").classList.toggle("everyone", props.value.everyone);
  element.querySelector("dl").ariaHidden = String(!props.value.everyone); // The panels announce their own.
  element.querySelector("dl").replaceChildren(...props.value.captions.flatMap(([name, text]) => [cell("dt", name), cell("dd", text)]));
}

watch("value", list);
list();
