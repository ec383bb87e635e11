"""Why a model said what it said. Each function takes a model and a photo, or its `Features`, and returns plain data."""

from captioner.explain.attribution import Attribution, agreement, contrast, integrated_gradients, occlusion
from captioner.explain.causes import HeadEffects, head_effects, photo_gain
from captioner.explain.cells import CellWords, cell_words
from captioner.explain.inside import Inside, look_inside
from captioner.explain.layers import Blindfold, Lens, blindfold, lens
from captioner.explain.origins import Sources, sources
from captioner.explain.references import score_against
from captioner.explain.tree import Branch, Finalist, SearchTree, captions_by_width, search_tree
from captioner.explain.words import neighbours, word_map
from captioner.search.painting import erase

__all__ = [
    "Attribution",
    "Blindfold",
    "Branch",
    "CellWords",
    "Finalist",
    "HeadEffects",
    "Inside",
    "Lens",
    "SearchTree",
    "Sources",
    "agreement",
    "blindfold",
    "captions_by_width",
    "cell_words",
    "contrast",
    "erase",
    "head_effects",
    "integrated_gradients",
    "lens",
    "look_inside",
    "neighbours",
    "occlusion",
    "photo_gain",
    "score_against",
    "search_tree",
    "sources",
    "word_map",
]
