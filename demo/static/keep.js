// Take it away.

const view = new View("keep", async () => {
  const answer = await view.ask("files");
  if (!answer) return;
  for (const [kind, url] of Object.entries(answer.files)) part(kind).href = url;
  for (const kind of ["gif", "png"]) Object.assign(part(`${kind}-picture`), { src: answer.files[kind], alt: answer.caption });
  part("blind").textContent = answer.blind ? "This model has no attention, so its pictures show the bare photo for every word." : "";
});
