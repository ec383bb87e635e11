"""How results show themselves in a notebook. Every text is escaped, and every picture is inside the HTML."""

import base64
from collections.abc import Callable, Iterable
from html import escape

from captioner.support.errors import OptionError

TILE_SIDE = 160


def figure(export: Callable[[str], bytes], note: str, captions: Iterable[str]) -> str:
    """The very SVG that the result saves. It shortens long words, so its `captions` stand under it in full."""
    try:
        file = export("svg").decode()
        drawing = file[file.index("<svg") :]
    except OptionError as error:  # for want of a font
        drawing = escape(str(error))
    lines = "".join(f"<div>{escape(caption)}</div>" for caption in captions)
    return f'<div style="overflow-x:auto">{drawing}</div><p>{escape(note)}</p>{lines}'


def tiles(pictures: Iterable[tuple[bytes, str]], note: str) -> str:
    """From JPEGs, or no bytes, each with its label."""
    figures = (
        f'<figure style="margin:0;width:{TILE_SIDE}px;overflow-wrap:anywhere">'
        + (f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">' if jpeg else "")
        + f'<figcaption style="white-space:pre-line">{escape(label)}</figcaption></figure>'
        for jpeg, label in pictures
    )
    return f'<div style="display:flex;flex-wrap:wrap;gap:10px">{"".join(figures)}</div><p>{escape(note)}</p>'
