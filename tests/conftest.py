import dataclasses
import functools
import gc
import json
import logging
import os
import shutil

import huggingface_hub
import hypothesis
import pytest
from filelock import FileLock

import captioner
from tests import made_up, stand_in_hub, tiny_captioners
from training import train_cli, tuning

pytest_plugins = ["tests.running_app"]
hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """The imports leave so many objects that each full collection, as in `tune`, would take nearly half a second."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"No test may skip in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPTIONER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))
        patch.setenv("ACCELERATE_USE_CPU", "true")
        for name in ("CAPTIONER_BASELINE", "CAPTIONER_ENHANCED", "CAPTIONER_PRECISION"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Gives a folder that `make` has filled. The processes of one test run share it."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"

    def folder(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (done := shared / f"{name}.done").exists():
                (shared / name).mkdir(exist_ok=True)
                make(shared / name)
                done.touch()
        return shared / name

    return folder


@pytest.fixture(scope="session")
def tiny_encoder(once):
    return once("tiny-encoder", made_up.encoder_folder)


@pytest.fixture(scope="session")
def shapes(once):
    return once("shapes", lambda folder: made_up.shapes_data(folder, train=240, val=72, test=36))


def _train(*arguments, **options):
    assert made_up.train(*arguments, **options) == 0


@pytest.fixture(scope="session")
def tiny_run(once, tiny_encoder, shapes):
    """A small model trained on the shapes, through the command line."""
    settings = ("--epochs", "24", "--set", "patience=24")
    return once("shapes-model", lambda folder: _train(shapes, folder, tiny_encoder, *settings))


@pytest.fixture(scope="session")
def tiny_model(tiny_run):
    return captioner.load(tiny_run)


@pytest.fixture(scope="session")
def tiny_runs(once, tiny_encoder, shapes):
    """Gives the folder of a small model of any other starter recipe, trained on the shapes."""

    def run(name):
        epochs, rate = (24, 0.01) if name in ("nic", "hard") else (4, 0.005)  # An LSTM is slow to notice the photo.
        settings = ("--epochs", epochs, "--set", "patience=24", "--set", "stride=32", "--set", f"learning_rate={rate}")
        recipe = f"{name}-starter"
        return once(f"tiny-{name}", lambda folder: _train(shapes, folder, tiny_encoder, *settings, recipe=recipe))

    return run


@pytest.fixture(scope="session")
def tiny_siglip(once):
    return once("tiny-siglip", made_up.siglip_folder)


@pytest.fixture(scope="session")
def tiny_lexicon(tmp_path_factory, tiny_siglip, shapes):
    """Built through the command line. Of its names, the shapes' captions have only "square", "ring" and "paper"."""
    folder = tmp_path_factory.mktemp("lexicon")
    animals = dict.fromkeys(["fox", "otter", "sheep"], (5,))
    wordnet = made_up.wordnet_folder(folder / "wordnet", animals | dict.fromkeys(["square", "ring", "paper"], (6,)))
    (folder / "names.txt").write_text("square\nRings\npaper\ngrey fox\notter\nsheep\n")
    places = ["--data", shapes, "--out", folder / "out", "--wordnet", wordnet, "--encoder", tiny_siglip]
    assert train_cli.main(["lexicon", *map(str, [folder / "names.txt", *places])]) == 0
    return folder / "out"


@pytest.fixture(scope="session")
def open_run(once, tiny_siglip, tiny_lexicon, shapes):
    settings = ("--epochs", "5", "--set", "learning_rate=0.005", "--set", f"lexicon={tiny_lexicon}")
    return once("tiny-open", lambda folder: _train(shapes, folder, tiny_siglip, *settings, recipe="m2-open-starter"))


@pytest.fixture(scope="session")
def tiny_captioner(tmp_path_factory):
    """Gives the folder of a tiny model of one of the Hub's families, and that model in fp32."""

    @functools.cache
    def made(family):
        folder = tiny_captioners.save(family, tmp_path_factory.mktemp("hub") / f"tiny-{family}")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CAPTIONER_PRECISION", "fp32")
            return folder, captioner.load(folder)

    return made


@pytest.fixture
def short_summary(monkeypatch):
    """`tune` ends with captions from before and after. A random captioner would ramble on to its limit of 60 words."""

    def caption_usable(model, examples, search, cache, original=tuning.caption_usable):
        return original(model, examples, dataclasses.replace(search, max_length=min(search.max_length, 8)), cache)

    monkeypatch.setattr(tuning, "caption_usable", caption_usable)


@pytest.fixture(scope="session")
def shareable_run(tiny_run, tmp_path_factory):
    """`tiny_run` with its encoder named as a repo of the `hub`."""
    folder = shutil.copytree(tiny_run, tmp_path_factory.mktemp("shareable") / "shapes")
    config = json.loads((folder / "config.json").read_text())
    config["encoder"].update(name="ada/encoder-of-shapes", revision=None)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def hub(shareable_run, tiny_encoder, tmp_path, monkeypatch):
    """A stand-in, at which the real client is pointed."""
    with stand_in_hub.Hub() as server:
        server.add("ada/shapes", shareable_run)
        server.add("ada/encoder-of-shapes", tiny_encoder)
        for name, value in {
            "ENDPOINT": server.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv("HF_TOKEN", "hf_of_ada")
        yield server


@pytest.fixture(autouse=True)
def same_log_level():
    """The commands set it for their process, and the next test may read the log."""
    yield
    logging.getLogger("training").setLevel(logging.NOTSET)
