"""What `captioner-eval` finds: sets of captions, scored on the same photos."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import captioner
from captioner.caption import Caption
from captioner.checkpoint.seen import SeenCaptions
from captioner.encoders import siglip
from captioner.language.metrics import Counts
from captioner.language.text import goes_by_character, is_joined, joined_words, markers_note, tokenize
from captioner.models.setup import Plan
from captioner.request import Request, SearchOptions
from training.data import DataError, DataSet, Example, Source
from training.evaluation import java_scores
from training.evaluation.captioning import caption_usable
from training.evaluation.erasing import erase_report
from training.evaluation.references import fair_examples
from training.evaluation.results import Results, match_results
from training.evaluation.scoring import Tally
from training.processes import start_accelerator

log = logging.getLogger(__name__)
_FEW_PHOTOS = 100


@dataclasses.dataclass(frozen=True)
class Entrant:
    """A model's captions, or a results file's, by photo."""

    name: str
    captions: Mapping[Path, Caption | str]
    search: SearchOptions | None = None
    seen: SeenCaptions | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of its request, beside the search's
    shares_judges_encoder: bool = False
    erased: dict[str, Any] | None = None  # from `erase_report`
    model_name: str | None = None  # as the Album knows it, where `name` may be a folder

    @classmethod
    def from_model(
        cls,
        name: str,
        examples: Sequence[Example],
        request: Request,
        cache: Path | None,
        erase: str | None = None,
        base: Source | None = None,
    ) -> "Entrant":
        model = captioner.load(name, base=base, device=start_accelerator().device)
        about = model.about
        if request.prompt is not None and about.prompt is None:
            log.warning("%s takes no prompt, so it is given none.", name)
            request = dataclasses.replace(request, prompt=None)
        search, prompt = Plan.of(model, None, request).search, about.prompt_for(request)
        usable, captions = caption_usable(model, examples, search, cache, request)
        by_photo = {example.photo: caption for example, caption in zip(usable, captions, strict=True)}
        named = request.naming and prompt == about.prompt if about.names_things else None
        options = request.given() | {"naming": named, "prompt": prompt}
        options = {key: value for key, value in options.items() if value is not None and key not in vars(search)}
        on_siglip = siglip.BASE.name in model.encoder.networks or bool(named) or request.grounding > 0
        erased = erase_report(model, usable, erase, request=request.changed(**vars(search))) if erase else None
        return cls(name, by_photo, search, about.seen, options, on_siglip, erased, about.name)

    @classmethod
    def from_results(cls, file: Path, data: DataSet, split: str, results: Results) -> "Entrant":
        examples = data.split(split, boxes=False, photos=False, whole_file=True)
        if note := markers_note(results.values()):
            log.warning(note)
        captions, unknown = match_results(results, examples)
        if unknown:  # The file may cover other splits as well.
            captions, unknown = match_results(results, examples, data.split("all", boxes=False, photos=False))
        if unknown:
            raise DataError(
                f"“{file}” names {len(unknown):,} photos that “{data.name}” lacks or has twice, such as "
                f"{results.file_names.get(unknown[0], unknown[0])}. Choose the right --data and --split."
            )
        training = data.split("train", boxes=False, photos=False) if split != "all" and data.has("train") else []
        seen = SeenCaptions.of(caption for example in training for caption in example.captions)
        return cls(str(file), captions, seen=seen if training else None)

    def of(self, examples: Sequence[Example]) -> list[Caption | str]:
        return [self.captions[example.photo] for example in examples]

    def about(self) -> dict[str, Any]:
        if self.search is None:
            return {"results": self.name, "beam_width": None}
        more = {**self.options, **({"erase": self.erased} if self.erased else {})}
        return {"model": self.name, **dataclasses.asdict(self.search), **more}


def split_of_results(file: Path, data: DataSet, results: Results) -> str:
    """The split that has all the file's photos, and best one that has no others."""
    left_over = {}
    for split in ("test", "val", "train"):
        if data.has(split):
            examples = data.split(split, boxes=False, photos=False)
            if not match_results(results, examples)[1]:
                left_over[split] = len(examples) - len(results)
    fitting = [split for split in left_over if not left_over[split]] or list(left_over)
    if len(fitting) > 1:
        raise DataError(f"The ids in “{file}” fit the {' and '.join(fitting)} splits alike. Choose with --split.")
    return fitting[0] if fitting else "all"


