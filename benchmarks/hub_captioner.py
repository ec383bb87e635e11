"""SmolVLM through our search, with its maps, beside transformers' `generate` on the same weights. Then in the app."""

import functools
import hashlib
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers

import captioner
from benchmarks.server import Server, serving
from benchmarks.timing import jpegs, report, side_by_side
from captioner.checkpoint.links import read_link
from captioner.checkpoint.shipped import STARTERS
from captioner.encoders.siglip import working_dtype
from captioner.photo import Photo

_ROUNDS = 8


def plain_smolvlm(prompt: str) -> Callable[[Photo, int, int], None]:
    """transformers' own search on one view of a photo, for so many tokens and beams."""
    link, dtype = read_link(STARTERS / "smolvlm"), working_dtype(torch.device("cpu"))
    plain: Any = transformers.AutoModelForImageTextToText.from_pretrained(
        link.repo, revision=link.revision, dtype=dtype
    )
    processor: Any = transformers.AutoProcessor.from_pretrained(link.repo, revision=link.revision)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
    text = processor.apply_chat_template([turn], add_generation_prompt=True)

    def generate(photo: Photo, tokens: int, beams: int) -> None:
        inputs = processor(
            text=text, images=[captioner.load_photo(photo)], do_image_splitting=False, return_tensors="pt"
        )
        plain.generate(**inputs, num_beams=beams, min_new_tokens=tokens, max_new_tokens=tokens)

    return generate


def against_generate() -> None:
    model, photos = captioner.load("smolvlm"), list(jpegs(_ROUNDS + 1))
    generate, features = plain_smolvlm(model.about.prompt or ""), list(map(model.encode, photos))
    lengths = [len(model.caption(encoded).tokens) + 1 for encoded in features]
    works = {
        "generate at beam 3, as many tokens": lambda at: generate(photos[at], lengths[at], 3),
        "A caption at beam 3, with its maps": lambda at: model.caption(photos[at]),
        "The same photo at beam 2": lambda at: model.caption(features[at], 2),
        "The same photo at beam 5": lambda at: model.caption(features[at], 5),
        "A new prompt": lambda at: model.caption(features[at], 3, prompt="Describe this photo in one sentence."),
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
