"""From a name in a captions file to the photo on disk."""

import functools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from captioner.photo import is_photo
from captioner.support.files import list_files
from training.data.examples import DataError, Entry, Listing


def fold(name: str) -> str:
    """The same for names that Windows or macOS would take for the same."""
    return unicodedata.normalize("NFC", name).casefold()


def name_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


class PhotoFinder:
    """Takes a name as it stands if it can. Else it looks through the folder, in any case and at any depth."""

    def __init__(self, root: Path, named: Sequence[Path]) -> None:
        """`named` photos count as being there."""
        self.root, self._named = root, dict.fromkeys(named)

    def find_all(self, listing: Listing, entries: Sequence[Entry]) -> dict[str, Path]:
        """The photo of each name. For one that is missing, the path where it was expected."""
        named = {entry.name: entry for entry in entries if entry.name}
        folders = listing.photo_folders or (listing.path.parent,)
        home = next((folder for folder in folders if any(self._has(folder / name) for name in named)), None)
        # A folder that does not exist may be another computer's, but not if the file's other folders are here.
        local = home is not None and any("/" in name and self._has(home / name) for name in named)
        photos, claims = {}, dict[Path, Entry]()
        for name, entry in named.items():
            photo = (home or folders[0]) / name
            if not self._has(photo):
                # Once some photos lie in one folder, a namesake in another, such as another split's, is no match.
                photo = self._search(entry, home or self.root, local) or photo
            photos[name] = photo
            if name_path(name).parent.name and _folder(claims.setdefault(photo, entry)) != _folder(entry):
                raise DataError(f"{entry.place}: “{name}” and “{claims[photo].name}” can only mean “{photo}”.")
        return photos

    def _has(self, photo: Path) -> bool:
        return photo in self._named or os.path.isfile(photo)

    def _search(self, entry: Entry, within: Path, local: bool) -> Path | None:
        parts = name_path(fold(entry.name)).parts
        if not parts:
            return None
        matches = [photo for photo in self._by_name.get(parts[-1], ()) if photo.is_relative_to(within)]
        if len(parts) > 1 and (local or parts[-2] in self._folder_names):
            matches = [photo for photo in matches if fold(photo.parent.name) == parts[-2]]
        if len(matches) > 1:
            matches = [photo for photo in matches if fold(photo.as_posix()).endswith("/".join(parts))] or matches
        # Archives often unpack to the same photos twice, one folder inside the other.
        if len(matches) > 1 and len({photo if photo in self._named else photo.stat().st_size for photo in matches}) > 1:
            raise DataError(
                f"{entry.place}: “{entry.name}” could be “{matches[0]}” or “{matches[-1]}”. "
                "Give its folder and its ending."
            )
        return min(matches, key=lambda photo: len(photo.parts), default=None)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in (*list_files(self.root), *self._named):
            if is_photo(file.name) and self._has(file):
                stem = fold(file.stem)  # A spreadsheet drops the zeros of 007.
                for name in {fold(file.name), stem, stem.lstrip("0") if stem.isdecimal() else stem}:
                    index[name].append(file)
        return index

    @functools.cached_property
    def _folder_names(self) -> set[str]:
        return {fold(photo.parent.name) for photos in self._by_name.values() for photo in photos}


def _folder(entry: Entry) -> str:
    return fold(name_path(entry.name).parent.name)
