"""Several models with one vocabulary, as one model: at each step their log-probabilities are averaged."""

import copy
import dataclasses
import hashlib
import math
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor, nn

from captioner.caption import Caption
from captioner.checkpoint import Checkpoint
from captioner.decoders.base import CaptionBatch, Decoder, Predictions, State, Step
from captioner.encoders import Encoder, EncoderConfig
from captioner.errors import ModelError
from captioner.labels import encoder_title
from captioner.model import Model
from captioner.painting import Mask
from captioner.search import Hypothesis


class Ensemble(Model):
    """The first member gives the search options. The attention is the mean of those on the first one's grid."""

    def __init__(self, members: Sequence[Model]) -> None:
        first = members[0]
        for other in members:
            if other.vocabulary.words != first.vocabulary.words:
                both = " and ".join(model.checkpoint.config.name for model in (first, other))
                raise ModelError(
                    f"{both} have different vocabularies. An ensemble's models must learn from the same data."
                )
        self.members = tuple(members)
        encoders = list(dict.fromkeys(member.encoder for member in members))
        encoder = encoders[0] if len(encoders) == 1 else _Together(encoders)
        decoder = _Averaged(members, encoders)
        names = [member.checkpoint.config.name for member in members]
        config = dataclasses.replace(
            first.checkpoint.config,
            name="+".join(names),
            description=f"An ensemble of {', '.join(names[:-1])} and {names[-1]}",
            encoder=encoder.config,
            feature_size=encoder.feature_size,
            stands_in_for=None,
        )
        super().__init__(Checkpoint(config, decoder, first.vocabulary, seen=first.checkpoint.seen), encoder)
        self.front, self._averaged = nn.Identity(), decoder

    def _decoder(self, grid: Tensor, focus: Mask | None, hide: Mask | None) -> Decoder:
        grids = [self._averaged.grids_of(member, grid[None])[0] for member in self.members]
        pairs = zip(self.members, grids, strict=True)
        return self._averaged.using([member._decoder(own, focus, hide) for member, own in pairs])

    def _caption(self, found: Hypothesis, words: Sequence[str], grid: Tensor) -> Caption:
        lead = self._averaged.lead
        return lead._caption(found, words, self._averaged.grids_of(lead, grid[None])[0])


class _Together(Encoder):
    """Several encoders' grids, laid end to end in a single cell."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self._encoders, self.device, self.gives_regions = encoders, encoders[0].device, False
        configs = [encoder.config for encoder in encoders]
        name = " + ".join(encoder_title(config.name) for config in configs)
        self.config = EncoderConfig(name, hashlib.sha256(repr(configs).encode()).hexdigest())
        self.shape = (1, 1, sum(math.prod(encoder.shape) for encoder in encoders))

    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        return torch.cat([encoder(images).flatten(1) for encoder in self._encoders], 1)[:, None, None]


class _Averaged(Decoder):
    architecture = "ensemble"

    def __init__(self, members: Sequence[Model], encoders: Sequence[Encoder]) -> None:
        super().__init__()
        self._members, self._encoders = members, encoders
        self._decoders = [member.decoder for member in members]
        self.decoders = nn.ModuleList(self._decoders)
        with torch.no_grad():  # One empty photo tells how large each member's state is, and whether it attends.
            blank = [
                member.front(torch.ones(1, *member.encoder.shape, device=member.encoder.device)) for member in members
            ]
            states = [member.decoder.start(grid.flatten(1, 2)) for member, grid in zip(members, blank, strict=True)]
            start = torch.ones(1, 1, dtype=torch.long, device=blank[0].device)
            steps = [member.decoder.step(state, start)[0] for member, state in zip(members, states, strict=True)]
        self._sizes = [(len(state.memory), len(state.carry)) for state in states]
        attentive = [at for at, step in enumerate(steps) if step.attention is not None]
        self.lead = members[attentive[0] if attentive else 0]
        self._shown = [at for at in attentive if blank[at].shape[1:3] == blank[attentive[0]].shape[1:3]]

    def using(self, decoders: list[Decoder]) -> "_Averaged":
        """The same ensemble, with other versions of its members' decoders."""
        twin = copy.copy(self)
        twin._decoders = decoders
        return twin

    def smooth(self) -> Decoder:
        return self.using([decoder.smooth() for decoder in self._decoders])

    def grids_of(self, member: Model, features: Tensor) -> Tensor:
        parts = features.flatten(1).split([math.prod(encoder.shape) for encoder in self._encoders], 1)
        return parts[self._encoders.index(member.encoder)].unflatten(1, member.encoder.shape)

    def start(self, features: Tensor) -> State:
        grids = (member.front(self.grids_of(member, features)) for member in self._members)
        return _joined([decoder.start(grid.flatten(1, 2)) for decoder, grid in zip(self._decoders, grids, strict=True)])

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        memory, carry, steps, states = iter(state.memory), iter(state.carry), [], []
        for decoder, (remembered, carried) in zip(self._decoders, self._sizes, strict=True):
            own = State(tuple(next(memory) for _ in range(remembered)), tuple(next(carry) for _ in range(carried)))
            step, own = decoder.step(own, tokens)
            steps.append(step)
            states.append(own)
        log_probs = torch.stack([step.log_probs for step in steps]).mean(0).log_softmax(-1)
        maps = [attention for at in self._shown if (attention := steps[at].attention) is not None]
        return Step(log_probs, torch.stack(maps).mean(0) if maps else None, None), _joined(states)

    def forward(self, features: Tensor, batch: CaptionBatch) -> Predictions:
        raise ModelError("An ensemble cannot be trained. Train its models one by one.")


def _joined(states: Sequence[State]) -> State:
    return State(*(tuple(part for state in states for part in getattr(state, name)) for name in ("memory", "carry")))
