"""What a model is. Labels and views read this, so they need not know where the model came from."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal

from captioner.checkpoint.format import Checkpoint, Scores
from captioner.checkpoint.labels import adapter_label, data_label, encoder_label, stand_in_label
from captioner.checkpoint.seen import SeenCaptions
from captioner.checkpoint.shipped import OFFERED
from captioner.decoders import Decoder
from captioner.decoders.custom import CustomDecoder
from captioner.request import MAX_LENGTH, Request, SearchOptions
from captioner.support.errors import OptionError

# Those that not every model has.
View = Literal["maps", "heads", "neighbours", "gradients", "context", "blindfold", "cell words"]
NO_TOKENS = "Only a model that reads the photo as tokens among its words has words in its cells."


@dataclasses.dataclass(frozen=True)
class About:
    name: str
    description: str
    encoder: str  # as a label
    source: str  # what it was trained on, or where it was published
    search: SearchOptions  # its default
    design: str | None = None  # the paper or the family
    year: int | None = None  # of that
    notes: tuple[str, ...] = ()
    scores: Mapping[str, Scores] = dataclasses.field(default_factory=dict, repr=False)  # by split
    history: Sequence[dict[str, float]] = dataclasses.field(default=(), repr=False)  # by epoch
    seen: SeenCaptions | None = dataclasses.field(default=None, repr=False)
    lacks: Mapping[View, str] = dataclasses.field(default_factory=dict, repr=False)  # each with the reason
    prompt: str | None = None  # its default. None if it takes no prompt.
    map_note: str | None = None  # what its maps are, if they are not its attention as it stands
    names_things: bool = False  # `naming` has an effect.
    is_large: bool = False  # A caption takes seconds on a CPU.

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "About":
        config = checkpoint.config
        design, year = OFFERED.designs.get(config.name, (None, None))
        return cls(
            *(config.name, config.description, encoder_label(checkpoint), data_label(checkpoint), config.search),
            design=design,
            year=year,
            notes=tuple(filter(None, (adapter_label(checkpoint), stand_in_label(checkpoint)))),
            scores=checkpoint.scores,
            history=checkpoint.history,
            seen=checkpoint.seen,
            lacks=_lacks(checkpoint.decoder),
            names_things=checkpoint.lexicon is not None,
        )

    def prompt_for(self, request: Request) -> str | None:
        """The request's, or else its own."""
        if self.prompt is None and request.prompt is not None:
            raise OptionError(f"{self.name} takes no prompt. To give its first words, use prefix.", option="prompt")
        return (request.prompt or "").strip() or self.prompt

    def is_asked(self, request: Request) -> bool:
        """Whether the request has a prompt other than its own."""
        return self.prompt_for(request) != self.prompt

    def search_for(self, request: Request) -> SearchOptions:
        """An answer may be long, and then a beam would favour one that stops early."""
        return SearchOptions(1, max_length=MAX_LENGTH) if self.is_asked(request) else self.search

    def require(self, view: View) -> None:
        if view in self.lacks:
            raise OptionError(self.lacks[view])


def _lacks(decoder: Decoder) -> dict[View, str]:
    lacks: dict[View, str] = {"cell words": NO_TOKENS}
    if not decoder.heads:
        lacks["heads"] = "Only a Transformer, such as m2 or lstnet, has layers and heads to show."
    if isinstance(decoder, CustomDecoder):
        name = decoder.config.name
        lacks["heads"] = f"{name} returns one map for each word, so there are no layers and heads to show."
        lacks["context"] = f"{name} returns its attention, but not the scores before it or the context after it."
        if len(decoder.word_tables) != 1:
            lacks["neighbours"] = f"Word vectors are read from a decoder's one nn.Embedding, and {name} has none such."
    return lacks
