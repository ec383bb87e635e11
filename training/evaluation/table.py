"""A report as the table that `captioner-eval` prints."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from captioner.checkpoint.labels import search_label
from captioner.request import OPTIONS, SearchOptions
from training.evaluation import chair, erasing, gender, java_scores, judging, retrieval

Entry = Mapping[str, Any]
_TEST = f"{'difference':>12}  {'95% interval':<16}{'p':>6}"
_PHOTOS = f"{'photos':>8}"
_TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
    **java_scores.TITLES,
    **judging.TITLES,
    **retrieval.TITLES,
    "repeats": "Captions that repeat a phrase",
    "unfinished": "Captions that end mid-phrase",
    "novel": "Captions not in the training set",
    "hallucinated": "Named objects that are not in the photo",
    **chair.TITLES,
    **gender.TITLES,
    "attention_in_box": "Attention peak in the named object's box",
    "mean_map_in_box": "  against the caption's mean map",
    "centre_in_box": "  against the photo's centre",
}


def report_text(report: Entry) -> str:
    others = [report["against"] | {"differences": report["differences"]}] if "against" in report else []
    others += report.get("more", [])
    split = "" if report["split"] == "all" else f"{report['split']} "
    lines = [f"{_name(report)} on {report['photos']:,} {split}photos, {_search(report)}, ×100 unless said"]
    labels = ["other"] if len(others) == 1 else [f"no. {at + 2}" for at in range(len(others))]
    for label, other in zip(labels, others, strict=True):
        lines.append(f"against {f'{label}: ' * (len(others) > 1)}{_name(other)}, {_search(other)}")
    heads = " ".join(f"{label:>6}{_PHOTOS}{_TEST}" for label in labels)
    lines.append(f"{'':44}{'score':>6}  {'95% interval':<16}{_PHOTOS}  {heads}")
    for key, title in _TITLES.items():
        if key in report:
            cells = (
                (f"{other[key]:6.1f}" if key in other else " " * 6) + _photos(other, key) + _test(other, key)
                for other in others
            )
            lines.append(f"  {title:<42}{_score(report, key)}{_photos(report, key)}  {' '.join(cells)}")
    empty = (f"{entry['empty']:,} of {report['photos']:,} in {_name(entry)}" for entry in (report, *others))
    lines.append(f"  Empty captions: {', '.join(empty)}.")
    if report["left_out"]:
        lines.append(f"  Photos that could not be scored: {report['left_out']:,} more.")
    lines += [
        f"  {_TITLES[key].partition(':')[0]} is unavailable: {reason}" for key, reason in report["unavailable"].items()
    ]
    lines += [f"  {report[note]}" for note in ("tokens_note", "judge_note") if note in report]
    lines += [line for entry in (report, *others) if "erase" in entry for line in _erased(entry)]
    return "\n".join(line.rstrip() for line in lines)


def _erased(entry: Entry) -> Iterator[str]:
    erased = entry["erase"]
    yield (
        f"{_name(entry)} with “{erased['category']}” erased, on {erased['photos']:,} photos. "
        f"{erased['too_large']:,} more have no room for a control. The difference is erased minus control."
    )
    yield f"{'':26}" + "".join(f"{name:>7}{'':17}" for name in erasing.CONDITIONS) + _TEST
    for key, title in erasing.TITLES.items():
        if key in erased["differences"]:
            cells = "".join(_score(erased[name], key) for name in erasing.CONDITIONS)
            yield f"  {title:<25}{cells}{_test(erased, key)}"


def _score(entry: Entry, key: str) -> str:
    return f"{entry[key]:6.1f}  {_interval(entry['intervals'].get(key)):<16}"


def _photos(entry: Entry, key: str) -> str:
    count = entry["photos_by_score"].get(key)
    return f"{'' if count is None else f'{count:,}':>{len(_PHOTOS)}}"


def _test(entry: Entry, key: str) -> str:
    if not (difference := entry["differences"].get(key)):
        return " " * len(_TEST)
    p = f"{difference['p']:.3f}" if difference["p"] >= 0.001 else "<0.001"
    return f"{difference['difference']:+12.1f}  {_interval(difference['interval'], '+'):<16}{p:>6}"


def _name(entry: Entry) -> str:
    return entry.get("model") or entry["results"]


def _search(entry: Entry) -> str:
    if entry["beam_width"] is None:
        return "beam not known"
    search = SearchOptions(**{field.name: entry[field.name] for field in dataclasses.fields(SearchOptions)})
    others = (_option(name, entry[name]) for name in OPTIONS if name in entry and name not in vars(search))
    return ", ".join([search_label(search), *others])


def _option(name: str, value: object) -> str:
    if isinstance(value, bool):
        return f"{name} {'on' if value else 'off'}"
    texts = [value] if isinstance(value, str) else value
    return f"{name} " + (" and ".join(f"“{text}”" for text in texts) if isinstance(texts, Sequence) else str(value))


def _interval(bounds: Sequence[float] | None, sign: str = "") -> str:
    return "" if bounds is None else f"{bounds[0]:{sign}.1f} to {bounds[1]:{sign}.1f}"
