"""The data sets that download themselves from COCO's server: coco2014 and coco-starter."""

import abc
import functools
import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from filelock import FileLock

from training.data.download import DownloadError, download, download_many, unpack
from training.data.examples import DataError, Entry, Example, Listing
from training.data.formats.coco import read_coco
from training.data.formats.recognise import Layout
from training.data.sets import DataSet
from training.data.splits import SPLITS, sample, seeded_order, split_name
from training.disk import check_room

log = logging.getLogger(__name__)
COCO_TERMS = (
    "Annotations by the COCO Consortium (Lin et al. 2014, Chen et al. 2015), CC BY 4.0. "
    "The photos belong to their Flickr owners."
)
STARTER_IDS = Path(__file__).with_name("coco_starter.json")
# One bucket under two addresses. COCO's own has no certificate.
_SERVERS = "https://s3.amazonaws.com/images.cocodataset.org", "http://images.cocodataset.org"
_PHOTO_BYTES = 165_000  # train2014.zip has 13.5 GB for 82,783 photos.
_ANNOTATION_BYTES, _HELD_OUT = 253_000_000, 5000


class _Coco(DataSet, abc.ABC):
    """One year's release, in COCO's own layout. Nothing is fetched before a split is asked for."""

    year: ClassVar[int]
    sizes: ClassVar[tuple[int, ...]]  # of train, val and test

    def __init__(self, cache: Path) -> None:
        self._folder = cache / "data" / f"coco{self.year}"
        mirror = os.environ.get("CAPTIONER_COCO_URL", "").rstrip("/")
        self._servers = [mirror] if mirror else list(_SERVERS)
        self._parts = {part: self._listing(part) for part in ("train", "val")}
        super().__init__(Layout(self._folder, list(self._parts.values())), "MS-COCO", COCO_TERMS)

    def split(
        self, name: str, limit: int | None = None, *, boxes: bool = True, photos: bool = True, whole_file: bool = False
    ) -> list[Example]:
        self._folder.mkdir(parents=True, exist_ok=True)
        examples = super().split(name, limit, boxes=boxes)
        if photos:
            with FileLock(self._folder / "lock"):
                self._fetch_photos(
                    [example.photo for example in examples], whole=limit is None and split_name(name) == "train"
                )
        return examples

    def split_sizes(self, limit: int | None) -> dict[str, int]:
        return {name: min(size, limit or size) for name, size in zip(SPLITS, self.sizes, strict=True)}

    def to_download(self, limit: int | None) -> int:
        photos = sum(self.split_sizes(limit).values()) - sum(1 for _ in self._folder.glob("*/*.jpg"))
        return max(photos, 0) * _PHOTO_BYTES + _ANNOTATION_BYTES * (not self._parts["train"].path.exists())

    @abc.abstractmethod
    def _choose(self, split: str) -> list[Example]:
        """The photos of train, val or test."""

    def _examples(self, name: str) -> list[Example]:
        chosen = SPLITS if name == "all" else [split for split in SPLITS if split == split_name(name)]
        return [example for split in chosen for example in self._choose(split)]

    def _part(self, part: str) -> list[Example]:
        return self._splits(self._parts[part]).get(part, [])

    def _listing(self, part: str) -> Listing:
        file = self._folder / "annotations" / f"captions_{part}{self.year}.json"
        return Listing(file, functools.partial(self._entries, file), part, (self._folder / f"{part}{self.year}",))

    def _entries(self, file: Path) -> list[Entry]:
        names = {
            f"annotations/{kind}_{part}{self.year}.json" for kind in ("captions", "instances") for part in self._parts
        }
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            if not all((self._folder / name).exists() for name in names):
                self._fetch_archive(f"annotations/annotations_trainval{self.year}.zip", names)
        entries = read_coco(file)
        for entry in entries:
            if Path(entry.name).name != entry.name or entry.name == "..":
                raise DataError(f"{entry.place}: “{entry.name}” is no plain file name, so it is not downloaded.")
        return entries

    def _fetch_photos(self, photos: Sequence[Path], whole: bool) -> None:
        def fetch(server: str) -> None:
            urls = {photo: f"{server}/{photo.relative_to(self._folder).as_posix()}" for photo in missing}
            if len(refusals := download_many(urls, "Downloading photos")) == len(photos):
                raise DownloadError(f"None of {len(photos):,} photos could be downloaded. {refusals[0]}")

        if missing := [photo for photo in photos if not photo.exists()]:
            check_room(self._folder, len(missing) * _PHOTO_BYTES, f"Downloading {len(missing):,} photos")
            self._from_a_server(fetch)

    def _fetch_archive(self, path: str, names: set[str]) -> None:
        archive = self._folder / Path(path).name
        self._from_a_server(lambda server: download(f"{server}/{path}", archive))
        unpack(archive, self._folder, names.__contains__)

    def _from_a_server(self, fetch: Callable[[str], None]) -> None:
        try:
            return fetch(self._servers[0])
        except DownloadError as error:
            if len(self._servers) == 1:
                raise
            log.warning("%s\nTrying %s instead, which is not encrypted.", error, self._servers[1])
        del self._servers[0]
        self._from_a_server(fetch)


