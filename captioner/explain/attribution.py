"""Where a word's probability really comes from, by two methods that ask nothing of attention."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from numbers import Integral

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from captioner.caption import Caption
from captioner.encoders import Features
from captioner.explain.passage import Passage
from captioner.explain.tree import Progress
from captioner.language.subwords import Subwords
from captioner.language.text import join_words, tokenize
from captioner.language.vocabulary import UNKNOWN, Vocabulary
from captioner.models.connector import Grid
from captioner.models.model import Model
from captioner.models.setup import Setup, read_sentence
from captioner.output import figures, notebook, pictures
from captioner.photo import Photo, load_photo
from captioner.search.likelihood import token_log_probs
from captioner.search.painting import erase
from captioner.support.errors import OptionError

SIDE = 7  # of the grid on which the photo is covered, and on which maps are compared
_PATCH = 2  # cells
_GRADIENTS_COST = 4  # in memory, against a search


@dataclasses.dataclass(frozen=True, eq=False)
class Attribution(figures.Saved):
    words: list[str]
    # [words, rows, columns], in nats: above 0 where that place makes the word likelier
    maps: NDArray[np.float32] = dataclasses.field(repr=False)
    # [words], for Integrated Gradients: log p on the photo minus log p on a blank one, which each map should sum to
    gains: NDArray[np.float32] | None = dataclasses.field(default=None, repr=False)
    photo: Image.Image | None = dataclasses.field(default=None, repr=False)  # a small copy, for pictures

    def _repr_html_(self) -> str:
        note = "Bright places make the word likelier. Each map has its own scale, and the number is its peak, in nats."
        return notebook.figure(self.export, note, [join_words(self.words)])

    def export(self, kind: str) -> bytes:
        """A figure of its maps, as "pdf" or "svg". The number is each map's peak, in nats."""
        labels = [f"{word} ({float(nats.max()):+.2f})" for word, nats in zip(self.words, self.maps, strict=True)]
        photo = self.photo or Image.new("RGB", (64, 64), "white")
        views = pictures.under_maps(photo, self.maps.clip(0), figures.TILE_PIXELS)
        return figures.tiles([("", labels, views)], kind)

    @property
    def unexplained(self) -> float | None:
        """The share of the gains that the maps miss. More steps bring it nearer to 0."""
        if self.gains is None:
            return None
        return float(np.abs(self.maps.sum((1, 2)) - self.gains).sum() / max(np.abs(self.gains).sum(), 1e-9))


def integrated_gradients(
    model: Model,
    photo: Photo | Features,
    caption: Caption | str,
    steps: int = 24,
    progress: Progress = lambda share: None,
    *,
    window: range | None = None,
) -> Attribution:
    """Sundararajan et al. (2017), on the encoder's features as in the M² paper, along the line from a grey photo's.

    Zero features would not do as the start: a decoder that normalises them is constant along that line.
    """
    setup = Setup.to_read(model, model.encode(photo), caption)
    passage = Passage.of(setup, caption, window)

    def log_probs(photos: Sequence[Features]) -> Tensor:
        return word_log_probs(model, setup, photos, passage.tokens, passage.window.start, smooth=True)

    at_once = setup.photos_to_read(len(passage.tokens) + 1)
    maps, gains = _integrated(model, setup.features, log_probs, len(passage.words), at_once, steps, progress)
    return Attribution(passage.words, maps, gains, setup.features.photo)


