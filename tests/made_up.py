"""Data, encoders and decoders that the tests make for themselves."""

import dataclasses
import io
import json
import random
import types
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image, ImageDraw
from torchvision.transforms.functional import normalize, to_tensor

from captioner.decoders.soft_attention import SoftAttentionConfig, SoftAttentionDecoder
from captioner.encoders import EncoderConfig
from demo.examples import EXAMPLES
from training import train_cli
from training.data import Example, open_data
from training.evaluation.scoring import Tally
from training.loop import trainer
from training.recipes.named import RECIPES, flatten

ROOT = Path(__file__).parents[1]
TRAP = "<img src=x onerror=alert(1)>"
CAT = EXAMPLES["cat"].path
FEW = ("--limit", "24")
COLOURS = ("red", "green", "blue")
SHAPES = ("square", "ring")
TINY_SETTINGS = {
    "decoder.embedding": 32,
    "decoder.hidden": 32,
    "decoder.attention": 16,
    "decoder.projection": 32,
    "decoder.dropout": 0.0,
    "decoder.attention_noise": 0.0,
    "decoder.feature_dropout": 0.02,
    "learning_rate": 0.01,
    "warmup_steps": 5,
    "decay": 0.95,
    "average": 0.8,
    "batch_photos": 12,
    "min_word_count": 1,
}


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


def shape_photo(colour, shape, left=20, top=20, side=90):
    image = Image.new("RGB", (224, 224), "white")
    box = (left, top, left + side, top + side)
    if shape == "square":
        ImageDraw.Draw(image).rectangle(box, fill=colour)
    else:
        ImageDraw.Draw(image).ellipse(box, outline=colour, width=6)
    return image


def shapes_data(folder, **sizes):
    """A data set in the COCO format: one coloured shape per photo, with captions of two lengths and a box."""
    draw = random.Random(0)
    (folder / "images").mkdir(parents=True)
    for split, size in sizes.items():
        images, captions, boxes = [], [], []
        for number in range(size):
            colour, shape = COLOURS[number % 3], SHAPES[number // 3 % 2]
            left, top, side = draw.randrange(120), draw.randrange(120), draw.randrange(70, 100)
            name = f"{split}-{number}.png"
            shape_photo(colour, shape, left, top, side).save(folder / "images" / name)
            images.append({"id": number, "file_name": name, "width": 224, "height": 224})
            for text in (f"A {colour} {shape} on white.", f"a {colour} {shape} on white paper"):
                captions.append({"id": len(captions), "image_id": number, "caption": text})
            box = [left, top, side, side]
            boxes.append({"id": number, "image_id": number, "category_id": SHAPES.index(shape), "bbox": box})
        categories = [{"id": index, "name": name} for index, name in enumerate(SHAPES)]
        for kind, notes in (("captions", captions), ("instances", boxes)):
            content = {"images": images, "annotations": notes, "categories": categories}
            (folder / f"{kind}_{split}.json").write_text(json.dumps(content))
    return folder


def read_split(folder, split, limit=None):
    return open_data(folder).split(split, limit, whole_file=True)


def corpus_scores(captions, references):
    return Tally.of(captions, [Example(at, Path(), tuple(own)) for at, own in enumerate(references)]).scores()


def encoder_folder(folder, architecture="test_resnet", photos=18):
    """A timm network with random weights, laid out as on the Hub."""
    torch.manual_seed(0)
    network = timm.create_model(architecture)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # timm starts some at zero, which would hide whole branches
            module.weight.data.uniform_(0.5, 1.5)
            module.momentum = 1
    images = [shape_photo(colour, shape, at, at) for colour in COLOURS for shape in SHAPES for at in (10, 70, 120)]
    pixels = torch.stack([normalize(to_tensor(image), EncoderConfig.mean, EncoderConfig.std) for image in images])
    if photos:
        with torch.no_grad():  # This sets the batch norms' statistics, without which all features are alike.
            network.train()(pixels[:photos])
    folder.mkdir(exist_ok=True)
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": architecture}))
    return folder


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


def siglip_folder(folder):
    """Both towers, tiny and with random weights, and a tokenizer that reads letter by letter."""
    import tokenizers
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 40, "bos_token_id": 0, "eos_token_id": 1}
    network = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=sizes))
    network.logit_scale.data.fill_(3)
    network.save_pretrained(folder)
    letters = {letter: at for at, letter in enumerate("?_ abcdefghijklmnopqrstuvwxyz")}
    tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="?")).save(str(folder / "tokenizer.json"))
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
    known = flatten(dataclasses.asdict(RECIPES[recipe]))
    tiny = TINY_SETTINGS | {"decoder.width": 32, "decoder.inner": 32}
    settings = [part for name, value in tiny.items() if name in known for part in ("--set", f"{name}={value}")]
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