def shared_examples(examples: Sequence[Example], entrants: Sequence[Entrant]) -> list[Example]:
    shared = [example for example in examples if all(example.photo in entrant.captions for entrant in entrants)]
    if not shared:
        raise DataError(f"None of the photos has a caption from {' and '.join(each.name for each in entrants)}.")
    for entrant in entrants:
        shared = fair_examples(shared, entrant.of(shared), entrant.model_name or entrant.name, entrant.seen)
    if len(shared) < _FEW_PHOTOS and shared[0].captions:
        log.warning("CIDEr weighs words by the photos scored, and means little with only %d.", len(shared))
    for entrant in entrants:
        if word := next(filter(None, map(_spelled_apart, entrant.of(shared), shared)), None):
            log.warning("%s writes “%s” in parts, which the scores count as no match.", entrant.name, word)
    return shared


def _spelled_apart(caption: Caption | str, example: Example) -> str | None:
    """A word of the references, such as "zq_dog", as a model of an earlier release has learned it."""
    said = f" {' '.join(joined_words(str(caption)))} "
    joined = (word for reference in example.captions for word in joined_words(reference) if is_joined(word))
    return next((word for word in joined if f" {' '.join(tokenize(word))} " in said), None)


def build_report(
    entrants: Sequence[Entrant],
    examples: Sequence[Example],
    data: str,
    split: str,
    extra: Sequence[str],
    judged: Sequence[Counts],
    left_out: int,
) -> dict[str, Any]:
    """The first entrant's scores, and under "against" the second's with the paired test. Any others are under "more".

    `extra` are Java scores, and `judged` has each entrant's `judge_counts`. `left_out` photos were asked for too.
    """
    pairs = itertools.zip_longest(entrants, judged)
    tallies = [Tally.of(entrant.of(examples), examples, entrant.seen, counts) for entrant, counts in pairs]
    first, *others = (_entry(entrant, tally, examples, extra) for entrant, tally in zip(entrants, tallies, strict=True))
    report: dict[str, Any] = {"data": data, "split": split, "photos": len(examples), "left_out": left_out, "scale": 100}
    report |= first
    for other, tally in zip(others, tallies[1:], strict=True):
        differences = {name: dataclasses.asdict(difference) for name, difference in tallies[0].against(tally).items()}
        if "against" in report:
            report.setdefault("more", []).append(other | {"differences": differences})
        else:
            report |= {"against": other, "differences": differences}
    if any(goes_by_character(caption) for example in examples for caption in example.captions):
        report["tokens_note"] = "Chinese and Japanese are scored by character, which gives higher scores than by word."
    if favoured := [entrant.name for entrant in entrants if judged and entrant.shares_judges_encoder]:
        report["judge_note"] = f"The judge has the same encoder as {' and '.join(favoured)}, and so favours it."
    return report


def add_scores(entry: dict[str, Any], scores: Mapping[str, float], photos: int) -> None:
    """Scores that have no interval, and rest on so many photos."""
    entry |= scores
    entry["photos_by_score"] |= dict.fromkeys(scores, photos)


def _entry(entrant: Entrant, tally: Tally, examples: Sequence[Example], extra: Sequence[str]) -> dict[str, Any]:
    scores, unavailable = _java(entrant, examples, extra)
    empty = sum(not tokenize(str(caption)) for caption in entrant.of(examples))
    entry = entrant.about() | tally.scores() | {"unavailable": unavailable, "intervals": tally.intervals()}
    entry |= {"empty": empty, "photos_by_score": tally.photos()}
    add_scores(entry, scores, len(examples))
    return entry


def _java(
    entrant: Entrant, examples: Sequence[Example], wanted: Sequence[str]
) -> tuple[dict[str, float], dict[str, str]]:
    """The scores, and the reason for each that is unavailable."""
    scores, unavailable = {}, {}
    for name in java_scores.TITLES:
        try:
            if not examples[0].captions:
                raise java_scores.Unavailable("it needs reference captions")
            java_scores.check_available(name)
            if name not in wanted:
                raise java_scores.Unavailable(f"it runs only with --{name}")
            texts = list(map(str, entrant.of(examples)))
            scores[name] = java_scores.java_score(name, texts, [example.captions for example in examples])
        except java_scores.Unavailable as reason:
            unavailable[name] = str(reason)
    return scores, unavailable
