"""The data sets that download themselves from COCO's server: coco2014 and coco-starter."""

import abc
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from filelock import FileLock

from training.data.download import download, download_many, unpack
from training.data.examples import DataError, Entry, Example, Listing
from training.data.formats.coco import read_coco
from training.data.formats.recognise import Layout
from training.data.sets import DataSet
from training.data.splits import SPLITS, seeded_order, split_name
from training.disk import check_room

COCO_TERMS = (
    "Annotations by the COCO Consortium (Lin et al. 2014, Chen et al. 2015), CC BY 4.0. "
    "The photos belong to their Flickr owners."
)
STARTER_IDS = Path(__file__).with_name("coco_starter.json")
_OFFICIAL = "http://images.cocodataset.org"
_PHOTO_BYTES = 165_000  # train2014.zip has 13.5 GB for 82,783 photos.
_HELD_OUT = 5000


class _Coco(DataSet, abc.ABC):
    """One year's release, in COCO's own layout. Nothing is fetched before a split is asked for."""

    year: ClassVar[int]

    def __init__(self, cache: Path) -> None:
        self._folder = cache / "data" / f"coco{self.year}"
        self._server = (os.environ.get("CAPTIONER_COCO_URL") or _OFFICIAL).rstrip("/")
        self._parts = {part: self._listing(part) for part in ("train", "val")}
        super().__init__(Layout(self._folder, list(self._parts.values())), "MS-COCO", COCO_TERMS)

    def split(
        self, name: str, limit: int | None = None, *, boxes: bool = True, photos: bool = True, whole_file: bool = False
    ) -> list[Example]:
        self._folder.mkdir(parents=True, exist_ok=True)
        examples = super().split(name, limit, boxes=boxes)
        if photos:
            with FileLock(self._folder / "lock"):
                self._fetch_photos(examples, whole=limit is None and split_name(name) == "train")
        return examples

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

    def _fetch_photos(self, examples: Sequence[Example], whole: bool) -> None:
        missing = [example.photo for example in examples if not example.photo.exists()]
        if missing:
            check_room(self._folder, len(missing) * _PHOTO_BYTES, f"Downloading {len(missing):,} photos")
            urls = {photo: f"{self._server}/{photo.relative_to(self._folder).as_posix()}" for photo in missing}
            if len(refusals := download_many(urls, "Downloading photos")) == len(examples):
                raise DataError(f"None of {len(examples):,} photos could be downloaded. {refusals[0]}")

    def _fetch_archive(self, path: str, names: set[str]) -> None:
        archive = self._folder / Path(path).name
        download(f"{self._server}/{path}", archive)
        unpack(archive, self._folder, names.__contains__)


class Coco2014(_Coco):
    """Trains on all of train2014. Val and test are 5,000 photos each from val2014, by a seeded choice."""

    year = 2014

    def _examples(self, name: str) -> list[Example]:
        parts = {"val2014": ["val"], "all": ["train", "val"]}.get(name)
        return super()._examples(name) if parts is None else [one for part in parts for one in self._part(part)]

    def _choose(self, split: str) -> list[Example]:
        if split == "train":
            return self._part("train")
        learned = set(json.loads(STARTER_IDS.read_bytes())["train"])  # val2014 holds many of the starters' photos.
        order = seeded_order([example for example in self._part("val") if example.id not in learned])
        size = min(_HELD_OUT, len(order) // 2)
        return order[:size] if split == "val" else order[size : 2 * size]

    def _fetch_photos(self, examples: Sequence[Example], whole: bool) -> None:
        missing = sum(not example.photo.exists() for example in examples)
        archive = self._folder / "train2014.zip"
        if whole and (archive.exists() or 2 * missing > len(examples)):
            if not any(self._folder.glob(f"{archive.name}*")):
                check_room(self._folder, (len(examples) + missing) * _PHOTO_BYTES, f"{archive.name}, unpacked as well,")
            self._fetch_archive(f"zips/{archive.name}", {f"train2014/{example.photo.name}" for example in examples})
        super()._fetch_photos(examples, whole)


class CocoStarter(_Coco):
    """The photos that the starter checkpoints were trained and scored on, by their COCO ids."""

    year = 2017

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
