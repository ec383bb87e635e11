"""`captioner-eval --report`: one HTML file with the scores and every photo. page.js draws the rows."""

import base64
import html
import json
import string
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from captioner.photo import load_photo, small_jpeg
from captioner.support.errors import PhotoError
from training.evaluation.per_photo import PhotoRow

HTML_START = "<!doctype html><!-- captioner-eval -->"
_HERE, _SIDE, _QUALITY = Path(__file__).parent, 200, 60


def report_page(scores: str, rows: Sequence[PhotoRow]) -> str:
    """`scores` is the table that the command prints."""
    with ThreadPoolExecutor() as pool:
        pictures = list(pool.map(_picture, (row.photo for row in rows)))
    data = [
        {
            "image": row.image,
            "references": row.references,
            "said": [vars(said) for said in (row.said, row.other) if said],
        }
        for row in rows
    ]
    return HTML_START + string.Template(_read("page.html")).substitute(
        title=html.escape(" against ".join(said.model for said in (rows[0].said, rows[0].other) if said)),
        scores=html.escape(scores),
        style=_read("page.css"),
        script=_read("page.js"),
        rows=json.dumps(data).replace("<", "\\u003c"),  # so that no text can end its element
        pictures="\n".join(pictures),
    )


def _read(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _picture(photo: Path) -> str:
    try:
        return base64.b64encode(small_jpeg(load_photo(photo), _SIDE, _QUALITY)).decode()
    except PhotoError:  # A results file can be scored without its photos.
        return ""
