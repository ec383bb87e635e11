"""From photo files to features, with nothing stored. `FeatureCache` builds on this."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from captioner.encoders import Encoder, Features, ImageEncoder
from captioner.photo import load_photo
from captioner.support.errors import PhotoError
from captioner.support.files import endless_fault
from training.data import DataError, Example
from training.features.feed import in_workers
from training.processes import progress_bar

log = logging.getLogger(__name__)
CHUNK = 64  # photos in memory at a time


class PhotoFeatures:
    """Runs the encoder at each call, which is what an encoder that still learns needs."""

    def __init__(self, encoder: ImageEncoder) -> None:
        self.encoder = encoder
        self.digests: dict[Path, str] = {}  # of every photo given to `fill`

    def fill(self, photos: Sequence[Path]) -> dict[Path, str]:
        """Return the photos that cannot be read, each with the reason."""
        self._hash(photos)
        failed: dict[Path, str] = {}
        with progress_bar("Checking photos", len(photos), "photo") as progress:
            for photo, image in zip(photos, in_workers(self._squashed, photos, CHUNK), strict=True):
                if isinstance(image, str):
                    failed[photo] = image
                progress.update()
        return failed

    def features(self, photos: Sequence[Path]) -> list[Features]:
        return encode_photos(self.encoder, self._images(photos))

    def rows(self, photos: Sequence[Path]) -> Tensor:
        """Each one's `ImageEncoder.to_row`, stacked."""
        return torch.stack(list(map(self.encoder.to_row, self.features(photos))))

    def levels(self, photos: Sequence[Path]) -> Tensor:
        assert isinstance(self.encoder, Encoder)
        return self.encoder.levels(self._images(photos))

    def _hash(self, photos: Sequence[Path]) -> None:
        with progress_bar("Reading photos", len(photos), "photo") as progress:
            for photo, digest in zip(photos, in_workers(file_digest, photos, CHUNK), strict=True):
                self.digests[photo] = digest
                progress.update()

    def _squashed(self, photo: Path) -> Image.Image | str:
        return image if isinstance(image := image_or_fault(photo), str) else self.encoder.squash(image)

    def _images(self, photos: Sequence[Path]) -> list[Image.Image]:
        images = []
        for image in in_workers(self._squashed, photos, CHUNK):
            if isinstance(image, str):
                raise PhotoError(f"A photo is gone or has changed during the run. {image}")
            images.append(image)
        return images


def cached_examples(examples: Sequence[Example], cache: PhotoFeatures) -> list[Example]:
    """Put the examples' features in the cache, and return those whose photos could be read."""
    return cached_splits([examples], cache)[0]


def cached_splits(splits: Sequence[Sequence[Example]], cache: PhotoFeatures) -> list[list[Example]]:
    """The same for several splits at once, so that the room for all of them is checked first."""
    photos = [example.photo for examples in splits for example in examples]
    failed = cache.fill(photos)
    usable = [[example for example in examples if example.photo not in failed] for examples in splits]
    for examples, left in zip(splits, usable, strict=True):
        if not left:
            raise DataError(f"None of the {len(examples)} photos can be read. {failed[examples[0].photo]}")
    if failed:
        log.warning("Skipping %d of %d photos:\n  %s", len(failed), len(photos), "\n  ".join(failed.values()))
    return usable


def image_or_fault(photo: Path) -> Image.Image | str:
    try:
        return endless_fault(photo) or load_photo(photo, name=f"“{photo}”")
    except PhotoError as error:
        return str(error)


def encode_photos(encoder: ImageEncoder, images: Sequence[Image.Image]) -> list[Features]:
    # On a CPU, batches are slower than single photos, whose activations stay in the processor's cache.
    size = 1 if encoder.device.type == "cpu" else CHUNK
    batches = (encoder.encode(images[first : first + size]) for first in range(0, len(images), size))
    return [features.map(Tensor.cpu) for batch in batches for features in batch]


def file_digest(photo: Path) -> str:
    """Empty for what cannot be read. No cached row has that digest, so the loader gets to say what is wrong."""
    if endless_fault(photo):
        return ""
    try:
        with photo.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""
