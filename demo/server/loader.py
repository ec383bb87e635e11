"""Models load in threads of their own, so that a download holds up nobody who does not need it."""

import dataclasses
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from demo.server.memory import release

Report = Callable[[str, float], object]  # It is told a network's title, and the share that is downloaded.
_RETRY_SECONDS = 60  # A download that failed is not tried again at every move of the slider.


@dataclasses.dataclass
class Loading:
    note: str
    done: Future[None] = dataclasses.field(default_factory=Future)
    failed_at: float | None = None


class Loader:
    def __init__(self) -> None:
        self._lock, self._known = threading.Lock(), dict[str, Loading]()

    def start(self, title: str, fetch: Callable[[Report], object], load: Callable[[], object]) -> Loading:
        """Call `fetch` and then `load`, unless that has begun under this title."""
        with self._lock:
            known = self._known.get(title)
            if known and (known.failed_at is None or time.monotonic() - known.failed_at < _RETRY_SECONDS):
                return known
            loading = self._known[title] = Loading(plain := f"Loading {title}")

        def report(network: str, share: float) -> None:
            loading.note = f"Downloading {network} for {title}: {share:.0%}"

        def run() -> None:
            try:
                fetch(report)
                loading.note = plain
                load()
                release()
                loading.done.set_result(None)
            except Exception as error:
                loading.failed_at = time.monotonic()
                loading.done.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return loading
