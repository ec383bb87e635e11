"""A folder that stands for a captioner of the Hub. Its link.json says which repo that is, and what to say of it."""

import dataclasses
from pathlib import Path
from typing import Annotated

import pydantic

from captioner.checkpoint.format import SCORES, Scores
from captioner.checkpoint.shipped import STARTERS
from captioner.checkpoint.transformers_files import read_record, unusable

LINK = "link.json"


@dataclasses.dataclass(frozen=True)
class Link:
    """All that labels need, so that the model is known before it is downloaded."""

    name: str
    description: str
    repo: Annotated[str, pydantic.Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")]
    revision: str  # a commit
    family: str  # the model_type in the repo's config.json
    encoder: str  # as a label
    data: str  # what it was trained on
    notes: tuple[str, ...] = ()
    scores: dict[str, Scores] = dataclasses.field(default_factory=dict)  # by split, from the folder's scores.json

    @property
    def source(self) -> str:
        return f"{self.repo}@{self.revision}"


def read_link(folder: Path) -> Link:
    with unusable(str(folder)):
        scores = read_record(dict[str, Scores], folder / SCORES) if (folder / SCORES).exists() else {}
        return dataclasses.replace(read_record(Link, folder / LINK), scores=scores)


def shipped_link(source: str) -> Link | None:
    """The one in the package that stands for "owner/repo@commit"."""
    links = (read_link(file.parent) for file in sorted(STARTERS.glob(f"*/{LINK}")))
    return next((link for link in links if link.source == source), None)
