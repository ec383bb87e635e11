"""Another project's word map, read from its file or rebuilt from Karpathy's data set JSON."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from captioner.importers.layouts import Layout
from captioner.support.errors import ModelError


def read_word_map(file: Path, layout: Layout, size: int) -> tuple[list[int], list[str]]:
    """Their id for each of our tokens, and the words. The checkpoint has `size` tokens."""
    try:
        content = json.loads(file.read_bytes())
    except OSError as error:
        raise ModelError(f"The word map “{file}” cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ModelError(f"The word map “{file}” is not JSON ({error}).") from error
    is_data_set = isinstance(content, dict) and isinstance(content.get("images"), list)
    ids = _rebuilt(file, content["images"], layout, size) if is_data_set else content
    if not isinstance(ids, dict):
        raise ModelError(f"“{file}” is neither a word map, from word to id, nor Karpathy's data set JSON.")
    if odd := [word for word, number in ids.items() if type(number) is not int]:
        raise ModelError(f"“{file}” is no word map: the id of {odd[0][:40]!r} is not a whole number.")
    if len(ids) != size:
        raise ModelError(f"It has {size:,} tokens, and “{file}” has {len(ids):,}. Give the map that it was trained on.")
    if sorted(ids.values()) != list(range(size)):
        raise ModelError(f"The ids in “{file}” are not the numbers from 0 to {size - 1}, each once.")
    special = ["<pad>", "<start>", "<end>" if layout.tutorial else "<eos>", "<unk>"]
    if missing := [token for token in special if token not in ids]:
        raise ModelError(f"“{file}” lacks {missing[0]}, so it is no word map of {layout.project}.")
    words = sorted(ids.keys() - set(special), key=ids.__getitem__)
    return [ids[token] for token in (*special, *words)], words


def _rebuilt(file: Path, images: list[Any], layout: Layout, size: int) -> dict[str, int]:
    """Words come in the order in which they first occur. Their number tells how often a word had to occur."""
    try:
        sentences = (sentence for image in images for sentence in image["sentences"][: None if layout.tutorial else 5])
        counts = Counter(word for sentence in sentences for word in sentence["tokens"] if isinstance(word, str))
    except (KeyError, TypeError) as error:
        raise ModelError(f"“{file}” is not Karpathy's JSON, whose images have sentences with tokens.") from error
    least = min((count for _, count in counts.most_common(size - 4)), default=1)
    words = [word for word, count in counts.items() if count >= least]
    if len(words) != size - 4:
        usual = sum(count >= 5 + layout.tutorial for count in counts.values())
        raise ModelError(
            f"It has {size - 4:,} words, and no threshold gives that many from “{file}”; the usual one gives "
            f"{usual:,}. Is that the data set that it was trained on?"
        )
    if layout.tutorial:
        tokens = ["<pad>", *words, "<unk>", "<start>", "<end>"]
    else:
        tokens = ["<start>", "<eos>", "<unk>", "<pad>", *words]
    return {token: number for number, token in enumerate(tokens)}
