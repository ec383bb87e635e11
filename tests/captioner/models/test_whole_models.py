"""A model from others' files is the one that they hold, or it is refused."""

import json
import os
import shutil

import peft
import pytest
import safetensors.torch
import torch
import transformers as tf

import captioner
from captioner import ModelError, OptionError
from captioner.checkpoint.adapter_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS, TORCH_WEIGHTS
from captioner.checkpoint.folders import find_folder
from captioner.checkpoint.transformers_files import PROCESSOR_FILES
from captioner.cli import command
from captioner.models.loading import load_base
from tests import tiny_captioners
from tests.made_up import CAT

CPU = torch.device("cpu")
SQUARE = captioner.load_photo(CAT).resize((48, 48))
TEMPLATE = "Question: <image>{{ messages[0].content[1].text }} Reply:"


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")


@pytest.fixture
def base(tiny_captioner, tmp_path):
    return shutil.copytree(tiny_captioner("llava")[0], tmp_path / "base")


@pytest.fixture
def adapter(base, tmp_path):
    return save_adapter(base, tmp_path / "adapter")


def save_adapter(base, folder, targets=r".*language_model.*(q|v)_proj", safe=True, **settings):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False, **settings)
    network = tf.AutoModelForImageTextToText.from_pretrained(base)
    peft.get_peft_model(network, config).save_pretrained(folder, safe_serialization=safe)
    return folder


def rating(model, **options):
    return captioner.load(model, **options).score(SQUARE, "a red cat").log_prob


def change_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def change_weights(file, change):
    weights = {key: weight.clone() for key, weight in safetensors.torch.load_file(file).items()}
    safetensors.torch.save_file(change(weights), file, {"format": "pt"})


@pytest.mark.parametrize("named", ["/no/such/folder", None])
def test_the_base_can_be_given(base, adapter, named, capsys):
    expected, arguments = rating(adapter), ["caption", str(CAT), "--model", str(adapter), "--max-length", "3"]
    change_json(adapter / ADAPTER_CONFIG, base_model_name_or_path=named)
    assert rating(adapter, base=base) == expected != rating(base)
    assert command.main([*arguments, "--base", str(base)]) == 0
    with pytest.raises(ModelError, match=r"adapter_config\.json names .*--base.*base="):
        captioner.load(adapter)


def test_a_base_is_a_whole_model_and_goes_with_adapters(base, adapter):
    for model in (base, "baseline", "baseline+enhanced"):
        with pytest.raises(OptionError, match="goes with LoRA adapters"):
            captioner.load(model, base=base)
    for wrong in (adapter, "baseline"):
        with pytest.raises(ModelError, match="no whole model for transformers"):
            captioner.load(adapter, base=wrong)


def test_adapters_in_torchs_format_open_and_nothing_in_them_is_run(base, adapter, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    older = save_adapter(base, tmp_path / "older", safe=False)
    assert not (older / ADAPTER_WEIGHTS).exists() and rating(older) == rating(adapter)
    torch.save({"weight": Trap()}, older / TORCH_WEIGHTS)
    with pytest.raises(ModelError, match="holds more than tensors"):
        captioner.load(older)
    assert not (tmp_path / "ran").exists()


def test_adapters_for_an_older_layout_of_the_layers_open(adapter):
    expected, names = rating(adapter), ("model.model.language_model.", "model.language_model.model.")
    change_weights(adapter / ADAPTER_WEIGHTS, lambda own: {key.replace(*names): own[key] for key in own})
    assert rating(adapter) == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda own: {f"module.{key}": own[key] for key in own}, r"fit no layer .* such as module\.base_model"),
        (lambda own: own | {"base_model.model.more.weight": torch.ones(1)}, r"fit no layer .*\.more\.weight"),
        (lambda own: {key: own[key] for key in own if ".1.self_attn.v" not in key}, r"lacks .*v_proj\.lora_A\.weight"),
        (lambda own: {key: own[key] for key in own if "lm_head" not in key}, r"lacks .*lm_head"),
        (lambda own: {key: own[key][:1] for key in own}, "size mismatch for"),
    ],
)
def test_each_weight_of_adapters_needs_a_place_and_each_place_a_weight(base, tmp_path, change, cause):
    adapter = save_adapter(base, tmp_path / "adapter", modules_to_save=["lm_head"] if "lm_head" in cause else None)
    assert rating(adapter) != rating(base)
    change_weights(adapter / ADAPTER_WEIGHTS, change)
    with pytest.raises(ModelError, match=cause):
        captioner.load(adapter)


def test_adapters_on_a_tied_output_layer_leave_the_embedding_alone(tiny_captioner, tmp_path):
    base = tiny_captioner("vit-gpt2")[0]
    adapter = save_adapter(base, tmp_path, ["lm_head"])
    said = captioner.load(adapter).caption(SQUARE, 1, block_repeats=False, max_length=5)
    assert list(said.tokens) == tiny_captioners.generated(base, SQUARE, None, len(said.tokens), adapter)[0]


