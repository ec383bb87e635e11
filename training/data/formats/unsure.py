"""Files that may hold captions, or as well a model's results. They are read only where nothing else has their split."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path

from captioner.photo import PHOTO_SUFFIXES, is_photo
from captioner.support.files import default_cache_folder
from training.data.examples import DataError, Entry, Listing
from training.data.formats.columns import NoCaptions
from training.data.formats.flickr import ANY_LINE, read_tokens
from training.data.formats.layout import Layout, has_a_record_per_line, is_json_list
from training.data.formats.parquet import read_parquet
from training.data.formats.records import read_json_file, read_json_lines
from training.data.formats.tables import read_workbook
from training.data.photos import fold, name_path
from training.data.text import mentions_key, read_text

log = logging.getLogger(__name__)
_BYTES_TO_GLANCE_AT = 20_000_000


def add_unsure(layout: Layout, all_files: Callable[[], list[Path]], cache: Path | None) -> None:
    sure = list(layout.listings)
    known = {*layout.name_lists, *(listing.path for listing in sure)}
    stems = functools.cache(lambda: photo_stems(all_files()))
    for file, split in layout.unsure.items():
        if file in known or (sure and file.suffix.lower() == ".json" and mentions_key(file, "image_id")):
            continue  # The last is COCO's results format.
        rival = next((listing for listing in sure if split is None or listing.split in (None, split)), None)
        store = (cache or default_cache_folder()) / "unpacked" / f"parquet-{split or 'all'}"
        is_parquet = file.suffix.lower() == ".parquet"
        if rival and (is_parquet or file.stat().st_size > _BYTES_TO_GLANCE_AT):  # Parquet would unpack its photos.
            say_unread(file, rival)
            continue
        try:
            entries = read_unsure(file, store)
        except DataError as error:
            if (is_parquet or split) and not rival and not isinstance(error, NoCaptions):  # A part would be lost.
                if is_parquet or not sure:
                    raise
                log.warning("%s So that file gives the %s split no captions.", error, split)
                if split and _mentions_photo(file):
                    layout.damaged[split] = str(error)
            layout.passed_over.append(str(error))
            continue
        names = [name_path(fold(entry.name)).name for entry in entries if entry.name and any(entry.captions)]
        if 2 * sum(is_photo(name) or name.lstrip("0") in stems() for name in names) <= len(names):
            layout.passed_over.append(f"“{file}” has no rows with a photo and a caption.")
        elif rival:
            say_unread(file, rival)
        else:  # The Hub calls a data set's only part "train" or "test", even if its rows have splits of their own.
            own_splits = is_parquet and all(entry.split for entry in entries)
            layout.listings.append(Listing(file, entries.copy, None if own_splits else split, (file.parent, store)))


def _mentions_photo(file: Path) -> bool:
    """Else a file such as train_args.json may well be about something else."""
    content = file.read_bytes().lower()
    return any(suffix.encode() in content for suffix in PHOTO_SUFFIXES)


def say_unread(file: Path, rival: Listing) -> None:
    read = f"“{rival.path}”" if rival.path.is_file() else "the .txt beside each photo"
    log.warning("The captions come from %s. “%s” may hold some too, and is not read.", read, file)


def photo_stems(files: list[Path]) -> set[str]:
    return {fold(file.stem).lstrip("0") for file in files if is_photo(file.name)}


def read_unsure(file: Path, store: Path) -> list[Entry]:
    """By its ending and its first characters. Photos that lie inside it are written to `store`."""
    suffix = file.suffix.lower()
    if suffix in (".parquet", ".xlsx"):
        return read_parquet(file, store) if suffix == ".parquet" else read_workbook(file)
    if has_a_record_per_line(file, text := read_text(file)):
        return read_json_lines(file, text)
    if is_json_list(text) or suffix == ".json":
        return read_json_file(file)
    return read_tokens(file, text, ANY_LINE)
