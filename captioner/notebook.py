"""How results show themselves in a notebook. Every text is escaped, and every picture is inside the HTML."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from captioner.photo import small_jpeg
from captioner.pictures import under_maps

if TYPE_CHECKING:
    from captioner.explain import SearchTree

TILE_SIDE = 160
_STYLES = {"kept": "", "finished": "font-style:italic", "pruned": "opacity:.55"}


def tiles(pictures: Iterable[tuple[bytes, str]], note: str) -> str:
    """From JPEGs, or no bytes, each with its label."""
    figures = (
        f'<figure style="margin:0;width:{TILE_SIDE}px;overflow-wrap:anywhere">'
        + (f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">' if jpeg else "")
        + f'<figcaption style="white-space:pre-line">{escape(label)}</figcaption></figure>'
        for jpeg, label in pictures
    )
    return f'<div style="display:flex;flex-wrap:wrap;gap:10px">{"".join(figures)}</div><p>{escape(note)}</p>'


def attribution(words: Sequence[str], maps: NDArray[np.float32], photo: Image.Image | None) -> str:
    views = under_maps(photo or Image.new("RGB", (TILE_SIDE,) * 2, "white"), maps.clip(0), TILE_SIDE)
    labels = (f"{word} ({float(own.max()):+.2f})" for word, own in zip(words, maps, strict=True))
    note = "Bright places make the word likelier. Each map has its own scale, and the number is its peak, in nats."
    return tiles(zip((small_jpeg(view, TILE_SIDE) for view in views), labels, strict=True), note)


def tree(search: "SearchTree") -> str:
    """One column for each step, with its best branch on top."""
    chosen, steps = set(search.path(search.n_best[0].branch)), dict[int, list[str]]()
    for at, branch in sorted(enumerate(search.branches), key=lambda pair: -pair[1].total):
        if branch.parent is not None:
            style = "font-weight:bold" if at in chosen else _STYLES[branch.fate]
            text = f"<small>{escape(search.branches[branch.parent].word)} →</small> {escape(branch.word)}"
            steps.setdefault(branch.step, []).append(f'<div style="{style}">{text} {branch.total:.1f}</div>')
    columns = "".join(f"<div><u>{step}</u>{''.join(steps[step])}</div>" for step in sorted(steps))
    finalists = "".join(f"<li>{escape(one.caption.text)} ({one.caption.log_prob:.2f})</li>" for one in search.n_best)
    return (
        f'<div style="display:flex;gap:18px;overflow-x:auto;white-space:nowrap">{columns}</div>'
        "<p>Each step's candidates, with the log-probability so far. Bold ones won, and faint ones were dropped.</p>"
        f"<ol>{finalists}</ol>"
    )
