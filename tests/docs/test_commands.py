"""Each page's commands run in order, through their programs' `main`, against the stand-in Hub and COCO server."""

import contextlib
import glob
import importlib
import io
import itertools
import json
import re
import shlex
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import gradio as gr
import httpx
import peft
import pytest
import transformers
from torch.distributed.run import get_args_parser

from tests import made_up, stand_in_coco
from tests.docs.manual import blocks, pages_with
from tests.made_up import ROOT
from training import real_pair
from training.data import remote
from training.evaluation import java_scores

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUICK = "--epochs 1 --set min_word_count=1 --set batch_photos=4 --set search.max_length=6"
TINY = f"{QUICK} --set decoder.embedding=16 --set decoder.hidden=16"

# What keeps the examples quick. The stand-in Hub has a tiny network under the name of each one that would download.
OTHER_WORDS = {"smolvlm": SMOLVLM, "smolvlm-tuned": "ada/shapes", "person": "ring"}
MORE_FLAGS = {  # by a command's first words. They go before the example's own flags, which therefore win.
    "captioner caption photo.jpg": "--max-length 5",
    "captioner import": "--encoder tiny-encoder",
    "captioner-eval smolvlm": "--max-length 5",
    "captioner-train enhanced": TINY,
    "captioner-train enhanced-starter": QUICK,
    "captioner-train experiment ablation": f"{TINY} --seeds 1 --limit 2",
    "captioner-train experiment choices": f"{QUICK} --set decoder.width=16 --set decoder.inner=16 --limit 2",
    "captioner-train experiment flickr8k": TINY,
    "captioner-train lexicon": "--wordnet wordnet --encoder ada/siglip",
    "captioner-train m2-open-starter": f"{QUICK} --encoder ada/siglip",
    "captioner-train pair": TINY,
    "captioner-train real-pair": f"{QUICK} --left tiny-encoder --right tiny-encoder",
    "captioner-train self-critical": QUICK,
    "captioner-train tune": f"{QUICK} --init ada/shapes",
}
# What one page makes and another uses, with the folders in which a tiny model stands for it.
MADE_ELSEWHERE = {"runs/mine": [""], "~/.cache/captioner/real-pair": ["baseline", "enhanced"]}


def check_make(words):
    """Its targets install into .venv, and then run for hours or for ever. tests/test_project.py reads their lines."""
    subprocess.run([words[0], "--dry-run", *words[1:]], cwd=ROOT, capture_output=True, check=True)


def check_python(words):
    """Benchmarks need an idle machine or large data, and the other lines are for Windows."""
    if words[1] == "-m":
        importlib.import_module(words[2])
    else:
        assert (ROOT / words[1]).is_file()


def check_install(words):
    """It would change this computer."""
    assert words[1] == "install"
    assert set(re.findall(r"\.\[(.*?)\]", " ".join(words))) <= PROJECT["optional-dependencies"].keys()


def check_torchrun(words):
    """Its command runs in this process. tests/training/loop/test_processes.py starts several."""
    launch = get_args_parser().parse_args(words[1:])
    run_main([launch.training_script, *launch.training_script_args])


NOT_RUN = {
    "make": check_make,
    "python": check_python,
    "py": check_python,
    "pip": check_install,
    "apt": check_install,
    "torchrun": check_torchrun,
}


def run_main(words, piped=b""):
    """Gives what it printed."""
    module, _, function = PROJECT["scripts"][words[0]].partition(":")
    more = (MORE_FLAGS.get(" ".join(words[:3])) or MORE_FLAGS.get(" ".join(words[:2]), "")).split()
    arguments = [OTHER_WORDS.get(word, word) for word in [*words[1:2], *more, *words[2:]]]
    printed, log = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(printed), contextlib.redirect_stderr(log):
        patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
        try:
            status = getattr(importlib.import_module(module), function)(arguments)
        except SystemExit as ending:  # as after --help
            status = ending.code
    assert status == 0, f"{shlex.join(words)}\n{log.getvalue()}"
    return printed.getvalue()


def run(line):
    """As a shell would, as far as the manual uses one: a variable, a pipe from another program, ~, * and >."""
    source, _, line = line.rpartition(" | ")
    piped = subprocess.run(shlex.split(source), capture_output=True, check=True).stdout if source else b""
    line, _, output = line.partition(" > ")
    words = list(itertools.dropwhile(re.compile(r"[A-Z_]+=").match, shlex.split(line, comments=True)))
    words = [match for word in words for match in (glob.glob(word) if "*" in word else [word.removeprefix("~/")])]
    if words[0] in NOT_RUN:
        NOT_RUN[words[0]](words)
    elif output:
        Path(output).write_text(run_main(words, piped), encoding="utf-8")
    else:
        run_main(words, piped)


