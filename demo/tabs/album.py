"""Album: the page holds the list and the captions. The server caches the photos' features, to search them."""

import dataclasses
import threading
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from captioner import Album, CaptionerError
from captioner.caption import Row
from captioner.cli.formats import FORMATS
from demo import limits
from demo.limits import ALBUM_PHOTOS, Text
from demo.questions import Answer, Digest, FieldError, MissingPhotos, Question, Scene


@dataclasses.dataclass
class _Cached:
    album: Album  # Its rows are named by their photos' hashes.
    used: float = 0
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def add(self, scene: Scene, digest: str, path: Path) -> None:
        with self.lock:  # A search and a new photo come through different queues.
            if self.lacks(digest):
                self.album.add(scene.studio.features(path, scene.asked.model), digest, 1)

    def lacks(self, digest: str) -> bool:
        return all(row.image != digest for row in self.album.rows)


_cache: dict[str, _Cached] = {}  # by the page's name for its album; the longest unused first


def add(scene: Scene, album: Text) -> Answer:
    _cached(scene, album).add(scene, str(scene.asked.photo), scene.path)
    return {"caption": scene.caption.text, "log_prob": scene.caption.log_prob}


def search(
    scene: Scene, album: Text, photos: Annotated[list[Digest], Field(max_length=ALBUM_PHOTOS)], query: Text
) -> Answer:
    try:
        words = scene.model.read_sentence(query)[0]
    except CaptionerError as error:
        raise FieldError("query", error) from error
    cached, missing = _cached(scene, album), []
    for at, digest in enumerate(photos):
        scene.progress(at / len(photos))
        if cached.lacks(digest):
            if path := scene.find(digest):
                cached.add(scene, digest, path)
            else:
                missing.append(digest)
    if missing:
        raise MissingPhotos(missing)
    rows = cached.album.rows
    shares = {rows[one.index].image: one.share for one in cached.album.search(query) if rows[one.index].image in photos}
    known = {word for row in rows for word in row.caption.split()}  # A caption may have a name from a lexicon.
    total = sum(shares.values()) or 1
    return {
        "shares": {digest: share / total for digest, share in shares.items()},
        "unknown": [word for word in words if word not in scene.model.vocabulary and word not in known],
    }


def table(
    scene: Scene, rows: Annotated[list[Row], Field(max_length=ALBUM_PHOTOS)], kind: Literal["csv", "coco"]
) -> Answer:
    return {"text": "".join(FORMATS[kind](rows))}


def forget_unused() -> None:
    """An album's features go when its photos would."""
    for age, (name, cached) in enumerate(reversed(list(_cache.items()))):
        if age >= limits.ALBUMS or time.monotonic() - cached.used > limits.UPLOAD_SECONDS:
            _cache.pop(name, None)


def _cached(scene: Scene, name: str) -> _Cached:
    cached = _cache.pop(name, None)
    if cached is None or cached.album.model is not scene.model or len(cached.album) >= 2 * ALBUM_PHOTOS:
        cached = _Cached(Album(scene.model))
    cached.used, _cache[name] = time.monotonic(), cached
    forget_unused()
    return cached


QUESTIONS = {"album add": Question(add), "album search": Question(search, "slow"), "album table": Question(table)}
