import dataclasses
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner import Caption, OptionError
from captioner.language.metrics import benchmark_tokens
from captioner.language.text import join_words, tokenize
from captioner.language.vocabulary import Vocabulary
from captioner.output import fonts
from captioner.output.pictures import captioned
from tests.made_up import shape_photo

BOTH = pytest.mark.parametrize("split", [tokenize, benchmark_tokens])


@BOTH
@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        ("एक कुत्ता दौड़ रहा है।", "एक कुत्ता दौड़ रहा है"),
        ("একটি ছেলে খেলছে।", "একটি ছেলে খেলছে"),
        ("قِطَّةٌ نائِمَة،", "قِطَّةٌ نائِمَة"),
        ("سگ می\u200cدود", "سگ می\u200cدود"),
        ("ஒரு நாய் ஓடுகிறது", "ஒரு நாய் ஓடுகிறது"),
        ("İki köpek", "iki köpek"),
        ("un cafe\u0301", "un café"),
        ("강아지가 달린다", "강아지가 달린다"),
        ("２只狗在看TV。", "2 只 狗 在 看 tv"),
        ("犬が、ﾎﾞｰﾙで遊ぶ。", "犬 が ボ ー ル で 遊 ぶ"),
        ("<start> A dog <end>", "a dog"),
        ("startseq a dog endseq", "a dog"),
        ("<S>a dog</s><pad>", "a dog"),
        ("[CLS] a dog [SEP]", "a dog"),
        ("<start_seq> <SOS> a dog <|endoftext|>", "a dog"),
        ("the start and end of an EOS sequence", "the start and end of an eos sequence"),
    ],
)
def test_words_stay_whole_and_markers_go(split, sentence, words):
    assert split(sentence) == words.split()


@given(st.text("abn'tsé½²_-/&.,:19 ()’A"))
def test_english_is_split_as_it_always_was(text):
    plain = re.sub(r"(?<=\w)(n't|'(?:s|re|ve|ll|d|m))\b", r" \1", text.lower().replace("’", "'"))
    pattern = r"n't|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,:]\d+)+|\w+(?:[-/&.']\w+)*|[&$%#@+=*/]|[()]"
    assert benchmark_tokens(text) == re.findall(pattern, plain)


@pytest.mark.parametrize("text", ["2只狗在看tv", "犬がボールで遊ぶ", "a dog", "एक कुत्ता"])
def test_a_caption_is_joined_as_its_script_is_written(text):
    assert join_words(tokenize(text)) == text


def test_a_model_that_knows_whole_chinese_words_still_reads_them():
    assert Vocabulary(["一只", "狗"]).split("一只 狗") == ["一只", "狗"]
    assert Vocabulary(["一", "狗"]).split("一只狗") == ["一", "只", "狗"]


@pytest.mark.parametrize("kind", ["gif", "png"])
def test_a_picture_takes_a_font_that_has_the_letters_or_names_one(kind, monkeypatch):
    dejavu = fonts._files()[0]
    monkeypatch.setattr(fonts, "_files", lambda: [dejavu])
    caption = Caption(["кот"], 0, np.ones(1), None, None, photo=shape_photo("red", "ring"))
    assert caption.export(kind)
    with pytest.raises(OptionError, match=r"“狗”\. Install one, such as Noto Sans CJK"):
        (chinese := dataclasses.replace(caption, words=["狗"])).export(kind)
    assert "Noto Sans CJK" in chinese._repr_html_()
    monkeypatch.setattr(fonts, "_files", lambda: [dejavu, dejavu.replace("DejaVuSans", "STIXGeneral")])
    assert "STIX" in fonts.font_for("の", 12).path


@pytest.mark.parametrize("separator", "\x1c\x85\u2029")
def test_a_paragraph_separator_is_drawn_as_a_space(separator):
    photo = shape_photo("red", "ring")
    odd, plain = (Caption([f"a{gap}b"], 0, np.ones(1), None, None, photo=photo) for gap in (separator, " "))
    assert [odd.export(kind) for kind in ("gif", "png")] == [plain.export(kind) for kind in ("gif", "png")]
    assert captioned(photo, odd.text) == captioned(photo, plain.text)
