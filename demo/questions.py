"""What the tabs' answers share. An answer is a function of its request alone: the server only caches."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from numpy.typing import ArrayLike

from captioner import Caption, Features, Model, OptionError
from captioner.checkpoint.format import shipped_lexicon
from captioner.explain import Inside
from captioner.language.subwords import Subwords
from captioner.language.text import plain_word, written_words
from captioner.request import OPTIONS, Option, Request
from captioner.support.progress import while_writing
from demo.figures import shown
from demo.limits import Text
from demo.server.errors import MissingPhotos
from demo.server.uploads import Uploads, mark_used
from demo.server.visitors import Visitor
from demo.studio import Studio, Timed

Answer = dict[str, Any]
Digest = Annotated[str, pydantic.Field(pattern="^[0-9a-f]{64}$")]
# Of a long text, the words around the marked one: the first, and the one after the last.
Window = tuple[pydantic.NonNegativeInt, pydantic.PositiveInt] | None
QueueName = Literal["compare", "views", "slow", "judge"]
_WITH_A_CONTROL = "beam_width", "prompt", "prefix", "require", "ban", "grounding"
LINK_OPTIONS = {name: option for name, option in OPTIONS.items() if name not in _WITH_A_CONTROL}


class Asked(pydantic.BaseModel, extra="allow"):
    """Any further fields are the question's own arguments."""

    question: str
    photo: Digest | None = None
    model: str = ""
    beam: int | None = None
    prompt: Text | None = None
    options: dict[str, Text] = {}  # any of `LINK_OPTIONS`, as a link spells them
    stopped: dict[Text, Annotated[str, pydantic.Field(max_length=20_000)]] = {}  # drafts, by their ids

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
    progress: Callable[..., None]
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
            with self.drafting(self.request) as stopped:
                self._timed.append(self.studio.caption(self.path, self.asked.model, self.request, stopped))
        return self._timed[0]

    @property
    def caption(self) -> Caption:
        return self.timed.caption

    @property
    def bounded(self) -> Request:
        """For further searches, which need not go past the place where the visitor stopped the caption."""
        is_stopped = self._draft_id(self.request) in self.asked.stopped
        return self.request.changed(max_length=len(self.caption.words)) if is_stopped else self.request

    @contextlib.contextmanager
    def drafting(self, request: Request, *more: object) -> Iterator[str | None]:
        """A large model's words go to the page as they are written. It gives the text, if the visitor has stopped it.

        `more` is all else that the text depends on.
        """
        model, draft = self.model, self._draft_id(request, *more)

        def show(tokens: list[int]) -> None:
            assert isinstance(model.vocabulary, Subwords)
            if words := written_words(text := model.vocabulary.text(tokens)):  # The last may be only begun.
                self.progress(0, draft={"id": draft, "text": text[: text.rindex(words[-1])].strip()})

        reset = while_writing.set(show if model.vocabulary.in_parts else None)
        try:
            yield self.asked.stopped.get(draft)
        finally:
            while_writing.reset(reset)
        self.progress(0)

    def _draft_id(self, request: Request, *more: object) -> str:
        return hashlib.sha256(repr((self.asked.photo, self.asked.model, request, more)).encode()).hexdigest()[:16]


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
        "gaps": _gaps(caption),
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


def _gaps(caption: Caption) -> list[str]:
    """What stands before each word: a space, line breaks, or in Chinese nothing."""
    gaps, done = [], 0
    for word in caption.words:
        start = max(caption.text.find(word, done), done)
        gaps.append(caption.text[done:start])
        done = start + len(word)
    return gaps


def text_before(caption: Caption, position: int) -> str:
    return "".join(map(str.__add__, _gaps(caption), caption.words[:position]))


def words_in(caption: Caption, window: Window) -> range:
    """It has a word, even if the window was made for another text."""
    count = len(caption.words)
    return range(count) if window is None else range(min(window[0], count - 1), min(window[1], count))


def marked_text(caption: Caption, window: Window = None) -> str:
    if window is None:
        return caption.text + " … (cut off)" * caption.cut_off
    goes_on = caption.cut_off or window[1] < len(caption.words)
    return (
        "… " * (window[0] > 0)
        + text_before(caption, window[1])[len(text_before(caption, window[0])) :].strip()
        + " …" * goes_on
    )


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
