"""Every setting of a training run. A checkpoint records the recipe that made it."""

import dataclasses
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from captioner.checkpoint.shipped import lexicon_model
from captioner.decoders.base import Fraction
from captioner.request import MAX_BEAM_WIDTH, SearchOptions


@dataclasses.dataclass(frozen=True)
class LoraSettings:
    rank: PositiveInt = 8
    alpha: PositiveInt = 16  # The adapters' output is scaled by alpha / rank.


@dataclasses.dataclass(frozen=True)
class Recipe:
    __pydantic_config__ = pydantic.ConfigDict(allow_inf_nan=False)

    name: str
    description: str
    encoder: str
    published_encoder: str  # what the paper used, so that a model trained on another one can say so
    stride: PositiveInt
    decoder: Any  # the config of one of `captioner.decoders`, or `LoraSettings` for a Hub captioner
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

    select: Literal["bleu_4", "cider", "last"] = "bleu_4"  # the free-decoded val score that picks the epoch to keep
    patience: PositiveInt = 10  # stop after so many epochs without a better one

    teacher_forcing: bool = True
    finetune_blocks: NonNegativeInt = 0  # so many of the encoder's last blocks learn too; 0 keeps it frozen
    encoder_learning_rate: PositiveFloat = 1e-4  # it warms up and decays as the decoder's does

    precision: Literal["auto", "fp32", "bf16"] = "auto"  # bf16 on a CUDA device that has it, and else fp32
    save_every: NonNegativeFloat = 120.0  # seconds

    mirror: bool = False  # half the time, train on the photo's mirror image
    beta2: Fraction = 0.999  # Adam's second decay
    inverse_root: bool = False  # after the warm-up, the rate also falls with 1 / √step
    reinforce: NonNegativeFloat = 0.1  # hard attention's λ_r...
    entropy: NonNegativeFloat = 0.002  # ...and λ_e
    self_critical: Literal["off", "beam", "sample"] = "off"  # where the captions come from that are rewarded
    self_critical_captions: Annotated[int, Field(ge=2, le=MAX_BEAM_WIDTH)] = 5
    bleu_reward: NonNegativeFloat = 0.0  # the weight of BLEU-4 beside CIDEr-D

    # For a decoder that places names:
    lexicon: str = lexicon_model()  # a model that has one, or a folder from `captioner-train lexicon`
    name_share: Fraction = 0.25  # of the captions, in which names become slots. Twice that where a name is rare.
    name_swaps: Fraction = 0.5  # the share of those names that are swapped for a neighbour in the lexicon
    name_reward: NonNegativeFloat = 0.1  # the advantage that self-critical training gives a reference with a slot

    map_learning_rate: NonNegativeFloat = 0.0  # for an adapted model's linear map; 0 keeps it fixed
    anneal: bool = False  # the rate also falls in a straight line, to 0 at the run's end
    typical_captions: NonNegativeInt = 0  # of a photo's, learn only so many that agree most with the others; 0 is all
    sentence_case: bool = False  # learn each caption with a capital and a full stop

    def rate(self, epoch: int, step: int, steps: int) -> float:
        """The learning rate, with epoch and step counted from 0 at the start of a run of so many `steps`."""
        warm = min(1, (step + 1) / max(self.warmup_steps, 1))
        if self.inverse_root:
            warm *= min(1, max(self.warmup_steps, 1) / (step + 1)) ** 0.5
        if self.anneal:
            warm *= 1 - step / steps
        return self.learning_rate * warm * self.decay ** (epoch // self.decay_every)
