"""Beam search: the tree, the finalists, other widths and penalties, and sampling."""

import functools
import itertools
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from captioner import Features, Model, Request
from captioner.explain import SearchTree, captions_by_width, search_tree
from demo.figures import as_json
from demo.figures.search import tree_figure
from demo.questions import Answer, Context, Question, Window, marked_text, text_before, words_in
from demo.tabs.save import Kind, figure_value

_PENALTIES = [tenths / 10 for tenths in range(-10, 31)]
_SAMPLES = 6


def tree(context: Context, penalty: float | None, window: Window = None) -> Answer:
    search = _tree(context.model, context.features, context.bounded.changed(length_penalty=penalty))
    penalty = search.options.length_penalty
    return {
        "figure": as_json(tree_figure(search, window)),
        "penalty": penalty,
        "names": search.n_best[0].caption.given_names,
        "finalists": [
            {
                "caption": marked_text(finalist.caption, window),
                "log_prob": finalist.caption.log_prob,
                "score": finalist.score(penalty),
                "novel": finalist.novel,
            }
            for finalist in search.n_best
        ],
        "by_penalty": _runs({value: marked_text(search.winner(value).caption, window) for value in _PENALTIES}),
    }


def tree_file(context: Context, penalty: float | None, kind: Kind, window: Window = None) -> Answer:
    search = _tree(context.model, context.features, context.bounded.changed(length_penalty=penalty))
    return figure_value(search.export(kind, None if window is None else range(*window)), kind)


def widths(context: Context, penalty: float | None, window: Window = None) -> Answer:
    captions = captions_by_width(
        context.model, context.features, length_penalty=penalty, progress=context.progress, request=context.bounded
    )
    return {"by_width": _runs({width: marked_text(caption, window) for width, caption in captions.items()})}


def samples(
    context: Context,
    temperature: float,
    top_p: float,
    seed: Annotated[int, Field(ge=0, lt=2**53)],
    window: Window = None,
) -> Answer:
    """In a window, they go on from the caption's own words before it."""
    request = context.request
    if window is not None:
        shown = words_in(context.caption, window)
        request = request.changed(prefix=text_before(context.caption, shown.start), max_length=shown.stop)
    drawn = context.model.sample(
        context.features, _SAMPLES, temperature=temperature, top_p=top_p, seed=seed, request=request
    )
    return {"samples": [[marked_text(caption, window), caption.log_prob] for caption in drawn]}


@functools.lru_cache(2)
def _tree(model: Model, features: Features, request: Request) -> SearchTree:
    return search_tree(model, features, request=request)


def _runs(captions: Mapping[float, str] | Mapping[int, str]) -> list[list[str]]:
    """Each stretch of settings that gives one caption, as "2 to 5" and that caption."""
    runs = []
    for text, group in itertools.groupby(captions.items(), lambda pair: pair[1]):
        first, *rest = (f"{setting:g}".replace("-", "−") for setting, _ in group)
        runs.append([f"{first} to {rest[-1]}" if rest else first, text])
    return runs


QUESTIONS = {
    "tree": Question(tree),
    "tree file": Question(tree_file, "slow"),
    "samples": Question(samples),
    "widths": Question(widths, "slow"),
}
