"""An open vocabulary, on a tiny model whose SigLIP is random. A photo's vector is set to that of the name to find."""

import dataclasses
import json

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import captioner
from captioner import OptionError, explain
from captioner.checkpoint.format import save_checkpoint
from captioner.cli import command as cli
from captioner.decoders.base import Hints
from captioner.encoders import load_encoder, siglip
from captioner.models.building import from_checkpoint
from captioner.models.naming.slots import SlotNamer
from captioner.search import constraints
from captioner.search.beam import follow_tokens
from tests import made_up
from training import train_cli
from training.data import Example
from training.losses.cross_entropy import word_loss
from training.losses.slots import Slots
from training.recipes.named import RECIPES

RING = made_up.shape_photo("red", "ring")


@pytest.fixture(scope="module")
def model(open_run):
    """Random text vectors are all alike, so the lexicon gets ones that tell its names apart."""
    trained = captioner.load(open_run)
    lexicon = trained.checkpoint.lexicon
    names = [dataclasses.replace(name, prior=0) for name in lexicon.names]
    lexicon = dataclasses.replace(lexicon, names=names, vectors=torch.eye(len(names), 32))
    return from_checkpoint(dataclasses.replace(trained.checkpoint, lexicon=lexicon), trained.encoder)


def photo_of(model, *texts):
    """Features that fit the first name best, and each later one a little less."""
    lexicon = model.checkpoint.lexicon
    pooled = sum(0.9**rank * lexicon.vectors[lexicon.find(text)] for rank, text in enumerate(texts))
    return dataclasses.replace(model.encode(RING), pooled=pooled)


def test_a_rare_name_that_fits_is_said_as_one_word_and_marked(model):
    caption = model.caption(photo_of(model, "grey fox", "otter"))
    [named] = caption.named
    assert caption.words[named.position] == named.word and named.word in ("grey fox", "grey foxes")
    assert (named.kind, named.runners_up[0][0]) == ("animal", "otter") and named.fit > named.runners_up[0][1]
    assert len(caption.attention) == len(caption.words)
    assert json.loads(caption.export("json"))["named"][0]["word"] == named.word


def test_nothing_is_named_where_a_learned_name_fits_as_well_or_naming_is_off(model):
    assert model.caption(photo_of(model, "otter", "ring")).named == ()
    plain = model.caption(photo_of(model, "otter"), naming=False)
    assert plain.named == () and all(word in model.vocabulary for word in plain.words)
    with pytest.raises(OptionError, match=r"does not know the word “otter”.* With naming off"):
        model.caption(RING, require="otter", naming=False)


def test_a_sentence_is_read_with_no_name_if_naming_is_off(model):
    features = photo_of(model, "otter")
    for sentence in ("an otter", model.caption(features, require="otter")):
        assert model.score(features, sentence).given_names == ("otter",)
        plain = model.score(features, sentence, naming=False)
        assert plain.given_names == plain.named == () and "otter" in plain.unknown_words
    assert explain.look_inside(model, features, "an otter", naming=False).caption.given_names == ()


def test_an_everyday_name_beats_a_learned_one_that_fits_a_little_better(model):
    lexicon = model.checkpoint.lexicon
    names = [dataclasses.replace(name, prior=3 * (name.text == "otter")) for name in lexicon.names]
    namer = SlotNamer(dataclasses.replace(lexicon, names=names), model.vocabulary, None)
    assert namer.best(photo_of(model, "grey fox", "otter").pooled).name.text == "otter"


@pytest.mark.parametrize(("kind", "chosen"), [("thing", "otter"), ("animal", "sheep")])
def test_a_place_is_not_named_where_it_is_only_an_animals_setting(model, kind, chosen):
    lexicon, kinds = model.checkpoint.lexicon, {"otter": "place", "ring": kind}
    names = [dataclasses.replace(name, kind=kinds.get(name.text, name.kind)) for name in lexicon.names]
    namer = SlotNamer(dataclasses.replace(lexicon, names=names, scale=100), model.vocabulary, None)
    assert namer.best(photo_of(model, "otter", "sheep", "ring").pooled).name.text == chosen


