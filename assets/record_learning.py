"""Train a model, and store how it captions the examples on the way: python assets/record_learning.py DATA RUN_FOLDER

Learn's fifth step shows these. It takes about an hour of one core. With a finished run it only captions again.
"""

import json
import sys
from pathlib import Path
from typing import Any

import captioner
import training
from demo.examples import EXAMPLES
from demo.questions import first_noun, rounded
from demo.tabs.learn import MOMENTS
from training.loop.student import Student
from training.saving import save

_RECIPE = training.make_recipe("baseline-starter", {"encoder": "timm/resnet50.a1_in1k", "stride": 32, "epochs": 5})
_STEPS = (0, 30, 100, 200, 300, 666, 3300)


def stored(caption: captioner.Caption) -> dict[str, Any]:
    return {
        "words": caption.words,
        "cut_off": caption.cut_off,
        "noun": first_noun(caption),
        "attention": rounded(caption.attention, 3),
    }


def main(data: str, folder: Path) -> None:
    def keep(step: int, student: Student) -> None:
        if step in _STEPS:
            save(student.snapshot()[1], folder / f"step-{step}")

    training.train(_RECIPE, data, folder / "run", watch=keep)
    models = [captioner.load(folder / f"step-{step}") for step in _STEPS]
    encoded = {name: models[0].encode(example.path) for name, example in EXAMPLES.items()}
    moments = {
        "model": f"{models[0].about.name} on {models[0].about.encoder}",
        "seen": [step * _RECIPE.batch_photos for step in _STEPS],
        "captions": {name: [stored(model.caption(photo)) for model in models] for name, photo in encoded.items()},
    }
    MOMENTS.write_text(json.dumps(moments, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
