"""What the exploration tabs show, through the library."""

import io
import json
import threading

import numpy as np
import pytest
import torch
from PIL import Image

import captioner
from captioner import explain
from captioner.caption import Row
from captioner.cli.formats import FORMATS
from captioner.decoders.probe import recording
from captioner.explain import references
from captioner.language.metrics import Cider, benchmark_tokens
from tests import made_up
from tests.made_up import shape_photo

RING = shape_photo("red", "ring")
LEFT = np.array([[1, 0]])


@pytest.fixture(scope="module", params=["soft", "nic", "hard", "m2", "lstnet", "regions", "ensemble"])
def model(request, tiny_run, tiny_runs, shapes, tmp_path_factory):
    if request.param == "regions":
        detector, run = (
            made_up.transformers_folder(tmp_path_factory.mktemp("detr"), "detr"),
            tmp_path_factory.mktemp("run"),
        )
        assert made_up.train(shapes, run, detector, "--limit", "12", "--epochs", "1", recipe="m2-starter") == 0
        return captioner.load(run)
    if request.param == "ensemble":
        return captioner.load([tiny_run, tiny_runs("hard"), tiny_runs("lstnet")])
    return captioner.load(tiny_run if request.param == "soft" else tiny_runs(request.param))


def test_rivals_are_the_words_that_could_have_come(model):
    found = explain.look_inside(model, RING, "a red ring")
    assert len(found.rivals) == 4
    for rival, chance in found.rivals[1]:
        if not rival.startswith("<"):
            assert model.score(RING, f"a {rival}").probabilities[1] == pytest.approx(chance, abs=1e-5)


@pytest.mark.parametrize("family", ["idefics3", "blip"])
def test_a_word_pays_for_its_punctuation_no_more_than_its_rivals_do(tiny_captioner, family):
    model = tiny_captioner(family)[1]
    bare, marked = (explain.look_inside(model, RING, f"a catfish{mark}") for mark in ("", ".,"))
    assert marked.written[1] == ("catfish", pytest.approx(bare.caption.probabilities[1], rel=1e-3))
    assert dict(marked.rivals[1]) == pytest.approx(dict(bare.rivals[1]), rel=1e-3)
    assert marked.caption.words[1] == "catfish.," and marked.caption.probabilities[1] < marked.written[1][1]


def test_only_punctuation_behind_a_word_is_left_out(tiny_captioner):
    vocabulary = tiny_captioner("idefics3")[1].vocabulary
    for text, bare in {
        "a café!": "a café",
        "a close-up,": "a close-up",
        "a 猫。": "a 猫",
        "a cat -": "a cat -",
    }.items():
        assert vocabulary.text(vocabulary.unpunctuated(vocabulary.encode(text))).strip() == bare


def test_the_written_word_is_measured_under_its_rivals_mask(tiny_model):
    found = explain.look_inside(tiny_model, RING, tiny_model.caption(RING).text, focus=[[1, 0, 0]])
    assert found.written[0] in found.rivals[0]


def test_a_caption_says_which_words_the_model_does_not_know(tiny_model, tiny_captioner):
    for model in (tiny_model, tiny_captioner("blip")[1]):
        said = model.score(RING, "a red zyzzyva")
        assert said.unknown_words == ("zyzzyva",) and said.to_dict()["unknown_words"] == ["zyzzyva"]
        assert explain.look_inside(model, RING, "a red zyzzyva").caption.unknown_words == ("zyzzyva",)
        assert model.score(RING, "a red").unknown_words == ()
    assert tiny_captioner("idefics3")[1].score(RING, "a red zyzzyva").unknown_words == ()


