"""The checkpoint that a run begins with: random weights, or those of an existing model."""

import copy
import dataclasses
import hashlib
import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from captioner.checkpoint.folders import find_folder
from captioner.checkpoint.format import Checkpoint, ModelConfig, TrainingData, load_lexicon
from captioner.checkpoint.labels import data_label
from captioner.checkpoint.seen import SeenCaptions
from captioner.decoders import Decoder, build_decoder, decoder_type
from captioner.decoders.custom import CustomDecoder
from captioner.encoders import Encoder, describe_encoder, load_encoder, nearest_stride, tuned_digest
from captioner.language.lexicon import Lexicon
from captioner.language.vocabulary import Tokenizer, Vocabulary
from captioner.support.errors import OptionError
from training.data import DataError
from training.loop.run_folder import best_epoch
from training.recipes.settings import Recipe

log = logging.getLogger(__name__)
_FEW_WORDS = 1000


def starting_encoder(recipe: Recipe, init: Checkpoint | None, device: torch.device) -> Encoder:
    if init is None:
        if recipe.self_critical != "off":
            raise OptionError("Self-critical training improves a trained model. Name one with --init.")
        config = describe_encoder(recipe.encoder, recipe.stride)
        if recipe.stride in (16, 32) and (nearest := nearest_stride(config)) != recipe.stride:
            log.info("%s has no stride of %d, so %d is used.", config.name, recipe.stride, nearest)
            config = dataclasses.replace(config, stride=nearest)
        return load_encoder(config, device)
    config = init.config.encoder
    if recipe.stride != config.stride or (
        recipe.encoder != config.name and describe_encoder(recipe.encoder, config.stride).name != config.name
    ):
        raise OptionError(
            f"The model to start from reads {config.name} at stride {config.stride}, not {recipe.encoder} at stride "
            f"{recipe.stride}. Move it there first, with `captioner-train adapt`."
        )
    return load_encoder(config, device, init.tuned_encoder)


def starting_checkpoint(
    recipe: Recipe,
    encoder: Encoder,
    data: TrainingData,
    captions: Sequence[str],
    init: Checkpoint | None,
    tokenizer: Tokenizer,
    module: type[nn.Module] | None = None,
) -> Checkpoint:
    vocabulary, seen = Vocabulary.build(captions, recipe.min_word_count, tokenizer), SeenCaptions.of(captions)
    needs_grid = recipe.finetune_blocks or (module is None and decoder_type(recipe.decoder).needs_grid)
    if encoder.gives_regions and needs_grid:
        raise OptionError(f"{encoder.config.name} gives regions. This recipe would need an encoder with a grid.")
    if encoder.blank.pooled is not None and recipe.finetune_blocks:
        raise OptionError("SigLIP cannot be fine-tuned here: its vectors would no longer match those of its texts.")
    if not vocabulary.words and init is None:
        raise DataError(f"No word occurs {recipe.min_word_count} times. Add captions, or use --set min_word_count=1.")
    if init is None and 2 * len(vocabulary.words) < len(Vocabulary.build(captions, 1).words) < _FEW_WORDS:
        log.warning(
            "Most words occur under %d times and are left out. Try --set min_word_count=1.", recipe.min_word_count
        )
    config = ModelConfig(
        name=recipe.name,
        description=recipe.description,
        encoder=encoder.config,
        feature_size=encoder.feature_size if init is None else init.config.feature_size,
        search=recipe.search,
        data=data,
        recipe=dataclasses.asdict(recipe),
        stands_in_for=None if encoder.config.name == recipe.published_encoder else recipe.published_encoder,
    )
    torch.manual_seed(recipe.seed)
    if module is not None:
        return Checkpoint(config, CustomDecoder(module, config.feature_size, len(vocabulary)), vocabulary, seen=seen)
    if init is None:
        decoder = build_decoder(recipe.decoder, config.feature_size, len(vocabulary))
        lexicon = _named_lexicon(recipe, encoder, captions) if decoder.places_names else None
        return Checkpoint(config, decoder, vocabulary, seen=seen, lexicon=lexicon)

    new_words = [word for word in vocabulary.words if word not in init.vocabulary and recipe.self_critical == "off"]
    log.info(
        "Starting from %s, and adding %d words to its %d.", init.config.name, len(new_words), len(init.vocabulary.words)
    )
    vocabulary = Vocabulary([*init.vocabulary.words, *new_words], tokenizer)
    left_out = [word for word in Vocabulary.build(captions, 1).words if word not in vocabulary]
    is_new = init.seen is None or not np.isin(seen.hashes, init.seen.hashes).all()
    if left_out and is_new and recipe.self_critical == "off":
        log.warning(
            "Leaving out %d new words that occur under %d times, such as %s. To keep them: --set min_word_count=1",
            *(len(left_out), recipe.min_word_count, ", ".join(left_out[:5])),
        )
    terms, earlier = data.terms, init.config.data
    if earlier.terms not in terms:
        terms = f"{terms} For {earlier.name}: {earlier.terms}".strip()
    if init.config.name not in (recipe.name, recipe.name.removesuffix("-tuned")):
        config = dataclasses.replace(
            config, description=f"{init.config.name}, trained further with the {recipe.name} recipe"
        )
    config = dataclasses.replace(
        config, data=dataclasses.replace(data, terms=terms), started_from=f"{init.config.name} ({data_label(init)})"
    )
    history: list[dict[str, float]] = []
    if recipe.self_critical != "off" and init.seen is not None and np.array_equal(seen.hashes, init.seen.hashes):
        # The second stage of one training, so the record of the first goes on.
        record, history = config.recipe | {"first_stage": init.config.recipe}, _up_to_kept_epoch(init)
        config = dataclasses.replace(config, recipe=record, started_from=init.config.started_from)
    return Checkpoint(
        config,
        _inherit(recipe, init, len(vocabulary)),
        vocabulary,
        history=history,
        adapter=copy.deepcopy(init.adapter),
        tuned_encoder=init.tuned_encoder,
        seen=None if init.seen is None else init.seen | seen,
        lexicon=init.lexicon and init.lexicon.counting(captions),
    )


