"""A Transformer's search at beam 5 with cached keys and values, against one that computes them again at each step."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

import captioner
from benchmarks.timing import jpegs, report, side_by_side
from captioner.decoders import build_decoder
from captioner.decoders.base import CaptionBatch, Decoder, Predictions, State, Step
from captioner.request import Request, SearchOptions
from captioner.search.beam import beam_search
from training.recipes.named import RECIPES


class Uncached(Decoder):
    """For one photo. The encoder layers still run once, and only the last word gets logits."""

    def __init__(self, decoder: Any) -> None:
        super().__init__()
        self.decoder, self.layers = decoder, copy.deepcopy(decoder)
        self.layers._encode, self.layers._logits = lambda levels: list(levels.unbind(1)), lambda rows, _: rows

    def start(self, features: Tensor) -> State:
        return State((torch.stack(self.decoder._encode(features), 1),), (torch.zeros(1, 1, 0, dtype=torch.long),))

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        said = torch.cat([state.carry[0], tokens[..., None]], -1)
        _, beams, length = said.shape
        batch = CaptionBatch(F.pad(said[0], (0, 1)), torch.full((beams,), length), torch.zeros(beams, dtype=torch.long))
        last = self(state.memory[0], batch).logits[length - 1 :: length]
        return Step(self.decoder._logits(last, None).log_softmax(-1)[None], None, None), State(state.memory, (said,))

    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        return self.layers(features, batch)


def compare(title: str, decoder: Decoder, cells: list[Tensor], options: SearchOptions) -> None:
    uncached = Uncached(decoder)
    for grid in cells:
        assert beam_search(uncached, grid, options)[0].tokens == beam_search(decoder, grid, options)[0].tokens
    works = {
        f"{title}, cached": lambda at: beam_search(decoder, cells[at], options),
        f"{title}, uncached": lambda at: beam_search(uncached, cells[at], options),
    }
    report(side_by_side(works))


def main() -> None:
    torch.manual_seed(0)
    for name in ("m2", "lstnet"):
        model = captioner.load(name)
        cells = [model.connector.cells([model.encode(photo)]) for photo in jpegs(16)]
        compare(name, model.checkpoint.decoder, cells, Request(beam_width=5).search(model.about.search))
        # Random weights never end a caption, so it is cut at the mean length of COCO's.
        large = build_decoder(RECIPES[name].decoder, cells[0].shape[-1], 10_000).eval()
        compare(f"{name} at its paper's size", large, cells, SearchOptions(beam_width=5, max_length=12))


if __name__ == "__main__":
    main()
