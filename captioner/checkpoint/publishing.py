"""Uploading to the Hugging Face Hub: a checkpoint as a model repo, or the app as a Space."""

import contextlib
import importlib.util
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, SpaceCard, errors

from captioner.checkpoint import adapter_files
from captioner.checkpoint.card import card_text
from captioner.checkpoint.folders import fetch_adapters, find_folder, named_base
from captioner.checkpoint.format import CARD, CONFIG, FILES, WEIGHTS, Checkpoint, load_checkpoint
from captioner.checkpoint.shipped import PAIR, VARIABLES
from captioner.checkpoint.transformers_files import PROCESSOR_FILES
from captioner.support import hub
from captioner.support.errors import CaptionerError, ModelError, OptionError

ZERO_GPU = "zero-a10g"


def push_model(model: str | os.PathLike[str], repo: str, *, private: bool = False, api: HfApi | None = None) -> str:
    """Upload the checkpoint's own files as they are, with its model card. Return the repo's address."""
    _check_id(repo)
    files: dict[str, Path | bytes]
    ours: Sequence[str] = (*FILES, *adapter_files.FILES)
    if (folder := find_folder(model)).kind == "adapters":
        if os.path.exists(base := named_base(folder)):
            raise ModelError(
                f"“{model}” was tuned from the folder “{base}”, which nobody else has. Tune it from a repo."
            )
        fetch_adapters(folder)
        names = *adapter_files.FILES, adapter_files.TORCH_WEIGHTS, *PROCESSOR_FILES
        files, ours = {name: folder.path / name for name in names if (folder.path / name).exists()}, (*FILES, *names)
    else:
        folder.require_checkpoint()
        checkpoint = _shareable(folder.path, str(model))
        files = {name: folder.path / name for name in FILES if (folder.path / name).exists()}
        files[CARD] = card_text(checkpoint, repo).encode()
    api = api or HfApi()
    with _explained(repo):
        address = api.create_repo(repo, private=private or None, exist_ok=True)
        _commit(api, repo, "model", files, ours, private)
    return str(address)


def push_space(
    repo: str,
    *,
    baseline: str | None = None,
    enhanced: str | None = None,
    pair: Path | None = None,
    hardware: str | None = None,
    private: bool = False,
    api: HfApi | None = None,
) -> str:
    """Deploy the app. A new Space gets ZeroGPU by default. In an old one, settings not given stay as they are.

    `pair` is a folder from `captioner-train real-pair` or `pair`. Its models go to `repo`-baseline and `repo`-enhanced.
    """
    _check_id(repo)
    if pair is not None and (baseline or enhanced):
        raise OptionError("--pair gives both of the Space's models, so it cannot go with --baseline or --enhanced.")
    paths = {} if pair is None else _pair_in(pair)
    chosen = {name: source for name, source in (("baseline", baseline), ("enhanced", enhanced)) if source is not None}
    for name, source in chosen.items():
        if not hub.parse_repo_id(source) or os.path.exists(source):
            raise OptionError(f"A Space loads --{name} from the Hub, and “{source}” is no repo. Push that model first.")
        if (folder := find_folder(source)).kind == "checkpoint":
            _shareable(folder.path, source)  # A Space with a bad model would not start.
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
    for name, path in paths.items():
        chosen[name] = f"{repo}-{name}"
        push_model(path, chosen[name], private=private, api=api)
    with _explained(repo):
        settings = {name: variable.value for name, variable in api.get_space_variables(repo).items()}
        models = [chosen.get(name) or settings.get(variable, "").strip() for name, variable in VARIABLES.items()]
        files = space_files(preloads=[line for model in models if model for line in _preloads(model, api)])
        _commit(api, repo, "space", files, [f"{name.split('/')[0]}/" for name in files if "/" in name], private)
        for name, source in chosen.items():
            api.add_space_variable(repo, VARIABLES[name], source)
        if hardware is not None:
            api.request_space_hardware(repo, hardware)  # type: ignore[arg-type]
    return str(address)


def space_files(preloads: Sequence[str] = ()) -> dict[str, Path | bytes]:
    """By their place in the Space, as the app's space.toml lists them. Its build fetches `preloads` too."""
    app = importlib.util.find_spec("demo")  # This does not import it.
    assert app is not None and app.origin is not None
    root = Path(app.origin).parents[1]  # the checkout, or the folder that the packages are installed in
    listed = tomllib.loads(Path(app.origin).with_name("space.toml").read_text(encoding="utf-8"))
    files: dict[str, Path | bytes] = {}
    for place, sources in listed["files"].items():
        source = next(root / source for source in sources if (root / source).exists())
        for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
            name = PurePosixPath(place, *file.relative_to(source).parts).as_posix()
            if file.suffix in listed["suffixes"] and not any(fnmatch(name, pattern) for pattern in listed["left_out"]):
                files[name] = file
    front_matter = Path(str(files[CARD])).read_text(encoding="utf-8").split("---\n")[1]
    card = SpaceCard(f"---\n{front_matter}---\n{listed['readme']}")
    card.data["preload_from_hub"] = list(dict.fromkeys([*card.data["preload_from_hub"], *preloads]))
    return files | {CARD: card.content.encode()}


def _shareable(folder: Path, name: str) -> Checkpoint:
    checkpoint = load_checkpoint(folder, name)
    if checkpoint.config.encoder.is_folder:
        raise ModelError(
            f"“{name}” reads its encoder from the folder “{checkpoint.config.encoder.name}”, which nobody else has. "
            "Upload that encoder as a repo of its own, and move the model to it with `captioner-train adapt`."
        )
    return checkpoint


def _pair_in(folder: Path) -> dict[str, Path]:
    for names in (PAIR, ("left", "right")):
        if all((folder.expanduser() / name / CONFIG).exists() for name in names):
            paths = {side: folder.expanduser() / name for side, name in zip(PAIR, names, strict=True)}
            for path in paths.values():
                _shareable(path, str(path))
            return paths
    raise OptionError(f"“{folder}” holds no finished pair: neither baseline and enhanced, nor left and right.")


def _preloads(model: str, api: HfApi) -> Iterator[str]:
    """The model's repo and its encoder's, as a Space's README lists them. A build can fetch only public ones."""
    try:
        if (folder := find_folder(model)).kind != "checkpoint":
            return  # It downloads when the Space starts.
        encoder = load_checkpoint(folder.path, model).config.encoder
    except ModelError as error:
        raise ModelError(f"The Space is set to load “{model}”, so it would not start. {error}") from error
    files = [name for name in FILES if (folder.path / name).exists()]
    needed = (model, files, folder.path.name), (encoder.name, (CONFIG, WEIGHTS), encoder.revision)
    for name, wanted, commit in needed:
        if (repo := hub.parse_repo_id(name)) and not (about := api.repo_info(repo[0])).private and not about.gated:
            yield f"{repo[0]} {','.join(wanted)} {commit or ''}".strip()


def _commit(
    api: HfApi, repo: str, kind: str, files: Mapping[str, Path | bytes], ours: Sequence[str], private: bool
) -> None:
    """In one commit, which also removes what an earlier push left under the names or folders in `ours`."""
    if private and not api.repo_info(repo, repo_type=kind).private:
        raise OptionError(f"“{repo}” exists and is public, so nothing was uploaded. Make it private on the Hub first.")
    stale = [
        name
        for name in api.list_repo_files(repo, repo_type=kind)
        if name not in files
        and any(name == place or (place.endswith("/") and name.startswith(place)) for place in ours)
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
    except CaptionerError:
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
