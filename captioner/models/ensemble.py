"""Several models with one vocabulary, as one model: at each step their log-probabilities are averaged."""

import copy
import dataclasses
import hashlib
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor, nn

from captioner.caption import Caption
from captioner.checkpoint.labels import encoder_title
from captioner.decoders.base import InferenceDecoder, State, Step
from captioner.encoders import EncoderConfig, Features, ImageEncoder
from captioner.errors import ModelError
from captioner.language.naming import Offer
from captioner.language.vocabulary import Vocabulary
from captioner.models.about import About, View
from captioner.models.model import Model
from captioner.models.setup import Heads, kept_heads
from captioner.photo import Photo
from captioner.search.beam import Hypothesis
from captioner.search.painting import Mask


class Ensemble(Model):
    """The first member gives the search options. The attention is the mean of those on the first one's grid.

    It keeps to the vocabulary that its members share, so it names nothing from a lexicon.
    """

    def __init__(self, members: Sequence[Model]) -> None:
        first = members[0]
        for other in members:
            if not isinstance(other.vocabulary, Vocabulary):
                raise ModelError(f"{other.about.name} writes in parts of words, so it cannot join an ensemble.")
            if other.vocabulary.whole_words != first.vocabulary.whole_words:
                raise ModelError(
                    f"{first.about.name} and {other.about.name} have different vocabularies. "
                    "An ensemble's models must learn from the same data."
                )
        self.members, self.vocabulary = tuple(members), first.vocabulary
        self._encoders = encoders = list(dict.fromkeys(member.encoder for member in members))
        self.encoder = encoders[0] if len(encoders) == 1 else _Together(encoders)
        self.decoder = self._averaged = _Averaged(members).eval()

    @property
    def about(self) -> About:
        names, first = [member.about.name for member in self.members], self.members[0].about
        lacks: dict[View, str] = {
            "heads": "An ensemble has no layers of its own. Pick one of its models.",
            "context": "Each model of an ensemble has a context of its own. Pick one of them.",
            "neighbours": "An ensemble has no embedding of its own. Pick one of its models.",
        }
        if len(self._encoders) > 1:
            lacks["gradients"] = "Integrated Gradients needs one grid of features, and this model has several encoders."
        description = f"An ensemble of {', '.join(names[:-1])} and {names[-1]}"
        encoder = encoder_title(self.encoder.config.name)
        return About("+".join(names), description, encoder, first.source, first.search, seen=first.seen, lacks=lacks)

    def decoder_for(
        self,
        photos: Sequence[Features],
        offers: Sequence[Offer] = (),
        focus: Mask | None = None,
        hide: Mask | None = None,
        prompt: str | None = None,
        without_heads: Heads = (),
    ) -> InferenceDecoder:
        kept_heads(None, without_heads)
        return self._averaged.using(
            [own.decoder_for(self._own(own, photos), (), focus, hide, prompt) for own in self.members]
        )

    def caption_of(self, found: Hypothesis, features: Features, words: Sequence[str] | None = None) -> Caption:
        lead = self._averaged.lead
        return lead.caption_of(found, dataclasses.replace(self._own(lead, [features])[0], photo=features.photo), words)

    def cells_under(self, photo: Photo | Features, mask: Mask) -> Tensor:
        lead = self._averaged.lead
        return lead.cells_under(self._own(lead, [self.encode(photo)])[0], mask)

    def _cells(self, photos: Sequence[Features]) -> Tensor:
        """A search passes its decoder one tensor, so the members' cells travel end to end."""
        return torch.cat([member.cells(self._own(member, photos)).flatten(1) for member in self.members], 1)

    def _own(self, member: Model, photos: Sequence[Features]) -> list[Features]:
        return [(one, *one.others)[self._encoders.index(member.encoder)] for one in photos]


class _Together(ImageEncoder):
    def __init__(self, encoders: Sequence[ImageEncoder]) -> None:
        self._encoders, self.device = encoders, encoders[0].device
        configs = [encoder.config for encoder in encoders]
        name = " + ".join(encoder_title(config.name) for config in configs)
        self.config = EncoderConfig(name, hashlib.sha256(repr(configs).encode()).hexdigest())
        self.precision = "+".join(encoder.precision for encoder in encoders if encoder.precision) or None
        self.blank = self._joined(*(encoder.blank for encoder in encoders))

    def encode(self, images: Sequence[Image.Image]) -> list[Features]:
        return list(map(self._joined, *(encoder.encode(images) for encoder in self._encoders)))

    def _joined(self, first: Features, *others: Features) -> Features:
        return dataclasses.replace(first, encoder=self.config, others=others)


class _Averaged(InferenceDecoder):
    architecture = "ensemble"

    def __init__(self, members: Sequence[Model]) -> None:
        super().__init__()
        self._decoders = [member.decoder for member in members]
        self.decoders = nn.ModuleList(self._decoders)
        with torch.no_grad():  # One empty photo tells how large each member's state is, and whether it attends.
            blank = [member.adapter(member.encoder.blank.cells[None]) for member in members]
            self._shapes = [grid.flatten(1, 2).shape[1:] for grid in blank]
            states = [member.decoder.start(grid.flatten(1, 2)) for member, grid in zip(members, blank, strict=True)]
            start = torch.full((1, 1), members[0].vocabulary.start, device=blank[0].device)
            steps = [member.decoder.step(state, start)[0] for member, state in zip(members, states, strict=True)]
        self._sizes = [(len(state.memory), len(state.carry)) for state in states]
        attentive = [at for at, step in enumerate(steps) if step.attention is not None]
        self.lead = members[attentive[0] if attentive else 0]
        self._shown = [at for at in attentive if blank[at].shape[1:3] == blank[attentive[0]].shape[1:3]]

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
        return _joined([decoder.start(own) for decoder, own in zip(self._decoders, cells, strict=True)])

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


def _joined(states: Sequence[State]) -> State:
    return State(*(tuple(part for state in states for part in getattr(state, name)) for name in ("memory", "carry")))
