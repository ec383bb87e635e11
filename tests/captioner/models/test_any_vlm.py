"""One path for every vision-language model: tiny random ones of today's families, against transformers' own."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers as tf

import captioner
from captioner import ModelError, OptionError, explain
from captioner.decoders.base import Hints
from captioner.models.hub import attention, framing, self_check
from captioner.models.setup import Setup
from tests import made_up, tiny_captioners, tiny_vlms
from training.data import Example
from training.features.cache import FeatureCache
from training.losses.batches import caption_batch

CAT = captioner.load_photo(made_up.CAT)
GREEDY = {"beam_width": 1, "block_repeats": False, "max_length": 4}
WITH_A_GRID = [name for name in ("llava", *tiny_vlms.BUILDERS) if name not in ("idefics2", "blip2", "ovis2")]


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")


def photos_for(model):
    """Of sizes that transformers' processor and ours treat alike."""
    sizes = [(72, 48), (36, 60)] if model.encoder.keeps_shape else [(32, 32)] * 2
    return CAT.resize(sizes[0]), made_up.shape_photo("red", "ring").resize(sizes[1])


@pytest.mark.parametrize("family", ["llava", *tiny_vlms.BUILDERS])
def test_each_token_is_that_of_generate_alone_in_beams_and_from_two_threads(tiny_captioner, family):
    folder, model = tiny_captioner(family)
    photos, prompts = photos_for(model), ["Is it a cat?", None]
    with ThreadPoolExecutor(2) as threads:
        both = list(threads.map(lambda photo, prompt: model.caption(photo, prompt=prompt, **GREEDY), photos, prompts))
    assert both[0].tokens != both[1].tokens and len({*both[0].tokens, *both[1].tokens}) > 3
    for photo, said in zip(photos, both, strict=True):
        tokens, log_probs = tiny_captioners.searched(folder, photo, said.prompt, len(said.tokens))
        assert list(said.tokens) == tokens
        np.testing.assert_allclose(
            Setup.to_read(model, model.encode(photo), said).follow(tokens).log_probs, log_probs, atol=1e-3
        )
        assert said.log_prob == pytest.approx(sum(log_probs), abs=1e-3) or not said.cut_off

    tokens, log_probs = tiny_captioners.searched(folder, photos[0], model.about.prompt, 5, beams=3)
    setup = Setup(model, model.encode(photos[0]), captioner.Request())
    state, last, totals, beams = setup.decoder.start(setup.cells), torch.tensor([[2]]), torch.zeros(1), [[]]
    with torch.no_grad():
        for _ in tokens:
            step, state = setup.decoder.step(state, last)
            totals, best = (totals[:, None] + step.log_probs[0]).flatten().topk(3)
            parents, last = best // step.log_probs.shape[-1], (best % step.log_probs.shape[-1])[None]
            state = state.follow(parents[None])
            beams = [[*beams[parent], token] for parent, token in zip(parents, last[0].tolist(), strict=True)]
    assert beams[0] == tokens and float(totals[0]) == pytest.approx(sum(log_probs), abs=1e-3)


@pytest.mark.parametrize("family", WITH_A_GRID)
def test_steering_painting_heads_and_gradients_work(tiny_captioner, family):
    model = tiny_captioner(family)[1]
    photo, sentence = photos_for(model)[0], "a red cat"
    features, other = model.encode(photo), model.encode(photo.rotate(180))
    said = model.caption(features, 2, prefix="a cat", require="dog", max_length=5)
    assert said.words[0] == "a" and "dog" in said.text and said.attention.shape[1:] == features.cells.shape[:2]
    np.testing.assert_allclose(model.score(features, said).probabilities, said.probabilities, rtol=1e-2)

    half = features.cells.shape[1] // 2
    cells = torch.cat([other.cells[:, :half], features.cells[:, half:]], 1)
    mixed = captioner.Features(features.encoder, cells, pooled=features.pooled, size=features.size)
    one, two = (model.score(own, sentence, hide=[[1, 0]]) for own in (features, mixed))
    assert one.log_prob == pytest.approx(two.log_prob, abs=1e-4) and not one.attention[..., :half].any()
    plain = model.score(features, sentence).log_prob
    assert (
        model.score(mixed, sentence).log_prob
        != plain
        != model.score(features, sentence, without_heads=[(1, 2)]).log_prob
    )

    gradients = explain.integrated_gradients(model, features, sentence, steps=48, window=range(2, 3))
    assert gradients.maps.shape == (1, *features.cells.shape[:2])
    assert gradients.maps.sum() == pytest.approx(gradients.gains[0], abs=0.3)


