"""Album: many photos, one question each, so that the page can show progress and stop between any two."""

from typing import Literal

from captioner import Album, OptionError, PhotoError, load_photo
from captioner.tables import FORMATS
from demo.limits import ALBUM_PHOTOS, Text
from demo.studio import data_url, read_upload
from demo.views import Answer, Scene, Tab

_THUMBNAIL_SIDE = 320


def clear(scene: Scene) -> Answer:
    scene.memory.pop("album", None)
    return {}


def add(scene: Scene, upload: str, name: Text) -> Answer:
    album = scene.memory.get("album")
    if album is None or album.model is not scene.model:
        album = scene.memory["album"] = Album(scene.model)
    if len(album) >= ALBUM_PHOTOS:
        return {"fault": f"An album holds at most {ALBUM_PHOTOS} photos."}
    try:
        image = load_photo(read_upload(upload))
    except PhotoError as error:
        return {"fault": str(error)}
    row = album.add(image, name, scene.beam_width)
    return {"caption": row.caption, "thumbnail": data_url(image, _THUMBNAIL_SIDE)}


def search(scene: Scene, sentence: Text) -> Answer:
    album = _album(scene)
    unknown = [word for word in album.model.read_sentence(sentence)[0] if word not in album.model.vocabulary]
    return {"matches": [[match.index, match.share] for match in album.search(sentence)], "unknown": unknown}


def download(scene: Scene, kind: Literal["csv", "coco"]) -> Answer:
    return {"text": "".join(FORMATS[kind](_album(scene).rows))}


def _album(scene: Scene) -> Album:
    if not scene.memory.get("album"):
        raise OptionError("The album is empty. Add some photos first.")
    return scene.memory["album"]


TAB = Tab(
    "album",
    "Album",
    f"Drop up to {ALBUM_PHOTOS} photos. A search ranks them by how likely the model is to say your sentence of each.",
    {"clear": clear, "add": add, "search": search, "download": download},
    shows_photo=False,
)
