"""Album: the page holds the list and the captions. The server caches the photos' features, to search them."""

import base64
import dataclasses
import tempfile
import threading
import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from captioner import Album, CaptionerError, OptionError
from captioner.explain import score_against
from captioner.explain.references import MAX_REFERENCES
from captioner.judging import load_judge
from captioner.text import tokenize
from demo import limits
from demo.limits import ALBUM_PHOTOS, FileName, References, Text
from demo.questions import Answer, Digest, FieldError, MissingPhotos, Question, Scene
from training.data import open_data

Texts = Annotated[list[References], Field(max_length=2)]  # one photo's captions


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


_cache: dict[tuple[str, str], _Cached] = {}  # by the page's name for its album, and the model; the longest unused first


def draft(scene: Scene, album: Text | None = None) -> Answer:
    """With `album`, the photo is kept for a search by this model."""
    if album is not None:
        _cached(scene, album).add(scene, str(scene.asked.photo), scene.path)
    return {"caption": scene.caption.text, "log_prob": scene.caption.log_prob}


def verdicts(scene: Scene, album: Text, texts: Texts) -> Answer:
    """It is asked of the model that has the judge's encoder."""
    judge = load_judge("cpu")
    _cached(scene, album).add(scene, str(scene.asked.photo), scene.path)
    return {"all": [judge.verdict(judge.whole(scene.features), text) for text in texts]}


def scores(scene: Scene, texts: Texts, references: list[Text]) -> Answer:
    return {"all": [{"text": text, "cider": score_against(text, references)["cider"]} for text in texts]}


def references(
    scene: Scene,
    photos: Annotated[list[FileName], Field(max_length=ALBUM_PHOTOS)],
    files: Annotated[dict[FileName, str], Field(min_length=1, max_length=ALBUM_PHOTOS)],
) -> Answer:
    """What the trainer would read from `files`, given in Base64, in one folder with the photos."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "your files").resolve()).mkdir()
        try:
            for name, content in (dict.fromkeys(photos, "") | files).items():
                (folder / name).write_bytes(base64.b64decode(content))
            examples = open_data(folder).split("all", boxes=False)
        except CaptionerError as error:  # A visitor knows the files by their names alone.
            raise OptionError(
                str(error).replace(str(folder / "_")[:-1], "").replace(str(folder), folder.name)
            ) from error
        except (OSError, ValueError) as error:
            raise OptionError(
                "The server cannot store files of these names. Give them shorter, plainer ones."
            ) from error
    own = (example for example in examples if example.photo.parent == folder and example.photo.name in photos)
    found = {one.photo.name: [text[: limits.TEXT_LENGTH] for text in one.captions[:MAX_REFERENCES]] for one in own}
    return {"all": [found.get(name, []) for name in photos]}


def search(
    scene: Scene,
    album: Text,
    photos: Annotated[list[Digest], Field(max_length=ALBUM_PHOTOS)],
    query: Text,
    by: Literal["likelihood", "judge"] = "likelihood",
) -> Answer:
    try:
        words = scene.model.read_sentence(query)[0]
    except CaptionerError as error:
        raise FieldError("query", error) from error
    if by == "judge":
        scene.studio.loading_judge().done.result()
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
    rows, matches = cached.album.rows, cached.album.search(query, by)
    shares = {rows[one.index].image: one.share for one in matches if rows[one.index].image in photos}
    known = {word for row in rows for word in tokenize(row.caption)}  # A caption may have a name from a lexicon.
    unknown = [word for word in words if word not in scene.model.vocabulary and word not in known]
    total = sum(shares.values()) or 1
    return {
        "shares": {digest: share / total for digest, share in shares.items()},
        "unknown": [] if by == "judge" else unknown,
    }


def forget_unused() -> None:
    """An album's features go when its photos would."""
    for age, (key, cached) in enumerate(reversed(list(_cache.items()))):
        if age >= limits.ALBUMS or time.monotonic() - cached.used > limits.UPLOAD_SECONDS:
            _cache.pop(key, None)


def _cached(scene: Scene, name: str) -> _Cached:
    cached = _cache.pop(key := (name, scene.asked.model), None)
    if cached is None or cached.album.model is not scene.model or len(cached.album) >= 2 * ALBUM_PHOTOS:
        cached = _Cached(Album(scene.model))
    cached.used, _cache[key] = time.monotonic(), cached
    forget_unused()
    return cached


QUESTIONS = {
    "album draft": Question(draft),
    "album verdicts": Question(verdicts, "judge"),
    "album scores": Question(scores),
    "album references": Question(references, "slow"),
    "album search": Question(search, "slow"),
}
