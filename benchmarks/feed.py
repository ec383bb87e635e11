"""The feed alone, with a model that does nothing: photos into an encoder, and cached batches into a decoder."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image

from benchmarks.timing import jpegs, side_by_side
from captioner.encoders import Encoder, EncoderConfig, Features
from training.data import Example
from training.features import feed
from training.features.cache import FeatureCache
from training.losses.batches import epoch_batches

_PHOTOS, _BATCH = 1000, 16


class _Idle(Encoder):
    def __init__(self, *shape: int) -> None:
        self.config, self.device = EncoderConfig(f"idle-{shape[-1]}"), torch.device("cpu")
        self.blank = Features(self.config, torch.zeros(shape))

    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        return [self.blank for _ in self.levels(images)]


def photos_into_an_encoder(photos: Sequence[Path], folder: Path) -> None:
    def fill(_: int) -> None:
        FeatureCache(_Idle(1, 1, 1), Path(tempfile.mkdtemp(dir=folder))).fill(photos)

    for workers in (count for count in (1, 2, 4, 8, 16) if count <= (os.cpu_count() or 1)):
        feed.WORKERS = workers
        seconds = side_by_side({"fill": fill}, 2)
        print(f"Workers: {workers:>2}, 640×480 JPEGs a second: {len(photos) / seconds['fill']:,.0f}")


def batches_into_a_decoder(photos: Sequence[Path], folder: Path) -> None:
    cache = FeatureCache(_Idle(7, 7, 2048), folder)
    cache.fill(photos)
    batches = epoch_batches([Example(0, photo, ()) for photo in photos], _BATCH, 0, 0)
    ahead = feed.Feed[list[Example], torch.Tensor](lambda batch, step: cache.rows([example.photo for example in batch]))

    def epoch(_: int) -> None:
        for step, batch in enumerate(batches):
            if step + 1 < len(batches):
                ahead.expect(batches[step + 1], step + 1)
            ahead.take(batch, step)

    def plain(_: int) -> None:
        block = bytearray(_BATCH * cache.row_bytes)
        with (cache.folder / "features.f16").open("rb", buffering=0) as file:
            while file.readinto(block):
                pass

    seconds = side_by_side({"batches": epoch, "plain": plain})
    ours, most = (cache.stored_bytes() / duration / 1e9 for duration in seconds.values())
    print(f"Shuffled batches: {ours:.1f} GB a second, which is {ours / most:.2f}× a plain read's {most:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number}.jpg") for number in range(_PHOTOS)]
        for file, content in zip(files, jpegs(_PHOTOS), strict=True):
            file.write_bytes(content)
        photos_into_an_encoder(files, Path(scratch))
        batches_into_a_decoder(files, Path(scratch))