@pytest.fixture(scope="module")
def downloads(tiny_encoder, tiny_siglip, tiny_captioner, tmp_path_factory):
    """A folder for each repo of the Hub."""
    folder, networks = tmp_path_factory.mktemp("downloads"), ["resnet18.a1", "resnet50.a1", "resnet101.tv", "vgg19.tv"]
    return {f"timm/{network}_in1k": tiny_encoder for network in networks} | {
        "facebook/dinov2-small": made_up.transformers_folder(folder / "dinov2", "dinov2"),
        "facebook/detr-resnet-50": made_up.transformers_folder(folder / "detr", "detr"),
        "ada/siglip": tiny_siglip,
        "Salesforce/blip-image-captioning-base": tiny_captioner("blip")[0],
        SMOLVLM: tiny_captioner("idefics3")[0],
    }


@pytest.fixture(scope="module")
def adapters(downloads, tmp_path_factory):
    network = transformers.AutoModelForImageTextToText.from_pretrained(downloads[SMOLVLM])
    tuned = peft.get_peft_model(network, peft.LoraConfig(r=2, target_modules=r".*text_model.*q_proj"))
    tuned.save_pretrained(folder := tmp_path_factory.mktemp("adapters"))
    return folder


@pytest.fixture
def servers(scratch, hub, downloads, tmp_path, monkeypatch):
    hub.paid = True
    for name, folder in downloads.items():
        hub.add(name, folder)
    (tmp_path / "ids.json").write_text(json.dumps({"train": [0, 1, 2, 3], "val": [4, 5], "test": [6, 7]}))
    monkeypatch.setattr(remote, "STARTER_IDS", tmp_path / "ids.json")
    parts = {"train": range(4), "val": range(4, 8)}
    with stand_in_coco.serve(stand_in_coco.release(2014, **parts) | stand_in_coco.release(2017, **parts)) as coco:
        monkeypatch.setenv("CAPTIONER_COCO_URL", coco.url)
        yield


@pytest.fixture
def one_visit(monkeypatch):
    """Where the app would serve until Ctrl+C, its page is fetched once, and it closes."""

    def visit(app):
        try:
            httpx.get(f"{app.local_url}page/setup", timeout=120).raise_for_status()
        finally:
            app.close(verbose=False)

    monkeypatch.setenv("GRADIO_SERVER_NAME", "127.0.0.1")
    monkeypatch.setattr(gr.Blocks, "block_thread", visit)
    monkeypatch.setattr("webbrowser.open", lambda address: True)
    handlers = {ending: signal.getsignal(ending) for ending in (signal.SIGINT, signal.SIGTERM)}
    yield
    for ending, handler in handlers.items():
        signal.signal(ending, handler)


@pytest.fixture
def no_java(monkeypatch):
    """METEOR is slow to start, and has a test of its own."""

    def refuse(name):
        raise java_scores.Unavailable("it needs Java on PATH")

    monkeypatch.setattr(java_scores, "check_available", refuse)


@pytest.fixture
def tiny_pair(tiny_run, tmp_path, monkeypatch):
    """For real-pair, which times the shipped pair's encoders before it moves them."""
    for name in ("baseline", "enhanced"):
        shutil.copytree(tiny_run, tmp_path / "shipped" / name)
    monkeypatch.setattr(real_pair, "STARTERS", tmp_path / "shipped")


@pytest.mark.parametrize("page", pages_with("sh"), ids=lambda page: page.name)
def test_the_commands_run(page, scratch, servers, one_visit, no_java, tiny_pair, shareable_run, adapters):
    script = "".join(blocks(page, "sh"))
    shutil.copytree(adapters, "my-adapters")
    for path, folders in MADE_ELSEWHERE.items():
        for folder in folders if path in script and f"--out {path}" not in script else ():
            shutil.copytree(shareable_run, Path(path.removeprefix("~/"), folder))
    for line in script.splitlines():
        run(line)


@pytest.mark.parametrize("page", pages_with("bat"), ids=lambda page: page.name)
def test_the_lines_for_windows_name_what_is_there(page):
    for line in "".join(blocks(page, "bat")).splitlines():
        if not line.startswith("rem "):
            words = shlex.split(line.removeprefix(".venv\\Scripts\\"))
            NOT_RUN[words[0]](words)
