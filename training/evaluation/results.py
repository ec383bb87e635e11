"""Anyone's captions of a data set's photos. They are read as any captions file is, and written as COCO results."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from captioner.photo import is_photo
from captioner.support.files import write_json
from training.data import DataError, Example
from training.data.chat import answer_in, say_dropped, without_prompts
from training.data.examples import Entry
from training.data.formats.columns import NoSuchColumn, as_results
from training.data.formats.layout import UNREAD_SUFFIXES, has_a_record_per_line
from training.data.formats.records import read_json_file, read_json_lines
from training.data.formats.tables import read_table, table_delimiter
from training.data.formats.unsure import read_unsure
from training.data.photos import fold, name_path
from training.data.text import read_json, read_text

Finder = Callable[[str], Path | None]


class Results(dict[str, str]):
    """Captions by id."""

    def __init__(self) -> None:
        self.file_names: dict[str, str] = {}  # by id


def read_results(file: Path, field: str | None = None) -> Results:
    """`field` holds the model's words. Without it, only one field may be fit to."""
    if not file.is_file():
        raise DataError(f"The results file “{file}” does not exist.")
    with as_results(field):
        entries = _entries(file)
    if not entries:
        raise DataError(f"“{file}” holds no captions.")
    results = Results()
    for entry in entries:
        key = entry.name if entry.id is None else str(entry.id)
        if not key or len(entry.captions) != 1:
            raise DataError(f"{entry.place}: a result needs its “image_id” or “file_name”, and one “caption”.")
        if key in results:
            raise DataError(f"{entry.place}: photo {key} has a caption already. Keep one.")
        results[key] = answer_in(entry.captions[0], entry.place)
        if is_photo(entry.name):
            results.file_names[key] = entry.name
    answers = without_prompts(list(results.values()), f"“{file}”")
    say_dropped([entry.captions[0] for entry in entries], answers)
    results.update(zip(list(results), answers, strict=True))
    return results


def read_all_results(files: Sequence[Path], field: str | None) -> dict[Path, Results]:
    """`field` counts in the files that have it, and one of them must."""
    results, lacking = {}, {}
    for file in files:
        try:
            results[file] = read_results(file, field)
        except NoSuchColumn as error:
            lacking[file] = error
    if lacking and not results:
        raise lacking[files[0]]
    return results | {file: read_results(file) for file in lacking}


def _entries(file: Path) -> list[Entry]:
    if file.suffix.lower() in UNREAD_SUFFIXES:
        raise DataError(f"“{file}” cannot be read as it is. Save it as CSV.")
    if file.suffix.lower() not in (".xlsx", ".parquet"):
        text = read_text(file)
        if re.match(r"\s*[\[{]", text):
            return read_json_lines(file, text) if has_a_record_per_line(file, text) else read_json_file(file)
        if delimiter := table_delimiter(text):
            return read_table(file, text, delimiter)
    with tempfile.TemporaryDirectory() as scratch:  # for the photos that Parquet may hold
        return read_unsure(file, Path(scratch))


def match_results(
    captions: Mapping[str, str], examples: Sequence[Example], others: Sequence[Example] = ()
) -> tuple[dict[Path, str], list[str]]:
    """The captions by photo, and the ids that name no photo. What `examples` lack may be among `others`.

    An entry's file name decides. Else an id is the data's own, or a photo's name, whichever fits the whole file.
    """
    by_name, by_id = (_either(kind(examples), kind(others)) for kind in (_by_name, _by_id))
    stated = captions.file_names if isinstance(captions, Results) else {}
    photos = {key: photo for key, name in stated.items() if (photo := by_name(name))}
    rest = [key for key in captions if key not in photos and _may_go_by_id(key, stated.get(key), by_id(key))]
    names, ids = ({key: photo for key in rest if (photo := find(key))} for find in (by_name, by_id))
    fitting = [reading for reading in (ids, names) if len(reading) == len(rest)]
    disputed = [key for key in rest if key in ids and key in names and ids[key] != names[key]]
    if disputed and len(fitting) != 1 and len(ids | names) == len(rest):
        raise DataError(
            f"The results fit the photos' ids and their names differently: “{disputed[0]}” is the id of "
            f"“{ids[disputed[0]].name}”, and the name of “{names[disputed[0]].name}”. Give each entry its “file_name”."
        )
    photos |= fitting[0] if fitting else names | ids
    first: dict[Path, str] = {}
    for key, photo in photos.items():
        if first.setdefault(photo, key) != key:
            raise DataError(f"The results' “{first[photo]}” and “{key}” both mean “{photo.name}”. Keep one.")
    return {photo: captions[key] for key, photo in photos.items()}, [key for key in captions if key not in photos]


def write_results(file: Path, examples: Sequence[Example], captions: Sequence[object]) -> None:
    entries = [
        {
            "image_id": example.id,
            "caption": str(caption),
            "file_name": f"{example.photo.parent.name}/{example.photo.name}".lstrip("/"),
        }
        for example, caption in zip(examples, captions, strict=True)
    ]
    write_json(file, entries)


def is_written_results(file: Path) -> bool:
    """Whether it is what `write_results` writes, so that it may be replaced. A captions file reads as results too."""
    try:
        entries = read_json(file)
    except DataError:
        return False
    least, most = {"image_id", "caption"}, {"image_id", "caption", "file_name"}
    return isinstance(entries, list) and all(
        isinstance(entry, dict) and least <= entry.keys() <= most for entry in entries
    )


def _may_go_by_id(key: str, name: str | None, photo: Path | None) -> bool:
    """A name that no photo has means another photo, unless both end in the id, as in COCO's different years."""
    if name is None or name == key:
        return True
    ending = re.compile(rf"(?<!\d)0*{re.escape(key)}$")
    return photo is not None and all(ending.search(stem) for stem in (name_path(name).stem, photo.stem))


def _either(first: Finder, second: Finder) -> Finder:
    return lambda key: first(key) or second(key)


def _by_id(examples: Sequence[Example]) -> Finder:
    photos = _grouped((str(example.id), example.photo) for example in examples)
    return lambda key: _only(photos[key])


def _by_name(examples: Sequence[Example]) -> Finder:
    """With or without its ending and its leading zeros. Among namesakes, the folders in a name decide."""
    photos = _grouped(
        (fold(name), photo)
        for photo in (example.photo for example in examples)
        for name in (photo.name, photo.stem, photo.stem.lstrip("0") if photo.stem.isdecimal() else photo.stem)
    )

    def find(name: str) -> Path | None:
        parts = name_path(fold(name)).parts or ("",)
        matches = photos[parts[-1]]
        for depth in range(2, len(parts) + 1):
            matches = {
                photo for photo in matches if fold("".join(photo.parts[-depth:][:1])) == parts[-depth]
            } or matches
        return _only(matches)

    return find


def _grouped(pairs: Iterable[tuple[str, Path]]) -> dict[str, set[Path]]:
    photos = defaultdict(set)
    for key, photo in pairs:
        photos[key].add(photo)
    return photos


def _only(photos: set[Path]) -> Path | None:
    """A key that two photos share names neither."""
    return next(iter(photos)) if len(photos) == 1 else None
