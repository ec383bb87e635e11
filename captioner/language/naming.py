"""Which names a decoder with an open vocabulary is given for a photo, and the rules under which it says them."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from captioner.errors import OptionError
from captioner.language.lexicon import RARE, Lexicon, Name, article_for
from captioner.language.text import tokenize
from captioner.language.vocabulary import Vocabulary
from captioner.search.constraints import MAX_PHRASE_WORDS, Constraints, Phrase, Phrases, UnknownWordError, as_texts

if TYPE_CHECKING:
    from captioner.encoders.siglip import TextTower

MOST_NAMES = 3  # in one caption
# In units of fit, and chosen on val.
_MARGIN = 2.0  # by which a rare name, with its prior, must beat every name that the decoder has learned
_LEAST_FIT = -3.0  # Below this, even the best name is mostly a guess.
_RUNNERS_UP, _NEIGHBOURS = 5, 7
# What cannot come just before a name.
_BEFORE_PLURALS = "two", "three", "four", "several", "many", "couple of", "group of", "pair of", "herd of"
_BEFORE_ARTICLES = "with", "on", "in", "at", "near", "to", "and", "holding", "wearing", "plate of", "bunch of", "up of"
_PLURAL = re.compile(r"[^sui']s$")


@dataclasses.dataclass(frozen=True, eq=False)
class Offer:
    """A name, as it is given to the decoder."""

    name: Name
    vector: Tensor = dataclasses.field(repr=False)
    hint: Tensor = dataclasses.field(repr=False)  # a row of `Hints.names`
    fit: float | None = None  # to the photo
    runners_up: tuple[tuple[str, float], ...] = ()

    def is_in(self, sentence: str) -> bool:
        return _has_any([" ".join(tokenize(sentence))], self.name.forms)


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
                is_one = form == name.singular
                before = sorted({"a", "an"} - {name.article if is_one else None})
                if form != name.plural:
                    before += [*_BEFORE_PLURALS, *(_BEFORE_ARTICLES if name.article else ())]
                known = [words for words in map(str.split, before) if all(word in self._base for word in words)]
                wrong += [(*self._base.encode(words), token) for words in known]
        return tuple(wrong)


class Chooser:
    def __init__(self, lexicon: Lexicon, least_fit: float = _LEAST_FIT) -> None:
        self.lexicon, self._least_fit = lexicon, least_fit
        self._rare = torch.tensor([name.mentions < RARE for name in lexicon.names])
        self._places = torch.tensor([name.kind == "place" for name in lexicon.names])
        self._priors = torch.tensor([name.prior for name in lexicon.names])

    def best(self, whole: Tensor, banned: Collection[str] = ()) -> Offer | None:
        """The rare name that fits the photo, or None if one that the decoder has learned fits about as well."""
        fits, allowed = self.lexicon.fits(whole), torch.ones_like(self._rare)
        if banned := [text for text in banned if text]:
            allowed = torch.tensor([not _has_any(name.forms, banned) for name in self.lexicon.names])
        learned, subject = fits.masked_fill(self._rare | ~allowed, -torch.inf).max(0)
        if self.lexicon.names[int(subject)].kind in ("person", "animal"):  # The place is then only their setting.
            allowed = allowed & ~self._places
        worthy = self._rare & allowed & (fits > learned.clamp_min(self._least_fit))
        score, chosen = (fits + self._priors).masked_fill(~worthy, -torch.inf).max(0)
        if not score > learned + _MARGIN:
            return None
        return self._offer(self.lexicon.names[int(chosen)], self.lexicon.vectors[chosen], whole)

    def listed(self, text: str, whole: Tensor | None) -> Offer | None:
        """For a name in the singular or the plural, if the lexicon has it."""
        index = self.lexicon.find(text)
        return None if index is None else self._offer(self.lexicon.names[index], self.lexicon.vectors[index], whole)

    def _offer(self, name: Name, vector: Tensor, whole: Tensor | None) -> Offer:
        if whole is None:
            return Offer(name, vector, self.lexicon.hint(name, vector, 0.0))
        fits, fit = self.lexicon.fits(whole), float(self.lexicon.fits(whole, vector[None]))
        best = fits.topk(min(_RUNNERS_UP + 1, len(fits)))
        ranked = zip((self.lexicon.names[index].text for index in best.indices), best.values.tolist(), strict=True)
        others = [(text, own) for text, own in ranked if text != name.text][:_RUNNERS_UP]
        return Offer(name, vector, self.lexicon.hint(name, vector, float(fits.max()) - fit), fit, tuple(others))


class Namer(Chooser):
    def __init__(self, lexicon: Lexicon, vocabulary: Vocabulary, text_tower: Callable[[], "TextTower"]) -> None:
        """`text_tower` is called only for a name that the lexicon lacks."""
        super().__init__(lexicon)
        self._vocabulary, self._text_tower = vocabulary, text_tower

    def plan(
        self, whole: Tensor | None, prefix: str | None, require: Phrases, ban: Phrases
    ) -> tuple[list[Offer], Constraints]:
        """The names that the user's words need, and the photo's own unless those words call it something else."""
        required, banned = as_texts(require, "require"), as_texts(ban, "ban")
        asked = [
            self._vocabulary.split(text)
            for text in (*as_texts(None if prefix is None else [prefix], "prefix"), *required)
        ]
        own = None if whole is None else self.best(whole, [" ".join(tokenize(text)) for text in banned])
        texts = [text for words in asked for text in self._names_in(words, own)]
        texts += [" ".join(words) for words in map(self._vocabulary.split, required) if self._is_new_name(words)]
        offers = list({offer.name.text: offer for offer in (self.offer(text, whole) for text in texts)}.values())
        if len(offers) > MOST_NAMES:
            raise OptionError(
                f"A caption can have {MOST_NAMES} words from outside the model's training, at most.", option="require"
            )
        kinds = {self.lexicon.names[found.index].kind for words in asked for found in self.lexicon.mentions(words)}
        unasked = [own] if own is not None and not offers and own.name.kind not in kinds else []
        offers += unasked
        vocabulary = OpenVocabulary(self._vocabulary, [offer.name for offer in offers])
        # A banned name that was not offered cannot be said anyway.
        banned = [text for text in banned if self._can_say(vocabulary, text) or not self._has_words(tokenize(text))]
        rules = Constraints.of(vocabulary, prefix, required, banned)
        rules = dataclasses.replace(rules, banned=rules.banned + vocabulary.misuses())
        if not unasked or whole is None:  # Each name comes as often as it was asked for, and in that form.
            once = tuple(vocabulary.tokens_of(offer.name) for offer in offers)
            given = {*rules.prefix}.union(*rules.required)
            others = tuple((token,) for forms in once for token in forms if token not in given)
            return offers, dataclasses.replace(rules, banned=rules.banned + others, once=once)
        wanted = set(vocabulary.encode(word for words in asked for word in words))
        guesses = tuple(phrase for phrase in self._guesses(whole) if phrase[-1] not in wanted)
        one_of = vocabulary.tokens_of(unasked[0].name)
        if unasked[0].name.kind == "place":  # A photo is of one place.
            guesses, one_of = (*guesses, *((token,) for token in one_of[1:])), one_of[:1]
        return offers, dataclasses.replace(rules, banned=rules.banned + guesses, one_of=one_of)

    def offers_to_read(self, whole: Tensor | None, sentence: str, given: Sequence[str] | None) -> list[Offer]:
        """The names that a caption was `given` when it was written. For any other sentence, the photo's own."""
        if given is not None:
            return [self.offer(text, whole) for text in given]
        # Any other name would be no surprise to a decoder that was told to say it, however false it is.
        return [own] if whole is not None and (own := self.best(whole)) and own.is_in(sentence) else []

    def vocabulary_with(self, offers: Sequence[Offer]) -> Vocabulary:
        return OpenVocabulary(self._vocabulary, [offer.name for offer in offers]) if offers else self._vocabulary

    def plan_without_names(self, prefix: str | None, require: Phrases, ban: Phrases) -> Constraints:
        try:
            return Constraints.of(self._vocabulary, prefix, require, ban)
        except UnknownWordError as error:
            more = "With naming off, it has only its training captions' words."
            raise UnknownWordError(f"{error} {more}", option=error.option) from error

    def offer(self, text: str, whole: Tensor | None) -> Offer:
        """For a name in the singular or the plural, whether the lexicon has it or not."""
        if listed := self.listed(text, whole):
            return listed
        name = Name(None, text, "thing") if _PLURAL.search(text) else Name(text, f"{text}s", "thing")
        vector = self._text_tower().vector(name.prompt)
        nearest = (self.lexicon.vectors @ vector).topk(min(_NEIGHBOURS, len(self.lexicon))).indices.tolist()
        kinds = [self.lexicon.names[index].kind for index in nearest]
        # The plural is only a guess, so the same spelling stands for it.
        name = dataclasses.replace(name, plural=text, kind=max(kinds, key=kinds.count))
        return self._offer(name, vector, whole)

    def _guesses(self, whole: Tensor) -> list[Phrase]:
        """A photo that needs a rare name is strange to the decoder, which then guesses nouns and slips in grammar."""
        doubts = self.lexicon.doubts(whole).tolist()
        return [*((token,) for token, index in self._nouns.items() if doubts[index]), *self._wrong_articles]

    @functools.cached_property
    def _nouns(self) -> dict[int, int]:
        """From the vocabulary's tokens to the lexicon's names."""
        words = self._vocabulary.words
        found = zip(self._vocabulary.encode(words), map(self.lexicon.find, words), strict=True)
        return {token: index for token, index in found if index is not None}

    @functools.cached_property
    def _wrong_articles(self) -> list[Phrase]:
        pairs = [["a" if article_for(word) == "an" else "an", word] for word in self._vocabulary.words]
        return [tuple(self._vocabulary.encode(pair)) for pair in pairs if pair[0] in self._vocabulary]

    def _names_in(self, words: Sequence[str], own: Offer | None) -> Iterable[str]:
        """Those that have a word outside the vocabulary, and the photo's own."""
        for found in self.lexicon.mentions(words):
            said = words[found.start : found.stop]
            is_own = own is not None and own.name == self.lexicon.names[found.index]
            if (is_own or not all(word in self._vocabulary for word in said)) and not self._is_new_name(words):
                yield " ".join(said)

    def _is_new_name(self, words: Sequence[str]) -> bool:
        """It has a word that neither the vocabulary nor a name in the lexicon accounts for."""
        covered = {at for found in self.lexicon.mentions(words) for at in range(found.start, found.stop)}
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


def _has_any(texts: Iterable[str], phrases: Collection[str]) -> bool:
    return any(f" {phrase} " in f" {text} " for text in texts for phrase in phrases)
