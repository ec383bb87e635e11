"""Find a model's files, in a folder or on the Hugging Face Hub, and say why when they cannot be had."""

import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import constants, errors, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import are_progress_bars_disabled, get_token_to_send, is_google_colab

from captioner.support.errors import CaptionerError, ModelError
from captioner.support.progress import Bar

T = TypeVar("T")
_REPO_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\S+))?")
_REVISION = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_FIRST = ["config.json", "adapter_config.json"]


class _Progress(Bar):
    """Appears only after a second, so that loading from the cache prints nothing."""

    report: Callable[[float], object] = staticmethod(lambda share: None)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)  # The client's own bars have one.
        options |= {"delay": 1, "disable": are_progress_bars_disabled()}
        super().__init__(*arguments, **options)
        self._counts_bytes, self._done = options.get("unit") == "B", 0.0  # A bar that is not shown counts nothing.

    def update(self, n: float | None = 1) -> None:
        super().update(n)
        self._done += n or 0
        if self._counts_bytes and self.total:
            self.report(min(self._done / self.total, 1))

    def refresh(self, *arguments: Any, **options: Any) -> None:
        if self.format_dict["elapsed"] >= 1:
            super().refresh(*arguments, **options)


def parse_repo_id(text: str) -> tuple[str, str | None] | None:
    """Split "owner/repo[@revision]" into repo and revision; None for any other text."""
    match = _REPO_ID.fullmatch(text)
    return (match["repo"], match["revision"]) if match else None


def download(
    repo: str,
    revision: str | None,
    files: Sequence[str] | Callable[[Path], Sequence[str]],
    progress: Callable[[float], object] = lambda share: None,
) -> Path:
    """Fetch those of `files` that the repo has into the Hub's cache, and return their folder.

    Its config comes first. If `files` is a function, it chooses them from that folder, so that a repo of the wrong kind
    costs no large download.
    """

    def fetch(revision: str | None, files: Sequence[str], **options: Any) -> Path:
        bar = _Progress if files == _FIRST else type("Reporting", (_Progress,), {"report": staticmethod(progress)})
        return Path(snapshot_download(repo, revision=revision, allow_patterns=list(files), tqdm_class=bar, **options))

    try:
        if revision is not None and not _REVISION.fullmatch(revision):
            raise ValueError(f"“{revision[:80]}” is no branch, tag or commit.")
        try:
            folder, offline = _in_time(lambda: fetch(revision, _FIRST)), False
        except TimeoutError:
            folder, offline = fetch(revision, _FIRST, local_files_only=True), True
        chosen = files(folder) if callable(files) else files
        # The cache names a snapshot after its commit.
        return fetch(folder.name, chosen, local_files_only=offline) if chosen else folder
    except CaptionerError:
        raise
    except Exception as error:  # The client passes on errors of its HTTP library and of the file system.
        raise ModelError(f"Cannot fetch “{repo}” from the Hugging Face Hub: {_cause(error, revision)}") from error


def uncached_bytes(repo: str, revision: str | None, file: str) -> int | None:
    """None if the Hub does not say. `download` will then tell why."""
    try:
        if isinstance(try_to_load_from_cache(repo, file, revision=revision), str):
            return 0
        planned = _in_time(lambda: hf_hub_download(repo, file, revision=revision, dry_run=True))
        return planned.file_size if planned.will_download else 0
    except Exception:
        return None


def _in_time(work: Callable[[], T]) -> T:
    """The client would wait for ever on a network that drops its requests."""
    if is_google_colab() and not constants.HF_HUB_OFFLINE:
        get_token_to_send(None)  # Colab may wait for the user to grant the secret. The client remembers the answer.
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result.result(constants.HF_HUB_ETAG_TIMEOUT)


def _cause(error: BaseException, revision: str | None) -> str:
    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Accept its terms on the Hub, then log in with `hf auth login` or set HF_TOKEN."
    if isinstance(error, errors.RepositoryNotFoundError):
        return "no such repo exists, or it is private. For a private one, run `hf auth login` or set HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"it has no revision “{revision}”."
    if isinstance(error, errors.HfHubHTTPError):
        return f"the server answered {error.response.status_code} {error.response.reason_phrase}."
    if isinstance(error, errors.LocalEntryNotFoundError):
        if isinstance(error.__cause__, errors.HfHubHTTPError):
            return _cause(error.__cause__, revision)
        if constants.HF_HUB_OFFLINE:
            return "HF_HUB_OFFLINE is set, and no copy is cached."
        return "the Hub cannot be reached, and no copy is cached. Check the network connection."
    return str(error)
