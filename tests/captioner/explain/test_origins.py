"""Where a word came from: its sources, its layers, and the words in the photo's cells."""

import math

import numpy as np
import pytest
import torch
import transformers as tf

import captioner
from captioner import OptionError, explain
from captioner.explain.origins import Sources
from captioner.language.text import join_words
from tests import made_up, tiny_captioners

PHOTO = captioner.load_photo(made_up.CAT).resize((32, 32))
OTHER = made_up.shape_photo("red", "ring").resize((32, 32))
OURS = "baseline", "nic", "m2", "lstnet"
HUBS = "idefics3", "qwen3_vl", "paligemma", "git", "blip", "vit-gpt2"


@pytest.fixture
def model(request, tiny_captioner, tiny_runs):
    return tiny_captioner(request.param)[1] if request.param not in OURS else captioner.load(tiny_runs(request.param))


def sentence_of(model):
    return "a cat and a dog on the red bus and two catfish" if model.vocabulary.in_parts else "a red ring a blue ring"


def bits(model, words, photo=PHOTO, **options):
    return math.log2(model.score(photo, join_words(words), **options).probabilities[-1])


@pytest.mark.parametrize("model", [*HUBS, "m2", "baseline", "nic"], indirect=True)
def test_each_source_is_what_the_word_loses_without_it(model):
    words = sentence_of(model).split()
    where, whole = explain.sources(model, PHOTO, sentence_of(model), len(words) - 1), bits(model, words)
    assert where.photo == pytest.approx(explain.photo_gain(model, PHOTO, sentence_of(model))[-1], abs=1e-3)
    assert len(where.earlier) >= 5 and where.earlier == sorted(where.earlier, key=lambda pair: -pair[1])
    for at, measured in where.earlier:
        if at:  # Without the first, a typed text is cut into other tokens.
            assert measured == pytest.approx(whole - bits(model, words[:at] + words[at + 1 :]), abs=1e-2)
    assert len(where.prompt) == 3 * bool(model.about.prompt)
    for word, measured in where.prompt:
        rest = " ".join(other for other in model.about.prompt.split() if other != word)
        assert measured == pytest.approx(whole - bits(model, words, prompt=rest), abs=1e-2)
    assert explain.sources(model, PHOTO, sentence_of(model), 0).earlier == []


@pytest.mark.parametrize("model", [*HUBS, "gemma3", "mistral3", "ovis2", "m2", "lstnet"], indirect=True)
def test_the_last_layer_and_no_blindfold_give_the_word_and_a_full_blindfold_forgets_the_photo(model):
    sentence, layers = sentence_of(model), model.decoder.heads[0]
    probability = model.score(PHOTO, sentence).probabilities[1]
    lens, blind = explain.lens(model, PHOTO, sentence, 1), explain.blindfold(model, PHOTO, sentence, 1)
    assert lens.probabilities.shape == (layers,) == (len(lens.leaders),) and blind.shape == (layers + 1,)
    assert lens.probabilities[-1] == pytest.approx(probability, rel=1e-3) == blind[-1]
    other = explain.blindfold(model, OTHER, sentence, 1)
    assert other[0] == pytest.approx(blind[0], rel=1e-4) and other[1] != pytest.approx(blind[1], rel=1e-4)


def test_the_lens_and_the_blindfold_match_hooks_on_the_plain_network(tiny_captioner):
    folder, model = tiny_captioner("idefics3")
    network = tf.AutoModelForImageTextToText.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)
    inputs, (a, cat) = tiny_captioners.inputs(folder, PHOTO, model.about.prompt), model.vocabulary.encode("a cat")
    tokens, text = torch.cat([inputs["input_ids"], torch.tensor([[a]])], 1), network.model.text_model

    def run():
        return network(input_ids=tokens, pixel_values=inputs["pixel_values"], output_hidden_states=True)

    early = network.lm_head(text.norm(run().hidden_states[1][0, -1])).softmax(-1)
    lens = explain.lens(model, PHOTO, "a cat", 1)
    assert lens.probabilities[0] == pytest.approx(float(early[cat]), rel=1e-3)

    is_photo = tokens[0] == network.config.image_token_id
    banned = (is_photo & ~is_photo[:, None]).expand(1, 4, -1, -1).clone()

    def blindfold(module, arguments, options):
        return arguments, options | {"attention_mask": options["attention_mask"].where(~banned, -1e30)}

    text.layers[1].self_attn.register_forward_pre_hook(blindfold, with_kwargs=True)
    assert explain.blindfold(model, PHOTO, "a cat", 1)[1] == pytest.approx(
        float(run().logits[0, -1].softmax(-1)[cat]), rel=1e-3
    )
    banned[:, :3] = False
    lost = math.log2(lens.probabilities[-1] / float(run().logits[0, -1].softmax(-1)[cat]))
    heads = explain.head_effects(model, PHOTO, "a cat", 1)
    assert heads.photo[1, 3] == pytest.approx(lost, abs=1e-3)
    np.testing.assert_allclose(heads.photo + heads.text, heads.effects, atol=1e-6)