def contrast(
    model: Model,
    photo: Photo | Features,
    caption: Caption | str,
    position: int,
    rival: str,
    steps: int = 24,
    progress: Progress = lambda share: None,
) -> NDArray[np.float32]:
    """[rows, columns], in nats: above 0 where a place speaks for the word at `position`, and below for `rival`.

    It is Integrated Gradients of log p(word) − log p(rival), both after the caption's earlier words.
    """
    setup = Setup.to_read(model, model.encode(photo), caption)
    passage = Passage.at(setup, caption, position)
    if not isinstance(rival, str) or not tokenize(rival):
        raise OptionError(f"The rival must be a word, not {rival!r:.60}.", option="rival")
    tokens, vocabulary = passage.tokens, setup.vocabulary
    if isinstance(vocabulary, Subwords):
        other = [*tokens[: passage.first], *vocabulary.encode(rival.strip(), opening=not position, option="rival")]
    else:
        other = read_sentence(join_words([*passage.all_words[:position], rival]), vocabulary)[1][:-1]
    if isinstance(setup.vocabulary, Vocabulary) and UNKNOWN in other[position:]:
        raise OptionError(f"The model does not know the word “{rival[:60]}”.", option="rival")
    tokens, other = map(setup.vocabulary.unpunctuated, (tokens, other))

    def lead(photos: Sequence[Features]) -> Tensor:
        mine, theirs = (word_log_probs(model, setup, photos, path, position, smooth=True) for path in (tokens, other))
        return mine.sum(1, True) - theirs.sum(1, True)

    at_once = setup.photos_to_read(max(len(tokens), len(other)))
    return _integrated(model, setup.features, lead, 1, at_once, steps, progress)[0][0]


