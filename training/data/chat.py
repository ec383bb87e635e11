"""A caption as a chat model's raw output holds it: behind its prompt, and among the marks of its template."""

import logging
import re
from collections.abc import Sequence

from captioner.language.text import sentences
from training.data.examples import DataError

log = logging.getLogger(__name__)
# Where the model's turn begins. Within a sentence, as in “a shop assistant: smiling”, a word is just a word.
_ANSWER = re.compile(
    r"""<\|(?:im_start|start_header_id)\|>\s*assistant\b | <\|assistant\|> | <start_of_turn>model\b | \[/INST\]
    | \bASSISTANT: | (?:^|(?<=[.?!>])\s*)Assistant: | ^assistant: | ^(?:assistant|model)\n
    | \#\#\#\ (?:Assistant|Response): | \A(?:Question:.*?)?Answer:""",
    re.VERBOSE | re.MULTILINE,
)
_NEXT_TURN = re.compile(r"\bUSER:|^(?:### )?(?:User|Human):|<\|im_start\|>|<\|user\|>|\[INST\]", re.MULTILINE)
_MARK = re.compile(
    r"""(?s:\A.*</think>) | \A\s*<image> | <[|｜][^\s<>]+[|｜]> | <end_of_(?:turn|utterance)>
    | </?(?:p|b|i|em|strong|br)\ ?/?> | \x1b\[[\d;]*m  # HTML's tags, and a terminal's colours""",
    re.VERBOSE,
)
# A first sentence that asks for something, and speaks of the photo.
_PROMPT = re.compile(
    r"""\A(?:(?:please\ )?(?:describe|caption|write|provide|generate|give)\b | (?:what|can\ you)\b(?=[^.\n]*\?))
    [^.?:\n]*\b(?:image|picture|photo|caption|description)\b[^.?:\n]*[.?:\n]\s*""",
    re.VERBOSE | re.IGNORECASE,
)
_LEAST_ALIKE = 3  # captions, before a first sentence that all share is more than chance


def answer_in(text: str, place: str) -> str:
    """The text itself, if it is no chat."""
    *before, answer = _ANSWER.split(text)
    if any(part.strip() for part in before[1:]):
        raise DataError(f"{place}: “{text:.200}” is a chat with several answers. Keep only the caption.")
    answer = _MARK.sub(" ", _NEXT_TURN.split(answer)[0] if before else answer)
    return text if answer == text else answer.strip()


def without_prompts(answers: Sequence[str], place: str) -> list[str]:
    """A model's captions, without a prompt that it has echoed with no mark at its end."""
    answers = [_PROMPT.sub("", answer) for answer in answers]
    distinct = [answer for answer in map(sentences, set(answers)) if answer]
    if len(distinct) >= _LEAST_ALIKE and all(answer[1:] and answer[0] == distinct[0][0] for answer in distinct):
        raise DataError(
            f"{place}: every caption begins with “{distinct[0][0]:.200}”, as if the model had echoed its prompt. "
            "Take that out."
        )
    return answers


def say_dropped(texts: Sequence[str], answers: Sequence[str]) -> None:
    if changed := [(text, answer) for text, answer in zip(texts, answers, strict=True) if text != answer]:
        log.warning(
            "Dropping a chat's markers or prompt from %d captions: %.200r is read as %.80r.", len(changed), *changed[0]
        )
