"""Models load in threads of their own, so that a download holds up nobody who does not need it."""

import dataclasses
import functools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from captioner.checkpoint.labels import encoder_title
from captioner.encoders import EncoderConfig, fetch_encoder
from captioner.models.loading import fetch_captioner
from demo.server.memory import release

_RETRY_SECONDS = 60  # A download that failed is not tried again at every move of the slider.


@dataclasses.dataclass
class Loading:
    note: str
    done: Future[None] = dataclasses.field(default_factory=Future)
    failed_at: float | None = None


class Loader:
    def __init__(self) -> None:
        self._lock, self._known = threading.Lock(), dict[str, Loading]()

    def start(self, title: str, needed: Callable[[], EncoderConfig | str], load: Callable[[], object]) -> Loading:
        """Download an encoder or a named Hub captioner and then `load`, unless that has begun under this title."""
        with self._lock:
            known = self._known.get(title)
            if known and (known.failed_at is None or time.monotonic() - known.failed_at < _RETRY_SECONDS):
                return known
            loading = self._known[title] = Loading(plain := f"Loading {title}")

        def report(what: str, share: float) -> None:
            loading.note = f"Downloading {what}: {share:.0%}"

        def run() -> None:
            try:
                if isinstance(what := needed(), str):
                    fetch_captioner(what, report)
                else:
                    fetch_encoder(what, functools.partial(report, f"{encoder_title(what.name)} for {title}"))
                loading.note = plain
                load()
                release()
                loading.done.set_result(None)
            except Exception as error:
                loading.failed_at = time.monotonic()
                loading.done.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return loading
