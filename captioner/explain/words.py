"""The words that a model has learned, and which of them it takes to be alike."""

from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from torch.nn import functional as F

from captioner.language.text import tokenize
from captioner.language.vocabulary import Vocabulary
from captioner.models.model import Model
from captioner.search.constraints import known_tokens
from captioner.support.errors import OptionError


def neighbours(model: Model, word: str, count: int = 10) -> list[tuple[str, float]]:
    """The nearest words in the embedding, each with its cosine similarity."""
    _check_count(count)
    words, vectors = _vectors(model)
    if not isinstance(word, str):
        raise OptionError(f"the search takes text, not {word!r}.")
    if len(typed := model.vocabulary.read(word)[0]) != 1:
        raise OptionError(f"Give one word, not {len(typed)}.")
    if (plain := typed[0] if typed[0] in words else " ".join(tokenize(word))) not in words:
        if isinstance(model.vocabulary, Vocabulary):
            known_tokens(model.vocabulary, word, "the search")
        raise OptionError(f"The model writes “{word[:40]}” in several parts, so it has no one vector for it.")
    similarity = vectors @ vectors[index := words.index(plain)]
    nearest = [at for at in np.argsort(-similarity, kind="stable").tolist() if at != index][:count]
    return [(words[at], float(similarity[at])) for at in nearest]


def word_map(model: Model, count: int = 600) -> dict[str, tuple[float, float]]:
    """A place in the plane for each of the vocabulary's first words, by t-SNE. Only nearness has a meaning."""
    from sklearn.manifold import TSNE

    _check_count(count)
    words, vectors = _vectors(model)
    if len(vectors := vectors[:count]) < 4:
        raise OptionError("A map needs four words or more.")
    places = TSNE(perplexity=min(15, len(vectors) / 4), max_iter=500, random_state=0).fit_transform(vectors)
    return {word: (x, y) for word, (x, y) in zip(words, places.tolist(), strict=False)}


def _check_count(count: object) -> None:
    if not isinstance(count, Integral) or count < 1:
        raise OptionError(f"The count must be a whole number of 1 or more, not {count!r}.")


def _vectors(model: Model) -> tuple[list[str], NDArray[np.float32]]:
    """The words, and their vectors: of unit length, without the direction that all words share."""
    model.about.require("neighbours")
    words = model.vocabulary.whole_words
    vectors = model.decoder.word_vectors().detach()[list(words.values())].float().cpu()
    return list(words), F.normalize(vectors - vectors.mean(0), dim=1).numpy()
