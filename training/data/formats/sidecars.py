"""A text file beside each photo, with a caption on each line or one description in paragraphs."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from captioner.language.text import sentences
from captioner.photo import is_photo
from training.data.examples import DataError, Entry, at_line
from training.data.formats.columns import check_none_chosen
from training.data.photos import fold
from training.data.text import blank_if_no_caption, read_text

log = logging.getLogger(__name__)
_SENTENCE_END = re.compile(r"[.!?…。！？।؟][\"'”’)*]*\s*(<\S+>\s*)?$")


def find_sidecars(files: Sequence[Path], suffix: str = ".txt") -> dict[Path, list[Path]]:
    """Each a.txt or a.jpg.txt, with the photos beside it that it could describe."""
    photos = defaultdict(list)
    for file in files:
        if is_photo(file.name):
            for name in (file.name, file.stem):
                photos[file.parent, fold(name)].append(file)
    texts = (file for file in files if file.suffix.lower() == suffix and file.is_file())
    return {text: photo for text in texts if (photo := photos.get((text.parent, fold(text.stem))))}


def read_sidecars(root: Path, files: Sequence[Path], suffix: str = ".txt") -> list[Entry]:
    check_none_chosen(root)
    entries, sidecars = [], find_sidecars(files, suffix)
    twins, first = list[str](), dict[Path, Path]()
    contents = {text: read_text(text).strip() for text in sidecars}
    descriptions = _descriptions(contents)
    for text, (photo, *others) in sidecars.items():
        if others:
            raise DataError(
                f"{at_line(text, 1)}: this could describe “{photo.name}” or “{others[0].name}”. "
                f"Name it after one of them in full, as in “{photo.name}{suffix}”."
            )
        if first.setdefault(photo, text) != text:
            twins.append(f"“{first[photo]}” and “{text}”")
        captions = (contents[text],) if text in descriptions else caption_lines(contents[text])
        entries.append(Entry(photo.relative_to(root).as_posix(), captions, f"“{text}”"))
    if twins:
        log.warning("Two files give one photo's captions, and both are read:\n  %s", "\n  ".join(twins))
    described = {photos[0] for photos in sidecars.values()}
    folders = {photo.parent for photo in described}
    for file in files:
        if is_photo(file.name) and file not in described:
            entries.append(Entry(file.relative_to(root).as_posix(), (), f"“{file}”"))
        elif file.suffix.lower() == suffix and file not in sidecars and file.parent in folders:
            entries.append(Entry("", ("",), f"“{file}”"))
    return entries


def caption_lines(text: str) -> tuple[str, ...]:
    return tuple(blank_if_no_caption(line) for line in text.split("\n") if line.strip())


def _descriptions(contents: Mapping[Path, str]) -> set[Path]:
    """The files in paragraphs. Where there are some, lines of several sentences each are paragraphs too."""
    in_paragraphs = {file for file, text in contents.items() if _is_in_paragraphs(text)}
    if in_paragraphs:
        in_paragraphs |= {file for file, text in contents.items() if text and all(map(_is_prose, text.split("\n")))}
    return in_paragraphs


def _is_in_paragraphs(text: str) -> bool:
    """A line ends in a colon, or empty lines part the sentences. Phrases are a list, however they are spaced."""
    if re.search(r":\W*\n", text):
        return True
    parts, lines = re.split(r"\n\s*\n", text), text.split("\n")
    if len(parts) == 1:
        return False
    ends = sum(bool(_SENTENCE_END.search(line)) for line in lines)  # More, and it is a list with a stray empty line.
    return any(map(_is_prose, lines)) or (ends == len(parts) and all(map(_SENTENCE_END.search, parts)))


def _is_prose(line: str) -> bool:
    return len(sentences(line)) > 1
