"""From a name in the catalogue, and the user's changes, to a `Recipe`."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any

import pydantic

from captioner.checkpoint.format import Checkpoint
from captioner.decoders import ARCHITECTURES
from captioner.decoders.custom import CustomConfig
from captioner.models.model import Model
from captioner.request import SearchOptions
from captioner.support.errors import OptionError, describe_invalid
from training.recipes.catalogue import CATALOGUE
from training.recipes.settings import LoraSettings, Recipe


def _validated(settings: Mapping[str, Any], decoder_config: type) -> Recipe:
    try:
        holder = pydantic.create_model("Settings", decoder=(decoder_config, ...))
        decoder = vars(holder(decoder=settings["decoder"]))["decoder"]
        return pydantic.TypeAdapter(Recipe).validate_python({**settings, "decoder": decoder}, extra="forbid")
    except pydantic.ValidationError as error:
        raise OptionError(f"The recipe is wrong {describe_invalid(error)}") from error


RECIPES = {
    name: _validated(entry.settings, ARCHITECTURES[entry.architecture].config_type) for name, entry in CATALOGUE.items()
}


def make_recipe(name: str, changes: Mapping[str, Any], init: Checkpoint | None = None) -> Recipe:
    """A named recipe with some settings changed, such as {"epochs": 3, "decoder.hidden": "256"}.

    For training on from `init`, the encoder, the decoder's settings and the search are that checkpoint's.
    """
    if name not in RECIPES:
        raise OptionError(f"There is no recipe “{name}”. Choose from {', '.join(RECIPES)}.")
    settings, kind = dataclasses.asdict(RECIPES[name]), type(RECIPES[name].decoder)
    if RECIPES[name].self_critical != "off" and init is not None:
        earlier = init.config.recipe
        settings.update(
            name=init.config.name, description=init.config.description, search=dataclasses.asdict(init.config.search)
        )
        settings.update({key: earlier[key] for key in ("published_encoder", "bleu_reward") if key in earlier})
    if init is not None:
        kind = type(init.decoder.config)
        encoder = init.config.encoder
        settings.update(encoder=encoder.name, stride=encoder.stride, decoder=dataclasses.asdict(init.decoder.config))
        settings["search"].update(
            beam_width=init.config.search.beam_width, length_penalty=init.config.search.length_penalty
        )
    return _changed(settings, changes, kind)


def adapter_recipe(base: Model, changes: Mapping[str, Any]) -> Recipe:
    """For tuning one of the Hub's captioners."""
    about, tower = base.about, base.encoder.config
    recipe = Recipe(about.name, about.description, tower.name, tower.name, tower.stride, LoraSettings(), about.search)
    return _changed(dataclasses.asdict(recipe), {"name_share": 0.0, **changes}, LoraSettings)


def custom_recipe(name: str, changes: Mapping[str, Any]) -> Recipe:
    """For a user's own decoder, given its class's name. It is sized for a few minutes on a CPU."""
    encoder = RECIPES["baseline-starter"].encoder
    recipe = Recipe(
        name=name,
        description=f"{name}, a decoder of your own",
        encoder=encoder,
        published_encoder=changes.get("encoder", encoder),  # It stands in for no other.
        stride=32,
        decoder=CustomConfig(name),
        search=SearchOptions(beam_width=3, length_penalty=0.3),
        typical_captions=3,  # of COCO's five, which saves two fifths of the time
        min_word_count=3,
        batch_photos=16,
        doubly_stochastic=0.0,  # In so short a run, the term keeps attention nearly flat.
        learning_rate=3e-3,
        weight_decay=0.05,
        warmup_steps=20,
        anneal=True,
        clip=5.0,
        select="last",  # Val then chooses nothing, so it is fair for comparing two runs.
    )
    return _changed(dataclasses.asdict(recipe), changes, CustomConfig)


def _changed(settings: dict[str, Any], changes: Mapping[str, Any], kind: type) -> Recipe:
    known = flatten(settings)
    for key, value in changes.items():
        if key not in known:
            near = difflib.get_close_matches(key, known) or known
            raise OptionError(f"There is no setting “{key}”. Try {', '.join(near)}.")
        group, _, field = key.rpartition(".")
        (settings[group] if group else settings)[field] = value
    return _validated(settings, kind)


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{name}": inner for name, inner in flatten(value).items()})
        else:
            flat[key] = value
    return flat
