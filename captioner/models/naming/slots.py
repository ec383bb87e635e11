"""Names for a decoder that has a slot for each among its tokens, and the rules under which it says them."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence

from torch import Tensor

from captioner.caption import Caption
from captioner.encoders import Features, ImageEncoder, load_text_tower
from captioner.language.lexicon import Lexicon, Name, article_for
from captioner.language.text import tokenize
from captioner.language.vocabulary import Vocabulary
from captioner.models.connector import pooled_under
from captioner.models.naming.base import Candidate, Namer
from captioner.request import Request
from captioner.search.constraints import MAX_PHRASE_WORDS, Constraints, Phrase, Phrases, UnknownWordError
from captioner.support.errors import OptionError

MOST_NAMES = 3  # in one caption
_LEAST_FIT = -3.0  # chosen on val
_NEIGHBOURS = 7
# What cannot come just before a name.
_BEFORE_PLURALS = "two", "three", "four", "several", "many", "couple of", "group of", "pair of", "herd of"
_BEFORE_ARTICLES = "with", "on", "in", "at", "near", "to", "and", "holding", "wearing", "plate of", "bunch of", "up of"
_PLURAL = re.compile(r"[^sui']s$")


class OpenVocabulary(Vocabulary):
    """A vocabulary, and after it two tokens for each name: its singular and its plural."""

    def __init__(self, base: Vocabulary, names: Sequence[Name]) -> None:
        self.words, self._base, self._names = base.words, base, names
        forms = [form for name in names for form in (name.singular, name.plural)]
        self._tokens = (*base._tokens, *(form or names[at // 2].text for at, form in enumerate(forms)))
        # Backwards, so that "sheep" is its singular.
        self._forms = {form: token for token, form in reversed(list(enumerate(forms, len(base)))) if form}
        self._ids = base._ids | self._forms

    def split(self, text: str) -> list[str]:
        words, entries = self._base.split(text), []
        while words:
            length = next(n for n in range(MAX_PHRASE_WORDS, 0, -1) if n == 1 or " ".join(words[:n]) in self._forms)
            entries.append(" ".join(words[:length]))
            words = words[length:]
        return entries

    def tidy(self, text: str) -> str:
        return self._base.tidy(text)

    def tokens_of(self, name: Name) -> Phrase:
        return tuple(dict.fromkeys(self.encode(name.forms)))

    def misuses(self) -> tuple[Phrase, ...]:
        """A form that a name lacks, a name after the wrong article or number, and the decoder's own token for it."""
        wrong: list[Phrase] = [(at,) for at in range(len(self._base), len(self)) if at not in self._forms.values()]
        wrong += [tuple(self._base.encode([form])) for form in self._forms if form in self._base]
        for name in self._names:
            for form, token in zip(name.forms, self.encode(name.forms), strict=True):
                is_singular = form == name.singular
                before = sorted({"a", "an"} - {name.article if is_singular else None})
                if form != name.plural:
                    before += [*_BEFORE_PLURALS, *(_BEFORE_ARTICLES if name.article else ())]
                known = [words for words in map(str.split, before) if all(word in self._base for word in words)]
                wrong += [(*self._base.encode(words), token) for words in known]
        return tuple(wrong)