def init_digest(init: Checkpoint | None) -> str | None:
    """Tells one starting model from another, wherever its folder lies."""
    if init is None:
        return None
    modules = filter(None, [init.decoder, init.adapter])
    parts = [init.config.encoder.tuned, *(tuned_digest(module.state_dict()) for module in modules)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _named_lexicon(recipe: Recipe, encoder: Encoder, captions: Sequence[str]) -> Lexicon:
    lexicon = load_lexicon(find_folder(recipe.lexicon).path)
    if lexicon.encoder != encoder.config.name:
        raise OptionError(
            f"The lexicon “{recipe.lexicon}” has the vectors of {lexicon.encoder}, and the encoder is "
            f"{encoder.config.name}. For another SigLIP, build one with `captioner-train lexicon`."
        )
    unseen = [dataclasses.replace(name, mentions=0) for name in lexicon.names]
    return dataclasses.replace(lexicon, names=unseen).counting(captions)


def _up_to_kept_epoch(init: Checkpoint) -> list[dict[str, float]]:
    """Its own stage's best epoch is the one that a checkpoint holds. An earlier stage's come before them all."""
    tuned = init.config.recipe.get("self_critical", "off") != "off"
    stage = [epoch for epoch in init.history if ("self_critical" in epoch) == tuned]
    return init.history[: len(init.history) - len(stage) + best_epoch(stage, str(init.config.recipe.get("select")))]


def _inherit(recipe: Recipe, init: Checkpoint, vocabulary_size: int) -> Decoder:
    """The old weights in a decoder of the recipe's settings, with fresh rows for the new words."""
    decoder = build_decoder(recipe.decoder, init.config.feature_size, vocabulary_size)
    with torch.device("meta"):
        expected = build_decoder(recipe.decoder, init.config.feature_size, len(init.vocabulary)).state_dict()
    old = init.decoder.state_dict()
    if {name: tensor.shape for name, tensor in old.items()} != {
        name: tensor.shape for name, tensor in expected.items()
    }:
        before, after = dataclasses.asdict(init.decoder.config), dataclasses.asdict(recipe.decoder)
        changed = ", ".join(f"decoder.{key}={value}" for key, value in after.items() if before.get(key) != value)
        raise OptionError(f"The weights of the model to start from do not fit {changed}. Leave its sizes as they are.")
    for name, tensor in decoder.state_dict().items():
        tensor[tuple(map(slice, old[name].shape))] = old[name]
    return decoder
