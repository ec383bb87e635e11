"""`captioner-train tune` on the Hub's captioners."""

import dataclasses
import json
import re
import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import captioner
from captioner.checkpoint import adapter_files
from captioner.checkpoint.adapter_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS, FILES
from captioner.checkpoint.format import shipped_lexicon
from captioner.cli import command
from captioner.language.lexicon import RARE
from captioner.models import second_look
from captioner.models.naming.prompts import PromptNamer
from captioner.models.setup import Setup, read_sentence
from demo.examples import EXAMPLES
from demo.studio import load_models
from tests import made_up, tiny_captioners
from tests.training.test_tuning import tune
from training import eval_cli, train_cli
from training.data import Example
from training.losses.batches import caption_batch
from training.losses.told_names import _swapped, agreed_part, told_batch
from training.recipes.named import adapter_recipe

pytestmark = pytest.mark.usefixtures("short_summary")
PHOTO = made_up.shape_photo("red", "ring")


def listed(name):
    return PromptNamer(shipped_lexicon(), None, None, None).listed(name, None)


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")


@pytest.fixture(scope="module")
def catfish(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for at in range(24):
        made_up.shape_photo("red", "ring", at).save(folder / f"{at}.png")
        (folder / f"{at}.txt").write_text("<start> A red catfish, on a mat. <end>")
    return folder


@pytest.mark.parametrize("family", tiny_captioners.FAMILIES)
def test_the_training_pass_rates_each_caption_as_reading_it_does(tiny_captioner, family):
    model, texts = tiny_captioner(family)[1], [("a red bus",), ("two dogs on a mat.", "a cat")]
    photos = [model.encode(photo) for photo in (PHOTO, made_up.CAT)]
    batch = caption_batch([Example(0, None, captions) for captions in texts], model.vocabulary, 20)
    predictions = model.connector.condition(model.decoder, photos, captioner.Request())(
        model.connector.cells(photos), batch
    )
    chosen = predictions.logits.log_softmax(-1).gather(1, predictions.targets[:, None])[:, 0]
    expected = [
        model.score(photo, text).log_prob for photo, captions in zip(photos, texts, strict=True) for text in captions
    ]
    assert torch.zeros(3).index_add(0, predictions.captions, chosen).tolist() == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("family", tiny_captioners.FAMILIES)
def test_each_family_learns_and_loads_in_plain_transformers(tiny_captioner, family, catfish, tmp_path):
    folder, base = tiny_captioner(family)
    assert tune(catfish, tmp_path, folder, "--epochs", 2, "--set", "learning_rate=0.02") == 0
    tuned, sentence = captioner.load(tmp_path), "A red catfish, on a mat."
    assert tuned.score(PHOTO, sentence).log_prob > base.score(PHOTO, sentence).log_prob + 5
    assert tuned.encoder.config == base.encoder.config and tuned.about.name == f"tiny-{family}-tuned"
    torch.testing.assert_close(tuned.encode(PHOTO).cells, base.encode(PHOTO).cells)
    said = tuned.caption(PHOTO, 1, block_repeats=False)
    assert said.text == tiny_captioners.generated(folder, PHOTO, said.prompt, len(said.tokens), tmp_path)[1]


def test_it_learns_case_and_punctuation_resumes_and_goes_on_from_its_own_result(
    tiny_captioner, catfish, tmp_path, capsys
):
    folder, quick = tiny_captioner("idefics3")[0], ("--set", "learning_rate=0.03", "--set", "warmup_steps=2")
    quick += ("--set", "decay=0.9")
    for out, epochs in (("whole", 8), ("broken", 3), ("broken", 8)):
        assert tune(catfish, tmp_path / out, folder, "--epochs", epochs, *quick) == 0
    assert "after   A red catfish, on a mat." in capsys.readouterr().out
    both = (made_up.weights(tmp_path / out, ADAPTER_WEIGHTS) for out in ("whole", "broken"))
    torch.testing.assert_close(*both, rtol=0, atol=0)
    assert len(EventAccumulator(str(tmp_path / "whole/tensorboard")).Reload().Scalars("val/loss")) == 8
    assert tune(catfish, tmp_path / "more", tmp_path / "whole", "--epochs", 1) == 0
    first, further = (captioner.load(tmp_path / out).about for out in ("whole", "more"))
    assert further.history[0]["loss"] < first.history[0]["loss"] / 2 and "val" in further.scores


def test_adapters_are_pushed_and_open_from_the_hub(hub, tiny_captioner, catfish, tmp_path, capsys):
    hub.add("ada/base", tiny_captioner("blip")[0])
    assert tune(catfish, tmp_path / "mine", "ada/base", "--epochs", 1) == 0
    assert command.main(["push", str(tmp_path / "mine"), "ada/mine"]) == 0
    files = hub.repos["ada/mine"].files
    assert sorted(files) == sorted(FILES) and "base_model: ada/base" in files["README.md"].decode()
    here, there = (captioner.load(source).score(PHOTO, "a cat").log_prob for source in (tmp_path / "mine", "ada/mine"))
    assert here == there != tiny_captioner("blip")[1].score(PHOTO, "a cat").log_prob
    config = json.loads(files[ADAPTER_CONFIG])
    for changes, cause in (
        ({"base_model_name_or_path": str(tiny_captioner("blip")[0]), "revision": None}, "a folder of this computer"),
        ({"base_model_name_or_path": "ada/gone"}, "base model cannot be had"),
        ({"megatron_config": {"a": 1}}, "no plain LoRA"),
    ):
        files[ADAPTER_CONFIG] = json.dumps(config | changes).encode()
        with pytest.raises(captioner.ModelError, match=cause):
            captioner.load("ada/mine")


def test_a_users_smolvlm_does_not_take_the_shipped_ones_name(tiny_captioner, catfish, tmp_path):
    base = shutil.copytree(tiny_captioner("idefics3")[0], tmp_path / "smolvlm")
    assert tune(catfish, tmp_path / "out", base, "--epochs", 1) == 0
    assert captioner.load(tmp_path / "out").about.name == "smolvlm-custom"


def test_a_name_of_two_words_is_marked_where_it_begins(tiny_captioner):
    model = tiny_captioner("idefics3")[1]
    setup = Setup(model, model.encode(PHOTO), captioner.Request(), [listed("sea lion")])
    said = setup.caption(setup.follow(read_sentence("A lion and two Sea Lions.", model.vocabulary)[1]))
    assert [(name.position, name.word) for name in said.named] == [(4, "sea lions")]


def test_a_caption_with_one_of_the_models_marks_is_named(tiny_captioner, catfish, tmp_path, capsys):
    for text in shutil.copytree(catfish, tmp_path / "own").glob("*.txt"):
        text.write_text("An <image> of a cat")
    assert tune(tmp_path / "own", tmp_path / "out", tiny_captioner("idefics3")[0]) == 1
    assert ".png” cannot be learned. “<image>” is one of the model's own marks" in capsys.readouterr().err


def test_a_told_name_is_read_and_only_the_caption_is_predicted(tiny_captioner):
    model, texts = tiny_captioner("idefics3")[1], ("A banjo.", "It is red.")
    recipe, photos = adapter_recipe(model, {"name_share": 0.99, "name_swaps": 0}), [model.encode(PHOTO)]
    batch = told_batch(model, [Example(0, None, texts)], recipe)
    predictions = model.decoder(model.connector.cells(photos), batch)
    chosen = predictions.logits.log_softmax(-1).gather(1, predictions.targets[:, None])[:, 0]
    prompts = f"{model.about.prompt} [banjo]", None
    expected = [model.score(PHOTO, text, prompt=prompt).log_prob for text, prompt in zip(texts, prompts, strict=True)]
    assert torch.zeros(2).index_add(0, predictions.captions, chosen).tolist() == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize(
    ("caption", "swapped"),
    [("A dog sleeps.", "{Article} {one} sleeps."), ("Two big dogs.", "Two big {many}."), ("Dogs!", "{Many}!")],
)
def test_a_swapped_name_takes_the_subjects_place_with_its_number_and_article(tiny_captioner, caption, swapped):
    model = tiny_captioner("idefics3")[1]
    recipe = adapter_recipe(model, {"name_share": 0.999, "name_swaps": 0.999})
    torch.manual_seed(0)

    def told():
        batch = told_batch(model, [Example(0, None, (caption,))], recipe)
        [prompt], text = batch.prompts, model.vocabulary.text(batch.tokens[0].tolist())
        return listed(re.search(r"\[(.*)\]", prompt)[1].strip()).name, text.strip()

    for name, text in (told() for _ in range(10)):
        forms = {"Article": name.article.title(), "one": name.singular, "many": name.plural}
        assert text == swapped.format(**forms, Many=name.plural.capitalize())
        assert name.kind == "animal" and name.mentions < RARE


def test_a_swap_leaves_the_names_alone_that_only_contain_its_word():
    lexicon = shipped_lexicon()
    dog, other = lexicon.find("dog"), lexicon.names[lexicon.find("otter")]
    assert _swapped("A hot dog, a dog and two dogs.", dog, other) == "A hot dog, an otter and two otters."


@pytest.mark.parametrize(
    ("written", "others", "learned"),
    [
        ("A turtle is sitting on top of a desk.", ["A turtle on a table."], "A turtle."),
        ("A turtle on a desk.", ["Desks, and a turtle."], "A turtle on a desk."),
        ("a turtle on a desk near a lamp", ["a turtle"], "a turtle on a desk"),
        ("A turtle crawling on a desk.", ["A turtle."], "A turtle crawling on a desk."),
        ("A turtle on a desk.", [], "A turtle on a desk."),
    ],
)
def test_a_setting_that_no_other_caption_has_is_cut(written, others, learned):
    assert agreed_part(written, others) == learned


@pytest.mark.parametrize(("share", "learned"), [(0.999, "A banjo."), (0.001, "A banjo on a desk.")])
def test_only_a_caption_that_is_told_a_name_is_cut(tiny_captioner, share, learned):
    model, example = tiny_captioner("idefics3")[1], Example(0, None, ("A banjo on a desk.", "A banjo."))
    torch.manual_seed(0)
    batch = told_batch(model, [example], adapter_recipe(model, {"name_share": share, "name_swaps": 0}))
    assert model.vocabulary.text(batch.tokens[0].tolist()).strip() == learned


def test_the_recipe_ships_adapters_that_are_told_siglips_name_unless_naming_is_off(
    tiny_captioner, catfish, tmp_path, monkeypatch, capsys
):
    places = (
        "--data",
        catfish,
        "--init",
        tiny_captioner("idefics3")[0],
        "--out",
        tmp_path / "run",
        "--ship",
        tmp_path / "out",
    )
    assert train_cli.main(["smolvlm-tuned-starter", *map(str, places), "--set", "search.max_length=8"]) == 0
    model, photo = captioner.load(tmp_path / "out"), EXAMPLES["astronaut"].path
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == sorted(FILES)
    assert list(model.about.scores) == ["val", "test"]
    assert (model.about.search.beam_width, model.about.search.length_penalty) == (5, 0.7)
    assert {weight.dtype for weight in made_up.weights(tmp_path / "out", ADAPTER_WEIGHTS).values()} == {torch.float16}
    card = (tmp_path / "out/README.md").read_text(encoding="utf-8")
    for fact in ("library_name: peft", "PeftModel", "[banjo]", model.about.scores["test"].text("cider"), "tuning.json"):
        assert fact in card
    said = model.caption(features := model.encode(photo))
    assert said.prompt == f"{model.about.prompt} [astronaut]" == model.caption_many([photo])[0].prompt
    assert model.score(features, said).surprise == pytest.approx(said.surprise, abs=1e-2)
    assert model.score(features, said, prompt=model.about.prompt).prompt == said.prompt
    assert model.score(features, said.text).prompt == model.about.prompt
    assert "astronaut" not in model.caption(features, ban="astronaut").prompt
    monkeypatch.setattr(second_look._encoder(model.encoder.device), "encode", lambda *_: pytest.fail("SigLIP was run."))
    assert model.caption(dataclasses.replace(features)).prompt == said.prompt  # as each step of an attribution makes
    assert model.caption(photo, naming=False).prompt == model.about.prompt
    assert model.caption(photo, prompt="Who?").prompt == "Who?"
    monkeypatch.undo()
    assert tune(catfish, tmp_path / "further", tmp_path / "out", "--epochs", 1) == 0
    assert "gives the new model no names" in capsys.readouterr().out
    assert adapter_files.tuning_of(tmp_path / "further").recipe["decoder"]["rank"] == 16


def test_every_command_can_be_told_where_the_base_is(tiny_captioner, tiny_run, catfish, tmp_path, capsys):
    base, moved = str(tiny_captioner("llava")[0]), tmp_path / "moved"
    assert tune(catfish, moved, base, "--epochs", 1) == 0
    said, config = captioner.load(moved).caption(PHOTO).text, json.loads((moved / ADAPTER_CONFIG).read_text())
    (moved / ADAPTER_CONFIG).write_text(json.dumps(config | {"base_model_name_or_path": "/gone/base"}))

    assert load_models(str(tiny_run), str(moved), [], base)["enhanced"].caption(PHOTO).text == said
    scoring = ["--data", str(catfish), "--base", base, "--max-length", "8"]
    assert eval_cli.main([str(moved), "--against", base, *scoring]) == 0
    assert eval_cli.main([base, *scoring]) == 1 and "none of the models is" in capsys.readouterr().err
    assert tune(catfish, tmp_path / "further", moved, "--epochs", 1, "--base", base) == 0
    assert captioner.load(tmp_path / "further").caption(PHOTO).words
