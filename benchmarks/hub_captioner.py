"""SmolVLM through our search, with its maps, beside transformers' `generate` on the same weights. Then in the app."""

import functools
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import transformers

import captioner
from benchmarks.server import Server, serving
from benchmarks.timing import jpegs, report, side_by_side
from captioner.checkpoint.links import read_link
from captioner.checkpoint.shipped import STARTERS
from captioner.encoders.siglip import working_dtype

_ROUNDS = 8


def against_generate() -> None:
    model, photos, link = captioner.load("smolvlm"), list(jpegs(_ROUNDS + 1)), read_link(STARTERS / "smolvlm")
    repo, revision = link.repo, link.revision
    dtype = working_dtype(model.encoder.device)
    plain: Any = transformers.AutoModelForImageTextToText.from_pretrained(repo, revision=revision, dtype=dtype)
    processor: Any = transformers.AutoProcessor.from_pretrained(repo, revision=revision)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": model.about.prompt}]}
    text, features = processor.apply_chat_template([turn], add_generation_prompt=True), list(map(model.encode, photos))
    lengths = [len(model.caption(encoded).tokens) + 1 for encoded in features]

    def generate(at: int) -> None:
        image = captioner.load_photo(photos[at])
        inputs = processor(text=text, images=[image], do_image_splitting=False, return_tensors="pt")
        plain.generate(**inputs, num_beams=3, min_new_tokens=lengths[at], max_new_tokens=lengths[at])

    works = {
        f"generate in {dtype}, beam 3, as many tokens": generate,
        "A caption at beam 3, with its maps": lambda at: model.caption(photos[at]),
        "The same photo at beam 2": lambda at: model.caption(features[at], 2),
        "The same photo at beam 5": lambda at: model.caption(features[at], 5),
        "A new prompt": lambda at: model.caption(features[at], prompt="Describe this photo in one sentence."),
        "A beginning": lambda at: model.caption(features[at], prefix="A photo of"),
        "A banned word": lambda at: model.caption(features[at], ban="image"),
        "A required word": lambda at: model.caption(features[at], require="small"),
    }
    report(side_by_side(works, _ROUNDS))


def tuned() -> None:
    models, photos = {name: captioner.load(name) for name in ("m2-open", "smolvlm-tuned")}, list(jpegs(_ROUNDS + 1))
    works = {
        name: functools.partial(lambda model, at: model.caption(photos[at]), loaded) for name, loaded in models.items()
    }
    report(side_by_side(works, _ROUNDS))


def _ask(server: Server, question: str, photo: bytes, **more: object) -> None:
    asked = {"question": question, "photo": hashlib.sha256(photo).hexdigest(), **more}
    while "answer" not in (
        last := json.loads(server.http.post("/page/ask", json={"asked": asked}).text.splitlines()[-1])
    ):
        if "missing" in last:
            server.http.post("/page/photo", content=photo)
        elif "later" not in last:
            raise RuntimeError(last)


def in_the_app() -> None:
    with serving() as server, ThreadPoolExecutor(1) as other_visitor:
        for photo in jpegs(_ROUNDS):
            for name in ("baseline", "enhanced", "smolvlm"):
                _ask(server, "caption", photo, model=name)
            _ask(server, "verdict", photo, texts=["a cat", "a dog"], models=["enhanced", "smolvlm"])
        _ask(server, "inside", photo, model="smolvlm")
        print(f"The app with the first pair, the judge and SmolVLM peaks at {server.megabytes('VmHWM'):,.0f} MB.")
        fresh = jpegs(100, seed=1)
        work = {"enhanced on a new photo": lambda _: _ask(server, "caption", next(fresh), model="enhanced")}
        idle = side_by_side(work, _ROUNDS)
        for slow in jpegs(4, seed=2):
            other_visitor.submit(_ask, server, "caption", slow, model="smolvlm")
        report(idle | {"The same while SmolVLM works": next(iter(side_by_side(work, _ROUNDS).values()))})


if __name__ == "__main__":
    against_generate()
    tuned()
    in_the_app()
