"""All that can be asked of a caption. It needs no torch, so that a command's --help is quick.

To add an option, give `Request` a field and read it in the stage that it concerns. The library takes it as a keyword.
If it is declared with `_option`, the commands, the app's API and the page's links take it too.
A field that cannot be typed has a "check" in its metadata, which refuses a value or gives the one to keep.
"""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from captioner.support.errors import OptionError

MAX_BEAM_WIDTH = 20
MAX_LENGTH = 600
MAX_GROUNDING = 3
# From the next token's log-probabilities [beams, vocabulary] and the tokens so far [beams, so far], to the scores by
# which the search is to choose. All three are tensors.
Adjust = Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class SearchOptions:
    """How a model searches, unless a request says otherwise. A checkpoint stores its own."""

    beam_width: int = 3
    length_penalty: float = 0.0  # finished captions are ranked by log-probability / length ** length_penalty
    block_repeats: bool = True  # no pair of words twice, and no word twice within three, as in "white and white"
    max_length: int = 24  # A length counts the words, and one for the end.

    def __post_init__(self) -> None:
        for name, value, most in (
            ("beam width", self.beam_width, MAX_BEAM_WIDTH),
            ("maximum length", self.max_length, MAX_LENGTH),
        ):
            if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= value <= most:
                raise OptionError(f"The {name} must be a whole number from 1 to {most}, not {value!r}.")
        if not isinstance(self.length_penalty, Real) or not -5 <= self.length_penalty <= 5:
            raise OptionError(f"The length penalty must be a number from -5 to 5, not {self.length_penalty!r}.")


@dataclasses.dataclass(frozen=True)
class Mask:
    """A painted region, of any size, that lies over the whole upright photo."""

    rows: int
    columns: int
    bits: bytes = dataclasses.field(repr=False)

    @classmethod
    def of(cls, mask: "Mask | ArrayLike | Image.Image") -> "Mask":
        """It is painted where it is not 0, or in a see-through image where it is not clear."""
        if isinstance(mask, Mask):
            return mask
        if isinstance(mask, Image.Image):
            alpha = mask.convert("RGBA").getchannel("A")
            mask = alpha if np.asarray(alpha).min() == 0 else mask.convert("L")
        try:
            painted = np.asarray(mask, dtype=np.float32) != 0
        except (TypeError, ValueError) as error:
            raise OptionError("A mask is a table of numbers or a PIL image, painted where it is not 0.") from error
        if painted.ndim != 2:
            raise OptionError(f"A mask has rows and columns, and this one has the shape {list(painted.shape)}.")
        if not painted.any():
            raise OptionError("Nothing is painted in the mask.")
        return cls(len(painted), painted.shape[1], np.packbits(painted).tobytes())

    @property
    def painted(self) -> NDArray[np.bool_]:
        """[rows, columns]"""
        bits = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=self.rows * self.columns)
        return bits.reshape(self.rows, self.columns).astype(bool)


Painting = Mask | ArrayLike | Image.Image  # what `Mask.of` takes


def _heads(given: Any) -> tuple[tuple[int, int], ...]:
    pairs = list(given) if isinstance(given, Iterable) else [given]
    for pair in pairs:
        if not isinstance(pair, Sequence) or len(pair) != 2 or not all(isinstance(at, Integral) for at in pair):
            raise OptionError(f"A head is (layer, head), from (0, 0) on, not {pair!r}.", option="without_heads")
    return tuple((int(layer), int(head)) for layer, head in pairs)


def _function(given: Any) -> Adjust:
    try:
        inspect.signature(given).bind("log_probs", "tokens")
    except (TypeError, ValueError) as error:
        message = f"adjust takes a function of two arguments, log_probs and tokens, not {given!r:.60}."
        raise OptionError(message, option="adjust") from error
    return given


def _option(default: Any, summary: str, flag: str | None = None) -> Any:
    """`flag` is for a command, where the field's name would not do."""
    return dataclasses.field(default=default, metadata={"summary": summary, "flag": flag})


