"""Drawn shapes, networks with random weights, and settings small enough for them. The tests use them too."""

import dataclasses
import json
import random
from pathlib import Path

import safetensors.torch
import timm
import torch
from PIL import Image, ImageDraw
from torchvision.transforms.functional import normalize, to_tensor

from captioner.encoders import EncoderConfig
from training.recipes.named import RECIPES, flatten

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


def tiny_settings(recipe: str) -> dict[str, float]:
    known = flatten(dataclasses.asdict(RECIPES[recipe]))
    tiny = TINY_SETTINGS | {"decoder.width": 32, "decoder.inner": 32}
    return {name: value for name, value in tiny.items() if name in known}


def shape_photo(colour: str, shape: str, left: int = 20, top: int = 20, side: int = 90) -> Image.Image:
    image = Image.new("RGB", (224, 224), "white")
    box = (left, top, left + side, top + side)
    if shape == "square":
        ImageDraw.Draw(image).rectangle(box, fill=colour)
    else:
        ImageDraw.Draw(image).ellipse(box, outline=colour, width=6)
    return image


def shapes_data(folder: Path, **sizes: int) -> Path:
    """A data set in the COCO format: one coloured shape per photo, with captions of two lengths and a box."""
    draw = random.Random(0)
    (folder / "images").mkdir(parents=True)
    for split, size in sizes.items():
        images, captions, boxes = [], list[dict[str, object]](), []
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


def encoder_folder(folder: Path, architecture: str = "test_resnet", photos: int = 18) -> Path:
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


def siglip_folder(folder: Path) -> Path:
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
