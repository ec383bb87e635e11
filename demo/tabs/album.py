"""Album: the page holds the list and the captions. The server caches the photos' features, to search them."""

import dataclasses
import threading
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from captioner import Album, CaptionerError, OptionError
from captioner.explain import score_against
from captioner.explain.judging import load_judge
from captioner.language.text import tokenize
from captioner.models.setup import read_sentence
from demo import limits
from demo.limits import ALBUM_PHOTOS, References, Text
from demo.questions import Answer, Context, Digest, Question
from demo.server.errors import MissingPhotos
from demo.server.visitors import Visitor, first_of_greediest

Texts = Annotated[list[References], Field(max_length=2)]  # one photo's captions


@dataclasses.dataclass
class _Cached:
    key: tuple[str, str]
    visitor: Visitor
    album: Album  # Its rows are named by their photos' hashes.
    used: float = 0

    def add(self, context: Context, digest: str, path: Path) -> None:
        """Two requests may add a photo at once, to no harm. A lock could be held by one that waits for its turn."""
        if self.lacks(digest):
            self.album.add(context.studio.features(path, context.asked.model), digest, 1)

    def lacks(self, digest: str) -> bool:
        return all(row.image != digest for row in self.album.rows)


_cache: dict[tuple[str, str], _Cached] = {}  # by the page's name for its album, and the model; the longest unused first
_changing = threading.Lock()


def draft(context: Context, album: Text | None = None) -> Answer:
    """With `album`, the photo is kept for a search by this model."""
    if album is not None:
        _cached(context, album).add(context, str(context.asked.photo), context.path)
    return {"caption": context.caption.text, "log_prob": context.caption.log_prob, "cut_off": context.caption.cut_off}


def verdicts(context: Context, album: Text, texts: Texts) -> Answer:
    """It is asked of the model that has the judge's encoder."""
    judge = load_judge(context.studio.device)
    _cached(context, album).add(context, str(context.asked.photo), context.path)
    return {"all": [judge.verdict(judge.pooled(context.features), text) for text in texts]}


def scores(context: Context, texts: Texts, references: list[Text]) -> Answer:
    return {"all": [{"text": text, "cider": score_against(text, references)["cider"]} for text in texts]}


def search(
    context: Context,
    album: Text,
    photos: Annotated[list[Digest], Field(max_length=ALBUM_PHOTOS)],
    query: Text,
    by: Literal["likelihood", "judge"] = "likelihood",
) -> Answer:
    try:
        words = read_sentence(query, context.model.vocabulary)[0]
    except CaptionerError as error:
        raise OptionError(error, option="query") from error
    if by == "judge":
        context.studio.loading_judge().done.result()
    cached, missing = _cached(context, album), []
    for at, digest in enumerate(photos):
        context.progress(at / len(photos))
        if cached.lacks(digest):
            if path := context.find(digest):
                cached.add(context, digest, path)
            else:
                missing.append(digest)
    if missing:
        raise MissingPhotos(missing)
    rows, matches = cached.album.rows, cached.album.search(query, by)
    shares = {rows[match.index].image: match.share for match in matches if rows[match.index].image in photos}
    known = {word for row in rows for word in tokenize(row.caption)}  # A caption may have a name from a lexicon.
    unknown = [word for word in words if word not in context.model.vocabulary and word not in known]
    total = sum(shares.values()) or 1
    return {
        "shares": {digest: share / total for digest, share in shares.items()},
        "unknown": [] if by == "judge" else unknown,
    }


def forget_unused() -> None:
    """An album's features go when its photos would."""
    with _changing:
        for key in [key for key, cached in _cache.items() if time.monotonic() - cached.used > limits.UPLOAD_SECONDS]:
            del _cache[key]


def _cached(context: Context, name: str) -> _Cached:
    model = context.model
    with _changing:
        cached = _cache.pop(key := (name, context.asked.model), None)
        if cached is None or cached.album.model is not model or len(cached.album) >= 2 * ALBUM_PHOTOS:
            cached = _Cached(key, context.visitor, Album(model))
        cached.used, _cache[key] = time.monotonic(), cached
        while len(_cache) > limits.ALBUMS:  # An empty one, as a failed call leaves it, goes first.
            others = list(_cache.values())[:-1]
            del _cache[first_of_greediest([other for other in others if not len(other.album)] or others).key]
    return cached


QUESTIONS = {
    "album draft": Question(draft),
    "album verdicts": Question(verdicts, "judge"),
    "album scores": Question(scores),
    "album search": Question(search, "slow"),
}
