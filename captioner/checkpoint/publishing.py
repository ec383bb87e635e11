"""Uploading to the Hugging Face Hub: a checkpoint as a model repo, or the app as a Space."""

import contextlib
import importlib.util
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, SpaceCard, errors

from captioner import hub
from captioner.checkpoint.card import card_text
from captioner.checkpoint.format import CARD, FILES, load_checkpoint
from captioner.encoders import EncoderConfig
from captioner.errors import ModelError, OptionError
from captioner.loading import checkpoint_folder
from captioner.starters import VARIABLES

ZERO_GPU = "zero-a10g"


def push_model(model: str | os.PathLike[str], repo: str, *, private: bool = False, api: HfApi | None = None) -> str:
    """Upload the checkpoint's own files as they are, with a new model card. Return the repo's address."""
    _check_id(repo)
    folder = checkpoint_folder(model)
    checkpoint = load_checkpoint(folder, str(model))
    if checkpoint.config.encoder.is_folder:
        raise ModelError(
            f"“{model}” reads its encoder from the folder “{checkpoint.config.encoder.name}”, which nobody else has. "
            "Upload that encoder as a repo of its own, and move the model to it with `captioner-train adapt`."
        )
    files: dict[str, Path | bytes] = {name: folder / name for name in FILES if (folder / name).exists()}
    files[CARD], api = card_text(checkpoint, repo).encode(), api or HfApi()
    with _explained(repo):
        address = api.create_repo(repo, private=private or None, exist_ok=True)
        _commit(api, repo, "model", files, FILES, private)
    return str(address)


def push_space(
    repo: str,
    *,
    baseline: str | None = None,
    enhanced: str | None = None,
    hardware: str | None = None,
    private: bool = False,
    api: HfApi | None = None,
) -> str:
    """Deploy the app. A new Space gets ZeroGPU by default. In an old one, settings not given stay as they are."""
    _check_id(repo)
    chosen = {name: source for name, source in (("baseline", baseline), ("enhanced", enhanced)) if source is not None}
    for name, source in chosen.items():
        if not hub.parse_repo_id(source) or os.path.exists(source):
            raise OptionError(f"A Space loads --{name} from the Hub, and “{source}” is no repo. Push that model first.")
    # A Space with a bad model would not start.
    encoders = [load_checkpoint(checkpoint_folder(source), source).config.encoder for source in chosen.values()]
    api = api or HfApi()
    with _explained(repo):
        address = api.create_repo(
            repo,
            repo_type="space",
            space_sdk="gradio",
            space_hardware=hardware or ZERO_GPU,  # type: ignore[arg-type]
            private=private or None,
            exist_ok=True,
        )
        files = space_files([own for own in encoders if _is_public(own, api)])
        _commit(api, repo, "space", files, [f"{name.split('/')[0]}/" for name in files if "/" in name], private)
        for name, source in chosen.items():
            api.add_space_variable(repo, VARIABLES[name], source)
        if hardware is not None:
            api.request_space_hardware(repo, hardware)  # type: ignore[arg-type]
    return str(address)


def space_files(encoders: Sequence[EncoderConfig] = ()) -> dict[str, Path | bytes]:
    """By their place in the Space, as the app's space.toml lists them. Its build fetches `encoders` too."""
    app = importlib.util.find_spec("demo")  # This does not import it.
    assert app is not None and app.origin is not None
    root = Path(app.origin).parents[1]  # the checkout, or the folder that the packages are installed in
    listed = tomllib.loads(Path(app.origin).with_name("space.toml").read_text(encoding="utf-8"))
    files: dict[str, Path | bytes] = {}
    for place, sources in listed["files"].items():
        source = next(root / source for source in sources if (root / source).exists())
        for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
            name = PurePosixPath(place, *file.relative_to(source).parts).as_posix()
            if file.suffix in listed["suffixes"] and not any(fnmatch(name, one) for one in listed["left_out"]):
                files[name] = file
    front_matter = Path(str(files[CARD])).read_text(encoding="utf-8").split("---\n")[1]
    card = SpaceCard(f"---\n{front_matter}---\n{listed['readme']}")
    more = (f"{own.name} config.json,model.safetensors {own.revision or ''}".strip() for own in encoders)
    card.data["preload_from_hub"] = list(dict.fromkeys([*card.data["preload_from_hub"], *more]))
    return files | {CARD: card.content.encode()}


def _is_public(encoder: EncoderConfig, api: HfApi) -> bool:
    """A build can fetch no other."""
    if not hub.parse_repo_id(encoder.name):
        return False
    about = api.repo_info(encoder.name)
    return not about.private and not about.gated


def _commit(
    api: HfApi, repo: str, kind: str, files: Mapping[str, Path | bytes], ours: Sequence[str], private: bool
) -> None:
    """In one commit, which also removes what an earlier push left under the names or folders in `ours`."""
    if private and not api.repo_info(repo, repo_type=kind).private:
        raise OptionError(f"“{repo}” exists and is public, so nothing was uploaded. Make it private on the Hub first.")
    stale = [
        name
        for name in api.list_repo_files(repo, repo_type=kind)
        if name not in files and any(name == own or (own.endswith("/") and name.startswith(own)) for own in ours)
    ]
    changes = [*map(CommitOperationDelete, stale), *(CommitOperationAdd(*file) for file in files.items())]
    api.create_commit(repo, changes, commit_message="Upload with captioner", repo_type=kind)  # type: ignore[arg-type]


def _check_id(repo: str) -> None:
    if hub.parse_repo_id(repo) != (repo, None):
        raise OptionError(f"“{repo}” is no repo id. Write it as owner/name.")


@contextlib.contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except OptionError:
        raise
    except Exception as error:  # The client passes on errors of its HTTP library.
        raise ModelError(f"Cannot upload to “{repo}”: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if not isinstance(error, errors.HfHubHTTPError):
        reached = not type(error).__module__.startswith("httpx") and not isinstance(error, ConnectionError)
        return str(error) if reached else f"the Hub cannot be reached ({error}). Check the network connection."
    said = f" The Hub says: {error.server_message}" if error.server_message else ""
    causes = {
        401: "you are not logged in. Run `hf auth login`, or set HF_TOKEN to a token that may write.",
        402: "that needs a paid plan. A free account can host a Space on ZeroGPU alone.",
        403: "your token may not write there, or your plan does not allow it. Check the owner's name.",
    }
    return causes.get(error.response.status_code, f"the server answered {error.response.status_code}.") + said