def test_a_name_never_follows_the_wrong_article(model):
    drawn = model.sample(photo_of(model, "otter"), 100, temperature=5, seed=0, prefix="a")
    assert any(caption.named for caption in drawn)
    assert not [caption.text for caption in drawn if " a otter" in f" {caption.text}"]


def test_the_text_tower_runs_only_for_a_noun_that_the_lexicon_lacks(model, monkeypatch):
    asked, vector = [], model.checkpoint.lexicon.vectors[0]
    monkeypatch.setattr(siglip.TextTower, "vectors", lambda self, texts: asked.extend(texts) or vector[None])
    assert "otters" in model.caption(photo_of(model, "sheep"), require="Otters").words and not asked
    caption = model.caption(photo_of(model, "sheep"), require=["quokka", "grey fox", "red"])
    assert {"quokka", "grey fox", "red"} <= set(caption.words) and "sheep" not in caption.words
    assert {one.word for one in caption.named} == {"quokka", "grey fox"} and asked == ["a photo of a quokka"]


@pytest.mark.parametrize(
    ("steering", "said"),
    [
        ({"require": "otter"}, ["otter"]),
        ({"require": "otters"}, ["otters"]),
        ({"prefix": "otter"}, ["otter"]),
        ({"require": ["otter", "otters"]}, ["otter", "otters"]),
        ({"prefix": "otter", "require": "red otter"}, ["otter", "otter"]),
    ],
)
def test_a_name_comes_as_often_as_it_is_asked_for_and_in_that_form(model, monkeypatch, steering, said):
    def eager_for_names(log_probs, *more, original=constraints.allowed_scores):
        return original(log_probs.index_fill(-1, torch.tensor([-2, -1]), 0), *more)

    monkeypatch.setattr(constraints, "allowed_scores", eager_for_names)
    assert sorted(one.word for one in model.caption(photo_of(model, "ring"), **steering).named) == said


def test_a_ban_gives_way_to_the_next_name_and_a_typo_is_still_refused(model):
    features = photo_of(model, "grey fox", "otter")
    assert model.caption(features, ban="fox").given_names == ("otter",)
    for options, message in (({"ban": "fxo"}, "“fxo”"), ({"ban": "otter", "require": "otter"}, "both asked for")):
        with pytest.raises(OptionError, match=message):
            model.caption(features, **options)


def test_a_prefix_can_hold_a_name(model):
    assert model.caption(photo_of(model, "otter"), prefix="a grey fox").words[:2] == ["a", "grey fox"]


def test_every_view_agrees_on_a_named_caption(model):
    features = photo_of(model, "grey fox")
    caption = model.caption(features)
    [named] = caption.named
    plain = photo_of(model, "ring")
    assert [one.text for one in model.caption_many([plain, features])] == [model.caption(plain).text, caption.text]
    assert explain.search_tree(model, features).n_best[0].caption.to_dict() == caption.to_dict()
    for sentence in (caption, caption.text):
        assert model.score(features, sentence).log_prob == pytest.approx(caption.log_prob, abs=1e-4)
    rivals = dict(explain.look_inside(model, features).rivals[named.position])
    assert rivals[named.word] == pytest.approx(caption.probabilities[named.position], abs=1e-4)
    gradients = explain.integrated_gradients(model, features, caption, steps=48)
    assert gradients.words == explain.occlusion(model, RING, caption).words == caption.words
    assert gradients.unexplained < 0.1


def test_a_name_that_is_not_the_photos_is_scored_as_unknown(model):
    features = photo_of(model, "grey fox")
    assert model.score(features, "a otter").log_prob == pytest.approx(model.score(features, "a zebra").log_prob)


def test_a_model_without_a_lexicon_reads_a_named_caption_word_by_word(model, tiny_model):
    caption = model.caption(photo_of(model, "grey fox"))
    assert tiny_model.score(RING, caption).words == caption.text.split()


def test_an_album_finds_the_photo_by_its_name(model):
    album = captioner.Album(model)
    for text in ("ring", "grey fox", "otter"):
        album.add(photo_of(model, text), text)
    assert album.rows[album.search(album.rows[1].caption)[0].index].image == "grey fox"


def test_what_is_hidden_reaches_neither_the_decoder_nor_the_naming(model):
    features, changed = photo_of(model, "otter"), photo_of(model, "sheep")
    changed.cells[:, :3] *= -3
    first, second = (model.caption(one, hide=np.array([[1, 0]])) for one in (features, changed))
    assert (first.text, first.log_prob) == (second.text, pytest.approx(second.log_prob, abs=1e-4))


