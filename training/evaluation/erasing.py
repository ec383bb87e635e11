"""`captioner-eval --erase`: is a thing still named once it is gone from the photo?"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from captioner.models.model import Model
from captioner.photo import Photo
from captioner.search.painting import erase
from captioner.support.errors import OptionError
from training.data import Example
from training.evaluation.gender import genders_in
from training.evaluation.objects import categories_of, objects_in
from training.evaluation.scoring import Tally
from training.processes import progress_bar

TITLES = {"named": "Captions that name it", "men": "  that speak of men", "women": "  that speak of women"}
CONDITIONS = "intact", "control", "erased"
_SIDE, _SHIFTS = 224, 16  # of a mask, and the places tried for the control along each side


def masks_of(example: Example, category: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]] | None:
    """Its boxes, and a control of the same area elsewhere. None if it has no such box, or they cover over half.

    The control is the boxes' shape, moved to where it overlaps them least. It grows outward by what does overlap.
    """
    mask = np.zeros((_SIDE, _SIDE), bool)
    for box in (box for box in example.boxes if box.category == category):
        left, top = (max(int(_SIDE * share), 0) for share in (box.left, box.top))
        mask[top : int(np.ceil(_SIDE * box.bottom)), left : int(np.ceil(_SIDE * box.right))] = True
    if not 0 < mask.mean() <= 0.5:
        return None
    shifts = list(itertools.product(range(0, _SIDE, _SIDE // _SHIFTS), repeat=2))
    order = np.random.default_rng(int(mask.sum())).permutation(len(shifts))  # so that no direction is favoured
    moved = min((np.roll(mask, shifts[at], (0, 1)) for at in order), key=lambda shifted: (shifted & mask).sum())
    distances = np.where(mask, np.inf, ndimage.distance_transform_edt(~moved))
    control = np.zeros(mask.size, bool)
    control[np.argsort(distances, axis=None, kind="stable")[: mask.sum()]] = True
    return mask, control.reshape(mask.shape)


def check_category(category: str, examples: Sequence[Example]) -> None:
    boxed = sorted({box.category for example in examples for box in example.boxes})
    if category not in boxed:
        choice = f"Choose from {', '.join(boxed)}." if boxed else "They have no boxes, as an instances_*.json gives."
        raise OptionError(f"--erase finds no box of “{category}” in these photos. {choice}")


def erase_report(model: Model, examples: Sequence[Example], category: str, **options: Any) -> dict[str, Any]:
    """Scores of the same photos under each condition, and the paired test of erased against control.

    `options` are those of `Model.caption_many`.
    """
    boxed = [example for example in examples if any(box.category == category for box in example.boxes)]
    usable = [(example.photo, masks) for example in boxed if (masks := masks_of(example, category))]
    if not usable:
        raise OptionError(
            f"In each photo the boxes of “{category}” cover over half, which leaves no room for a control."
        )

    def photos() -> Iterator[Photo]:
        with progress_bar("Erasing", len(usable), "photo") as progress:
            for photo, (boxes, control) in usable:
                yield from (photo, erase(photo, control), erase(photo, boxes))
                progress.update()

    texts, tallies = list(map(str, model.caption_many(photos(), **options))), {}
    categories = categories_of(examples)
    for at, condition in enumerate(CONDITIONS):
        captions = texts[at :: len(CONDITIONS)]
        hits = {"named": [category in objects_in(text, categories) for text in captions]}
        if category == "person":
            hits |= {gender: [gender in genders_in([text]) for text in captions] for gender in ("men", "women")}
            hits["named"] = list(map(any, zip(*hits.values(), strict=True)))
        tallies[condition] = Tally({name: np.array([(hit, 1) for hit in rows]) for name, rows in hits.items()})
    differences = tallies["erased"].against(tallies["control"])
    return {
        "category": category,
        "photos": len(usable),
        "too_large": len(boxed) - len(usable),
        **{condition: tally.scores() | {"intervals": tally.intervals()} for condition, tally in tallies.items()},
        "differences": {name: dataclasses.asdict(difference) for name, difference in differences.items()},
    }