def test_each_model_shows_the_parts_that_it_has(model):
    found, kind = explain.look_inside(model, RING, "a red ring"), getattr(model.decoder, "architecture", None)
    assert (found.heads is not None) == (kind in ("m2", "lstnet"))
    assert (found.mesh_gates is not None) == (found.memory_share is not None) == (kind == "m2")
    assert (found.locality is not None) == (kind == "lstnet")
    if found.heads is not None:
        shown = found.heads[:, model.decoder.config.shown_layer].mean(1)
        np.testing.assert_allclose(shown, found.caption.attention, atol=1e-5)
        for shares in (found.memory_share, found.locality):
            assert shares is None or (shares.shape == (3, *shown.shape[1:]) and 0 <= shares.min() < shares.max() <= 1)
    assert found.mesh_gates is None or found.mesh_gates.shape == (3, 2, 3)


def test_a_recording_hears_no_other_thread(tiny_model):
    with recording() as recorded:
        other = threading.Thread(target=tiny_model.score, args=(RING, "a red ring"))
        other.start()
        other.join()
    assert not recorded


def test_the_tree_is_the_real_search(model):
    tree = explain.search_tree(model, RING, 4, length_penalty=0.5)
    assert tree.n_best[0].caption.text == model.caption(RING, 4, length_penalty=0.5).text
    for finalist in tree.n_best:
        path = [tree.branches[at] for at in tree.path(finalist.branch)]
        assert [branch.word for branch in path if not branch.word.startswith("<")] == finalist.caption.words
        assert sum(branch.log_prob for branch in path) == pytest.approx(finalist.caption.log_prob, abs=1e-3)
    for step in range(1, tree.branches[-1].step + 1):
        own = [branch for branch in tree.branches if branch.step == step]
        survivors, pruned = ([one.total for one in own if (one.fate == "pruned") == cut] for cut in (False, True))
        assert len(survivors) <= 4 and min(survivors) >= max(pruned)
    for penalty in (-1, 3):
        assert tree.winner(penalty).caption.text == model.caption(RING, 4, length_penalty=penalty).text


def test_the_n_best_list_marks_what_the_training_set_lacks(tiny_model):
    novel = {one.caption.text: one.novel for one in explain.search_tree(tiny_model, RING, 12).n_best}
    assert novel["a red ring on white"] is False and True in novel.values()


def test_a_focus_keeps_attention_inside_and_a_whole_one_changes_nothing(model):
    features = model.encode(RING)
    plain = model.caption(features)
    pooled = model.caption(features, focus=np.ones((3, 3)))
    assert pooled.text == plain.text and pooled.log_prob == pytest.approx(plain.log_prob, abs=1e-4)
    if plain.attention is not None and plain.boxes is None:
        assert model.caption(features, focus=LEFT).attention[:, :, 4:].sum() == 0
        assert model.caption(features, hide=LEFT).attention[:, :, :3].sum() == 0


def test_what_is_hidden_cannot_reach_the_decoder(model):
    if model.encoder.gives_regions:
        features = model.encode(RING)
        features.boxes[:] = torch.tensor([[0.1, 0.1, 0.4, 0.9], [0.6, 0.1, 0.9, 0.9]]).repeat(18, 1)
        assert (model.caption(features, hide=LEFT).box_attention.sum(0) > 0).tolist() == [False, True] * 18
        return
    features = model.encode(RING)
    changed = captioner.Features(features.encoder, features.cells.clone())
    changed.cells[:, :3] *= -3
    same, other = (model.score(one, "a red ring", hide=LEFT).log_prob for one in (features, changed))
    assert same == pytest.approx(other, abs=1e-4)
    assert model.score(changed, "a red ring").log_prob != pytest.approx(model.score(features, "a red ring").log_prob)


