"""Data, encoders and decoders that the tests make for themselves."""

import io
import json
import types
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image

from captioner.decoders.soft_attention import SoftAttentionConfig, SoftAttentionDecoder
from demo.examples import EXAMPLES
from training import train_cli
from training.data import Example, open_data
from training.device_check.drawn import (  # noqa: F401
    COLOURS,
    SHAPES,
    TINY_SETTINGS,
    encoder_folder,
    shape_photo,
    shapes_data,
    siglip_folder,
    tiny_settings,
)
from training.evaluation.scoring import Tally
from training.loop import trainer

ROOT = Path(__file__).parents[1]
TRAP = "<img src=x onerror=alert(1)>"
CAT = EXAMPLES["cat"].path
FEW = ("--limit", "24")


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def stored_sideways(image, orientation):
    """The pixels that a camera would store under this EXIF orientation, and the tag."""
    pixels = np.asarray(image)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    exif = Image.Exif()
    exif[0x0112] = orientation
    return Image.fromarray(pixels.swapaxes(0, 1) if orientation > 4 else pixels), exif


def read_split(folder, split, limit=None):
    return open_data(folder).split(split, limit, whole_file=True)


def corpus_scores(captions, references):
    return Tally.of(captions, [Example(at, Path(), tuple(own)) for at, own in enumerate(references)]).scores()


def decoder(words=5, feature_size=6, seed=0, **changes):
    """A random decoder, with weights large enough that its choices depend on the photo and the past."""
    torch.manual_seed(seed)
    config = SoftAttentionConfig(**{"embedding": 8, "hidden": 8, "attention": 4} | changes)
    return randomised(SoftAttentionDecoder(config, feature_size, words + 4))


def randomised(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.normal_(0, 0.7)
        for buffer in module.buffers():
            if buffer.is_floating_point():
                buffer.uniform_(0.5, 2)
    return module.eval()


def transformers_folder(folder, kind):
    """A tiny DINOv2 or DETR with random weights, laid out as on the Hub."""
    import transformers

    torch.manual_seed(0)
    if kind == "dinov2":
        config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, mlp_ratio=2)
        network = transformers.Dinov2Model(config)
    else:
        sizes = dict.fromkeys(
            ("encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"), 1
        )
        backbone = transformers.ResNetConfig(
            embedding_size=4, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
        )
        config = transformers.DetrConfig(
            backbone_config=backbone,
            d_model=16,
            encoder_ffn_dim=16,
            decoder_ffn_dim=16,
            num_queries=40,
            init_std=0.5,
            **sizes,
        )
        network = transformers.DetrForObjectDetection(config)
    network.save_pretrained(folder)
    return folder


def wordnet_folder(folder, nouns):
    """WordNet's files for these nouns, each with the lexicographer files of its senses."""
    senses = [(noun.replace(" ", "_"), file) for noun, files in nouns.items() for file in files]
    offsets = {noun: [f"{at:08}" for at, sense in enumerate(senses) if sense[0] == noun] for noun, _ in senses}
    files = {
        "data.noun": [f"{at:08} {file:02} n 01 {noun} 0 000 | a gloss" for at, (noun, file) in enumerate(senses)],
        "index.noun": [f"{noun} n {len(own)} 0 {len(own)} 0 {' '.join(own)}" for noun, own in offsets.items()],
        "index.adj": ["grey a 1 0 1 0 00000000"],
        "cntlist.rev": ["stand%2:35:00:: 1 169"],
    }
    folder.mkdir()
    for name in ("index.verb", "index.adv", *files):
        (folder / name).write_text("".join(f"{line}\n" for line in ["  1 The licence", *files.get(name, [])]))
    return folder


def train_arguments(data, out, encoder, *more, recipe="enhanced-starter"):
    settings = [part for name, value in tiny_settings(recipe).items() for part in ("--set", f"{name}={value}")]
    return [recipe, "--data", str(data), "--out", str(out), "--encoder", str(encoder), *settings, *map(str, more)]


def train(*arguments, **options):
    return train_cli.main(train_arguments(*arguments, **options))


def script_scores(monkeypatch, ciders):
    """Make the epochs' CIDEr these, or raise those that are errors. Return a list that gets each epoch's weights."""
    ciders, seen, original = iter(ciders), [], trainer.caption_examples

    def caption_examples(model, *rest):
        seen.append({name: tensor.clone() for name, tensor in model.decoder.state_dict().items()})
        return original(model, *rest)

    def tally(*arguments):
        if isinstance(cider := next(ciders), BaseException):
            raise cider
        return types.SimpleNamespace(scores=lambda: {"bleu_4": 0, "cider": cider})

    monkeypatch.setattr(trainer, "caption_examples", caption_examples)
    monkeypatch.setattr(trainer, "Tally", types.SimpleNamespace(of=tally))
    return seen


def weights(folder, file="model.safetensors"):
    return safetensors.torch.load((folder / file).read_bytes())


def history(folder):
    return json.loads((folder / "history.json").read_text())


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def shapes_named_right(model, shapes):
    """Of the 36 test photos."""
    results = model.caption_many(shapes / f"images/test-{number}.png" for number in range(36))
    return sum(result.words[:3] == ["a", COLOURS[at % 3], SHAPES[at // 3 % 2]] for at, result in enumerate(results))


def cells_of(photos):
    """[photos, rows, columns, D], from their `Features`."""
    return torch.stack([features.cells for features in photos])
