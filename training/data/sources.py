"""From what a user gives as --data to captioned photos."""

import contextlib
import hashlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from captioner.photo import is_photo
from captioner.support.files import default_cache_folder, list_files
from training.data.examples import DataError, Example
from training.data.formats.columns import NoCaptions
from training.data.formats.recognise import recognise
from training.data.remote import REMOTE
from training.data.sets import BarePhotos, DataSet
from training.disk import check_room

Source = str | os.PathLike[str]


def open_data(source: Source, cache: Path | None = None, *, bare_photos: bool = False) -> DataSet:
    """A folder, a zip of one, a captions file, or the name of a data set that downloads into `cache`.

    A folder of that name wins. With `bare_photos`, it may be one photo, or photos without captions.
    """
    path = Path(source).expanduser()
    if not path.exists():
        if str(source) in REMOTE:
            return REMOTE[str(source)](cache or default_cache_folder())
        raise DataError(f"The data “{source}” does not exist. Give a folder, a captions file, {' or '.join(REMOTE)}.")
    if path.suffix.lower() == ".zip" and path.is_file():
        path = _unpacked(path, cache or default_cache_folder())
    if path.is_file() and is_photo(path.name):
        if bare_photos:
            return BarePhotos(path.parent, [path])
        raise NoCaptions(f"“{source}” is a photo. Give a folder of captioned photos, or their captions file.")
    layout = recognise(path, cache)
    if not layout.listings:
        if bare_photos and (photos := [file for file in list_files(path) if is_photo(file.name)]):
            return BarePhotos(path, photos)
        seen = "".join(f" {reason}" for reason in layout.passed_over[:3])
        raise NoCaptions(
            f"No {'photos or ' if bare_photos else ''}captions were found in “{source}”.{seen} Captions can be in "
            "JSON, CSV, Excel or Parquet, with “file_name” and “caption”, in lines of a name and a caption, or in a "
            ".txt beside each photo."
        )
    return DataSet(layout, (path if path.is_dir() else layout.root).resolve().name)


def mix(data: Sequence[DataSet], split: str, limit: int | None, *, boxes: bool) -> list[Example]:
    """That split of each data set, one after another. They share `limit` equally."""
    examples = []
    for index, data_set in enumerate(data):
        share = None if limit is None else max((limit + index) // len(data), 1)
        examples += data_set.split(split, share, boxes=boxes)
    return examples


def read_photos(source: Source, limit: int | None, cache: Path | None = None) -> list[Path]:
    """A data set's training photos, which keeps its test photos unseen. Or all photos of any other folder."""
    folder = Path(source).expanduser()
    return (captioned_or_bare(folder) if folder.is_dir() else open_data(source, cache)).training_photos(limit)


def captioned_or_bare(folder: Path) -> DataSet:
    """For work that photos without captions can serve too."""
    photos = [file for file in list_files(folder) if is_photo(file.name)]
    if not photos:
        raise DataError(f"There are no photos in “{folder}”.")
    with contextlib.suppress(DataError):
        captioned = open_data(folder)
        if 4 * len(captioned.training_photos(None)) >= len(photos):  # A stray list or note makes no data set.
            return captioned
    return BarePhotos(folder, photos)


def _unpacked(file: Path, cache: Path) -> Path:
    """Once for each content, in a folder that has the zip's name."""
    try:
        with file.open("rb") as stream, zipfile.ZipFile(file) as archive:
            folder = cache / "unpacked" / hashlib.file_digest(stream, "sha256").hexdigest()[:16] / file.stem
            if not folder.exists():
                check_room(folder, sum(member.file_size for member in archive.infolist()), f"Unpacking “{file}”")
                folder.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    (inner := Path(scratch, "all")).mkdir()
                    archive.extractall(inner)
                    with contextlib.suppress(OSError):  # Another process may have been faster.
                        inner.rename(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(f"“{file}” cannot be unpacked: {error}.") from error
    return folder
