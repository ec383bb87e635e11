"""All scores of a set of captions, and how sure they are.

Every score is a function of sums over photos. So a `Tally` keeps one row of counts per photo, and a resample of the
photos is just another weighting of the rows.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from captioner.caption import Caption
from captioner.checkpoint.seen import SeenCaptions
from captioner.language.metrics import Counts, fluency_counts, photo_counts, scores_from_counts
from training.data import Example
from training.evaluation.chair import chair_counts
from training.evaluation.gender import gender_counts
from training.evaluation.grounding import grounding_counts
from training.evaluation.objects import hallucination_counts

RESAMPLES = 2000
_BLOCK = 100  # resamples in memory at a time
Draws = dict[str, NDArray[np.float64]]  # by score, its value in each resample


@dataclasses.dataclass(frozen=True)
class Difference:
    """One model's score minus another's on the same photos."""

    difference: float
    interval: tuple[float, float]  # 95%
    p: float  # how often chance gives a difference this large, either way, between equal models


@dataclasses.dataclass(frozen=True)
class Tally:
    counts: Counts

    @classmethod
    def of(
        cls,
        captions: Sequence[Caption | str],
        examples: Sequence[Example],
        seen: SeenCaptions | None = None,
        more: Counts | None = None,
    ) -> "Tally":
        """Examples without references have only the scores that need none."""
        texts, boxes = list(map(str, captions)), [example.boxes for example in examples]
        references = [example.captions for example in examples]
        counts = (photo_counts(texts, references) if all(references) else fluency_counts(texts)) | (more or {})
        if seen is not None:
            counts["novel"] = np.array([(text not in seen, 1) for text in texts])
        counts["hallucinated"] = hallucination_counts(texts, examples)
        counts |= chair_counts(texts, examples) | gender_counts(texts, examples)
        if attended := [caption for caption in captions if isinstance(caption, Caption)]:
            counts |= grounding_counts(attended, boxes)
        return cls({name: rows for name, rows in counts.items() if name == "bleu" or rows[:, 1].any()})

    def __len__(self) -> int:
        return len(next(iter(self.counts.values())))

    def scores(self) -> dict[str, float]:
        """All ×100, but for `length`, and `object_words`, which counts the words behind the attention scores."""
        sums = {name: rows.sum(0) for name, rows in self.counts.items()}
        scores = {name: float(value) for name, value in scores_from_counts(sums).items()}
        return scores | ({"object_words": int(sums["attention_in_box"][1])} if "attention_in_box" in sums else {})

    def photos(self) -> dict[str, int]:
        """By score, the photos that count toward it. Those about objects, for one, rest on the photos with boxes."""
        counted = {name: int(np.count_nonzero(rows[:, 1])) for name, rows in self.counts.items() if name != "bleu"}
        scores = scores_from_counts({name: rows.sum(0) for name, rows in self.counts.items()})
        return {name: counted.get(name, len(self)) for name in scores}

    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% bootstrap intervals over the photos. CIDEr's word weights stay those of the whole set."""
        return {name: central_interval(values) for name, values in self.resample().items()}

    def resample(self) -> Draws:
        """The draws depend on the number of photos alone, so two tallies of the same photos come out paired."""
        random, chances = np.random.default_rng(0), np.full(len(self), 1 / len(self))
        weights = (random.multinomial(len(self), chances, _BLOCK) for _ in range(RESAMPLES // _BLOCK))
        return _joined([scores_from_counts(self._weighted(block)) for block in weights])

    def against(self, other: "Tally") -> dict[str, Difference]:
        """A paired bootstrap interval, and a p-value from swapping the two captions of random photos."""
        shared = [name for name in self.counts if name in other.counts]
        first, second = (Tally({name: tally.counts[name] for name in shared}) for tally in (self, other))
        random, blocks = np.random.default_rng(1), []
        for _ in range(RESAMPLES // _BLOCK):
            swap = random.integers(2, size=(_BLOCK, len(self)))
            mixed, opposite = first._mixed(second, swap), second._mixed(first, swap)
            blocks.append({name: mixed[name] - opposite[name] for name in mixed})
        mine, theirs, my_draws, their_draws = first.scores(), second.scores(), first.resample(), second.resample()
        differences = {}
        for name, by_chance in _joined(blocks).items():
            gap = mine[name] - theirs[name]
            p = (1 + int((np.abs(by_chance) >= abs(gap) - 1e-9).sum())) / (1 + RESAMPLES)
            differences[name] = Difference(gap, central_interval(my_draws[name] - their_draws[name]), p)
        return differences

    def _weighted(self, weights: NDArray) -> Counts:
        return {name: weights.astype(float) @ rows.astype(float) for name, rows in self.counts.items()}

    def _mixed(self, other: "Tally", swap: NDArray) -> Draws:
        kept, taken = self._weighted(1 - swap), other._weighted(swap)
        return scores_from_counts({name: kept[name] + taken[name] for name in kept})


def central_interval(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return low, high


def _joined(blocks: Sequence[Draws]) -> Draws:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
