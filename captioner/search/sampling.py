"""Drawing captions at random, through the same steps and rules as the beam search."""

import dataclasses
from numbers import Real

import torch
from torch import Tensor

from captioner.decoders.base import InferenceDecoder
from captioner.request import SearchOptions
from captioner.search.beam import Paths, Round, on_host
from captioner.search.rules import Rules
from captioner.support.errors import OptionError
from captioner.support.progress import before_pass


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
    decoder: InferenceDecoder,
    features: Tensor,
    count: int,
    search: SearchOptions,
    options: SamplingOptions,
    constraints: Rules,
    generator: torch.Generator | None = None,
) -> Paths:
    """`count` independent captions for each photo in features [B, L, D]. They are drawn where the generator is."""
    photos, device = len(features), features.device
    state = decoder.start(features).follow(torch.zeros(photos, count, dtype=torch.long, device=device))
    history, end = torch.full((photos, count, 1), constraints.start, device=device), constraints.end
    parents = torch.arange(count, device=device).expand(photos, count)
    lengths, rounds = torch.zeros(photos, count, dtype=torch.long, device=device), []
    for length in range(1, constraints.most_tokens(search) + 1):
        before_pass.get()()
        step, state = decoder.step(state, history[..., -1])
        scores = constraints.allowed(step.log_probs.float(), history, search)
        tokens, vetoed = history[..., -1], torch.ones_like(lengths, dtype=torch.bool)
        while True:
            scores[..., end] = scores[..., end].where(scores.isfinite().any(-1), 0)  # Where all is forbidden, it ends.
            tokens = _draw(scores, options, generator).where(vetoed, tokens)
            if (reviewed := constraints.review(torch.cat([history, tokens[..., None]], -1), search)) is None:
                break
            if not (vetoed := reviewed[0] & (lengths == 0)).any():
                lengths = lengths.masked_fill(reviewed[1] & (lengths == 0), length - 1)
                break
            scores.scatter_(-1, tokens[..., None], -torch.inf)
        rounds.append(Round.of(step, tokens, parents))
        history = torch.cat([history, tokens[..., None]], -1)
        lengths = lengths.masked_fill((tokens == end) & (lengths == 0), length)
        if lengths.all():
            break
    ends = [[(length or len(rounds), beam) for beam, length in enumerate(row)] for row in lengths.tolist()]
    return Paths(on_host(rounds), ends, end)


def _draw(scores: Tensor, options: SamplingOptions, generator: torch.Generator | None) -> Tensor:
    chances = ((scores - scores.amax(-1, keepdim=True)) / max(options.temperature, 1e-6)).softmax(-1)
    if options.top_p < 1:
        ranked, order = chances.sort(-1, descending=True)
        ranked = ranked.masked_fill(ranked.cumsum(-1) - ranked >= max(options.top_p, 1e-9), 0)
        chances = chances.scatter(-1, order, ranked)
    chances = chances.flatten(0, 1).to(scores.device if generator is None else generator.device)
    return torch.multinomial(chances, 1, generator=generator).view(scores.shape[:2]).to(scores.device)
