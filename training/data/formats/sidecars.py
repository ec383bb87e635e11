"""A text file beside each photo, with a caption on each line."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from captioner.photo import is_photo
from training.data.examples import DataError, Entry, at_line
from training.data.photos import fold
from training.data.text import blank_if_no_caption, read_text


def find_sidecars(files: Sequence[Path], suffix: str = ".txt") -> dict[Path, list[Path]]:
    """Each a.txt or a.jpg.txt, with the photos beside it that it could describe."""
    photos = defaultdict(list)
    for file in files:
        if is_photo(file.name):
            for name in (file.name, file.stem):
                photos[file.parent, fold(name)].append(file)
    texts = (file for file in files if file.suffix.lower() == suffix and file.is_file())
    return {text: found for text in texts if (found := photos.get((text.parent, fold(text.stem))))}


def read_sidecars(root: Path, files: Sequence[Path], suffix: str = ".txt") -> list[Entry]:
    entries, sidecars = [], find_sidecars(files, suffix)
    for text, (photo, *others) in sidecars.items():
        if others:
            raise DataError(
                f"{at_line(text, 1)}: this could describe “{photo.name}” or “{others[0].name}”. "
                f"Name it after one of them in full, as in “{photo.name}{suffix}”."
            )
        lines = tuple(blank_if_no_caption(line) for line in read_text(text).split("\n") if line.strip())
        entries.append(Entry(photo.relative_to(root).as_posix(), lines, f"“{text}”"))
    described = {photos[0] for photos in sidecars.values()}
    folders = {photo.parent for photo in described}
    for file in files:
        if is_photo(file.name) and file not in described:
            entries.append(Entry(file.relative_to(root).as_posix(), (), f"“{file}”"))
        elif file.suffix.lower() == suffix and file not in sidecars and file.parent in folders:
            entries.append(Entry("", ("",), f"“{file}”"))
    return entries
