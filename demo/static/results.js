// Results.

const view = new View("results", async () => {
  const answer = await view.ask("results");
  if (!answer) return view.changed.add("retry");
  table(part("scores"), ["Model", "Encoder", "BLEU-4", "CIDEr", "In the box", "The centre", "Trained on", "Scored on"], answer.scores, ["name", "setting", "number", "number", "number", "number", "long", "setting"]);
  part("about").replaceChildren(...answer.names.flatMap((name, at) => [make("dt", "", name), make("dd", "", answer.about[at])]));
  table(part("published"), ["Model", "By", "BLEU-4", "CIDEr", "Data", "Features"], answer.published, ["name", "setting", "number", "number", "long", "long"]);
  for (const [name, shown] of Object.entries({ ...answer.experiments, time: answer.time })) {
    if (!shown) continue;
    part(`${name}-card`).hidden = false;
    part(name).nextElementSibling.textContent = shown[1];
    plot(part(name), shown[0]);
  }
  await plots(part("curves"), answer.curves);
  part("names").replaceChildren(...answer.names.map((name, at) => {
    const chip = button("chip key", () => {
      const visible = chip.ariaPressed !== "true";
      chip.ariaPressed = String(visible);
      for (const curves of part("curves").children) Plotly.restyle(curves, { visible }, at);
    }, name);
    chip.ariaPressed = "true";
    chip.style.setProperty("--key", answer.curves[0].data[at].line.color);
    return chip;
  }));
}, []);
