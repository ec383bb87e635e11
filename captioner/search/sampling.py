"""Drawing captions at random, through the same steps and rules as the beam search."""

import dataclasses
from numbers import Real

import torch
from torch import Tensor

from captioner.decoders.base import Decoder
from captioner.errors import OptionError
from captioner.search.beam import Paths, Round, SearchOptions, allowed_scores, on_host
from captioner.search.constraints import Constraints
from captioner.vocabulary import END, START


@dataclasses.dataclass(frozen=True)
class SamplingOptions:
    temperature: float = 1.0  # below 1 is tamer, and above 1 wilder
    top_p: float = 1.0  # draw only from the likeliest words that together have this probability

    def __post_init__(self) -> None:
        for name, value, most in (("temperature", self.temperature, 10), ("top_p", self.top_p, 1)):
            if not isinstance(value, Real) or not 0 < float(value) <= most:
                raise OptionError(f"The {name} must be a number above 0 and up to {most}, not {value!r}.")


@torch.no_grad()
def sample_paths(
    decoder: Decoder,
    features: Tensor,
    count: int,
    search: SearchOptions,
    options: SamplingOptions,
    constraints: Constraints,
    generator: torch.Generator | None = None,
) -> Paths:
    """`count` independent captions for each photo in features [B, L, D]. They are drawn where the generator is."""
    photos, device = len(features), features.device
    state = decoder.start(features).follow(torch.zeros(photos, count, dtype=torch.long, device=device))
    history = torch.full((photos, count, 1), START, device=device)
    parents = torch.arange(count, device=device).expand(photos, count)
    lengths, rounds = torch.zeros(photos, count, dtype=torch.long, device=device), []
    for length in range(1, search.max_length + 1):
        step, state = decoder.step(state, history[..., -1])
        scores = allowed_scores(step.log_probs.float(), history, search.block_repeats, constraints)
        scores[..., END] = scores[..., END].where(scores.isfinite().any(-1), 0)  # Where all is forbidden, it ends.
        chances = ((scores - scores.amax(-1, keepdim=True)) / max(options.temperature, 1e-6)).softmax(-1)
        if options.top_p < 1:
            ranked, order = chances.sort(-1, descending=True)
            chances = chances.scatter(
                -1, order, ranked.masked_fill(ranked.cumsum(-1) - ranked >= max(options.top_p, 1e-9), 0)
            )
        chances = chances.flatten(0, 1).to(device if generator is None else generator.device)
        tokens = torch.multinomial(chances, 1, generator=generator).view(photos, count).to(device)
        rounds.append(Round.of(step, tokens, parents))
        history = torch.cat([history, tokens[..., None]], -1)
        lengths = lengths.masked_fill((tokens == END) & (lengths == 0), length)
        if lengths.all():
            break
    ends = [[(length or len(rounds), beam) for beam, length in enumerate(row)] for row in lengths.tolist()]
    return Paths(on_host(rounds), ends)