@pytest.mark.parametrize("family", ["qwen3_vl", "gemma3", "llava_onevision"])
def test_the_raw_map_is_the_attention_that_transformers_reports(tiny_captioner, family):
    folder, model = tiny_captioner(family)
    photo = photos_for(model)[0]
    network = tf.AutoModelForImageTextToText.from_pretrained(folder, attn_implementation="eager")
    inputs = tiny_captioners.inputs(folder, photo, model.about.prompt)
    weights = torch.cat(network(**inputs, output_attentions=True).attentions)[:, :, -1].mean((0, 1)).detach()
    weights = weights[inputs["input_ids"][0] == network.config.image_token_id]
    if family == "llava_onevision":
        weights = weights[:16] + weights[16:].view(4, 5)[:, :4].flatten()
    [first] = [word for word in ("cat", "a") if len(model.vocabulary.encode(word)) == 1][:1]
    np.testing.assert_allclose(model.score(photo, first).raw_attention[0].flatten(), weights / weights.sum(), atol=1e-5)


def test_a_photo_keeps_its_shape_up_to_the_most_cells(tiny_captioner, tmp_path):
    model = tiny_captioner("qwen3_vl")[1]
    for size, shape in {(96, 48): (4, 8), (48, 120): (10, 4), (1600, 1200): (20, 27), (9000, 10): (2, 6)}.items():
        rows, columns, _ = model.encode(CAT.resize(size)).cells.shape
        assert rows * columns <= framing.MOST_CELLS and ((rows, columns) == shape or size[1] == 10)

    files = [tmp_path / f"{at}.png" for at in range(2)]
    for photo, file in zip(photos_for(model), files, strict=True):
        photo.save(file)
    (cache := FeatureCache(model.encoder, tmp_path)).fill(files)
    captions = model.caption_many(cache.features(files), **GREEDY)
    assert [caption.attention.shape[1:] for caption in captions] == [(4, 6), (5, 3)]
    examples = [Example(0, files[0], ("a cat", "a bus"), prompts=("Why?", "")), Example(1, files[1], ("a dog",))]
    stack = model.encoder.from_row(cache.rows(files))
    reader = model.decoder.given(Hints(size=stack.size))
    predictions = reader(stack.cells.flatten(1, 2), caption_batch(examples, model.vocabulary, 9))
    chosen = predictions.logits.log_softmax(-1).gather(1, predictions.targets[:, None])[:, 0]
    expected = [
        model.score(files[at], text, prompt=prompt).log_prob
        for at, text, prompt in ((0, "a cat", "Why?"), (0, "a bus", None), (1, "a dog", None))
    ]
    assert torch.zeros(3).index_add(0, predictions.captions, chosen).tolist() == pytest.approx(expected, abs=0.05)
    assert explain.photo_gain(model, files[0], "a cat", others=files[1:]).shape == (2,)


def test_a_model_gives_the_views_that_it_can_and_says_why_not_the_others(tiny_captioner):
    queries, recurrent = tiny_captioner("idefics2")[1], tiny_captioner("qwen3_5")[1]
    said = queries.caption(CAT, **GREEDY)
    assert "maps" in tiny_captioner("blip2")[1].about.lacks
    assert said.attention is None and explain.look_inside(queries, CAT, said).rivals
    assert explain.blindfold(queries, CAT, said, 0).shape == (3,)
    for view in (lambda: queries.caption(CAT, hide=[[1, 0]]), lambda: explain.integrated_gradients(queries, CAT, said)):
        with pytest.raises(OptionError, match="could not be traced to places"):
            view()
    small = CAT.resize((48, 48))
    assert recurrent.decoder.heads == (2, 4) and len(explain.lens(recurrent, small, "a cat", 1).leaders) == 3
    with pytest.raises(OptionError, match="running state in place of attention"):
        explain.blindfold(recurrent, small, "a cat", 1)