@pytest.mark.parametrize("model", ["blip", "m2"], indirect=True)
def test_a_head_of_cross_attention_reads_only_the_photo(model):
    np.testing.assert_allclose(explain.head_effects(model, PHOTO, sentence_of(model), 2).text, 0, atol=1e-3)


@pytest.mark.parametrize("model", ["idefics3", "qwen3_vl", "git"], indirect=True)
def test_each_cell_gets_a_noun(model):
    cells, others = (explain.cell_words(model, photo) for photo in (PHOTO, OTHER))
    assert (len(cells), len(cells[0])) == model.encode(PHOTO).cells.shape[:2] and cells != others
    assert {word for row in cells for word, _ in row} <= {"cat", "bus", "dog", "fish", "mat"}
    assert all(0.2 <= chance <= 1 for row in cells for _, chance in row)


def test_what_has_no_meaning_for_a_model_is_refused(tiny_model, tiny_captioner):
    for view in (explain.lens, explain.blindfold):
        with pytest.raises(OptionError, match="Only a Transformer"):
            view(tiny_model, PHOTO, "a red ring", 1)
    for model in (tiny_model, tiny_captioner("blip")[1]):
        with pytest.raises(OptionError, match="reads the photo as tokens"):
            explain.cell_words(model, PHOTO)
        with pytest.raises(OptionError, match="from 0 to 1, not 2"):
            explain.sources(model, PHOTO, "a red", 2)


@pytest.mark.parametrize(
    ("gain", "earlier", "summary"),
    [
        (-0.03, [(0, 3), (1, 1)], "The photo hardly matters here. It follows from “ocean” and “gentle”."),
        (
            11.3,
            [(1, 0.2)],
            "It comes from the photo, which makes it 2,500 times likelier. No single earlier word matters much.",
        ),
        (3, [(2, 9)], "It comes from the photo, which makes it 8 times likelier."),
        (3, [], "It comes from the photo, which makes it 8 times likelier."),
        (3, [(1, 4)], "The photo makes it 8 times likelier. It also follows from “gentle”."),
    ],
)
def test_the_summary_says_what_was_measured(gain, earlier, summary):
    assert Sources(["ocean,", "gentle", "the", "waves"], gain, earlier, []).summary == summary


def test_each_result_draws_itself_and_saves_as_pdf(tiny_captioner, tmp_path):
    model, sentence = tiny_captioner("idefics3")[1], "a <b>cat"
    results = [view(model, PHOTO, sentence, 1) for view in (explain.sources, explain.lens, explain.blindfold)]
    for result in (*results, explain.cell_words(model, PHOTO)):
        assert "<svg" in result._repr_html_() and "<b>" not in result._repr_html_()
        result.save(tmp_path / "figure.pdf")
        assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("model", ["idefics3", "m2"], indirect=True)
def test_a_window_gives_that_part_of_the_whole(model):
    whole, part = (
        explain.look_inside(model, PHOTO, sentence_of(model), window=window) for window in (None, range(2, 4))
    )
    np.testing.assert_allclose(part.heads, whole.heads[2:4], atol=1e-4)
    assert [[word for word, _ in row] for row in part.rivals] == [
        [word for word, _ in row] for row in whole.rivals[2:4]
    ]
    with pytest.raises(OptionError, match="The window is a range"):
        explain.look_inside(model, PHOTO, "a red", window=range(2, 4))
