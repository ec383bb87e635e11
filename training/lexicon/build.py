"""`captioner-train lexicon`: give each name its vector and its kind, and learn from photos when to doubt it."""

import dataclasses
import logging
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from captioner.checkpoint.format import lexicon_files
from captioner.encoders import describe_encoder, load_encoder, load_text_tower, siglip
from captioner.language.lexicon import Kind, Lexicon, Name
from captioner.language.text import tokenize
from captioner.support.errors import OptionError
from captioner.support.files import check_unused, write_together
from training.data import DataError, Example, Source, open_data
from training.data.text import read_text
from training.features.cache import FeatureCache
from training.features.photos import CHUNK, cached_examples
from training.lexicon.names import Candidate, choose_names
from training.lexicon.wordnet import DEBIAN_FOLDER, WordNet
from training.processes import progress_bar, start_accelerator

log = logging.getLogger(__name__)
_DOUBTED_SHARE = 0.07  # Of the times that people wrote a name for a photo, the judge doubts so many. Chosen on val.
_PRIOR_USES, _PRIOR_WINS = 10, 3  # what holds for names in general counts as so many cases of each
_EVERYDAY = 1.2  # in units of fit, for each time that the number of lists with a name grows e-fold
_NEAR_THE_BEST = 1.0  # a name wins a photo if it fits within this of the best
_NEIGHBOURS = 12


def build_lexicon(
    lists: Sequence[Path],
    data: Source,
    out: Path,
    *,
    wordnet: Path = DEBIAN_FOLDER,
    encoder: str | None = None,
    cache: Path | None = None,
) -> None:
    check_unused(out)
    candidates = choose_names([read_text(file).splitlines() for file in lists], WordNet(wordnet))
    if not candidates:
        raise DataError("No line of the lists names a thing that WordNet knows.")
    device = start_accelerator().device
    config = siglip.BASE if encoder is None else describe_encoder(encoder, siglip.BASE.stride)
    photos = FeatureCache(load_encoder(config, device), cache)
    if photos.encoder.blank.pooled is None:
        raise OptionError(f"A lexicon needs a SigLIP model, and “{config.name}” is none.")
    examples = cached_examples(open_data(data, cache).split("train", boxes=False), photos)

    tower, vectors = load_text_tower(config, str(device)), torch.empty(len(candidates), photos.encoder.feature_size)
    names = [
        Name(candidate.singular, candidate.plural, candidate.kinds[0], _EVERYDAY * math.log(candidate.lists))
        for candidate in candidates
    ]
    with progress_bar("Encoding names", len(names), "name") as progress:
        for first in range(0, len(names), CHUNK):
            vectors[first : first + CHUNK] = tower.vectors([name.prompt for name in names[first : first + CHUNK]])
            progress.update(len(names[first : first + CHUNK]))
    names = [
        dataclasses.replace(name, kind=kind) for name, kind in zip(names, _kinds(candidates, vectors), strict=True)
    ]
    lexicon = Lexicon(names, vectors, config.name, tower.scale, tower.bias)
    names = _calibrated(lexicon, examples, photos)

    out.mkdir(parents=True, exist_ok=True)
    files = lexicon_files(dataclasses.replace(lexicon, names=names))
    write_together({out / file: content for file, content in files.items()})
    counts = ", ".join(f"{kind} {count:,}" for kind, count in Counter(name.kind for name in names).most_common())
    log.info("Wrote %d names to %s: %s.", len(names), out, counts)


def _kinds(candidates: Sequence[Candidate], vectors: Tensor) -> list[Kind]:
    """Of the kinds that WordNet allows a name, the first, unless its neighbours that have only one say otherwise."""
    sure = [at for at, candidate in enumerate(candidates) if len(candidate.kinds) == 1]
    centred = F.normalize(vectors - vectors.mean(0), dim=1)
    nearest = (centred @ centred[sure].T).topk(min(_NEIGHBOURS, len(sure))).indices.tolist()
    kinds = []
    for listed, neighbours in zip(candidates, nearest, strict=True):
        votes = Counter(candidates[sure[at]].kinds[0] for at in neighbours) + Counter(
            {listed.kinds[0]: _NEIGHBOURS // 3}
        )
        kinds.append(max(listed.kinds, key=votes.__getitem__))
    return kinds


def _calibrated(lexicon: Lexicon, examples: Sequence[Example], photos: FeatureCache) -> list[Name]:
    """With what the training photos tell of each name."""
    fits: list[list[float]] = [[] for _ in lexicon.names]
    wins, hits = Counter[int](), Counter[int]()
    for example in examples:
        [features] = photos.features([example.photo])
        assert features.pooled is not None
        photo_fits = lexicon.fits(features.pooled)
        said = [mention.index for text in example.captions for mention in lexicon.things(tokenize(text))]
        for index in said:
            fits[index].append(float(photo_fits[index]))
        best = (photo_fits > photo_fits.max() - _NEAR_THE_BEST).nonzero().flatten().tolist()
        wins.update(best)
        hits.update(set(best) & set(said))
    if not any(fits):
        raise DataError("No training caption has any of the names, so there is nothing to learn doubt from.")
    usual = np.quantile([fit for name_fits in fits for fit in name_fits], _DOUBTED_SHARE)

    def calibrate(at: int, name: Name) -> Name:
        # SigLIP hardly notices the grass under a horse, or the man who rides it, so one level for all would not do.
        level = np.average([np.quantile(fits[at] or [0], _DOUBTED_SHARE), usual], weights=[len(fits[at]), _PRIOR_USES])
        # It also finds a "spectator" or a "lifeguard" in many photos for which nobody writes that.
        liked = math.log((hits[at] + _PRIOR_WINS) / (wins[at] + _PRIOR_WINS))
        return dataclasses.replace(name, prior=round(name.prior + liked, 2), doubt_below=round(float(level), 2))

    return [calibrate(at, name) for at, name in enumerate(lexicon.names)]
