// Both captions together, for screens so narrow that the panels stand one above the other.

function list() {
  const cell = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  element.querySelector("dl").replaceChildren(...props.value.captions.flatMap(([name, text]) => [cell("dt", name), cell("dd", text)]));
}

watch("value", list);
list();