@pytest.mark.parametrize("saved", ["processor", "chat_template.jinja", "chat_template.json", "tokenizer_config.json"])
def test_adapters_run_under_their_own_chat_template(base, adapter, saved):
    (base / "chat_template.jinja").write_text(TEMPLATE.replace("Question", "User"))
    if saved == "processor":
        tf.AutoProcessor.from_pretrained(base, chat_template=TEMPLATE).save_pretrained(adapter)
    elif saved == "tokenizer_config.json":
        change_json(shutil.copy(base / saved, adapter / saved), chat_template=TEMPLATE)
    else:
        (adapter / saved).write_text(TEMPLATE if "jinja" in saved else json.dumps({"chat_template": TEMPLATE}))
    assert captioner.load(adapter).decoder.family.chat.render("X") == "Question: <image>X Reply:"
    with pytest.raises(ModelError, match="has its own chat template"):
        load_base(find_folder(adapter), CPU)


def test_a_copy_of_the_bases_tokenizer_changes_nothing(base, adapter):
    change_json(base / "tokenizer_config.json", chat_template="For text alone")
    (base / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    expected = rating(adapter)
    tf.AutoTokenizer.from_pretrained(base).save_pretrained(adapter)
    assert (adapter / "chat_template.jinja").exists() and rating(adapter) == expected
    assert load_base(find_folder(adapter), CPU).score(SQUARE, "a red cat").log_prob == rating(base)


def test_adapters_own_tokenizer_and_image_processor_are_used(base, adapter):
    processor = tf.AutoProcessor.from_pretrained(base)
    processor.image_processor.image_mean = [0.1, 0.2, 0.3]
    processor.image_processor.save_pretrained(adapter)
    processor.tokenizer.add_tokens(["zebra"])
    processor.tokenizer.save_pretrained(adapter)
    family = captioner.load(adapter).decoder.family
    assert list(family.processor.image_processor.image_mean) == [0.1, 0.2, 0.3] and family.processor.patch_size == 8
    assert "zebra" in family.tokenizer.get_vocab()


def test_adapters_reach_the_hub_and_come_back_with_all_their_files(hub, base, tmp_path):
    hub.add("ada/base", base)
    adapter = save_adapter(base, tmp_path / "adapter", safe=False)
    change_json(adapter / ADAPTER_CONFIG, base_model_name_or_path="ada/base")
    plain = rating(adapter)
    (adapter / "chat_template.jinja").write_text(TEMPLATE)
    assert command.main(["push", str(adapter), "ada/mine"]) == 0
    assert rating("ada/mine") == rating("ada/mine", base=base) == rating(adapter) != plain


@pytest.mark.parametrize("family", tiny_captioners.FAMILIES)
def test_each_weight_of_a_whole_model_needs_a_place_and_each_place_a_weight(tiny_captioner, family, tmp_path):
    for change, cause in (
        (lambda own: own | {"more.weight": torch.ones(1)}, r"fit no layer .* such as more\.weight"),
        (lambda own: {key: own[key] for key in own if ".1." not in key}, "its weights lack"),
        (lambda own: {key: own[key][:1] if ".1." in key else own[key] for key in own}, r"config\.json calls for"),
    ):
        folder = shutil.copytree(tiny_captioner(family)[0], tmp_path, dirs_exist_ok=True)
        change_weights(folder / "model.safetensors", change)
        with pytest.raises(ModelError, match=cause):
            captioner.load(folder)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("blip", ["text_decoder.bert.embeddings.position_ids"]),
        ("git", ["git.embeddings.position_ids", "git.image_encoder.vision_model.embeddings.position_ids"]),
        ("llava", ["language_model.model.layers.0.self_attn.rotary_emb.inv_freq"]),
        ("vit-gpt2", [f"decoder.transformer.h.0.{own}" for own in ("attn.bias", "attn.masked_bias")]),
        ("vit-gpt2", [f"decoder.transformer.h.0.crossattention.{own}" for own in ("bias", "masked_bias")]),
    ],
)
def test_the_constants_in_older_files_do_no_harm(tiny_captioner, family, keys, tmp_path):
    folder = shutil.copytree(tiny_captioner(family)[0], tmp_path / "older")
    change_weights(folder / "model.safetensors", lambda own: own | {key: torch.ones(1) for key in keys})
    assert rating(folder) == pytest.approx(rating(tiny_captioner(family)[0]))


def test_a_trainers_folders_are_refused_with_the_way_on(base, tmp_path):
    tuned = shutil.copytree(base, tmp_path / "tuned", ignore=shutil.ignore_patterns(*PROCESSOR_FILES))
    with pytest.raises(ModelError, match=r"weights but no processor or tokenizer files.*save_pretrained"):
        captioner.load(tuned)
    tf.AutoProcessor.from_pretrained(base).save_pretrained(tuned)
    assert rating(tuned) == rating(base)
    for step in (9, 20):
        shutil.copytree(base, tmp_path / f"run/checkpoint-{step}")
    with pytest.raises(ModelError, match=r"the latest, “.*checkpoint-20”"):
        captioner.load(tmp_path / "run")
