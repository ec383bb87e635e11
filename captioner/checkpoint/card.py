"""The model card: the README of a checkpoint or of adapters. One template serves both."""

import dataclasses
import html
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from captioner.checkpoint.format import CARD, CONFIG, Checkpoint, Scores, TrainingData
from captioner.checkpoint.labels import (
    adapter_label,
    data_label,
    encoder_label,
    reported_scores,
    search_label,
    stand_in_label,
)
from captioner.decoders.custom import CustomDecoder
from captioner.support.files import write_atomically

_SCORES = {"bleu_1": "BLEU-1", "bleu_4": "BLEU-4", "rouge_l": "ROUGE-L", "cider": "CIDEr-D"}
_SETTINGS = {
    "epochs": "Epochs at most",
    "batch_photos": "Photos in a batch",
    "learning_rate": "AdamW's rate",
    "decay": "The factor by which that falls",
    "label_smoothing": "Label smoothing",
    "average": "Decay of the weights' moving average",
    "precision": "Precision",
    "seed": "Seed",
}
_OWN_WORK = " These weights come from an independent implementation, and not from the paper's authors."
_ON_SCORES = (
    "All ×100, with 95% intervals in brackets. `scores.json` has more. The splits are those of this model's own data. "
    "Papers mostly score on Karpathy's 5,000 test photos of COCO, so their figures are a guide and not the same test."
)
_ON_LEXICON = (
    " The lexicon's kinds come from WordNet (Princeton University), with model-labelled corrections. The shipped one's "
    "names are from LVIS and Open Images (CC BY 4.0), Visual Genome, Places365, THINGS, RAM and ImageNet."
)


@dataclasses.dataclass(frozen=True)
class Card:
    """What differs between one model's card and another's."""

    name: str
    description: str
    parts: Mapping[str, str]  # the rows of its first table
    scores: Mapping[str, Scores]
    source: str  # what it was trained on
    data: TrainingData
    licence: str  # of what it builds on
    recipe: Mapping[str, Any]
    recipe_file: str
    metadata: Mapping[str, Any]  # for the Hub
    downloads: str | None  # at the first load
    credit: str = ""
    other_use: str = ""  # Markdown
    repo: str | None = None
    decoder_class: str | None = None  # a user's own, without which it does not load


def write_card(checkpoint: Checkpoint, folder: Path) -> None:
    write_atomically(folder / CARD, card_text(checkpoint).encode())


def card_text(checkpoint: Checkpoint, repo: str | None = None) -> str:
    config = checkpoint.config
    parameters = sum(parameter.numel() for parameter in checkpoint.decoder.parameters())
    notes = " ".join(filter(None, [stand_in_label(checkpoint), adapter_label(checkpoint)]))
    words = f"{len(checkpoint.vocabulary.words):,} words"
    words += "" if checkpoint.lexicon is None else f", and a lexicon of {len(checkpoint.lexicon):,} names"
    decoder_class = checkpoint.decoder.config.name if isinstance(checkpoint.decoder, CustomDecoder) else None
    card = Card(
        name=config.name,
        description=config.description,
        parts={
            "Encoder": f"{encoder_label(checkpoint)}, from {config.encoder.name}. {notes}",
            "Decoder": f"{checkpoint.decoder.architecture}, {parameters:,} parameters, {words}",
        },
        scores=checkpoint.scores,
        source=data_label(checkpoint),
        data=config.data,
        licence=f"The encoder has its own.{_ON_LEXICON * (checkpoint.lexicon is not None)}",
        recipe=config.recipe,
        recipe_file=CONFIG,
        metadata={"library_name": "captioner"},
        downloads=None if config.encoder.carried else "the encoder",
        credit="" if "imported_from" in config.recipe or decoder_class else _OWN_WORK,
        repo=repo,
        decoder_class=decoder_class,
    )
    return as_markdown(card)


def as_markdown(card: Card) -> str:
    parts = "\n".join(f"| {title} | {_text(text)} |" for title, text in card.parts.items())
    captions = f" The photos have {card.data.captions:,} captions." if card.data.captions else ""
    terms = card.data.terms or "The data's terms are not recorded. Check them before you use or share this model."
    decoder = f", decoder={card.decoder_class}" if card.decoder_class else ""
    return f"""\
---
{_metadata(card).to_yaml()}
---

# {_text(card.name)}

{_text(card.description)}.{card.credit}

It loads with the `captioner` package, which is installed from its own repository and not from
PyPI.{f" The first load also downloads {card.downloads}." if card.downloads else ""}

```python
import captioner

print(captioner.load("{card.repo or "path/to/this/folder"}"{decoder}).caption("photo.jpg").text)
```
{card.other_use}
| | |
|---|---|
{parts}

## Scores

{_scores(card)}

## Data and its terms

Trained on {_text(card.source)}.{captions} {_text(terms)}
This card states no licence for the weights. {card.licence}

## Recipe

{_recipe(card)}

## Limits and biases

Captions can be wrong. The model learned from the scenes of its training data and repeats that data's biases, such as
guessing a person's gender from the setting. It names things that usually go with a scene, whether or not they are
there, so do not rely on it where a wrong caption does harm. Attention shows where it read features, which is not proof
of why it chose a word.
"""


def _metadata(card: Card) -> ModelCardData:
    split, scores = reported_scores(card)
    results = [
        EvalResult("image-to-text", "custom", scores.data, key, round(scores.metrics[key], 1), dataset_split=split)
        for key in _SCORES
        if scores is not None and key in scores.metrics
    ]
    return ModelCardData(
        model_name=card.name,
        eval_results=results or None,
        pipeline_tag="image-to-text",
        tags=["image-captioning"],
        **card.metadata,
    )


def _scores(card: Card) -> str:
    if not card.scores:
        return "Not measured. `captioner-eval` scores it on your data."
    lines = [f"| Measured on | {' | '.join(_SCORES.values())} |", "|---" * (len(_SCORES) + 1) + "|"]
    for split, scores in card.scores.items():
        where = _text(f"{scores.photos:,} {split} photos of {scores.data}; {search_label(scores.search)}")
        lines.append(f"| {where} | {' | '.join(map(scores.text, _SCORES))} |")
    return "\n".join([*lines, "", _ON_SCORES])


def _recipe(card: Card) -> str:
    stages = [card.recipe]
    while isinstance(earlier := stages[0].get("first_stage"), dict):
        stages.insert(0, earlier)
    rows = [
        f"| {title}, `{name}` | {' | '.join(_text(str(stage.get(name, '–'))) for stage in stages)} |"
        for name, title in _SETTINGS.items()
        if name in stages[-1]
    ]
    if not rows:
        return "It was trained with another project's code, whose settings are not recorded."
    after = f"`{card.recipe_file}` holds the whole recipe, and `history.json` the learning curves."
    losses = ["Cross-entropy" if stage.get("self_critical", "off") == "off" else "Self-critical" for stage in stages]
    return "\n".join([f"| Stage | {' | '.join(losses)} |", "|---" * (len(stages) + 1) + "|", *rows, "", after])


def _text(text: str) -> str:
    return html.escape(" ".join(text.split()), quote=False).replace("|", "&#124;")
