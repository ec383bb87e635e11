"""What a command will cost: its downloads, and its pace on the device at hand, from a few seconds' trial."""

import dataclasses
import logging
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from PIL import Image
from torch import nn
from tqdm import tqdm

from captioner.checkpoint.labels import encoder_title
from captioner.decoders import build_decoder
from captioner.encoders import ImageEncoder
from captioner.encoders.network import bytes_to_fetch
from captioner.language.vocabulary import Vocabulary
from training.data import DataSet, Example
from training.features.photos import CHUNK, encode_photos
from training.losses.objective import Objective, Share
from training.recipes.settings import Recipe

log = logging.getLogger(__name__)
CAPTIONING_STEPS = 2  # Captioning and scoring a batch of photos takes about as long as so many training steps.


@dataclasses.dataclass(frozen=True)
class Pace:
    photo_seconds: float  # for the encoder, without reading the file
    step_seconds: float  # for a batch of cached features


def state_downloads(source: DataSet, limit: int | None, encoders: Sequence[str]) -> int:
    """Return the bytes of those whose size is known."""
    sizes = {encoder_title(name): bytes_to_fetch(name) for name in encoders} | {source.name: source.to_download(limit)}
    parts = [
        f"{name} {'of unknown size' if size is None else size_text(size)}" for name, size in sizes.items() if size != 0
    ]
    log.info("Downloads: %s.", ", ".join(parts) or "none")
    return sum(filter(None, sizes.values()))


def size_text(count: int) -> str:
    return tqdm.format_sizeof(count, "B")


def photo_seconds(encoder: ImageEncoder) -> float:
    images = [Image.new("RGB", (encoder.config.size,) * 2)] * (1 if encoder.device.type == "cpu" else CHUNK)
    return _seconds(lambda: encode_photos(encoder, images)) / len(images)


def measure_pace(recipe: Recipe, encoder: ImageEncoder, vocabulary: Vocabulary, batch: Sequence[Example]) -> Pace:
    """The batch's photos are not read."""
    cells = torch.rand(len(batch), *encoder.shape, device=encoder.device)
    decoder = build_decoder(recipe.decoder, cells.shape[-1], len(vocabulary))
    objective = Objective(recipe, nn.Identity(), decoder).to(encoder.device)
    optimizer = torch.optim.AdamW(objective.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss = objective(cells, Share.of(batch, vocabulary, recipe.search.max_length, 0, 1))[0]
        loss.backward()
        optimizer.step()
        loss.item()  # This waits for the device.

    return Pace(photo_seconds(encoder), _seconds(step))


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])  # The first warms up.
