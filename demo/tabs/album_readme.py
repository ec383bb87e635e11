"""The text beside the album's sidecars. It holds what they cannot: who wrote each caption, and of which photo."""

import dataclasses
import re
from collections.abc import Sequence

from training.data.examples import Entry, checksum

NAME = "README-captions.txt"
_ADVICE = "Put each file beside its photo. To go on in the album, drop this file there with them."
_HASHES = "Each photo's SHA-256, and a checksum that shows if its caption has been changed since:"
_WORDS = {"draft": "a draft by ", "accepted": "an accepted draft by ", "edited": "edited"}  # for each status
_STATUS_LINE = re.compile(rf"^(.+): ({'|'.join(_WORDS.values())})(.*)$", re.MULTILINE)
_HASH_LINE = re.compile(r"^([0-9a-f]{64}) (\w*) (.+)$", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Note:
    photo: str
    status: str
    model: str
    photo_hash: str = ""
    checksum: str = ""

    def entry(self, caption: str) -> Entry:
        """With what its sidecar says now."""
        status = "edited" if self.checksum and self.checksum != checksum(caption) else self.status
        return Entry(
            self.photo,
            (caption,),
            NAME,
            status=status,
            model=self.model,
            photo_hash=self.photo_hash,
            is_checked=bool(self.checksum),
        )


def write(notes: Sequence[Note]) -> str:
    statuses = "".join(f"{note.photo}: {_WORDS[note.status]}{note.model}\n" for note in notes)
    hashes = "".join(f"{note.photo_hash} {note.checksum} {note.photo}\n" for note in notes)
    return f"{_ADVICE}\n\n{statuses}\n{_HASHES}\n{hashes}"


def read(text: str) -> list[Note]:
    statuses = {words: status for status, words in _WORDS.items()}
    hashes = {photo: (digest, check) for digest, check, photo in _HASH_LINE.findall(text)}
    return [
        Note(photo, statuses[words], model, *hashes.get(photo, ()))
        for photo, words, model in _STATUS_LINE.findall(text)
    ]
