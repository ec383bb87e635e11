"""Captions files that are dropped on the album: people's references, or captions that we saved, to go on with."""

import base64
import contextlib
import dataclasses
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any
from xml.etree.ElementTree import ParseError

from pydantic import Field

from captioner import CaptionerError, OptionError
from captioner.output.sidecars import description_in
from demo import limits
from demo.limits import ALBUM_PHOTOS, FileName
from demo.questions import Answer, Context, Question
from demo.tabs import album_readme
from training.data.examples import Entry
from training.data.formats.recognise import CAPTION_SUFFIXES, recognise
from training.data.photos import fold
from training.data.text import read_text

SUFFIXES = (*CAPTION_SUFFIXES, ".xmp")
_HINT = "The album takes a table with the columns “file_name” and “caption”, or an a.txt for its photo a.jpg."
_FLAG = re.compile(r", or name it with --[\w-]+")
_Name = Annotated[str, Field(max_length=1000)]


@dataclasses.dataclass
class Row:
    """The `Row` of static/core/types.d.ts. The page finds its photo."""

    file: str
    name: str
    hash: str = ""
    references: list[str] = dataclasses.field(default_factory=list)
    saved: dict[str, Any] | None = None


def captions(
    context: Context,
    photos: Annotated[list[_Name], Field(max_length=2 * ALBUM_PHOTOS)],
    files: Annotated[list[tuple[FileName, str]], Field(min_length=1, max_length=ALBUM_PHOTOS + 1)],
) -> Answer:
    """The rows of `files`, each a name and Base64. One that cannot be read gives a fault, and the rest go on."""
    rows, faults, notes = list[Row](), list[str](), list[album_readme.Note]()
    plain_names = list({fold(name): name for name in photos if name == Path(name).name}.values())
    with tempfile.TemporaryDirectory(dir=context.uploads.folder) as scratch:
        for at, (name, content) in enumerate(sorted(files, key=lambda file: file[0] != album_readme.NAME)):
            context.progress(at / len(files))
            # Each lies in a folder of its own, so that none is another's rival.
            (file := Path(scratch, str(at), name).resolve()).parent.mkdir()
            try:
                file.write_bytes(base64.b64decode(content))
                if name == album_readme.NAME:
                    notes += album_readme.read(read_text(file))
                else:
                    rows += _rows(name, _noted(file, notes) or _entries(file, plain_names), faults)
            except CaptionerError as error:  # A visitor knows a file by its name alone.
                faults.append(_FLAG.sub("", str(error)).replace(str(file.parent / "_")[:-1], ""))
            except ParseError:
                faults.append(f"“{name}” is damaged, or is no XMP file.")
            except (OSError, ValueError):
                faults.append(f"The server cannot store “{name}”. Give it a shorter, plainer name.")
    return {"rows": rows, "faults": list(map(_whole, faults))}


def _noted(file: Path, notes: Sequence[album_readme.Note]) -> list[Entry]:
    """If it is a sidecar that the album saved."""
    kind = file.suffix.lower()
    named = [note for note in notes if note.photo == file.stem] or [
        note for note in notes if Path(note.photo).stem == file.stem
    ]
    if len(named) != 1 or kind not in (".txt", ".xmp"):
        return []
    return [named[0].entry(description_in(file.read_bytes()) if kind == ".xmp" else read_text(file))]


def _entries(file: Path, photos: Sequence[str]) -> list[Entry]:
    """As the trainer would read them, were the photos beside it."""
    _check_size(file)
    if file.suffix.lower() == ".xmp":
        file.with_suffix(".txt").write_text(" ".join(description_in(file.read_bytes()).split()), "utf-8")
    layout, captioned = recognise(file.parent, file.parent, photos), list[Entry]()
    for listing in layout.listings:
        entries = [entry for entry in listing.read() if entry.name and any(entry.captions)]
        is_sidecar = listing.path.is_dir()  # Its own name may fit more photos than the one that it was read for.
        captioned += [dataclasses.replace(entry, name=file.stem) if is_sidecar else entry for entry in entries]
    if not captioned:
        cause = next(iter(layout.passed_over), f"“{file}” holds no caption.")
        raise OptionError(f"{cause} {_HINT}")
    return captioned


def _rows(file: str, entries: Sequence[Entry], faults: list[str]) -> list[Row]:
    """One for each saved caption, and one with all references of a photo. No text is cut short."""
    saved, referenced, too_long = list[Row](), dict[str, Row](), list[str]()
    for entry in entries:
        name, texts = _whole(entry.name), [_whole(text).strip() for text in entry.captions if text.strip()]
        most = limits.TEXT_LENGTH if entry.model is None else limits.REFERENCES_LENGTH
        if any(len(text) > most for text in texts):
            too_long.append(f"“{file}” has a caption of over {most:,} characters for “{name}”, which was left out.")
        texts = [text for text in texts if len(text) <= most]
        if entry.model is not None:
            saved += [Row(file, name, _whole(entry.photo_hash), saved=_saved(entry, text)) for text in texts]
        elif texts:
            referenced.setdefault(name + entry.photo_hash, Row(file, name, _whole(entry.photo_hash))).references.extend(
                texts
            )
    faults += too_long[:1] + [f"So were those for {len(too_long) - 1:,} more photos."] * (len(too_long) > 1)
    return [*saved, *referenced.values()]


def _saved(entry: Entry, text: str) -> dict[str, Any]:
    model = "" if entry.status == "edited" else _whole(entry.model or "")[: limits.TEXT_LENGTH]
    saved = {"caption": text, "model": model, "accepted": entry.status == "accepted", "unsure": not entry.is_checked}
    return saved | {"was": _whole(entry.log_prob[:30])}


def _whole(text: str) -> str:
    """JSON can spell half of an emoji, which no answer can hold."""
    return text.encode(errors="replace").decode()


def _check_size(file: Path) -> None:
    """A small file of these kinds can hold gigabytes."""
    if file.suffix.lower() == ".parquet":
        raise OptionError(f"“{file}” is Parquet, which the album does not read. Give the captions as CSV or JSON.")
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as workbook:
        if sum(member.file_size for member in workbook.infolist()) > limits.SHEET_BYTES:
            raise OptionError(f"“{file}” unpacks to over {limits.SHEET_BYTES // 10**6} MB. Save it as CSV.")


QUESTIONS = {"album captions": Question(captions, "slow")}
