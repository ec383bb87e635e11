"""The example photos and their credits."""

import dataclasses
import json
from pathlib import Path

from demo.widgets import packaged

_FOLDER = packaged("example_photos", "assets/examples")


@dataclasses.dataclass(frozen=True)
class ExamplePhoto:
    path: Path
    title: str
    author: str
    licence: str
    source: str


EXAMPLES = {
    name: ExamplePhoto(_FOLDER / f"{name}.jpg", **credit)
    for name, credit in json.loads((_FOLDER / "credits.json").read_bytes()).items()
}
