"""A captioning model: photo → features → search → `Caption`."""

import dataclasses
import itertools
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from captioner.caption import Caption
from captioner.checkpoint import Checkpoint
from captioner.encoders import Encoder, EncoderConfig
from captioner.errors import ModelError, OptionError
from captioner.photo import Photo, load_photo
from captioner.search import MAX_LENGTH, SearchOptions, beam_search, follow_tokens
from captioner.vocabulary import END, tokenize

_PHOTOS_PER_SEARCH = 32


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """An encoded photo. It stands in for the photo with every model that has the same encoder."""

    encoder: EncoderConfig
    grid: Tensor = dataclasses.field(repr=False)  # [rows, columns, D]


class Model:
    """Get one from `captioner.load`. It keeps no state between calls, so threads can share it."""

    def __init__(self, checkpoint: Checkpoint, encoder: Encoder) -> None:
        width = checkpoint.config.feature_size if checkpoint.adapter is None else checkpoint.adapter.config.input_size
        if encoder.shape[-1] != width:
            raise ModelError(
                f"The decoder takes features of width {width}, "
                f"but its encoder “{encoder.config.name}” gives {encoder.shape[-1]}."
            )
        self.checkpoint = checkpoint
        self.encoder = encoder
        self.decoder = checkpoint.decoder.to(encoder.device).eval()
        self.adapter = nn.Identity() if checkpoint.adapter is None else checkpoint.adapter.to(encoder.device)
        self.vocabulary = checkpoint.vocabulary

    def __repr__(self) -> str:
        return f"<captioner.Model {self.checkpoint.config.name!r} on {self.encoder.config.name}>"

    def encode(self, photo: Photo | Features) -> Features:
        """Run the encoder, which is most of a caption's cost. Pass the result on to decode many times."""
        if not isinstance(photo, Features):
            return Features(self.encoder.config, self.encoder([load_photo(photo)])[0])
        if photo.encoder != self.encoder.config:
            raise OptionError(
                f"These features come from another encoder ({photo.encoder.name}, stride {photo.encoder.stride}) "
                f"than this model's ({self.encoder.config.name}, stride {self.encoder.config.stride})."
            )
        return photo

    def caption(
        self,
        photo: Photo | Features,
        beam_width: int | None = None,
        *,
        length_penalty: float | None = None,
        block_repeats: bool | None = None,
        max_length: int | None = None,
    ) -> Caption:
        """Describe a photo, given as a path, bytes or a PIL image. Options left out are the checkpoint's."""
        return self.caption_many(
            [photo], beam_width, length_penalty=length_penalty, block_repeats=block_repeats, max_length=max_length
        )[0]

    def caption_many(
        self,
        photos: Iterable[Photo | Features],
        beam_width: int | None = None,
        *,
        length_penalty: float | None = None,
        block_repeats: bool | None = None,
        max_length: int | None = None,
    ) -> list[Caption]:
        """Describe photos in batches, and return their captions in order."""
        if isinstance(photos, str | bytes) or not isinstance(photos, Iterable):
            raise OptionError("caption_many takes a list of photos. For one photo, call caption.")
        options = self.search_options(
            beam_width=beam_width, length_penalty=length_penalty, block_repeats=block_repeats, max_length=max_length
        )
        grids, captions = (self.encode(photo).grid for photo in photos), []
        while batch := list(itertools.islice(grids, _PHOTOS_PER_SEARCH)):
            features = self.adapter(torch.stack(batch).to(self.encoder.device))
            for found in beam_search(self.decoder, features.flatten(1, 2), options):
                words = self.vocabulary.decode(token for token in found.tokens if token != END)
                captions.append(Caption.from_hypothesis(found, words, features.shape[1:3]))
        return captions

    def score(self, photo: Photo | Features, sentence: str) -> Caption:
        """How the model reads your sentence. A word outside its vocabulary is scored as the unknown token."""
        words = tokenize(sentence) if isinstance(sentence, str) else []
        if not 0 < len(words) < MAX_LENGTH:
            raise OptionError(f"The sentence must be text of 1 to {MAX_LENGTH - 1} words; it has {len(words)}.")
        grid = self.adapter(self.encode(photo).grid[None].to(self.encoder.device))[0]
        found = follow_tokens(self.decoder, grid.flatten(0, 1), [*self.vocabulary.encode(words), END])
        return Caption.from_hypothesis(found, words, grid.shape[:2])

    def search_options(self, **changes: float | None) -> SearchOptions:
        """The checkpoint's search options, with those changes that are not None."""
        given = {name: value for name, value in changes.items() if value is not None}
        return dataclasses.replace(self.checkpoint.config.search, **given)  # type: ignore[arg-type]
