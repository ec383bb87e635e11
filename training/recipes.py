"""The named recipes: the papers' settings, and the starters'."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pydantic

from captioner.checkpoint import Checkpoint
from captioner.decoders.hard_attention import HardAttentionConfig
from captioner.decoders.lstnet import LstNetConfig
from captioner.decoders.m2 import M2Config
from captioner.decoders.m2_open import OpenM2Config
from captioner.decoders.nic import NicConfig
from captioner.decoders.soft_attention import SoftAttentionConfig
from captioner.decoders.transformer import TransformerConfig
from captioner.encoders import siglip
from captioner.errors import OptionError
from captioner.search import SearchOptions
from captioner.validation import describe_invalid
from training.recipe import Recipe as Recipe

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
HARD = replace(
    BASELINE,
    name="hard",
    description="Show, Attend and Tell with hard attention: one cell for each word",
    decoder=HardAttentionConfig(hidden=1800),
    doubly_stochastic=0.0,
    reinforce=0.55,  # The authors' 0.1 and 0.002, times their batch of 64, and the first per word of 11.6.
    entropy=0.128,
)
NIC = Recipe(
    name="nic",
    description="Show and Tell: it sees the photo once, and has no attention",
    encoder=ENHANCED.encoder,
    published_encoder=ENHANCED.encoder,
    stride=32,
    decoder=NicConfig(),
    search=SearchOptions(beam_width=20),
    learning_rate=5e-4,
)
M2 = Recipe(
    name="m2",
    description="The Meshed-Memory Transformer",
    encoder="facebook/detr-resnet-50",
    published_encoder="Faster R-CNN",
    stride=32,
    decoder=M2Config(),
    search=SearchOptions(beam_width=5),
    batch_photos=10,
    epochs=30,
    learning_rate=4.42e-4,
    warmup_steps=10_000,
    inverse_root=True,
    beta2=0.98,
    select="cider",
    patience=5,
)
LSTNET = replace(
    M2,
    name="lstnet",
    description="LSTNet, the Locality-Sensitive Transformer",
    encoder=ENHANCED.encoder,
    published_encoder="a detector's ResNeXt-101",
    decoder=LstNetConfig(),
    epochs=26,
    learning_rate=1e-4,
    warmup_steps=30_000,
    inverse_root=False,
    decay=0.2,
    decay_every=10,
    bleu_reward=1.0,
)
TRANSFORMER = replace(M2, name="transformer", description="A plain Transformer", decoder=TransformerConfig())
# The second stage of M² and LSTNet, for any model. `make_recipe` fills in what is the model's own.
SELF_CRITICAL = replace(
    M2, name="self-critical", self_critical="beam", learning_rate=5e-6, warmup_steps=0, inverse_root=False, beta2=0.999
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
_NARROW: dict[str, Any] = {
    "width": 256,
    "heads": 4,
    "inner": 512,
    "decoder_layers": 2,
    "dropout": 0.15,
    "feature_dropout": 0.1,
    "tie_embedding": True,
}
_ON_DINO: dict[str, Any] = _QUICK | {
    "encoder": "facebook/dinov2-small",
    "stride": 28,
    "search": SearchOptions(),
    "epochs": 8,
    "label_smoothing": 0.1,
    "learning_rate": 1e-3,
    "weight_decay": 0.1,
    "warmup_steps": 300,
    "decay": 0.8,
    "inverse_root": False,
}
RECIPES = {
    "baseline": BASELINE,
    "enhanced": ENHANCED,
    "free-running": FREE_RUNNING,
    "hard": HARD,
    "nic": NIC,
    "m2": M2,
    "lstnet": LSTNET,
    "transformer": TRANSFORMER,
    "self-critical": SELF_CRITICAL,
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
    "hard-starter": replace(
        HARD,
        encoder="timm/resnet18.a1_in1k",
        decoder=HardAttentionConfig(**vars(replace(_SMALL, normalise=True))),
        reinforce=0.1,
        entropy=0.002,
        **_QUICK,
    ),
    "nic-starter": replace(
        NIC,
        encoder="timm/resnet50.a1_in1k",
        decoder=NicConfig(256, 512, 0.3, normalise=True, feature_dropout=0.2, tie_embedding=True, normalise_words=True),
        search=SearchOptions(),
        label_smoothing=0.1,
        **_QUICK,
    ),
    "m2-starter": replace(M2, decoder=M2Config(**_NARROW), **_ON_DINO),
    "m2-open-starter": replace(
        M2,
        name="m2-open",
        description="The Meshed-Memory Transformer, with an open vocabulary",
        published_encoder=siglip.BASE.name,
        decoder=OpenM2Config(**_NARROW, encoder_layers=2),
        **_ON_DINO | {"encoder": siglip.BASE.name, "stride": siglip.BASE.stride},
    ),
    "lstnet-starter": replace(LSTNET, decoder=LstNetConfig(**_NARROW, lsa_groups=8), **_ON_DINO),
    "transformer-starter": replace(TRANSFORMER, decoder=TransformerConfig(**_NARROW), **_ON_DINO),
    "self-critical-starter": replace(
        SELF_CRITICAL, batch_photos=16, epochs=3, learning_rate=5e-5, warmup_steps=30, decay=0.7, average=0.998
    ),
}


def make_recipe(name: str, changes: Mapping[str, Any], init: Checkpoint | None = None) -> Recipe:
    """A named recipe with some settings changed, such as {"epochs": 3, "decoder.hidden": "256"}.

    For training on from `init`, the encoder, the decoder's settings and the search are that checkpoint's.
    """
    if name not in RECIPES:
        raise OptionError(f"There is no recipe “{name}”. Choose from {', '.join(RECIPES)}.")
    settings, kind = dataclasses.asdict(RECIPES[name]), type(RECIPES[name].decoder)
    if RECIPES[name].name == SELF_CRITICAL.name and init is not None:
        own = init.config.recipe
        settings.update(
            name=init.config.name, description=init.config.description, search=dataclasses.asdict(init.config.search)
        )
        settings.update({key: own[key] for key in ("published_encoder", "bleu_reward") if key in own})
    if init is not None:
        kind = type(init.decoder.config)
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
        holder = pydantic.create_model("Settings", decoder=(kind, ...))
        settings["decoder"] = vars(holder(decoder=settings["decoder"]))["decoder"]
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
