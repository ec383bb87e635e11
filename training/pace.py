"""How fast an encoder and a recipe run on the device at hand, from a few seconds' trial."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from PIL import Image
from torch import nn

from captioner.decoders import build_decoder
from captioner.encoders import ImageEncoder
from captioner.vocabulary import Vocabulary
from training.data import Example
from training.features.photos import CHUNK, encode_photos
from training.losses.objective import Objective, Share
from training.recipes.settings import Recipe


@dataclasses.dataclass(frozen=True)
class Pace:
    photo_seconds: float  # for the encoder, without reading the file
    step_seconds: float  # for a batch of cached features


def measure_pace(recipe: Recipe, encoder: ImageEncoder, vocabulary: Vocabulary, batch: Sequence[Example]) -> Pace:
    """The batch's photos are not read."""
    images = [Image.new("RGB", (encoder.config.size,) * 2)] * (2 if encoder.device.type == "cpu" else CHUNK)
    decoder = build_decoder(recipe.decoder, encoder.feature_size, len(vocabulary))
    objective = Objective(recipe, nn.Identity(), decoder).to(encoder.device)
    optimizer = torch.optim.AdamW(decoder.parameters(), fused=True)
    cells = torch.rand(len(batch), *encoder.shape, device=encoder.device)

    def step() -> None:
        optimizer.zero_grad()
        loss = objective(cells, Share.of(batch, vocabulary, recipe.search.max_length, 0, 1))[0]
        loss.backward()
        optimizer.step()
        loss.item()  # This waits for the device.

    return Pace(_seconds(lambda: encode_photos(encoder, images)) / len(images), _seconds(step))


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])  # The first warms up.
