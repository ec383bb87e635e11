"""Learn: the numbers behind each step from a photo to its caption. static/learn/ draws them."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F

from captioner import Caption, Features, Model, OptionError, Request
from captioner.decoders.probe import Recorded, recording
from captioner.explain import Branch, SearchTree, search_tree
from captioner.explain.passage import Passage
from captioner.models.setup import Setup
from demo.examples import EXAMPLES
from demo.figures import shown
from demo.limits import Text
from demo.questions import Answer, Context, Question, caption_value, first_noun, marked_text, rounded

MOMENTS = Path(__file__).with_name("moments.json")  # assets/record_learning.py writes it.
_CHANNELS_SHOWN, _WORDS_SHOWN, _WIDTH = 12, 8, 3


def seeing(context: Context) -> Answer:
    features = context.features
    context.model.about.require("maps")
    if features.has_regions:
        raise OptionError(f"{context.asked.model} sees a detector's boxes, and no grid. Choose another model.")
    rows, columns, width = features.cells.shape
    directions = F.normalize(features.cells.flatten(0, 1).float().cpu(), dim=-1)
    alike = directions @ directions.T
    return {
        "rows": rows,
        "columns": columns,
        "width": width,
        "alike": rounded(alike, 2),
        "opening": int((alike @ features.cells.norm(dim=-1).flatten().float().cpu()).argmax()),  # amid the main object
    }


def looking(context: Context) -> Answer:
    """Soft attention has all the parts. Another model has those that it can show."""
    model, caption = context.model, context.caption
    with recording() as recorded:
        if "context" not in model.about.lacks:
            Setup.to_read(model, context.features, caption).scored(caption)
    words = len(caption.words)
    contexts = _channels(recorded, "context", words)
    # Hard attention reads one cell, and a detector's boxes lie on no grid.
    is_weighted_sum = contexts is not None and bool(recorded["scores"]) and caption.outlines() is None
    return {
        "caption": caption_value(caption),
        "contexts": contexts,
        "width": None if contexts is None else recorded["context"][0].numel(),
        "arithmetic": _arithmetic(recorded, words) if is_weighted_sum else None,
    }


def _arithmetic(recorded: Recorded, words: int) -> Answer:
    return {
        "scores": rounded(torch.stack(recorded["scores"][:words]).flatten(1).float().cpu()),
        "values": rounded(recorded["values"][0][0, :, :_CHANNELS_SHOWN].float().cpu()),
        "gates": _channels(recorded, "gate", words),
    }


def _channels(recorded: Recorded, name: str, words: int) -> Any:
    """The first few, by word. Show and Tell has one context for all words, and a scalar gate serves all channels."""
    if not recorded[name]:
        return None
    steps = torch.stack([step.flatten()[:_CHANNELS_SHOWN] for step in recorded[name][:words]]).float().cpu()
    return rounded(steps.expand(words, _CHANNELS_SHOWN if steps.shape[1] == 1 else -1))


def choosing(context: Context, chosen: Text | None) -> Answer:
    """The word after `chosen`, or else the first noun. With every word's log-probability, the page can temper them."""
    model, features = context.model, context.features
    caption = model.caption(features, request=context.request, prefix=chosen) if chosen else context.caption
    place = first_noun(caption) if chosen is None else len(model.vocabulary.read(chosen)[0])
    setup = Setup.to_read(model, features, caption)
    passage, vocabulary = Passage.of(setup, caption), setup.vocabulary
    before = passage.tokens[: sum(passage.spelling.spans[:place])]
    log_probs = setup.predictor()(torch.tensor([before], dtype=torch.long))[0].cpu()
    log_probs[list(vocabulary.silent)] = -torch.inf
    ranked = log_probs.sort(descending=True)
    possible = ranked.values.isfinite()
    candidates = []
    for token in ranked.indices[possible][:_WORDS_SHOWN].tolist():
        word = "<end>" if token == vocabulary.end else vocabulary.spell([token]).text
        is_word = bool(word) and shown(word) == word
        candidates.append({"word": shown(word), "next": vocabulary.spell([*before, token]).text if is_word else None})
    return {
        "caption": caption_value(caption),
        "place": place,
        "candidates": candidates,
        "log_probs": rounded(ranked.values[possible], 3),
    }


def searching(context: Context) -> Answer:
    """On this photo, or if a wider beam gains nothing there, on the first example where it does."""
    model, name = context.model, context.asked.model
    others = [] if model.about.is_large else [path for path in context.examples.values() if path != context.path]
    searches = []
    for done, path in enumerate([context.path, *others]):
        context.progress(done / (1 + len(others)))
        greedy, tree = _two_searches(model, context.studio.features(path, name), context.request)
        searches.append((greedy, tree))
        winner = tree.n_best[0].caption
        if winner.text != greedy.text and winner.log_prob > greedy.log_prob:
            return _search_value(greedy, tree) | {"other": context.studio.preview(path) if done else None}
    return _search_value(*searches[0]) | {"other": None}


def _two_searches(model: Model, features: Features, request: Request) -> tuple[Caption, SearchTree]:
    return model.caption(features, 1, request=request), search_tree(model, features, _WIDTH, request=request)


def _search_value(greedy: Caption, tree: SearchTree) -> Answer:
    won, rows = tree.path(tree.n_best[0].branch), _ranks(tree.branches)
    greedy_words = [*greedy.words, "<end>"]
    branches = [
        dataclasses.asdict(branch)
        | {
            "word": shown(branch.word),
            "row": rows[at],
            "won": at in won,
            "greedy": [tree.branches[step].word for step in tree.path(at)[1:]] == greedy_words[: branch.step],
        }
        for at, branch in enumerate(tree.branches)
        if branch.step <= max(len(won) - 1, len(greedy_words))
    ]
    results = [(1, greedy), (_WIDTH, tree.n_best[0].caption)]
    return {
        "branches": branches,
        "results": [
            {"width": width, "caption": marked_text(caption), "log_prob": caption.log_prob}
            for width, caption in results
        ],
    }


def _ranks(branches: Sequence[Branch]) -> dict[int, int]:
    """Each branch's within its step: those that were kept, the likeliest first, and then those that were dropped."""
    ranks: dict[int, int] = {}
    for _, step in itertools.groupby(enumerate(branches), lambda pair: pair[1].step):
        ranked = sorted(step, key=lambda pair: (pair[1].fate == "pruned", -pair[1].total))
        ranks |= {at: rank for rank, (at, _) in enumerate(ranked)}
    return ranks


def learning(context: Context) -> Answer:
    """Stored, and so only for our examples. For any other photo, the first of them takes its place."""
    stored = _moments()
    names = {example.digest: name for name, example in EXAMPLES.items()}
    name = names.get(context.asked.photo or "", first := next(iter(EXAMPLES)))
    other = None if context.asked.photo in names else context.studio.preview(EXAMPLES[first].path)
    return {"model": stored["model"], "seen": stored["seen"], "captions": stored["captions"][name], "other": other}


@functools.cache
def _moments() -> dict[str, Any]:
    return json.loads(MOMENTS.read_bytes())


QUESTIONS = {answer.__name__: Question(answer) for answer in (seeing, looking, choosing, searching, learning)}
