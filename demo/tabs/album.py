"""Album: many photos, one question each, so that the page can show progress and stop between any two."""

import dataclasses
import weakref
from typing import Literal

from captioner import Album, OptionError, PhotoError, load_photo
from captioner.cli.formats import FORMATS
from demo.limits import ALBUM_PHOTOS, ALBUMS, Text
from demo.server.uploads import take_upload
from demo.studio import data_url
from demo.views import Answer, Scene, Tab

_THUMBNAIL_SIDE = 320


@dataclasses.dataclass
class _Held:
    number: int  # The page counts its albums, so a new number empties the old one.
    album: Album | None  # None once it has had to make room


_everyones: list[weakref.ref[_Held]] = []  # the oldest first


def add(scene: Scene, number: int, upload: str, name: Text) -> Answer:
    if "held" not in scene.memory or scene.memory["held"].number != number:
        scene.memory["held"] = _begin(number, Album(scene.model))
    album = _album(scene, number)
    if len(album) >= ALBUM_PHOTOS:
        return {"fault": f"An album holds at most {ALBUM_PHOTOS} photos."}
    try:
        image = load_photo(take_upload(upload))
    except PhotoError as error:
        return {"fault": str(error)}
    row = album.add(image, name, scene.beam_width)
    return {"index": len(album) - 1, "caption": row.caption, "thumbnail": data_url(image, _THUMBNAIL_SIDE)}


def search(scene: Scene, number: int, sentence: Text) -> Answer:
    album = _album(scene, number)
    known = {word for row in album.rows for word in row.caption.split()}  # A caption may have a name from a lexicon.
    words = album.model.read_sentence(sentence)[0]
    unknown = [word for word in words if word not in album.model.vocabulary and word not in known]
    return {"matches": [[match.index, match.share] for match in album.search(sentence)], "unknown": unknown}


def download(scene: Scene, number: int, kind: Literal["csv", "coco"]) -> Answer:
    return {"text": "".join(FORMATS[kind](_album(scene, number).rows))}


def _begin(number: int, album: Album) -> _Held:
    alive = [*filter(None, (reference() for reference in _everyones)), _Held(number, album)]
    for held in alive[:-ALBUMS]:
        held.album = None
    _everyones[:] = map(weakref.ref, alive[-ALBUMS:])
    return alive[-1]


def _album(scene: Scene, number: int) -> Album:
    held = scene.memory.get("held")
    if held is None or held.number != number or held.album is None:
        raise OptionError("The server no longer holds this album. Empty it, and add the photos again.")
    return held.album


TAB = Tab(
    "album",
    "Album",
    f"Drop up to {ALBUM_PHOTOS} photos. A search ranks them by how likely the model is to say your sentence of each.",
    {"add": add, "search": search, "download": download},
    shows_photo=False,
)