def test_a_model_that_our_path_gets_wrong_is_refused_and_each_verdict_is_remembered(
    tiny_captioner, tmp_path, monkeypatch
):
    good, bad = (shutil.copytree(tiny_captioner("gemma3")[0], tmp_path / name) for name in ("good", "bad"))
    expected = captioner.load(good).caption(CAT, **GREEDY)
    with monkeypatch.context() as patch:
        patch.setattr(
            attention,
            "_weights",
            lambda query, key, bias, cap, right=attention._weights: right(query, key, 0 * bias, cap),
        )
        with pytest.raises(ModelError, match=r"fails its self-check.*differ by .*% from those of transformers"):
            captioner.load(bad)
    monkeypatch.delattr(self_check, "generated")
    with pytest.raises(ModelError, match="fails its self-check"):
        captioner.load(bad)
    np.testing.assert_array_equal(captioner.load(good).caption(CAT, **GREEDY).attention, expected.attention)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("chat_template.jinja", "{{ raise_exception('Text only') }}", "cannot join a photo and a prompt: Text only"),
        ("chat_template.jinja", "User: Hello", "leaves out the photo or the prompt"),
        ("tokenizer.json", None, "no tokenizer files"),
        (None, None, "num2words"),
    ],
)
def test_a_processor_that_cannot_work_is_refused_before_the_weights(
    hub, tiny_captioner, monkeypatch, file, content, cause
):
    hub.add("ada/smol", tiny_captioner("smolvlm")[0])
    files = hub.repos["ada/smol"].files
    if file is None:
        monkeypatch.setattr("transformers.models.smolvlm.processing_smolvlm.num2words", None)
    elif content is None:
        del files[file]
    else:
        files[file] = content.encode()
    with pytest.raises(ModelError, match=cause):
        captioner.load("ada/smol")
    assert not [path for path in hub.asked if "safetensors" in path]


def test_a_template_may_want_its_content_as_one_string(tiny_captioner, tmp_path):
    folder = shutil.copytree(tiny_captioner("llava")[0], tmp_path / "joy")
    (folder / "chat_template.jinja").write_text("USER: <image>\n{{ messages[0].content.strip() }} ASSISTANT:")
    assert captioner.load(folder).caption(CAT, **GREEDY).text == tiny_captioner("llava")[1].caption(CAT, **GREEDY).text


@pytest.mark.parametrize("family", ["llava", *tiny_vlms.BUILDERS])
def test_training_reads_each_caption_as_it_is_scored_under_its_own_prompt(tiny_captioner, family):
    model = tiny_captioner(family)[1]
    photos = [model.encode(photo.resize((32, 32))) for photo in photos_for(model)]
    prompts = ("Is it a cat?", "", "Is it a cat on a mat?") if model.about.prompt else ()
    examples = [Example(0, None, ("a cat", "two dogs on a mat", "a bus"), prompts=prompts), Example(1, None, ("red",))]
    stack = model.encoder.from_row(torch.stack(list(map(model.encoder.to_row, photos))))
    batch = caption_batch(examples, model.vocabulary, 20)
    predictions = model.decoder.given(Hints(stack.pooled, size=stack.size))(stack.cells.flatten(1, 2), batch)
    chosen = model.decoder._log_probs(predictions.logits).gather(1, predictions.targets[:, None])[:, 0]
    texts = [(photo, text) for photo, example in zip(photos, examples, strict=True) for text in example.captions]
    expected = [model.score(*pair, prompt=prompt).log_prob for pair, prompt in zip(texts, batch.prompts, strict=True)]
    assert torch.zeros(4).index_add(0, predictions.captions, chosen).tolist() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("family", ["qwen3_vl", "paligemma"])
def test_tune_learns_long_captions_whole_under_their_own_prompts(
    tiny_captioner, family, tmp_path, caplog, short_summary
):
    from training import train_cli

    (data := tmp_path / "data").mkdir()
    long, asked, rows = "A cat on a mat. " * 23 + "\n\nThe dog", "Say it all.", []
    for at in range(20):
        made_up.shape_photo("red", "ring", at).resize((36 + 12 * (at % 2), 36)).save(data / f"{at}.png")
        rows += [{"file_name": f"{at}.png", "prompt": asked, "caption": "a red bus" if at else long, "split": "train"}]
    rows[1] |= {"prompt": "Who?", "caption": "two dogs"}
    rows[2]["caption"], rows[-1]["split"] = "cat " * 600, "val"
    (data / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    folder, base = tiny_captioner(family)
    settings = ["--epochs", "3", "--set", "learning_rate=0.02", "--set", "search.max_length=5"]
    assert (
        train_cli.main(["tune", "--data", str(data), "--out", str(tmp_path / "out"), "--init", str(folder), *settings])
        == 0
    )
    assert "Leaving out captions of over 599 words" in caplog.text and "(1). One is of “2.png”" in caplog.text
    targets = base.vocabulary.targets(long, 100)
    assert targets[-1] == base.vocabulary.end and base.vocabulary.text(targets).split() == long.split()
    assert "\n\nThe dog" in base.vocabulary.text(targets)
    tuned = captioner.load(tmp_path / "out")
    assert tuned.about.prompt == asked
    assert tuned.score(data / "0.png", long).log_prob > base.score(data / "0.png", long, prompt=asked).log_prob + 20