def test_painting_chooses_between_two_shapes(tiny_model):
    photo = shape_photo("red", "square", 5, 70, 80)
    photo.paste(shape_photo("blue", "square", 140, 70, 80).crop((112, 0, 224, 224)), (112, 0))
    assert "red" in tiny_model.caption(photo, focus=LEFT).words and "blue" in tiny_model.caption(photo, hide=LEFT).words
    erased = explain.erase(photo, LEFT)
    assert erased.getpixel((40, 100)) == erased.getpixel((0, 0)) != photo.getpixel((40, 100))
    assert erased.getpixel((180, 100)) == photo.getpixel((180, 100))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": np.zeros((4, 4))}, "Nothing is painted"),
        ({"hide": np.ones((4, 4))}, "nothing to look at"),
        ({"focus": [1, 0]}, "rows and columns"),
        ({"focus": "left"}, "table of numbers"),
    ],
)
def test_a_bad_mask_is_named(tiny_model, options, message):
    with pytest.raises(captioner.OptionError, match=message):
        tiny_model.caption(RING, **options)


def test_black_paint_on_a_clear_layer_counts(tiny_model):
    layer = Image.new("RGBA", (2, 1), (255, 255, 255, 0))
    layer.putpixel((0, 0), (0, 0, 0, 255))
    assert tiny_model.caption(RING, focus=layer).to_dict() == tiny_model.caption(RING, focus=LEFT).to_dict()


def test_lstnet_gives_gradients_after_running_in_inference_mode(tiny_runs):
    model = captioner.load(tiny_runs("lstnet"))
    with torch.inference_mode():
        assert captioner.load(tiny_runs("lstnet")).caption(RING).text == model.caption(RING).text
    assert explain.integrated_gradients(model, RING, "a red ring", 2).maps.any()


def test_integrated_gradients_are_complete(model):
    rough, fine = (explain.integrated_gradients(model, RING, "a red ring", steps) for steps in (1, 200))
    assert np.abs(fine.gains).sum() > 1e-3 and fine.unexplained < min(0.02, rough.unexplained)


def test_the_gains_are_against_a_grey_photo(tiny_model):
    on_photo, on_grey = (tiny_model.score(one, "a red ring") for one in (RING, explain.erase(RING, [[1]])))
    gains = explain.integrated_gradients(tiny_model, RING, "a red ring").gains
    np.testing.assert_allclose(gains, np.log(on_photo.probabilities / on_grey.probabilities), atol=1e-3)


def test_occlusion_finds_the_shape_even_without_attention(tiny_runs):
    shares, model = [], captioner.load(tiny_runs("nic"))
    found = explain.occlusion(model, shape_photo("green", "square", 128, 0, 64), "a green square", shares.append)
    row, column = divmod(found.maps[1].argmax(), 7)
    assert row <= 2 and column >= 3 and shares == sorted(shares) and len(shares) == 36


def test_agreement_is_a_rank_correlation_on_a_common_grid():
    maps = np.random.default_rng(0).random((2, 7, 7))
    assert explain.agreement(maps, np.kron(maps**3, np.ones((2, 2)))) == pytest.approx([1, 1])
    assert explain.agreement(maps, -maps) == pytest.approx([-1, -1])
    assert explain.agreement(maps, np.ones_like(maps)).tolist() == [0, 0]


def test_entropy_and_surprise_are_in_bits():
    attention = np.array([[[1, 0], [0, 0]], [[0.25, 0.25], [0.25, 0.25]]], np.float32)
    caption = captioner.Caption(["a", "b"], -1.0, np.array([1, 0.125], np.float32), attention, None)
    assert (caption.entropy.tolist(), caption.surprise.tolist()) == ([0, 2], [0, 3])


def test_stored_frequencies_give_the_cider_of_the_whole_corpus(tmp_path, monkeypatch):
    corpus = [["A cat on a mat.", "a cat sits"], ["a dog on a mat"], ["two dogs run", "a dog runs"], ["a red bus"]]
    (tmp_path / "counts").write_bytes(references.frequencies_bytes(corpus))
    monkeypatch.setattr(references, "FREQUENCIES", tmp_path / "counts")
    tokens = [list(map(benchmark_tokens, captions)) for captions in corpus]
    expected = Cider(tokens)(["a", "cat", "on", "a", "rug"], tokens[0])
    assert explain.score_against("a cat on a rug", corpus[0])["cider"] == pytest.approx(100 * expected) and expected > 0