class SlotNamer(Namer):
    def __init__(self, lexicon: Lexicon, vocabulary: Vocabulary, encoder: ImageEncoder) -> None:
        """`encoder` is the model's own SigLIP."""
        super().__init__(lexicon, _LEAST_FIT)
        self._vocabulary, self._encoder = vocabulary, encoder

    def pooled(self, features: Features, request: Request) -> Tensor | None:
        return pooled_under(request, self._encoder, features)

    def plan(
        self, chosen: Candidate | None, pooled: Tensor | None, request: Request
    ) -> tuple[list[Candidate], Constraints]:
        """The names that the user's words need, and the photo's own unless those words call it something else."""
        prefix, required, banned = request.prefix, request.require, list(request.ban)
        if not request.naming:
            return [], self._without_names(prefix, required, banned)
        asked = [self._vocabulary.split(text) for text in (prefix or "", *required)]
        texts = [text for words in asked for text in self._names_in(words, chosen)]
        texts += [" ".join(words) for words in map(self._vocabulary.split, required) if self._is_new_name(words)]
        each = (self.candidate(text, pooled) for text in texts)
        candidates = list({candidate.name.text: candidate for candidate in each}.values())
        if len(candidates) > MOST_NAMES:
            raise OptionError(
                f"A caption can have {MOST_NAMES} words from outside the model's training, at most.", option="require"
            )
        kinds = {self.lexicon.names[mention.index].kind for words in asked for mention in self.lexicon.mentions(words)}
        unasked = [chosen] if chosen is not None and not candidates and chosen.name.kind not in kinds else []
        candidates += unasked
        vocabulary = OpenVocabulary(self._vocabulary, [candidate.name for candidate in candidates])
        # A banned name that is no candidate cannot be said anyway.
        banned = [text for text in banned if self._can_say(vocabulary, text) or not self._has_words(tokenize(text))]
        rules = Constraints.of(vocabulary, prefix, required, banned)
        rules = dataclasses.replace(rules, banned=rules.banned + vocabulary.misuses())
        if not unasked or pooled is None:  # Each name comes as often as it was asked for, and in that form.
            once = tuple(vocabulary.tokens_of(candidate.name) for candidate in candidates)
            given = {*rules.prefix}.union(*rules.required)
            others = tuple((token,) for forms in once for token in forms if token not in given)
            return candidates, dataclasses.replace(rules, banned=rules.banned + others, once=once)
        wanted = set(vocabulary.encode(word for words in asked for word in words))
        guesses = tuple(phrase for phrase in self._guesses(pooled) if phrase[-1] not in wanted)
        one_of = vocabulary.tokens_of(unasked[0].name)
        if unasked[0].name.kind == "place":  # A photo is of one place.
            guesses, one_of = (*guesses, *((token,) for token in one_of[1:])), one_of[:1]
        return candidates, dataclasses.replace(rules, banned=rules.banned + guesses, one_of=one_of)

    def to_read(self, features: Features, request: Request, sentence: Caption | str) -> list[Candidate]:
        pooled = self.pooled(features, request)
        if isinstance(sentence, Caption):
            return [self.candidate(text, pooled) for text in sentence.given_names]
        # Any other name would be no surprise to a decoder that was told to say it, however false it is.
        return [best] if pooled is not None and (best := self.best(pooled)) and best.is_in(str(sentence)) else []

    def vocabulary_with(self, candidates: Sequence[Candidate]) -> Vocabulary:
        names = [candidate.name for candidate in candidates]
        return OpenVocabulary(self._vocabulary, names) if names else self._vocabulary

    def _without_names(self, prefix: str | None, require: Phrases, ban: Phrases) -> Constraints:
        try:
            return Constraints.of(self._vocabulary, prefix, require, ban)
        except UnknownWordError as error:
            more = "With naming off, it has only its training captions' words."
            raise UnknownWordError(f"{error} {more}", option=error.option) from error

    def candidate(self, text: str, pooled: Tensor | None) -> Candidate:
        """For a name in the singular or the plural, whether the lexicon has it or not."""
        if listed := self.listed(text, pooled):
            return listed
        name = Name(None, text, "thing") if _PLURAL.search(text) else Name(text, f"{text}s", "thing")
        vector = load_text_tower(self._encoder.config, str(self._encoder.device)).vector(name.prompt)
        nearest = (self.lexicon.vectors @ vector).topk(min(_NEIGHBOURS, len(self.lexicon))).indices.tolist()
        kinds = [self.lexicon.names[index].kind for index in nearest]
        # The plural is only a guess, so the same spelling stands for it.
        name = dataclasses.replace(name, plural=text, kind=max(kinds, key=kinds.count))
        return self._candidate(name, vector, pooled)

    def _guesses(self, pooled: Tensor) -> list[Phrase]:
        """A photo that needs a rare name is strange to the decoder, which then guesses nouns and slips in grammar."""
        doubts = self.lexicon.doubts(pooled).tolist()
        return [*((token,) for token, index in self._nouns.items() if doubts[index]), *self._wrong_articles]

    @functools.cached_property
    def _nouns(self) -> dict[int, int]:
        """From the vocabulary's tokens to the lexicon's names."""
        words = self._vocabulary.words
        indices = zip(self._vocabulary.encode(words), map(self.lexicon.find, words), strict=True)
        return {token: index for token, index in indices if index is not None}

    @functools.cached_property
    def _wrong_articles(self) -> list[Phrase]:
        pairs = [["a" if article_for(word) == "an" else "an", word] for word in self._vocabulary.words]
        return [tuple(self._vocabulary.encode(pair)) for pair in pairs if pair[0] in self._vocabulary]

    def _names_in(self, words: Sequence[str], best: Candidate | None) -> Iterable[str]:
        """Those that have a word outside the vocabulary, and the photo's own."""
        for mention in self.lexicon.mentions(words):
            said = words[mention.start : mention.stop]
            is_best = best is not None and best.name == self.lexicon.names[mention.index]
            if (is_best or not all(word in self._vocabulary for word in said)) and not self._is_new_name(words):
                yield " ".join(said)

    def _is_new_name(self, words: Sequence[str]) -> bool:
        """It has a word that neither the vocabulary nor a name in the lexicon accounts for."""
        covered = {at for mention in self.lexicon.mentions(words) for at in range(mention.start, mention.stop)}
        unknown = any(word not in self._vocabulary for at, word in enumerate(words) if at not in covered)
        return unknown and len(words) <= MAX_PHRASE_WORDS

    def _has_words(self, words: Sequence[str]) -> bool:
        return all(word in self._vocabulary or word in self._lexicon_words for word in words)

    @staticmethod
    def _can_say(vocabulary: Vocabulary, text: str) -> bool:
        return all(entry in vocabulary for entry in vocabulary.split(text))

    @functools.cached_property
    def _lexicon_words(self) -> set[str]:
        return {word for name in self.lexicon.names for form in name.forms for word in form.split()}