def test_in_an_ensemble_it_keeps_to_the_shared_vocabulary(open_run, tiny_run):
    twice, once = (
        captioner.load([open_run, open_run]).caption(RING),
        captioner.load(open_run).caption(RING, naming=False),
    )
    assert (twice.text, twice.log_prob) == (once.text, pytest.approx(once.log_prob, abs=1e-4))
    assert "red" in captioner.load([tiny_run, open_run]).caption(RING).words


def test_slot_captions_train_every_weight_and_equal_the_steps(model):
    recipe = dataclasses.replace(RECIPES["m2-open-starter"], name_share=0.99)
    slots, features = Slots(recipe, model.checkpoint.lexicon, model.vocabulary), photo_of(model, "ring")
    torch.manual_seed(0)
    batch, hints = slots.batch([Example(0, None, ("a red ring", "on white"))], features.pooled[None])
    names = hints.names
    assert (batch.tokens >= len(model.vocabulary)).nonzero().tolist() == [[0, 3]] and not names[1].any()
    cells, pooled = model.connector.cells([features]), features.pooled[None]
    predictions = model.decoder.given(Hints(pooled, names))(cells, batch)
    path = follow_tokens(model.decoder.given(Hints(pooled, names[:1])), cells[0], batch.tokens[0, 1:].tolist())
    log_probs = -F.cross_entropy(predictions.logits, predictions.targets, reduction="none")
    torch.testing.assert_close(log_probs[:4], path.log_probs, atol=1e-4, rtol=0)
    gradients = torch.autograd.grad(word_loss(predictions, 0.1), list(model.decoder.parameters()))
    assert all(gradient.any() for gradient in gradients)


def test_it_survives_self_critical_training_export_and_init(open_run, shapes, tmp_path):
    def go(*arguments):
        assert train_cli.main([*map(str, arguments[:-1]), "--data", str(shapes), "--out", str(arguments[-1])]) == 0
        return captioner.load(arguments[-1])

    before, few = captioner.load(open_run), (*made_up.FEW, "--epochs", "1")
    tuned = go("self-critical-starter", "--init", open_run, *few, tmp_path / "tuned")
    assert not torch.equal(tuned.decoder.name_traits.weight, before.decoder.name_traits.weight)
    go("export", tmp_path / "tuned", tmp_path / "shipped")
    further = go("m2-open-starter", "--init", tmp_path / "shipped", *few, tmp_path / "further")
    assert further.checkpoint.lexicon.names == before.checkpoint.lexicon.names
    assert "otter" in further.caption(RING, require="otter").words


def test_it_is_pushed_with_its_lexicon(hub, open_run, tiny_siglip, tmp_path):
    checkpoint = captioner.load(open_run).checkpoint
    encoder = dataclasses.replace(checkpoint.config.encoder, name="ada/siglip", revision=None)
    checkpoint.config = dataclasses.replace(checkpoint.config, encoder=encoder)
    hub.add("ada/siglip", tiny_siglip)
    save_checkpoint(checkpoint, tmp_path / "mine")
    assert cli.main(["push", str(tmp_path / "mine"), "ada/open"]) == 0
    there, here = (captioner.load(source).caption(RING, require="quokka") for source in ("ada/open", tmp_path / "mine"))
    assert there.to_dict() == here.to_dict() and "quokka" in there.words


def test_siglip_runs_in_the_precision_asked_for(model, monkeypatch):
    def pooled(precision):
        monkeypatch.setenv("CAPTIONER_PRECISION", precision)
        encoder = load_encoder(dataclasses.replace(model.encoder.config, revision=None))
        return next(encoder.backbone.parameters()).dtype, encoder.encode([RING])[0].pooled

    (narrow, rounded), (wide, exact) = pooled("bf16"), pooled("fp32")
    assert (narrow, wide, rounded.dtype) == (torch.bfloat16, torch.float32, torch.float32)
    assert F.cosine_similarity(rounded, exact, 0) > 0.999
    with pytest.raises(captioner.CaptionerError, match="must be fp32, bf16 or empty"):
        pooled("int8")
