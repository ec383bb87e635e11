"""METEOR 1.5 and SPICE, which exist only as Java programs. The optional pycocoevalcap brings them."""

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from captioner.language.metrics import benchmark_tokens
from captioner.support.errors import CaptionerError

TITLES = {"meteor": "METEOR 1.5", "spice": "SPICE"}


class Unavailable(CaptionerError):
    """A score cannot be had here. The message says what it lacks."""


def check_available(name: str) -> None:
    package = importlib.util.find_spec("pycocoevalcap")
    if package is None or not package.submodule_search_locations:
        raise Unavailable("it needs the java-scores extra, which is pycocoevalcap")
    if shutil.which("java") is None:
        raise Unavailable("it needs Java on PATH")
    folder = Path(next(iter(package.submodule_search_locations)))
    if name == "spice" and not (folder / "spice/lib/stanford-corenlp-3.6.0-models.jar").exists():
        raise Unavailable("it needs CoreNLP's models: python -m pycocoevalcap.spice.get_stanford_models")


def java_score(name: str, captions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """×100. It runs in a process of its own, as the wrappers print freely and hang when their Java program dies."""
    check_available(name)
    groups = zip(captions, references, strict=True)
    sentences = [[" ".join(benchmark_tokens(text)) for text in (caption, *group)] for caption, group in groups]
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "score")
        command = [sys.executable, "-m", __name__, name, str(answer)]
        done = subprocess.run(command, input=json.dumps(sentences), capture_output=True, text=True, errors="replace")
        if not answer.exists():
            cause = next((line for line in done.stderr.splitlines() if "Exception" in line or "Error" in line), "")
            raise Unavailable(f"its Java program failed ({cause.strip()[:200]})")
        return 100 * float(answer.read_text())


def _serve(name: str, answer: str) -> None:
    sentences = json.load(sys.stdin)
    scorer = getattr(importlib.import_module(f"pycocoevalcap.{name}.{name}"), name.capitalize())()
    try:
        said = {photo: texts[:1] for photo, texts in enumerate(sentences)}
        score, _ = scorer.compute_score({photo: texts[1:] for photo, texts in enumerate(sentences)}, said)
        Path(answer).write_text(str(score))
    finally:
        if name == "meteor" and scorer.lock.locked():  # Its destructor would wait for the lock for ever.
            scorer.lock.release()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