class Coco2014(_Coco):
    """Trains on all of train2014. Val and test are 5,000 photos each from val2014, by a seeded choice."""

    year, sizes = 2014, (82_783, _HELD_OUT, _HELD_OUT)

    def _examples(self, name: str) -> list[Example]:
        parts = {"val2014": ["val"], "all": ["train", "val"]}.get(name)
        return super()._examples(name) if parts is None else [example for part in parts for example in self._part(part)]

    def _choose(self, split: str) -> list[Example]:
        if split == "train":
            return self._part("train")
        learned = set(json.loads(STARTER_IDS.read_bytes())["train"])  # val2014 holds many of the starters' photos.
        order = seeded_order([example for example in self._part("val") if example.id not in learned])
        size = min(_HELD_OUT, len(order) // 2)
        return order[:size] if split == "val" else order[size : 2 * size]

    def _fetch_photos(self, photos: Sequence[Path], whole: bool) -> None:
        missing = sum(not photo.exists() for photo in photos)
        archive = self._folder / "train2014.zip"
        if whole and (archive.exists() or 2 * missing > len(photos)):
            if not any(self._folder.glob(f"{archive.name}*")):
                check_room(self._folder, (len(photos) + missing) * _PHOTO_BYTES, f"{archive.name}, unpacked as well,")
            self._fetch_archive(f"zips/{archive.name}", {f"train2014/{photo.name}" for photo in photos})
        super()._fetch_photos(photos, whole)


class CocoStarter(_Coco):
    """The photos that the starter checkpoints were trained and scored on, by their COCO ids."""

    year, sizes = 2017, (10_646, 500, 1000)

    def training_photos(self, limit: int | None) -> list[Path]:
        """Without the annotations. An id gives a photo's name, and the few that train2017 lacks are in val2017."""
        names = [f"{key:012}.jpg" for key in sample(json.loads(STARTER_IDS.read_bytes())["train"], limit)]
        paths: dict[str, Path] = {}
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            for part in self._parts:
                places = [self._folder / f"{part}{self.year}" / name for name in names if name not in paths]
                self._fetch_photos([*paths.values(), *places], whole=False)
                paths |= {photo.name: photo for photo in places if photo.exists()}
        return [paths[name] for name in names if name in paths]

    def _choose(self, split: str) -> list[Example]:
        ids = json.loads(STARTER_IDS.read_bytes())[split]
        known = {example.id: example for example in self._part("val")}
        if not known.keys() >= set(ids):
            known |= {example.id: example for example in self._part("train")}
        if lacking := [key for key in ids if key not in known]:
            raise DataError(
                f"The annotations in “{self._folder}” lack photo {lacking[0]}. Delete them to fetch them anew."
            )
        return [known[key] for key in ids]


REMOTE: dict[str, type[Coco2014 | CocoStarter]] = {"coco2014": Coco2014, "coco-starter": CocoStarter}
