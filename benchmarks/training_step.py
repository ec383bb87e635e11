"""Training on cached features, against encoding the photo again for each of its captions as most tutorials do."""

import random
import sys
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import jpegs, side_by_side
from captioner import load_photo
from captioner.decoders import build_decoder
from captioner.encoders import Encoder, EncoderConfig, build_backbone, run_backbone
from captioner.language.vocabulary import Vocabulary
from training.data import Example
from training.features.cache import FeatureCache
from training.losses.objective import Objective, Share
from training.recipes.named import RECIPES

_WORDS = {"enhanced": 9500, "enhanced-starter": 3500}  # those of all of COCO, and of the starters' tenth


def compare(name: str, folder: Path) -> None:
    """The weights are random and the captions made up, with COCO's mean length. Neither changes the time."""
    recipe, draw = RECIPES[name], random.Random(0)
    architecture, vocabulary = (
        recipe.encoder.split("/")[1].split(".")[0],
        Vocabulary([f"w{at}" for at in range(_WORDS[name])]),
    )
    plain = build_backbone(architecture, recipe.stride).eval()
    encoder = Encoder(EncoderConfig(architecture, stride=recipe.stride), build_backbone(architecture, recipe.stride))
    examples, cache = [], FeatureCache(encoder, folder)
    for number, data in enumerate(jpegs(recipe.batch_photos)):
        (photo := folder / f"{number}.jpg").write_bytes(data)
        captions = (" ".join(draw.choices(vocabulary.words, k=draw.randint(8, 13))) for _ in range(5))
        examples.append(Example(number, photo, tuple(captions)))
    cache.fill([example.photo for example in examples])
    decoder = build_decoder(recipe.decoder, encoder.feature_size, len(vocabulary))
    objective, optimizer = (
        Objective(recipe, nn.Identity(), decoder),
        torch.optim.AdamW(decoder.parameters(), fused=True),
    )
    apart = [Example(example.id, example.photo, (caption,)) for example in examples for caption in example.captions]

    def step(batch: list[Example], features: Tensor) -> None:
        optimizer.zero_grad()
        objective(features, Share.of(batch, vocabulary, recipe.search.max_length, 0, 1))[0].backward()
        optimizer.step()

    def cached(_: int) -> None:
        step(examples, encoder.from_row(cache.rows([example.photo for example in examples])).cells)

    def again(_: int) -> None:
        with torch.no_grad():  # One by one, which on a CPU is quicker than in a batch.
            grids = [run_backbone(plain, encoder.pixels([load_photo(example.photo)]).contiguous()) for example in apart]
        step(apart, torch.cat(grids))

    square = torch.randn(2048, 2048)
    seconds = side_by_side({"cached": cached, "again": again, "product": lambda _: square @ square}, 2)
    with FlopCounterMode(display=False) as counter:
        cached(0)
    ours, most = counter.get_total_flops() / seconds["cached"], 2 * 2048**3 / seconds["product"]
    print(
        f"{name}: {len(apart) / seconds['cached']:.0f} captions a second against {len(apart) / seconds['again']:.1f}, "
        f"which is {seconds['again'] / seconds['cached']:.1f}×. It runs at {ours / 1e9:.0f} GFLOPS, {ours / most:.0%} "
        f"of a large matrix product's {most / 1e9:.0f}."
    )


if __name__ == "__main__":
    for recipe_name in sys.argv[1:] or _WORDS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(recipe_name, Path(scratch))
