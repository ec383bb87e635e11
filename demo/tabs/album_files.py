"""The album's downloads. Each has every photo's hash, and says if its caption is a draft, accepted or edited."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import pydantic

from captioner import OptionError
from captioner.caption import Row
from captioner.cli.formats import as_coco, csv_line
from captioner.output.sidecars import description_in, sidecar, sidecar_stem
from demo.limits import ALBUM_PHOTOS, DOWNLOAD_BYTES, FileName, References, Text
from demo.questions import Answer, Context, Digest, Question
from demo.server.errors import MissingPhotos
from demo.tabs import album_readme
from training.data.examples import checksum
from training.data.formats.recognise import ALBUM_LISTING


class Kept(pydantic.BaseModel):
    """The caption that the visitor keeps for a photo. An edited one has no model and no probability."""

    image: FileName
    hash: Digest
    caption: References
    model: Text = ""
    log_prob: float | None = None
    accepted: bool = False
    unsure: bool = False  # It came as a draft from a file without checksums, where it may have been edited.

    @property
    def status(self) -> str:
        return "edited" if not self.model else "accepted" if self.accepted else "draft"

    @property
    def record(self) -> dict[str, str]:
        said = {"file_name": self.image, "caption": self.caption, "status": self.status, "model": self.model}
        return said | {"sha256": self.hash, "checksum": self.checksum(self.caption)}

    def checksum(self, written: str) -> str:
        return "" if self.unsure else checksum(written)


def download(
    context: Context,
    rows: Annotated[list[Kept], pydantic.Field(max_length=ALBUM_PHOTOS)],
    kind: Literal["data", "csv", "coco", "txt", "xmp"],
) -> Answer:
    """The name under which /page/file gives it out."""
    file = context.new_download()
    if kind == "csv":
        lines = [csv_line(["image", "model", "caption", "log_prob", "status", "sha256", "checksum"])]
        for row in rows:
            said = row.image, row.model, row.caption, row.log_prob, row.status
            lines.append(csv_line([*said, row.hash, row.checksum(row.caption)]))
        file.write_bytes("".join(lines).encode("utf-8-sig"))  # Excel needs the mark.
    elif kind == "coco":
        entries = json.loads("".join(as_coco(Row(row.image, row.model, row.caption, 0) for row in rows)))
        file.write_text(json.dumps([entry | row.record for entry, row in zip(entries, rows, strict=True)], indent=1))
    else:
        with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
            if kind == "data":
                _add_data_set(archive, context, rows)
            else:
                _add_sidecars(archive, rows, kind)
    context.uploads.weigh(file)
    return {"file": file.parent.name}


def _add_data_set(archive: zipfile.ZipFile, context: Context, rows: Sequence[Kept]) -> None:
    """Hugging Face's imagefolder layout."""
    photos: dict[str, Path] = {row.hash: path for row in rows if (path := context.find(row.hash))}
    if missing := [row.hash for row in rows if row.hash not in photos]:
        raise MissingPhotos(missing)
    if sum(photos[row.hash].stat().st_size for row in rows) > DOWNLOAD_BYTES:
        raise OptionError(
            f"These photos are over {DOWNLOAD_BYTES / 1e9:g} GB. Save the text files, and put them beside your photos."
        )
    archive.writestr("/".join(ALBUM_LISTING), "".join(f"{json.dumps(row.record)}\n" for row in rows))
    for at, row in enumerate(rows):
        context.progress(at / len(rows))
        archive.write(photos[row.hash], f"{ALBUM_LISTING[0]}/{row.image}")


def _add_sidecars(archive: zipfile.ZipFile, rows: Sequence[Kept], kind: str) -> None:
    """An a.xmp would replace that of a RAW photo a.dng, with its ratings. The album cannot tell if there is one."""
    names, notes = [row.image for row in rows], []
    for row in rows:
        content = sidecar(row.caption, kind)
        archive.writestr(f"{row.image if kind == 'xmp' else sidecar_stem(row.image, names)}.{kind}", content)
        written = description_in(content) if kind == "xmp" else content.decode()
        notes.append(album_readme.Note(row.image, row.status, row.model, row.hash, row.checksum(written)))
    archive.writestr(album_readme.NAME, album_readme.write(notes))


QUESTIONS = {"album download": Question(download, "slow")}
