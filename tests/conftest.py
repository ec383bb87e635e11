import functools
import os

import hypothesis
import pytest

import captioner
from tests import made_up

hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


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
        for name in ("CAPTIONER_BASELINE", "CAPTIONER_ENHANCED"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return made_up.encoder_folder(tmp_path_factory.mktemp("tiny-encoder"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return made_up.shapes_data(tmp_path_factory.mktemp("shapes"), train=240, val=72, test=36)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, tiny_encoder, shapes):
    """A small model trained on the shapes, through the command line."""
    folder = tmp_path_factory.mktemp("run") / "shapes-model"
    assert made_up.train(shapes, folder, tiny_encoder, "--epochs", "24", "--set", "patience=24") == 0
    return folder


@pytest.fixture(scope="session")
def tiny_model(tiny_run):
    return captioner.load(tiny_run)


@pytest.fixture(scope="session")
def tiny_runs(tmp_path_factory, tiny_encoder, shapes):
    """Gives the folder of a small model of any other starter recipe, trained on the shapes."""

    @functools.cache
    def run(name):
        folder = tmp_path_factory.mktemp("run") / f"tiny-{name}"
        epochs, rate = (24, 0.01) if name in ("nic", "hard") else (4, 0.005)  # An LSTM is slow to notice the photo.
        settings = ("--epochs", epochs, "--set", "patience=24", "--set", "stride=32", "--set", f"learning_rate={rate}")
        assert made_up.train(shapes, folder, tiny_encoder, *settings, recipe=f"{name}-starter") == 0
        return folder

    return run
