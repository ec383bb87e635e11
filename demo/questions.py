"""What the tabs' answers share. An answer is a function of its request alone: the server only caches."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from captioner import Caption, Features, Model, OptionError
from captioner.checkpoint.format import shipped_lexicon
from captioner.explain import Inside
from captioner.language.text import plain_word
from captioner.request import OPTIONS, Option, Request
from demo.figures import shown
from demo.limits import Text
from demo.server.errors import MissingPhotos
from demo.server.uploads import Uploads, mark_used
from demo.server.visitors import Visitor
from demo.studio import Studio, Timed

Answer = dict[str, Any]
Digest = Annotated[str, pydantic.Field(pattern="^[0-9a-f]{64}$")]
QueueName = Literal["compare", "views", "slow", "judge"]
_WITH_A_CONTROL = "beam_width", "prompt", "prefix", "require", "ban"
LINK_OPTIONS = {name: option for name, option in OPTIONS.items() if name not in _WITH_A_CONTROL}


class Asked(pydantic.BaseModel, extra="allow"):
    """Any further fields are the question's own arguments."""

    question: str
    photo: Digest | None = None
    model: str = ""
    beam: int | None = None
    prompt: Text | None = None
    options: dict[str, Text] = {}  # any of `LINK_OPTIONS`, as a link spells them

    def request(self) -> Request:
        if unknown := self.options.keys() - LINK_OPTIONS.keys():
            raise OptionError(f"This app has no option “{min(unknown)[:60]}”.")
        options = {name: _parsed(LINK_OPTIONS[name], text) for name, text in self.options.items()}
        return Request(beam_width=self.beam, prompt=self.prompt, **options)


def _parsed(option: Option, text: str) -> Any:
    """What is no number is passed on as it is, for `Request` to refuse."""
    with contextlib.suppress(ValueError):
        return text if option.kind in (str, tuple) else pydantic.TypeAdapter(option.kind).validate_python(text)
    return text


@dataclasses.dataclass(frozen=True)
class Context:
    """What a question is about."""

    studio: Studio
    examples: Mapping[str, Path]  # by hash
    asked: Asked
    progress: Callable[[float], None]
    uploads: Uploads
    visitor: Visitor
    _timed: list[Timed] = dataclasses.field(default_factory=list)

    def new_download(self) -> Path:
        return self.uploads.new_download(self.visitor)

    def find(self, digest: str) -> Path | None:
        mark_used(path := self.examples.get(digest) or self.uploads.page_photo(digest))
        return path if path.is_file() else None

    @property
    def path(self) -> Path:
        if (path := self.find(digest := self.asked.photo or "")) is None:
            raise MissingPhotos([digest])
        return path

    @property
    def model(self) -> Model:
        return self.studio.model(self.asked.model)

    @property
    def features(self) -> Features:
        return self.studio.features(self.path, self.asked.model)

    @property
    def request(self) -> Request:
        """Every caption of a view is written under this."""
        return self.asked.request()

    @property
    def timed(self) -> Timed:
        """No `cached_property`: in Python 3.11 all contexts would share its lock, and so wait for the slowest model."""
        if not self._timed:
            self._timed.append(self.studio.caption(self.path, self.asked.model, self.request))
        return self._timed[0]

    @property
    def caption(self) -> Caption:
        return self.timed.caption


class Question:
    """A function of a `Context` and of arguments that are checked by their types, and the queue that it waits in."""

    def __init__(self, answer: Callable[..., Answer], queue: QueueName = "views") -> None:
        checks = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
        self.answer, self.queue = pydantic.validate_call(config=checks)(answer), queue


def caption_value(caption: Caption) -> Answer:
    """The `Caption` of static/core/types.d.ts."""
    return {
        "caption": caption.text,
        "words": caption.words,
        "log_prob": caption.log_prob,
        "cut_off": caption.cut_off,
        "probabilities": rounded(caption.probabilities),
        "gates": rounded(caption.gates),
        "attention": rounded(caption.attention),
        "raw": rounded(caption.raw_attention),
        "outlines": caption.outlines(),
        "named": caption.named,
        "noun": first_noun(caption),
    }


def marked_text(caption: Caption) -> str:
    return caption.text + " … (cut off)" * caption.cut_off


def rivals_value(inside: Inside) -> list[list[Answer]]:
    """With the word that was written, however unlikely. A special token is no word to go on from."""
    values = []
    for rivals, written in itertools.zip_longest(inside.rivals, inside.written):
        chances = dict(rivals) | dict([written] if written else [])
        values.append(
            [
                {
                    "word": shown(word),
                    "chance": chance,
                    "special": shown(word) != word,
                    "written": (word, chance) == written,
                }
                for word, chance in chances.items()
            ]
        )
    return values


def first_noun(caption: Caption) -> int:
    """Where a view opens."""
    if caption.named:
        return caption.named[0].position
    return next((thing.stop - 1 for thing in shipped_lexicon().things(list(map(plain_word, caption.words)))), 0)


def marked_word(caption: Caption, picked: int | None) -> int:
    return first_noun(caption) if picked is None else min(picked, len(caption.words) - 1)


def rounded(array: ArrayLike | None, digits: int = 5) -> Any:
    """Plain lists, short enough to send."""
    return None if array is None else np.asarray(array, float).round(digits).tolist()