@dataclasses.dataclass(frozen=True)
class Request:
    """None leaves a choice to the model. The API's /steer takes the options in this order, so add one at the end."""

    beam_width: int | None = _option(None, f"how many captions the search weighs at once, 1 to {MAX_BEAM_WIDTH}")
    prefix: str | None = _option(None, "the caption's first words")
    require: tuple[str, ...] = _option((), "a word or phrase that the caption must have, of three at most")
    ban: tuple[str, ...] = _option((), "a word or phrase that the caption must not have")
    prompt: str | None = _option(None, "what to ask of a model that takes a prompt")
    length_penalty: float | None = _option(None, "-5 to 5, where higher favours longer captions")
    block_repeats: bool | None = _option(None, "let a caption repeat a phrase, as papers do", "--allow-repeats")
    max_length: int | None = _option(None, f"the limit in words, with one for the end, 1 to {MAX_LENGTH}")
    naming: bool = _option(True, "give a model that has a lexicon no name from it", "--no-naming")
    grounding: float = _option(0.0, f"how hard to hold back things that the judge is unsure of, 0 to {MAX_GROUNDING}")
    # The decoder reads only where `focus` is painted, and nowhere that `hide` is.
    focus: Mask | None = dataclasses.field(default=None, metadata={"check": Mask.of})
    hide: Mask | None = dataclasses.field(default=None, metadata={"check": Mask.of})
    # Each is a layer and a head, from 0.
    without_heads: tuple[tuple[int, int], ...] = dataclasses.field(default=(), metadata={"check": _heads})
    adjust: Adjust | None = dataclasses.field(default=None, metadata={"check": _function})

    def __post_init__(self) -> None:
        """Refuse what no model could take, and copy what the caller might change later."""
        self.search(SearchOptions())
        for field in dataclasses.fields(self):
            check = OPTIONS[field.name].checked if field.name in OPTIONS else field.metadata["check"]
            value = getattr(self, field.name)
            object.__setattr__(self, field.name, field.default if value is None else check(value))
        if not 0 <= self.grounding <= MAX_GROUNDING:
            raise OptionError(f"grounding goes from 0 to {MAX_GROUNDING}, not {self.grounding}.", option="grounding")

    @property
    def is_painted(self) -> bool:
        return self.focus is not None or self.hide is not None

    def given(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {field.name: value for field, value in values if value != field.default}

    def changed(self, **options: Any) -> "Request":
        """None changes nothing."""
        changes = {name: value for name, value in options.items() if value is not None or name not in vars(self)}
        return dataclasses.replace(self, **changes) if changes else self

    def search(self, usual: SearchOptions) -> SearchOptions:
        asked = {name: getattr(self, name) for name in vars(usual)}
        return dataclasses.replace(usual, **{name: value for name, value in asked.items() if value is not None})


@dataclasses.dataclass(frozen=True)
class Option:
    """A field of `Request` that can be typed."""

    name: str
    kind: type  # int, float, bool, str, or tuple for several texts
    default: Any
    summary: str
    flag: str

    @classmethod
    def of(cls, field: dataclasses.Field) -> "Option":
        kind: Any = tuple if typing.get_origin(field.type) is tuple else (*typing.get_args(field.type), field.type)[0]
        flag = field.metadata["flag"] or f"--{field.name.replace('_', '-')}"
        return cls(field.name, kind, field.default, field.metadata["summary"], flag)

    def checked(self, value: Any) -> Any:
        if value is None:
            return self.default
        if self.kind in (str, tuple):
            several = self.kind is tuple and isinstance(value, Iterable) and not isinstance(value, str)
            texts = tuple(value) if several else (value,)
            if wrong := [text for text in texts if not isinstance(text, str)]:
                raise OptionError(f"{self.name} takes text, not {wrong[0]!r}.", option=self.name)
            return texts if self.kind is tuple else value
        if self.kind is bool and value not in (True, False):
            raise OptionError(f"{self.name} is true or false, not {value!r:.60}.", option=self.name)
        if self.kind is not bool and not isinstance(value, Integral if self.kind is int else Real):
            number = "a whole number" if self.kind is int else "a number"
            raise OptionError(f"{self.name} takes {number}, not {value!r:.60}.", option=self.name)
        return self.kind(value)


OPTIONS = {field.name: Option.of(field) for field in dataclasses.fields(Request) if "summary" in field.metadata}
