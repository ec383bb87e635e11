"""The result of captioning: all that any view draws."""

import base64
import dataclasses
import html
import json
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from captioner.language.text import join_words
from captioner.output import figures, pictures
from captioner.photo import Photo
from captioner.request import Request
from captioner.support.errors import OptionError

_MOST_BOXES, _MOST_ANIMATED = 3, 100


@dataclasses.dataclass(frozen=True)
class Named:
    """A word that came from the lexicon or from the user, and not from the training captions."""

    position: int  # in `Caption.words`, where it begins
    word: str
    kind: str
    fit: float | None  # SigLIP's log-odds that it describes the photo
    runners_up: tuple[tuple[str, float], ...]  # the lexicon's other names that fit best, each with its fit


@dataclasses.dataclass(frozen=True, eq=False)
class Caption:
    words: list[str]
    log_prob: float  # natural log, of the words and the end token
    probabilities: NDArray[np.float32] = dataclasses.field(repr=False)  # [words]
    # [words, rows, columns] over the whole upright photo, each map summing to 1
    attention: NDArray[np.float32] | None = dataclasses.field(repr=False)
    # [words]: β, how far the model let the photo in. For a vector gate, the mean over its channels.
    gates: NDArray[np.float32] | None = dataclasses.field(repr=False)
    cut_off: bool = False  # No beam ended within the length limit.
    # For a model on a detector's regions, `attention` is their weights spread over their boxes, and these are set:
    boxes: NDArray[np.float32] | None = dataclasses.field(default=None, repr=False)  # [regions, 4]
    box_attention: NDArray[np.float32] | None = dataclasses.field(default=None, repr=False)  # [words, regions]
    photo: Image.Image | None = dataclasses.field(default=None, repr=False)  # a small copy, for pictures
    model: str = dataclasses.field(default="", repr=False)  # its name
    request: Request = dataclasses.field(default=Request(), repr=False)  # Every explanation reads it under this.
    named: tuple[Named, ...] = ()
    given_names: tuple[str, ...] = dataclasses.field(default=(), repr=False)  # the names that the decoder was given
    # Of a model whose tokens are parts of words:
    written: str | None = dataclasses.field(default=None, repr=False)  # the text, with its own spaces and line breaks
    tokens: tuple[int, ...] = dataclasses.field(default=(), repr=False)  # without the end
    prompt: str | None = None  # as the model read it, with any name
    # Where `attention` is a corrected map: the plain mean of the heads, as `attention` is laid out.
    raw_attention: NDArray[np.float32] | None = dataclasses.field(default=None, repr=False)
    # Of a sentence that was scored: the words that the model lacks. They have its unknown token's probability.
    unknown_words: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return join_words(self.words) if self.written is None else self.written

    @property
    def surprise(self) -> NDArray[np.float32]:
        """[words], in bits: −log₂ of each word's probability."""
        return -np.log2(self.probabilities.clip(1e-30)) + 0

    @property
    def entropy(self) -> NDArray[np.float32] | None:
        """[words], in bits: 0 where attention is all on one place, and log₂ of their number where it is even."""
        kinds = self.box_attention, self.raw_attention, self.attention
        weights = next((kind for kind in kinds if kind is not None), None)
        if weights is None:
            return None
        return -(weights * np.log2(weights.clip(1e-30))).reshape(len(weights), -1).sum(1) + 0

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        """A notebook shows the animation, and of a long text only its words."""
        text = html.escape(self.text)
        if self.photo is None or not 0 < len(self.words) <= _MOST_ANIMATED:
            return f'<p style="white-space:pre-wrap">{text}</p>' if "\n" in text else f"<p>{text}</p>"
        try:
            return f'<img alt="{text}" src="data:image/gif;base64,{base64.b64encode(self.export("gif")).decode()}">'
        except OptionError as error:  # for want of a font
            return f"<p>{text}</p><p>{html.escape(str(error))}</p>"

    def outlines(self) -> list[list[list[float]]] | None:
        """For each word, boxes to draw in place of its map, as left, top, right, bottom and strength.

        These are a detector's strongest regions, or the one cell that hard attention read. None for other models.
        """
        if self.boxes is not None and self.box_attention is not None:
            return [
                [[*self.boxes[at].tolist(), float(row[at] / row.max())] for at in np.argsort(-row)[:_MOST_BOXES]]
                for row in self.box_attention
            ]
        if self.attention is None or not np.isin(self.attention, (0, 1)).all():
            return None
        rows, columns = self.attention.shape[1:]
        cells = (divmod(int(weights.argmax()), columns) for weights in self.attention)
        return [[[left / columns, top / rows, (left + 1) / columns, (top + 1) / rows, 1.0]] for top, left in cells]

    def export(self, kind: str, photo: Photo | None = None) -> bytes:
        """The animation as "gif", the word-by-word grid as "png", "pdf" or "svg", or the numbers as "json"."""
        if kind == "json":
            return f"{json.dumps(self.to_dict())}\n".encode()
        if kind in figures.KINDS:
            return pictures.word_figure(self, kind, photo)
        if kind not in ("gif", "png"):
            raise OptionError(f"A caption can be saved as gif, png, pdf, svg or json, not as “{kind}”.")
        return (pictures.animation if kind == "gif" else pictures.word_grid)(self, photo)

    def save(self, path: str | os.PathLike[str], photo: Photo | None = None) -> None:
        """`export` to a file, whose ending chooses the kind."""
        figures.save(path, lambda kind: self.export(kind, photo))

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and numbers, fit for JSON."""
        optional = "boxes", "box_attention", "raw_attention"
        arrays = {name: array.tolist() for name in optional if (array := getattr(self, name)) is not None}
        named = {"named": [dataclasses.asdict(entry) for entry in self.named]} if self.named else {}
        return (
            arrays
            | named
            | ({} if self.prompt is None else {"prompt": self.prompt})
            | {
                "caption": self.text,
                "words": list(self.words),
                "log_prob": self.log_prob,
                "cut_off": self.cut_off,
                "unknown_words": list(self.unknown_words),
                "probabilities": self.probabilities.tolist(),
                "gates": None if self.gates is None else self.gates.tolist(),
                "attention": None if self.attention is None else self.attention.tolist(),
            }
        )


@dataclasses.dataclass(frozen=True)
class Row:
    """One photo's line in a table of captions."""

    image: str
    model: str
    caption: str
    log_prob: float
    cut_off: bool = False
