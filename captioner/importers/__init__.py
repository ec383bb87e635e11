"""Other projects' Show, Attend and Tell checkpoints, converted to ours. docs/other-models.md says which."""

import dataclasses
from pathlib import Path

from captioner.checkpoint.card import write_card
from captioner.checkpoint.format import Checkpoint, ModelConfig, TrainingData, save_checkpoint
from captioner.encoders import load_encoder
from captioner.importers.encoders import choose_encoder
from captioner.importers.layouts import convert_decoder, recognise
from captioner.importers.torch_file import read_tensors
from captioner.importers.word_maps import read_word_map
from captioner.language.vocabulary import Vocabulary
from captioner.models.building import from_checkpoint
from captioner.models.model import Model
from captioner.request import SearchOptions
from captioner.support.errors import ModelError
from captioner.support.files import check_unused

__all__ = ["import_checkpoint"]
_MAX_LENGTH = 51  # of all three projects' searches


def import_checkpoint(
    file: str | Path, words: str | Path, out: str | Path, *, encoder: str | None = None, data_name: str | None = None
) -> Model:
    """Write the checkpoint folder `out`, and return its model. `words` is the word map, or Karpathy's data set JSON.

    `encoder` takes the place of the one that the file holds or that its layout implies.
    """
    file, words, out = (Path(path).expanduser() for path in (file, words, out))
    check_unused(out)
    try:
        tensors = read_tensors(file)
        layout, decoder_tensors = recognise(tensors)
        rows, vocabulary = read_word_map(words, layout, len(decoder_tensors["embedding.weight"]))
        decoder = convert_decoder(layout, decoder_tensors, rows)
        encoder_config, carried = choose_encoder(layout, tensors, decoder.key.in_features, encoder)
        config = ModelConfig(
            name=out.resolve().name,
            description=f"Show, Attend and Tell, imported from a checkpoint of {layout.project}",
            encoder=encoder_config,
            feature_size=decoder.key.in_features,
            search=SearchOptions(layout.beam_width, block_repeats=False, max_length=_MAX_LENGTH),
            data=TrainingData(data_name or "data that its file does not name", photos=0, captions=0),
            recipe={"imported_from": layout.name, "decoder": dataclasses.asdict(decoder.config)},
        )
        checkpoint = Checkpoint(config, decoder, Vocabulary(vocabulary), tuned_encoder=carried)
        model = from_checkpoint(checkpoint, load_encoder(encoder_config, tuned=carried))
    except ModelError as error:
        raise ModelError(f"“{file}” cannot be imported. {error}") from error
    save_checkpoint(checkpoint, out)
    write_card(checkpoint, out)
    return model
