"""Time and peak memory at ten times the usual size: a captioned folder, an album and training data. For Linux."""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import ROOT, jpegs

_USUAL = 200
# Each prints the seconds of its work, without the imports, which would flatter the larger size.
_START = (
    "import sys, time, pathlib, captioner.explain.album, captioner.models.loading, training.loop\n"
    "folder = sys.argv[1]\n"
)
_WORKS = {
    "A captioned folder": "from captioner.cli.command import main; main(['caption', folder, '--model', 'baseline'])",
    "An album, and a search": (
        "album = captioner.Album(captioner.load('baseline'))\n"
        "for photo in pathlib.Path(folder).glob('*.jpg'): album.add(photo)\n"
        "album.search('a cat on a table')"
    ),
    "An epoch, features included": (
        "from training.train_cli import main\n"
        "places = ['--data', folder, '--out', folder + '-run', '--cache', folder + '-cache']\n"
        "main(['baseline-starter', *places, '--epochs', '1'])"
    ),
}


def measure(work: str, folder: Path) -> tuple[float, float]:
    """Seconds and megabytes."""
    code = f"{_START}start = time.perf_counter()\n{work}\nprint(time.perf_counter() - start)"
    with subprocess.Popen(
        [sys.executable, "-c", code, folder], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        seconds = float(process.stdout.read().split()[-1])  # type: ignore[union-attr]
        return seconds, os.wait4(process.pid, 0)[2].ru_maxrss * 1024e-6


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders, draw = [Path(scratch, str(size)) for size in (_USUAL, 10 * _USUAL)], random.Random(0)
        for folder in folders:
            folder.mkdir()
            for number, photo in enumerate(jpegs(int(folder.name), (320, 240))):
                (folder / f"{number}.jpg").write_bytes(photo)
                (folder / f"{number}.txt").write_text(" ".join(f"w{draw.randrange(200)}" for _ in range(10)))
        for title, work in _WORKS.items():
            (short, little), (long, much) = (measure(work, folder) for folder in folders)
            print(f"{title}: {short:.0f} s, then {long / short:.1f}× that; {little:,.0f} MB, then {much:,.0f} MB.")


if __name__ == "__main__":
    main()