def _integrated(
    model: Model,
    features: Features,
    measure: Callable[[Sequence[Features]], Tensor],
    count: int,
    at_once: int,
    steps: int,
    progress: Progress,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A map for each of the values [photos, count] that `measure` gives, and how far each rises from a grey photo's.

    `at_once` photos would fit in one of its passes, were there no gradients.
    """
    if not isinstance(steps, Integral) or not 1 <= steps <= 1000:
        raise OptionError(f"The steps must be a whole number from 1 to 1000, not {steps!r}.")
    model.about.require("gradients")
    blank = model.encoder.blank_like(features).cells
    change = features.cells.to(blank.device) - blank

    def values(grids: Tensor) -> Tensor:
        pooled = model.encoder.pool(grids.flatten(1, 2))  # Made anew, so that what it adds is traced to the cells too.
        photos = [
            dataclasses.replace(features, cells=cells, pooled=features.pooled if pooled is None else pooled[at])
            for at, cells in enumerate(grids)
        ]
        return measure(photos)

    nodes, weights = (blank.new_tensor(part) for part in np.polynomial.legendre.leggauss(int(steps)))
    sums = blank.new_zeros(count, *blank.shape[:2])
    batches = torch.arange(int(steps)).split(max(at_once // _GRADIENTS_COST, 1))
    # cuDNN's LSTM gives no gradient outside training.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        for done, batch in enumerate(batches):
            points = (blank + (nodes[batch, None, None, None] + 1) / 2 * change).requires_grad_()
            for at, weighted in enumerate(weights[batch] / 2 @ values(points)):
                progress((done + at / count) / len(batches))
                sums[at] += (torch.autograd.grad(weighted, points, retain_graph=True)[0].sum(0) * change).sum(-1)
            del weighted  # Else its graph would stay while the next is built.
    with torch.no_grad():
        on_blank, on_photo = values(torch.stack([blank, blank + change])).cpu()
    maps = Grid.of(features).maps(sums.flatten(1).cpu()) if model.encoder.gives_regions else sums.cpu()
    return maps.numpy(), (on_photo - on_blank).numpy()


@torch.no_grad()
def occlusion(
    model: Model,
    photo: Photo,
    caption: Caption | str,
    progress: Progress = lambda share: None,
    *,
    window: range | None = None,
) -> Attribution:
    """Zeiler and Fergus (2014): a grey patch slides over the pixels, so the encoder runs 37 times.

    A cell's value is the mean fall in log p over the patches that cover it.
    """
    if isinstance(photo, Features):
        raise OptionError("Occlusion covers pixels, so it needs the photo and not its features.")
    loaded = load_photo(photo)
    square = (model.encoder.config.size,) * 2
    image = (
        model.encoder.squash(loaded) if model.encoder.keeps_shape else loaded.resize(square, Image.Resampling.BICUBIC)
    )
    setup = Setup.to_read(model, model.encode(image), caption)
    passage = Passage.of(setup, caption, window)
    corners = list(itertools.product(range(SIDE - _PATCH + 1), repeat=2))
    masks, photos = torch.zeros(len(corners), SIDE, SIDE), [setup.features]
    for done, (top, left) in enumerate(corners):
        progress(done / len(corners))
        masks[done, top : top + _PATCH, left : left + _PATCH] = 1
        photos.append(model.encode(erase(image, masks[done].numpy())))
    log_probs = word_log_probs(model, setup, photos, passage.tokens, passage.window.start).cpu()
    falls = torch.einsum("pw,prc->wrc", log_probs[0] - log_probs[1:], masks) / masks.sum(0)
    return Attribution(passage.words, falls.numpy(), photo=loaded.reduce(-(-max(loaded.size) // image.width)))


def word_log_probs(
    model: Model,
    setup: Setup,
    photos: Sequence[Features],
    tokens: Sequence[int],
    first_word: int = 0,
    smooth: bool = False,
    kept_heads: Tensor | None = None,
) -> Tensor:
    """[photos, words], from `first_word` on. Gradients pass."""
    parts, size, spelling = [], setup.photos_to_read(len(tokens)), setup.vocabulary.spell(tokens)
    first = sum(spelling.spans[:first_word])
    for batch in (photos[at : at + size] for at in range(0, len(photos), size)):
        decoder = setup.decoder_for(batch, kept_heads)
        decoder = decoder.smooth() if smooth else decoder
        state = decoder.start(model.connector.cells(batch))
        parts.append(token_log_probs(decoder, state, [tokens], setup.vocabulary.start, first))
    log_probs, choices = torch.cat(parts)[:, 0], _choice_of_names(model, setup, photos, spelling.words)
    sums = spelling.sums()[first_word:, first:]
    return log_probs @ sums.T.to(log_probs.device) + choices[:, first_word:].to(log_probs.device)


def _choice_of_names(model: Model, setup: Setup, photos: Sequence[Features], words: Sequence[str]) -> Tensor:
    """[photos, words]: for a name, log P(that name among the lexicon's | photo), and 0 for any other word.

    The decoder only places a name. Without this, a name's map would not show why it was that name. Where
    SigLIP is not the model's encoder, no gradient leads from here to the cells.
    """
    choices, said, namer = torch.zeros(len(photos), len(words)), setup.names_in(words), model.namer
    if not said or namer is None:
        return choices
    if vectors := [vector for photo in photos if (vector := namer.pooled(photo, setup.request)) is not None]:
        pooled, lexicon = torch.stack(vectors), namer.lexicon
        for at, _, candidate in said:
            choices[:, at] = lexicon.fits(pooled, candidate.vector[None])[:, 0] - lexicon.fits(pooled).logsumexp(1)
    return choices


def agreement(first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
    """[words]: Spearman's rank correlation of two sets of maps on a 7×7 grid, and 0 where one is flat."""
    from scipy.stats import rankdata

    if np.ndim(first) != 3 or np.ndim(second) != 3 or np.shape(first)[0] != np.shape(second)[0]:
        raise OptionError(
            "Both must be maps [words, rows, columns] of the same words. nic has no attention to compare."
        )
    grids = (
        F.adaptive_avg_pool2d(torch.tensor(np.asarray(maps, float)), SIDE).flatten(1).numpy()
        for maps in (first, second)
    )
    x, y = (rankdata(grid, axis=1) - (SIDE**2 + 1) / 2 for grid in grids)  # ranks, less their mean
    return (x * y).sum(1) / np.maximum(np.sqrt((x**2).sum(1) * (y**2).sum(1)), 1e-9)
