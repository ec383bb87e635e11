"""Words: neighbours in the learned embedding, and a map of it."""

import functools

from captioner import Model
from captioner.explain import neighbours, word_map
from demo.figures import as_json
from demo.figures.words import map_figure
from demo.limits import Text
from demo.views import Answer, Scene, Tab


def near(scene: Scene, word: Text) -> Answer:
    """Without a word, the rarest of the photo's caption, since a vocabulary lists the commonest first."""
    vocabulary = scene.model.vocabulary
    word = word.strip() or vocabulary.decode([max(vocabulary.encode(scene.caption.words))])[0]
    return {"word": word.lower(), "neighbours": neighbours(scene.model, word, 12)}


def atlas(scene: Scene) -> Answer:
    return _atlas(scene.model)


@functools.lru_cache(16)
def _atlas(model: Model) -> Answer:
    places = word_map(model)
    return {"figure": as_json(map_figure(places)), "words": list(places)}


TAB = Tab(
    "words",
    "Words",
    "The model keeps a vector for each word. Words that it uses in the same way end up close together.",
    {"near": near},
    {"atlas": atlas},
    shows_photo=False,
)
