"""`captioner caption --export`: where each file goes. None takes the place of one that exists, or hides it."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from captioner.cli.inputs import RAW_SUFFIXES, Input
from captioner.cli.numbered import NumberedFiles, is_empty, photo_hash, with_hash
from captioner.output import sidecars
from captioner.support.errors import OptionError

if TYPE_CHECKING:
    from captioner.caption import Caption

_HIDES = {"txt": ("txt", "caption"), "xmp": ("xmp",)}  # Readers prefer a sidecar of that kind to these.
Listing = dict[str, list[str]]  # a folder's names, by their stems in lower case
Saver = Callable[["Caption", Image.Image], Path]


class Exports:
    def __init__(self, kinds: Sequence[str], out: Path | None, full_names: bool, skip_existing: bool) -> None:
        """With `full_names`, a.jpg gets a.jpg.xmp."""
        self.out, self.full_names, self.skip_existing = out, full_names, skip_existing
        self._sidecars = [kind for kind in dict.fromkeys(kinds) if kind in sidecars.KINDS]
        others = [kind for kind in dict.fromkeys(kinds) if kind not in sidecars.KINDS]
        self._numbered = NumberedFiles(out or Path(), others, skip_existing) if others else None
        self._listings: dict[Path, Listing] = {}

    def savers(self, source: Input) -> list[Saver]:
        """For each file that the photo is to get, a function that writes it. Ask once for each photo."""
        savers: list[Saver] = []
        if self._numbered is not None:
            files = self._numbered.claim(_photo(source), digest := photo_hash(source))
            savers += [functools.partial(_picture, file, digest) for file in files]
        kinds = [kind for kind in self._sidecars if not (self.skip_existing and self._obstacle(source, kind))]
        return savers + [functools.partial(self._sidecar, source, kind) for kind in kinds]

    def _sidecar(self, source: Input, kind: str, caption: "Caption", image: Image.Image) -> Path:
        if obstacle := self._obstacle(source, kind):
            raise OptionError(obstacle)
        if caption.cut_off:  # No later run would replace the file, and the trainer would learn to stop there.
            raise OptionError(
                f"“{source.name}” gets no {kind} file, in which its cut caption would pass for a whole one."
            )
        photo = _photo(source)
        twins = self._named_like(photo.parent, photo.stem)
        is_raws = kind == "xmp" and any(name.lower().endswith(RAW_SUFFIXES) for name in twins)  # a.xmp would be its.
        stem = photo.name if self.full_names or is_raws else sidecars.sidecar_stem(photo.name, twins)
        file = self._folder(source) / f"{stem}.{kind}"
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            if is_empty(file):
                file.unlink()
            stream = file.open("xb")
            try:
                with stream:
                    stream.write(sidecars.sidecar(caption.text, kind))
            except BaseException:
                file.unlink()
                raise
        except FileExistsError as error:
            raise OptionError(f"“{error.filename}” exists, and was left as it is.") from error
        except OSError as error:
            raise OptionError(f"“{file}” cannot be written: {error.strerror}.") from error
        return file

    def _obstacle(self, source: Input, kind: str) -> str | None:
        """Why a draft must not be written: it would hide what the photo has."""
        photo = _photo(source)
        folders = [self._folder(source), *[photo.parent] * (kind == "xmp")]  # An XMP file is of use only there.
        for folder, stem in itertools.product(folders, (photo.name, photo.stem)):
            for name in self._named_like(folder, stem):
                if name.rpartition(".")[2].lower() in _HIDES[kind] and not is_empty(folder / name):
                    return f"“{folder / name}” exists, and was left as it is."
        if kind == "xmp" and source.content is None and sidecars.has_description(photo):
            return f"“{photo}” has a description inside it, which a sidecar would hide."
        return None

    def _folder(self, source: Input) -> Path:
        return _photo(source).parent if self.out is None else self.out / source.within

    def _named_like(self, folder: Path, stem: str) -> list[str]:
        """A folder is listed once, so that a photo's cost does not grow with it."""
        if folder not in self._listings:
            listing = self._listings[folder] = collections.defaultdict(list)
            for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
                listing[name.rpartition(".")[0].casefold()].append(name)
        return self._listings[folder].get(stem.casefold(), [])


def _photo(source: Input) -> Path:
    return Path(source.name if source.content is None else "piped")


def _picture(file: Path, digest: str, caption: "Caption", image: Image.Image) -> Path:
    from captioner.output import figures

    figures.save(file, lambda kind: with_hash(caption.export(kind, image), kind, digest))
    return file
