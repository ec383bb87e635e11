"""Every setting of a training run. A checkpoint records the recipe that made it."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from captioner.checkpoint import Checkpoint
from captioner.decoders.base import Fraction
from captioner.decoders.soft_attention import SoftAttentionConfig
from captioner.errors import OptionError
from captioner.search import SearchOptions
from captioner.validation import describe_invalid


@dataclasses.dataclass(frozen=True)
class Recipe:
    __pydantic_config__ = pydantic.ConfigDict(allow_inf_nan=False)

    name: str
    description: str
    encoder: str
    published_encoder: str  # what the paper used, so that a model trained on another one can say so
    stride: PositiveInt
    decoder: SoftAttentionConfig
    search: SearchOptions = dataclasses.field(default_factory=SearchOptions)

    min_word_count: PositiveInt = 5
    batch_photos: PositiveInt = 13  # each brings all its captions
    epochs: PositiveInt = 10
    seed: NonNegativeInt = 0

    label_smoothing: Fraction = 0.0
    doubly_stochastic: NonNegativeFloat = 1.0

    learning_rate: PositiveFloat = 2e-4  # of AdamW
    weight_decay: NonNegativeFloat = 0.0  # on matrices only
    warmup_steps: NonNegativeInt = 0
    decay: Annotated[float, Field(gt=0, le=1)] = 1.0  # the rate is multiplied by this...
    decay_every: PositiveInt = 1  # ...after each so many epochs
    clip: NonNegativeFloat = 0.0  # each gradient element is held to ±clip; 0 is off
    average: Fraction = 0.0  # validate and keep a moving average of the weights with this decay; 0 is off

    select: Literal["bleu_4", "cider"] = "bleu_4"  # the free-decoded validation score that picks the best epoch
    patience: PositiveInt = 10  # stop after so many epochs without a better one

    teacher_forcing: bool = True
    finetune_blocks: NonNegativeInt = 0  # so many of the encoder's last blocks learn too; 0 keeps it frozen
    encoder_learning_rate: PositiveFloat = 1e-4  # it warms up and decays as the decoder's does

    precision: Literal["auto", "fp32", "bf16"] = "auto"  # bf16 on a CUDA device that has it, and else fp32
    save_every: NonNegativeFloat = 120.0  # seconds

    def rate(self, epoch: int, step: int) -> float:
        """The learning rate, with epoch and step counted from 0 at the start of the run."""
        warm = min(1, (step + 1) / max(self.warmup_steps, 1))
        return self.learning_rate * warm * self.decay ** (epoch // self.decay_every)


BASELINE = Recipe(
    name="baseline",
    description="Show, Attend and Tell with soft attention, as in the 2015 paper",
    encoder="timm/vgg19.tv_in1k",
    published_encoder="timm/vgg19.tv_in1k",
    stride=16,
    decoder=SoftAttentionConfig(hidden=1800),
)
ENHANCED = Recipe(
    name="enhanced",
    description="Show, Attend and Tell with a deeper encoder and modern training",
    encoder="timm/resnet101.tv_in1k",
    published_encoder="timm/resnet101.tv_in1k",
    stride=32,
    decoder=SoftAttentionConfig(gate="vector", output="linear"),
    batch_photos=26,
    label_smoothing=0.1,
    doubly_stochastic=1.5,
    learning_rate=5e-4,
    decay=0.8,
    decay_every=2,
    clip=5.0,
    patience=2,
)
FREE_RUNNING = Recipe(
    name="free-running",
    description="Deliberately weak: the report's own baseline, trained without teacher forcing",
    encoder="timm/vgg19.tv_in1k",
    published_encoder="timm/vgg19.tv_in1k",
    stride=16,
    decoder=SoftAttentionConfig(gate="vector", output="linear"),
    search=SearchOptions(block_repeats=False),  # The guard would hide what this model is there to show.
    teacher_forcing=False,
    learning_rate=1e-4,
    decay=0.1,
    decay_every=5,
)

# The starters: a tenth of COCO and a CPU call for smaller decoders and faster schedules.
_SMALL = SoftAttentionConfig(
    embedding=256,
    hidden=384,
    attention=96,
    dropout=0.3,
    projection=256,
    feature_dropout=0.2,
    tie_embedding=True,
    energy_scale=3.0,
    magnitude_prior=1.0,
)
_QUICK: dict[str, Any] = {
    "batch_photos": 16,
    "learning_rate": 2.5e-3,
    "weight_decay": 0.05,
    "warmup_steps": 100,
    "decay": 0.75,
    "decay_every": 1,
    "average": 0.998,
    "select": "cider",
    "patience": 3,
}
RECIPES = {
    "baseline": BASELINE,
    "enhanced": ENHANCED,
    "free-running": FREE_RUNNING,
    "baseline-starter": replace(BASELINE, encoder="timm/resnet18.a1_in1k", decoder=_SMALL, **_QUICK),
    "enhanced-starter": replace(
        ENHANCED,
        encoder="timm/resnet50.a1_in1k",
        decoder=replace(_SMALL, gate="vector", attention=192, projection=384, normalise=True, attention_noise=0.7),
        epochs=8,
        doubly_stochastic=0.1,
        **_QUICK,
    ),
    "free-running-starter": replace(FREE_RUNNING, encoder="timm/resnet18.a1_in1k", decoder=_SMALL, **_QUICK),
}


def make_recipe(name: str, changes: Mapping[str, Any], init: Checkpoint | None = None) -> Recipe:
    """A named recipe with some settings changed, such as {"epochs": 3, "decoder.hidden": "256"}.

    For training on from `init`, the encoder, the decoder's settings and the search are that checkpoint's.
    """
    if name not in RECIPES:
        raise OptionError(f"There is no recipe “{name}”. Choose from {', '.join(RECIPES)}.")
    settings = dataclasses.asdict(RECIPES[name])
    if init is not None:
        encoder = init.config.encoder
        settings.update(encoder=encoder.name, stride=encoder.stride, decoder=dataclasses.asdict(init.decoder.config))
        settings["search"].update(
            beam_width=init.config.search.beam_width, length_penalty=init.config.search.length_penalty
        )
    known = flatten(settings)
    for key, value in changes.items():
        if key not in known:
            near = difflib.get_close_matches(key, known) or known
            raise OptionError(f"There is no setting “{key}”. Try {', '.join(near)}.")
        group, _, field = key.rpartition(".")
        (settings[group] if group else settings)[field] = value
    try:
        return pydantic.TypeAdapter(Recipe).validate_python(settings)
    except pydantic.ValidationError as error:
        raise OptionError(f"The recipe is wrong {describe_invalid(error)}") from error


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{name}": inner for name, inner in flatten(value).items()})
        else:
            flat[key] = value
    return flat
