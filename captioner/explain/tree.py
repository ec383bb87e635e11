"""The real beam search, watched as it runs."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from torch import Tensor

from captioner.caption import Caption
from captioner.encoders import Features
from captioner.language.subwords import BROKEN
from captioner.language.vocabulary import END, SPECIAL_TOKENS, START
from captioner.models.model import Model
from captioner.models.setup import Plan, Setup, adjusted
from captioner.output import figures, notebook
from captioner.photo import Photo
from captioner.request import MAX_BEAM_WIDTH, SearchOptions
from captioner.search.beam import beam_paths

Progress = Callable[[float], object]  # It gets the share that is done. An error from it ends the work.
_PRUNED_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class Branch:
    word: str
    step: int  # 0 for the root
    parent: int | None  # in `SearchTree.branches`
    log_prob: float  # of this word
    total: float  # of all words up to here, which is what the search ranks by
    fate: Literal["kept", "pruned", "finished"]


@dataclasses.dataclass(frozen=True)
class Finalist:
    caption: Caption
    branch: int  # its last
    novel: bool | None  # It is no training caption. None if the checkpoint does not know them.

    def score(self, length_penalty: float) -> float:
        return self.caption.log_prob / (len(self.caption.words) + (not self.caption.cut_off)) ** length_penalty


@dataclasses.dataclass(frozen=True)
class SearchTree(figures.Saved):
    options: SearchOptions
    branches: list[Branch] = dataclasses.field(repr=False)  # of the pruned ones, each step's three best
    n_best: list[Finalist]  # The first is the model's caption.

    def winner(self, length_penalty: float) -> Finalist:
        """A length penalty changes no branch. It only ranks the finished captions anew."""
        finished = [finalist for finalist in self.n_best if not finalist.caption.cut_off]
        return max(finished or self.n_best[:1], key=lambda finalist: finalist.score(length_penalty))

    def _repr_html_(self) -> str:
        note = (
            "Each step's candidates, with the log-probability so far. The thick line won, and crosses were dropped. "
            "The final captions, the best first:"
        )
        captions = [finalist.caption for finalist in self.n_best]
        return notebook.figure(self.export, note, [f"{caption.text} ({caption.log_prob:.2f})" for caption in captions])

    def export(self, kind: str, window: range | None = None) -> bytes:
        """A figure of it, or of those of its words, as "pdf" or "svg"."""
        return figures.tree(self.branches, self.rows(window), self.path(self.n_best[0].branch), kind)

    def rows(self, window: range | None = None) -> dict[int, int]:
        """Each branch's in a drawing. A step's survivors come first, in their parents' order, so few edges cross.

        With a `window`, only the branches for those words have one, and those from which they grow.
        """
        rows: dict[int, int] = {}
        for _, step in itertools.groupby(enumerate(self.branches), lambda pair: pair[1].step):
            ranked = sorted(step, key=lambda pair: (pair[1].fate == "pruned", rows.get(pair[1].parent or 0, 0)))
            rows |= {at: row for row, (at, _) in enumerate(ranked)}
        steps = range(len(self.branches)) if window is None else range(window.start, window.stop + 1)
        return {at: row for at, row in rows.items() if self.branches[at].step in steps}

    def path(self, branch: int | None) -> list[int]:
        """From the root to that branch."""
        path = []
        while branch is not None:
            path.append(branch)
            branch = self.branches[branch].parent
        return path[::-1]


def search_tree(model: Model, photo: Photo | Features, beam_width: int | None = None, **options: Any) -> SearchTree:
    """The `options` are those of `Model.caption`."""
    request, features = model.check(beam_width=beam_width, **options), model.encode(photo)
    plan = Plan.of(model, features, request)
    setup = Setup(model, features, request, plan.candidates)
    vocabulary, branches = setup.vocabulary, [Branch(SPECIAL_TOKENS[START], 0, None, 0.0, 0.0, "kept")]
    beams = [[0]]  # by step, the branch in each beam
    parts: list[list[int]] = [[]]  # each branch's own tokens
    outgrown = set[int]()  # A word that goes on takes the place of its beginning.

    def joins(word: list[int], token: int) -> bool:
        """Chinese has no spaces, and each character is a word."""
        return vocabulary.goes_on(token) and len(vocabulary.spell([*word, token]).words) < 2

    def grow(beam: int, token: int, total: float, kept: bool) -> int:
        if total > -math.inf:
            parent, tokens = beams[-1][beam], [token]
            if parent and token != vocabulary.end and (joins(parts[parent], token) or not branches[parent].word):
                outgrown.update([parent] if kept else [])
                parent, tokens = branches[parent].parent or 0, [*parts[parent], token]
            ended, before = token == vocabulary.end, branches[parent]
            word = SPECIAL_TOKENS[END] if ended else vocabulary.spell(tokens).text.replace(BROKEN, "…")
            fate: Literal["kept", "pruned", "finished"] = ("finished" if ended else "kept") if kept else "pruned"
            branches.append(Branch(word, before.step + 1, parent, total - before.total, total, fate))
            parts.append(tokens)
        return len(branches) - 1

    def observe(candidates: Tensor, totals: Tensor, parents: Tensor, tokens: Tensor) -> None:
        survivors = zip(parents[0].tolist(), tokens[0].tolist(), totals[0].tolist(), strict=True)
        grown = [grow(beam, token, total, kept=True) for beam, token, total in survivors]
        others, alive = candidates[0].clone(), totals[0] > -math.inf
        others[parents[0][alive], tokens[0][alive]] = -math.inf
        best = others.flatten().topk(_PRUNED_SHOWN)
        for total, at in zip(best.values.tolist(), best.indices.tolist(), strict=True):
            grow(at // others.shape[-1], at % others.shape[-1], total, kept=False)
        beams.append(grown)

    paths = beam_paths(setup.decoder, setup.cells, plan.search, adjusted(plan.rules, [setup]), observe=observe)
    ends = [beams[length][beam] for length, beam in paths.ends[0]]
    gone = outgrown - {*ends, *(branch.parent for branch in branches)}
    order = sorted((at for at in range(len(branches)) if at not in gone), key=lambda at: branches[at].step)
    places: dict[int | None, int] = {at: place for place, at in enumerate(order)}
    seen, n_best = model.about.seen, []
    for rank, end in enumerate(ends):
        caption = setup.caption(paths.hypothesis(0, rank))
        n_best.append(Finalist(caption, places[end], None if seen is None else caption.text not in seen))
    shown = [dataclasses.replace(branches[at], parent=places.get(branches[at].parent)) for at in order]
    return SearchTree(plan.search, shown, n_best)


def captions_by_width(
    model: Model,
    photo: Photo | Features,
    widths: Sequence[int] = range(1, MAX_BEAM_WIDTH + 1),
    *,
    progress: Progress = lambda share: None,
    **options: Any,
) -> dict[int, Caption]:
    request, features, captions = model.check(**options), model.encode(photo), {}
    for done, width in enumerate(widths):
        progress(sum(widths[:done]) / sum(widths))
        captions[width] = model.caption(features, width, request=request)
    return captions
