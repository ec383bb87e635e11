import dataclasses
import json
import shutil

import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

from captioner import ModelError
from captioner.checkpoint.labels import encoder_title
from captioner.encoders import Encoder, EncoderConfig, build_backbone, describe_encoder, load_encoder
from tests import made_up
from tests.made_up import cells_of
from training.recipes.named import RECIPES

PHOTO = Image.open(made_up.CAT)


@pytest.mark.parametrize(
    ("recipe", "title", "shape"),
    [
        ("baseline", "VGG-19", (14, 14, 512)),
        ("enhanced", "ResNet-101", (7, 7, 2048)),
        ("baseline-starter", "ResNet-18", (14, 14, 512)),
        ("enhanced-starter", "ResNet-50", (7, 7, 2048)),
    ],
)
def test_each_recipes_encoder_builds_and_gives_the_stated_shape(recipe, title, shape):
    name, stride = RECIPES[recipe].encoder, RECIPES[recipe].stride
    encoder = Encoder(EncoderConfig(name, stride=stride), build_backbone(name.removeprefix("timm/"), stride))
    assert encoder_title(name) == title
    assert cells_of(encoder.encode([PHOTO])).shape == (1, *shape)


def test_vgg_features_are_the_relu_after_conv5_4(tmp_path):
    whole = timm.create_model("vgg19").eval()
    safetensors.torch.save_file(whole.state_dict(), tmp_path / "weights.safetensors")
    backbone, pixels = build_backbone("vgg19", 16, tmp_path / "weights.safetensors"), torch.randn(1, 3, 32, 32)
    (tmp_path / "weights.safetensors").unlink()
    torch.testing.assert_close(backbone(pixels)[-1], whole.features[:36](pixels))


@pytest.mark.parametrize(
    ("architecture", "stride", "shape"),
    [("swin_tiny_patch4_window7_224", 32, (7, 7, 768)), ("test_vit", 16, (10, 10, 64))],
)
def test_backbones_with_another_layout_or_a_fixed_size(tmp_path, architecture, stride, shape):
    safetensors.torch.save_file(timm.create_model(architecture).state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture}))
    assert load_encoder(describe_encoder(str(tmp_path), stride)).shape == shape


def test_features_are_those_of_the_plain_network(tiny_encoder):
    encoder = load_encoder(describe_encoder(str(tiny_encoder), 32))
    plain = timm.create_model("test_resnet", checkpoint_path=tiny_encoder / "model.safetensors").eval()
    expected = plain.forward_features(encoder.pixels([PHOTO])).permute(0, 2, 3, 1)
    torch.testing.assert_close(cells_of(encoder.encode([PHOTO])), expected, atol=1e-4, rtol=1e-4)


def test_the_photo_is_squashed_and_never_cropped(tiny_encoder):
    wide = Image.new("RGB", (2240, 100), "black")
    wide.paste("white", (0, 0, 100, 100))
    bright = load_encoder(describe_encoder(str(tiny_encoder), 32)).pixels([wide])[0, 0] > 0
    assert bright[:, :10].all() and not bright[:, 10:].any()


def test_models_with_the_same_encoder_share_it(tiny_encoder):
    config = describe_encoder(str(tiny_encoder), 32)
    encoder = load_encoder(config)
    assert load_encoder(config) is encoder
    assert load_encoder(dataclasses.replace(config, stride=16)) is not encoder


def test_missing_or_wrong_weights_are_an_error_and_never_random(tmp_path):
    folder = made_up.encoder_folder(tmp_path / "encoder")
    config = describe_encoder(str(folder), 32)
    safetensors.torch.save_file({"other": torch.zeros(1)}, folder / "model.safetensors")
    with pytest.raises(ModelError, match="have changed since"):
        load_encoder(config)
    with pytest.raises(ModelError, match="its weights lack"):
        load_encoder(describe_encoder(str(folder), 32))
    (folder / "model.safetensors").unlink()
    with pytest.raises(ModelError, match=r"needs a model\.safetensors"):
        load_encoder(config)


@pytest.mark.parametrize("name", ["resnet5000", "resnet50.no_such_tag"])
def test_an_unknown_encoder_is_named(name):
    with pytest.raises(ModelError, match=name):
        describe_encoder(name, 32)


@pytest.mark.parametrize(
    ("fixture", "name"), [("tiny_encoder", "layer9.0.conv1.weight"), ("tiny_siglip", "encoder.layers.9.mlp.fc1.bias")]
)
def test_a_weight_that_finds_no_place_is_refused(request, tmp_path, fixture, name):
    folder = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "encoder")
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    name = f"vision_model.{name}" if fixture == "tiny_siglip" else name
    safetensors.torch.save_file(weights | {name: torch.zeros(2)}, folder / "more.safetensors")
    (folder / "more.safetensors").replace(folder / "model.safetensors")
    with pytest.raises(ModelError, match="no place for the weight"):
        load_encoder(describe_encoder(str(folder), 32))
