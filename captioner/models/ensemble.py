"""Several models with one vocabulary, as one model: at each step their log-probabilities are averaged."""

import copy
import dataclasses
import hashlib
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor, nn

from captioner.checkpoint.labels import encoder_title
from captioner.decoders.base import NO_HINTS, Hints, InferenceDecoder, State, Step
from captioner.encoders import EncoderConfig, Features, ImageEncoder
from captioner.models.about import NO_TOKENS, About, View
from captioner.models.connector import Connector, Grid
from captioner.models.model import Model
from captioner.request import Request
from captioner.support.errors import ModelError


def ensemble_of(members: Sequence[Model]) -> Model:
    """The first member gives the search options. The attention is the mean of those on the first one's grid.

    It keeps to the vocabulary that its members share, so it names nothing from a lexicon.
    """
    first = members[0]
    for other in members:
        if other.vocabulary.in_parts:
            raise ModelError(f"{other.about.name} writes in parts of words, so it cannot join an ensemble.")
        if other.vocabulary.whole_words != first.vocabulary.whole_words:
            raise ModelError(
                f"{first.about.name} and {other.about.name} have different vocabularies. "
                "An ensemble's models must learn from the same data."
            )
    encoders = list(dict.fromkeys(member.encoder for member in members))
    encoder, decoder = encoders[0] if len(encoders) == 1 else _JoinedEncoders(encoders), _Averaged(members).eval()
    connector = _MemberConnectors(members, encoders, decoder.lead)
    return Model(_about(members, encoder), encoder, connector, decoder, first.vocabulary)


def _about(members: Sequence[Model], encoder: ImageEncoder) -> About:
    names, first = [member.about.name for member in members], members[0].about
    lacks: dict[View, str] = {
        "heads": "An ensemble has no layers of its own. Pick one of its models.",
        "cell words": NO_TOKENS,
        "context": "Each model of an ensemble has a context of its own. Pick one of them.",
        "neighbours": "An ensemble has no embedding of its own. Pick one of its models.",
    }
    if len(encoder.networks) > 1:
        lacks["gradients"] = "Integrated Gradients needs one grid of features, and this model has several encoders."
    description = f"An ensemble of {', '.join(names[:-1])} and {names[-1]}"
    title = encoder_title(encoder.config.name)
    return About("+".join(names), description, title, first.source, first.search, seen=first.seen, lacks=lacks)


class _MemberConnectors(Connector):
    """Each member reads the features of its own encoder. The maps lie on the grid of the `lead`."""

    def __init__(self, members: Sequence[Model], encoders: Sequence[ImageEncoder], lead: Model) -> None:
        self._members, self._encoders, self._lead = members, encoders, lead

    def cells(self, photos: Sequence[Features]) -> Tensor:
        """A search passes its decoder one tensor, so the members' cells travel end to end."""
        return torch.cat([member.connector.cells(self._of(member, photos)).flatten(1) for member in self._members], 1)

    def grid(self, features: Features) -> Grid:
        return self._lead.connector.grid(*self._of(self._lead, [features]))

    def condition(
        self, decoder: InferenceDecoder, photos: Sequence[Features], request: Request, hints: Hints = NO_HINTS
    ) -> InferenceDecoder:
        assert isinstance(decoder, _Averaged)
        return decoder.using(
            [member.connector.condition(member.decoder, self._of(member, photos), request) for member in self._members]
        )

    def _of(self, member: Model, photos: Sequence[Features]) -> list[Features]:
        return [(features, *features.others)[self._encoders.index(member.encoder)] for features in photos]


class _JoinedEncoders(ImageEncoder):
    def __init__(self, encoders: Sequence[ImageEncoder]) -> None:
        self._encoders, self.device = encoders, encoders[0].device
        configs = [encoder.config for encoder in encoders]
        name = " + ".join(encoder_title(config.name) for config in configs)
        self.config = EncoderConfig(name, hashlib.sha256(repr(configs).encode()).hexdigest())
        self.precision = "+".join(encoder.precision for encoder in encoders if encoder.precision) or None
        self.blank = self._joined(*(encoder.blank for encoder in encoders))

    @property
    def networks(self) -> tuple[str, ...]:
        return tuple(encoder.config.name for encoder in self._encoders)

    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        return list(map(self._joined, *(encoder.encode(images) for encoder in self._encoders)))

    def _joined(self, first: Features, *others: Features) -> Features:
        return dataclasses.replace(first, encoder=self.config, others=others)


class _Averaged(InferenceDecoder):
    def __init__(self, members: Sequence[Model]) -> None:
        super().__init__()
        self._decoders = [member.decoder for member in members]
        self.decoders = nn.ModuleList(self._decoders)
        with torch.no_grad():  # One empty photo tells how large each member's state is, and whether it attends.
            blank = [member.connector.cells([member.encoder.blank]) for member in members]
            self._shapes = [cells.shape[1:] for cells in blank]
            states = [member.decoder.start(cells) for member, cells in zip(members, blank, strict=True)]
            start = torch.full((1, 1), members[0].vocabulary.start, device=blank[0].device)
            steps = [member.decoder.step(state, start)[0] for member, state in zip(members, states, strict=True)]
        self._sizes = [(len(state.memory), len(state.carry)) for state in states]
        attentive = [at for at, step in enumerate(steps) if step.attention is not None]
        self.lead = members[attentive[0] if attentive else 0]
        grids = [member.connector.grid(member.encoder.blank).shape for member in members]
        self._shown = [at for at in attentive if grids[at] == grids[attentive[0]]]

    def using(self, decoders: list[InferenceDecoder]) -> "_Averaged":
        """The same ensemble, with other versions of its members' decoders."""
        twin = copy.copy(self)
        twin._decoders = decoders
        return twin

    def smooth(self) -> InferenceDecoder:
        return self.using([decoder.smooth() for decoder in self._decoders])

    def start(self, features: Tensor) -> State:
        parts = zip(features.split([shape.numel() for shape in self._shapes], 1), self._shapes, strict=True)
        cells = (part.unflatten(1, shape) for part, shape in parts)
        return _joined([decoder.start(grid) for decoder, grid in zip(self._decoders, cells, strict=True)])

    def step(self, state: State, tokens: Tensor) -> tuple[Step, State]:
        memory, carry, steps, states = iter(state.memory), iter(state.carry), [], []
        for decoder, (remembered, carried) in zip(self._decoders, self._sizes, strict=True):
            member_state = State(
                tuple(next(memory) for _ in range(remembered)), tuple(next(carry) for _ in range(carried))
            )
            step, member_state = decoder.step(member_state, tokens)
            steps.append(step)
            states.append(member_state)
        log_probs = torch.stack([step.log_probs for step in steps]).mean(0).log_softmax(-1)
        maps = [attention for at in self._shown if (attention := steps[at].attention) is not None]
        return Step(log_probs, torch.stack(maps).mean(0) if maps else None, None), _joined(states)


def _joined(states: Sequence[State]) -> State:
    return State(*(tuple(part for state in states for part in getattr(state, name)) for name in ("memory", "carry")))