def test_a_lone_photo_gets_a_cider_that_values_rare_words():
    truth = "a giraffe standing in a field\n\nThe giraffe is tall."
    rare, common = (explain.score_against(text, truth) for text in ("a giraffe by my car", "a boat in my car"))
    assert rare["bleu_1"] == common["bleu_1"] and rare["cider"] > 5 * common["cider"] > 0
    with pytest.raises(captioner.OptionError, match="1 to 10 references"):
        explain.score_against("a cat", " ... ")


def test_an_album_ranks_by_likelihood_normalised_over_its_photos(model, monkeypatch):
    monkeypatch.setattr(model.decoder, "photos_at_once", 2)
    album, photos = captioner.Album(model), [shape_photo(colour, "ring") for colour in made_up.COLOURS]
    for photo in photos:
        with pytest.raises(captioner.PhotoError):
            album.add(b"no photo")
        assert album.add(photo).caption == model.caption(photo).text
    chances = np.exp([model.score(photo, "a blue ring on white").log_prob for photo in photos])
    matches = album.search("A blue ring on white!")
    assert [match.share for match in matches] == sorted((match.share for match in matches), reverse=True)
    assert [match.share for match in matches] == pytest.approx(
        [chances[one.index] / chances.sum() for one in matches], abs=0.01
    )


def test_tables_keep_names_as_text_and_ids_apart():
    rows = [
        Row(name, "m", "=1+1", -1.0)
        for name in ("a/x.jpg", "b/x.jpg", "b/x.jpg", ' @SUM(1),"', "COCO_val2014_000000000042.jpg")
    ]
    assert "".join(FORMATS["csv"](rows)).splitlines()[4] == '''"' @SUM(1),""","m","'=1+1","-1.0000","false"'''
    ids = [entry["image_id"] for entry in json.loads("".join(FORMATS["coco"](rows)))]
    assert len(set(ids)) == 5 and (ids[0], ids[-1]) == ("x.jpg", 42)


def test_a_words_neighbours_are_its_like():
    model = captioner.load("enhanced")
    assert {"dogs", "puppy", "cat"} & set(dict(explain.neighbours(model, "Dog", 5)))
    places = {word: np.array(place) for word, place in explain.word_map(model, 150).items()}
    assert np.linalg.norm(places["man"] - places["woman"]) < np.linalg.norm(places["man"] - places["pizza"])
    with pytest.raises(captioner.OptionError, match="nearest that it knows: giraffe"):
        explain.neighbours(model, "girafe")


def test_pictures_have_a_frame_and_a_tile_for_each_word(model, tmp_path):
    caption = model.score(RING, "a red ring")
    for kind in ("gif", "png", "json"):
        caption.save(tmp_path / f"kept.{kind}")
    assert json.loads((tmp_path / "kept.json").read_text()) == caption.to_dict()
    assert Image.open(tmp_path / "kept.gif").n_frames >= 4 and Image.open(tmp_path / "kept.png").width > 4 * 240
    assert caption._repr_html_().startswith('<img alt="a red ring" src="data:image/gif')


def test_the_grid_lights_what_was_attended_to():
    attention = np.zeros((1, 4, 4), np.float32)
    attention[0, 0, 2:] = 0.5
    caption = captioner.Caption(["<b>"], 0.0, np.ones(1, np.float32), attention, None)
    tile = np.asarray(Image.open(io.BytesIO(caption.export("png", Image.new("RGB", (60, 60), "white")))))[
        36:276, 264:504
    ]
    assert tile[20, 200].min() > 240 and tile[200, 200].max() == tile[20, 20].max() == int(0.68 * 255)
    assert caption._repr_html_() == "<p>&lt;b&gt;</p>"
    for kind, message in (("png", "pass the photo"), ("mp4", "gif, png, pdf, svg or json")):
        with pytest.raises(captioner.OptionError, match=message):
            caption.export(kind)
