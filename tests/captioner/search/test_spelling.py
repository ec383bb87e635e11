"""Rules on words, for a decoder that writes parts of them and follows a script."""

import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from captioner import OptionError
from captioner.decoders.base import InferenceDecoder, State, Step
from captioner.language.subwords import Subwords
from captioner.request import Request, SearchOptions
from captioner.search.beam import beam_search
from captioner.search.sampling import SamplingOptions, sample_paths
from captioner.search.spelling import SpellingRules
from tests.tiny_captioners import byte_tokenizer

TOKENIZER = byte_tokenizer()
WORDS = Subwords(TOKENIZER, len(TOKENIZER), 1, 2, most_tokens=200, spaced=True)


class Scripted(InferenceDecoder):
    """It says one of its sentences, the first most likely. Off the script it says "a mat" or ends."""

    def __init__(self, *sentences):
        super().__init__()
        self._scripts = [[WORDS.start, *WORDS.encode(text), WORDS.end] for text in sentences]

    def start(self, features):
        return State((), (torch.zeros(1, 1, 0, dtype=torch.long),))

    def step(self, state, tokens):
        history = torch.cat([state.carry[0], tokens[..., None]], -1)
        chances = torch.full((*tokens.shape, len(WORDS)), 1e-7)
        chances[..., [*WORDS.encode("a mat"), WORDS.end]] = 1e-4
        for row, said in zip(chances[0], history[0].tolist(), strict=True):
            for rank, script in enumerate(self._scripts):
                if script[: len(said)] == said and len(script) > len(said):
                    row[script[len(said)]] += 0.2**rank
        return Step((chances / chances.sum(-1, True)).log(), None, None), State((), (history,))


def write(*sentences, prefix=None, require=None, ban=None, **options):
    request = Request(prefix=prefix, require=require, ban=ban)
    rules = SpellingRules(WORDS, request.prefix, request.require, request.ban)
    [found] = beam_search(Scripted(*sentences), torch.zeros(1, 1, 1), SearchOptions(**options), rules)
    return WORDS.text(found.tokens).strip() + " …" * (not found.finished)


@pytest.mark.parametrize("width", [1, 3])
def test_cat_is_neither_met_nor_banned_by_catfish(width):
    assert WORDS.encode("catfish")[0] == WORDS.encode("cat")[0]
    assert write("A catfish.", "A dog.", ban="cat", beam_width=width) == "A catfish."
    assert write("A cat.", "A Cat", "A cat's mat", "A dog.", ban="CAT", beam_width=width) == "A dog."
    assert re.search(r"\bcat\b", write("A catfish.", require="cat", beam_width=width), re.IGNORECASE)
    assert write("The Cat.", require="cat", beam_width=width) == "The Cat."
    assert write("A cat.", "A catfish.", require="catfish", ban="cat", beam_width=width) == "A catfish."


def test_a_phrase_is_its_words_in_a_row():
    assert write("A red bus.", "A red. Bus", ban="red bus") == "A red. Bus"
    assert re.search(r"\bred zebra\b", write("A bus.", require=["red zebra", "café"]), re.IGNORECASE)
    with pytest.raises(OptionError, match="“Cat” is both asked for and banned"):
        write("A", prefix="the cat.", ban="Cat")


def test_a_beginning_is_kept_as_typed_and_ends_with_a_whole_word():
    assert write("The catfish.", "The cat on a mat.", prefix="The cat") == "The cat on a mat."


def test_repeats_and_lengths_count_words():
    assert write("cat and catfish.", "cat.") == "cat and catfish."
    assert write("cat and Cat.", "cat and dog.") == "cat and dog."
    assert write("cat and Cat.", "cat and dog.", block_repeats=False) == "cat and Cat."
    assert write("zebras and catfish.", max_length=4, beam_width=1) == "zebras and catfish."
    assert write("zebras, catfish and dogs", max_length=2, beam_width=1) == "zebras, catfish …"


def test_a_long_text_may_repeat_its_phrases_but_not_go_round_in_a_loop():
    text = "The dog on the mat and the cat on the mat.\n\n- the red bus\n- the red cat\n猫猫 🐱🐱"
    assert write(text, max_length=100, beam_width=1) == text != write(text, max_length=60, beam_width=1)
    [answer] = beam_search(
        Scripted(text), torch.zeros(1, 1, 1), SearchOptions(1), SpellingRules(WORDS, None, (), (), True)
    )
    assert WORDS.text(answer.tokens).strip() == text
    assert write("A red bus. " * 12, max_length=100, beam_width=1).count("A red bus.") == 7


def test_a_text_is_never_cut_within_a_character():
    tokens = WORDS.encode("A cat 🐱🐱")
    assert {WORDS.text(tokens[: WORDS.whole_characters(tokens[:-cut])]) for cut in (1, 2, 3, 4)} == {" A cat 🐱"}
    assert write("猫和狗和猫", max_length=3, beam_width=1) == "猫和狗 …"


def test_samples_keep_the_rules_too():
    rules, decoder = SpellingRules(WORDS, "A", (), ["cat"]), Scripted("A Cat.", "A cat.", "A dog and two red dogs.")
    arguments = torch.zeros(1, 1, 1), 10, SearchOptions(max_length=3), SamplingOptions(), rules, torch.manual_seed(0)
    assert {WORDS.text(own) for own in sample_paths(decoder, *arguments).tokens()[0]} == {" A dog and"}


@given(
    st.lists(st.sampled_from(["A", "catfish,", "café", "猫", "狗。", "“Dog”", "\n\n", "3.5"]), min_size=1, max_size=6)
)
def test_words_are_the_text_as_people_read_it(parts):
    text = " ".join(parts).strip()
    spelling = WORDS.spell(tokens := WORDS.encode(text))
    assert (spelling.words, spelling.text, sum(spelling.spans)) == (text.split(), text, len(tokens))
