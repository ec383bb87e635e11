"""What WordNet 3 knows of a noun, from its database files. NLTK's reader needs files that Debian's copy lacks."""

import dataclasses
from collections import Counter
from pathlib import Path

from training.data import DataError

DEBIAN_FOLDER = Path("/usr/share/wordnet")
# By the number of WordNet's lexicographer file. The others hold acts, qualities, parts of the body and the like.
_KINDS = {5: "animal", 6: "thing", 13: "food", 15: "place", 17: "place", 18: "person", 20: "plant", 27: "thing"}
# Finer kinds, by the first word of an ancestor.
_ANCESTORS = {
    "clothing": "clothing",
    "footwear": "clothing",
    "jewelry": "clothing",
    "vehicle": "vehicle",
    "public_transport": "vehicle",
    "housing": "place",
    "building": "place",
    "building_complex": "place",
    "establishment": "place",
    "area": "place",
    "facility": "place",
    "workplace": "place",
    "road": "place",
}
_OFFENSIVE = {"ethnic_slur", "obscenity", "disparagement"}


@dataclasses.dataclass(frozen=True)
class Sense:
    kind: str | None  # None for what no photo shows as a whole thing
    uses: int  # in WordNet's tagged texts
    offensive: bool


@dataclasses.dataclass(frozen=True)
class _Synset:
    file: int
    words: list[str]
    links: list[tuple[str, str]]  # the pointer's symbol, and the synset that it leads to


class WordNet:
    def __init__(self, folder: Path) -> None:
        def rows(file: str) -> list[list[str]]:
            if not (folder / file).is_file():
                raise DataError(f"“{folder}” is not WordNet's dict folder: it has no {file}.")
            lines = (folder / file).read_text(encoding="latin-1").splitlines()
            return [line.partition("|")[0].split() for line in lines if not line.startswith(" ")]

        self._nouns = {row[0]: row[-int(row[2]) :] for row in rows("index.noun")}
        self._other_words = {row[0] for part in ("verb", "adj", "adv") for row in rows(f"index.{part}")}
        self._synsets = {row[0]: _synset(row) for row in rows("data.noun")}
        self._uses: Counter[tuple[str, int]] = Counter()  # by noun and sense, or with 0 as any other part of speech
        for key, sense, count in rows("cntlist.rev"):
            word, _, place = key.partition("%")
            self._uses[word, int(sense) if place.startswith("1") else 0] += int(count)

    def __contains__(self, word: str) -> bool:
        return _key(word) in self._nouns or _key(word) in self._other_words

    def senses(self, noun: str) -> list[Sense]:
        """The commonest first, and without those that are one person or place."""
        numbered = enumerate(self._nouns.get(_key(noun), []), 1)
        return [
            Sense(
                kind=self._kind(offset),
                uses=self._uses[_key(noun), number],
                offensive=any(self._synsets[usage].words[0] in _OFFENSIVE for usage in self._linked(offset, ";u")),
            )
            for number, offset in numbered
            if not self._linked(offset, "@i")
        ]

    def other_uses(self, word: str) -> int:
        """How often the tagged texts have it as a verb, an adjective or an adverb."""
        return self._uses[_key(word), 0]

    def _linked(self, offset: str, symbol: str) -> list[str]:
        return [target for link, target in self._synsets[offset].links if link == symbol]

    def _ancestors(self, offset: str) -> frozenset[str]:
        return frozenset([self._synsets[offset].words[0]]).union(*map(self._ancestors, self._linked(offset, "@")))

    def _kind(self, offset: str) -> str | None:
        kind = _KINDS.get(self._synsets[offset].file)
        ancestors = self._ancestors(offset)
        finer = (kind for ancestor, kind in _ANCESTORS.items() if ancestor in ancestors)
        return next(finer, kind) if kind == "thing" else kind


def _key(word: str) -> str:
    return word.replace(" ", "_")


def _synset(row: list[str]) -> _Synset:
    links = 5 + 2 * int(row[3], 16)
    pointers = zip(row[links::4], row[links + 1 :: 4], row[links + 2 :: 4], strict=True)
    return _Synset(int(row[1]), row[4 : links - 1 : 2], [(symbol, to) for symbol, to, part in pointers if part == "n"])
