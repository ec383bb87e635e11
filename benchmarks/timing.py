"""Timing things side by side, and photos to time them on."""

import io
import platform
import random
import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "assets/examples").glob("*.jpg"))


def side_by_side(works: Mapping[str, Callable[[int], object]], rounds: int = 15) -> dict[str, float]:
    """Each one's median seconds. They take turns, so that a busy moment hits all alike. Each is given the round."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for number in range(rounds + 1):
        for name, work in works.items():
            start = time.perf_counter()
            work(number)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(rounds[1:]) for name, rounds in times.items()}  # The first round warms up.


def report(seconds: Mapping[str, float]) -> None:
    """Print each time, and its ratio to the first."""
    first = next(iter(seconds.values()))
    for name, duration in seconds.items():
        print(f"{name:<58}{1000 * duration:9.1f} ms{duration / first:8.2f}×")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor()


def jpegs(count: int, size: tuple[int, int] = (640, 480), seed: int = 0) -> Iterator[bytes]:
    """Different crops of the example photos."""
    draw, images = random.Random(seed), [Image.open(path).convert("RGB") for path in EXAMPLES]
    for number in range(count):
        image, buffer = images[number % len(images)], io.BytesIO()
        left, top, right, bottom = (draw.uniform(0, 0.2) * side for side in image.size * 2)
        image.resize(size, box=(left, top, image.width - right, image.height - bottom)).save(buffer, "JPEG", quality=90)
        yield buffer.getvalue()
