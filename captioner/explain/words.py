"""The words that a model has learned, and which of them it takes to be alike."""

from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from torch.nn import functional as F

from captioner.errors import OptionError
from captioner.model import Model
from captioner.search.constraints import known_tokens
from captioner.vocabulary import SPECIAL_TOKENS


def neighbours(model: Model, word: str, count: int = 10) -> list[tuple[str, float]]:
    """The nearest words in the embedding, each with its cosine similarity."""
    _check_count(count)
    tokens = known_tokens(model.vocabulary, word, "the search")
    if len(tokens) != 1:
        raise OptionError(f"Give one word, not {len(tokens)}.")
    vectors, own = _vectors(model), tokens[0] - len(SPECIAL_TOKENS)
    similarity = vectors @ vectors[own]
    nearest = [at for at in np.argsort(-similarity, kind="stable").tolist() if at != own][:count]
    return [(model.vocabulary.words[at], float(similarity[at])) for at in nearest]


def word_map(model: Model, count: int = 600) -> dict[str, tuple[float, float]]:
    """A place in the plane for each of the vocabulary's first words, by t-SNE. Only nearness has a meaning."""
    from sklearn.manifold import TSNE

    _check_count(count)
    vectors = _vectors(model)[:count]
    if len(vectors) < 4:
        raise OptionError("A map needs four words or more.")
    places = TSNE(perplexity=min(15, len(vectors) / 4), max_iter=500, random_state=0).fit_transform(vectors)
    return {word: (x, y) for word, (x, y) in zip(model.vocabulary.words, places.tolist(), strict=False)}


def _check_count(count: object) -> None:
    if not isinstance(count, Integral) or count < 1:
        raise OptionError(f"The count must be a whole number of 1 or more, not {count!r}.")


def _vectors(model: Model) -> NDArray[np.float32]:
    """Of unit length, without the direction that all words share."""
    embedding = getattr(model.decoder, "embedding", None)
    if embedding is None:
        raise OptionError("An ensemble has no embedding of its own. Pick one of its models.")
    vectors = embedding.weight.detach()[len(SPECIAL_TOKENS) :].float().cpu()
    return F.normalize(vectors - vectors.mean(0), dim=1).numpy()
