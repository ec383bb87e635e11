import importlib.metadata
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement

from captioner.checkpoint.format import load_checkpoint
from captioner.checkpoint.links import read_link
from captioner.checkpoint.shipped import STARTERS, starter_names
from captioner.cli import command
from captioner.encoders.transformers_networks import DETECTOR
from tests.made_up import ROOT
from training import train_cli
from training.recipes.catalogue import CATALOGUE
from training.recipes.named import RECIPES


def test_a_space_installs_what_the_app_imports_in_versions_that_the_package_allows():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = [line.partition("#")[0] for line in (ROOT / "requirements.txt").read_text().splitlines()]
    ours, listed = ({one.name: one.specifier for one in map(Requirement, filter(None, own))} for own in (needed, lines))
    assert list(listed["torch"].filter(["2.7.1", "2.8.0", "2.13.0", "2.14.0"])) == ["2.8.0", "2.13.0"]  # ZeroGPU's
    assert all(listed[name] == ours[name] for name in listed if name != "torch")

    source = "\n".join(
        file.read_text()
        for package in ("captioner", "demo", "training/data")
        for file in (ROOT / package).rglob("*.py")
    )
    imported = set(re.findall(r"^\s*(?:from (\w+)[\w.]* import |import (\w+))", source, re.MULTILINE))
    outside = {first or second for first, second in imported} - {
        *sys.stdlib_module_names,
        "captioner",
        "demo",
        "gradio",
        "training",
    }
    providers = importlib.metadata.packages_distributions()
    assert {providers[module][0].lower().replace("_", "-") for module in outside} <= listed.keys()


def modules_after(*lines):
    """Those that a new process holds after each line."""
    code = "import sys\n" + "".join(f"{line}\nprint(*sys.modules)\n" for line in lines)
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [set(line.split()) for line in done.stdout.splitlines()]


def test_the_commands_start_without_torch():
    [loaded] = modules_after("import captioner.cli.command, demo.cli, training.train_cli, training.eval_cli")
    assert loaded.isdisjoint({"torch", "gradio"})


def test_a_subpackage_needs_no_import_of_its_own_and_each_package_pulls_in_only_what_it_needs():
    _, library, app, _ = modules_after(
        "import captioner; captioner.explain.erase, captioner.importers.import_checkpoint",
        "import captioner.models.loading, captioner.explain.album, captioner.checkpoint.publishing",
        "import demo.app",
        "import training; training.train",
    )
    assert library.isdisjoint({"demo", "training", "gradio", "plotly"})
    assert app.isdisjoint({"accelerate", "tensorboard", "inflect"})


def make(*arguments):
    """The commands that a target would run."""
    call = ["make", "--dry-run", "--no-print-directory", "--old-file=.venv/installed", "RUNS=nowhere", *arguments]
    lines = subprocess.run(call, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    return [shlex.split(line) for line in lines]


def trainings(commands):
    return [train_cli._parser().parse_args(rest) for program, *rest in commands if program.endswith("captioner-train")]


def test_make_paper_models_trains_both_and_tells_how_to_open_them():
    commands = make("paper-models")
    assert [(run.command, run.data) for run in trainings(commands)] == [
        ("baseline", ["coco2014"]),
        ("enhanced", ["coco2014"]),
    ]
    assert "captioner-demo --baseline nowhere/baseline --enhanced nowhere/enhanced" in commands[-1][1]


def test_make_real_pair_takes_the_road_with_its_variables_and_opens_the_pair():
    commands = make("real-pair", "PHOTOS=my photos", "ARGS=--limit 9 --stride 16 --penalty 3")
    [run] = trainings(commands)
    assert (run.command, run.data, run.limit, run.stride, run.penalty) == ("real-pair", "my photos", 9, 16, 3)
    assert [run.left, run.right] == [RECIPES[name].encoder for name in ("baseline", "enhanced")]
    assert commands[-1][1:] == ["--real-pair", str(run.out), "--open"]


@pytest.mark.parametrize("name", starter_names())
def test_make_starter_repeats_what_was_shipped(name):
    config = load_checkpoint(STARTERS / name).config
    [run] = trainings(make("starter", f"MODEL={name}"))
    assert (run.command, run.data, run.ship) == (f"{name}-starter", ["coco-starter"], Path("nowhere/shipped", name))
    entry = CATALOGUE[run.command]
    assert entry.next_stage == ("self-critical-starter" if "first_stage" in config.recipe else None)
    assert entry.shipped_length_penalty == config.search.length_penalty
    assert (entry.shipped_beam_width or RECIPES[run.command].search.beam_width) == config.search.beam_width


def test_the_command_tells_the_installed_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        command.main(["--version"])
    assert capsys.readouterr().out == f"captioner {importlib.metadata.version('captioner')}\n"


def test_a_space_fetches_the_shipped_encoders_when_it_is_built():
    listed = SpaceCard((ROOT / "README.md").read_text(encoding="utf-8")).data["preload_from_hub"]
    encoders = {load_checkpoint(STARTERS / name).config.encoder for name in starter_names()}
    assert {tuple(line.split()[::2]) for line in listed} == {
        (DETECTOR,),
        tuple(read_link(STARTERS / "smolvlm").source.split("@")),
        *((own.name, own.revision) for own in encoders),
    }


def test_make_run_opens_a_finished_pair_and_says_so(tmp_path):
    def touch(*files):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()

    def opened(*more):
        *said, (_, _, _, *flags) = make("run", f"RUNS={tmp_path}", *more)
        assert ("your own pair" in str(said)) == bool(flags)
        return [flag.removeprefix(f"{tmp_path}/") for flag in flags]

    touch("real-pair/baseline/config.json", "mine/left/config.json", "mine/right/config.json")
    assert opened() == []
    touch("real-pair/enhanced/config.json")
    assert opened() == ["--real-pair", "real-pair"]
    touch("mine/report.html")
    assert opened() == ["--baseline", "mine/left", "--enhanced", "mine/right"]
    assert opened("PAIR=") == []


def test_make_installs_the_chosen_build_of_torch_first():
    call = ["make", "--dry-run", "--assume-new=pyproject.toml", "--old-file=.venv/bin/pip", "run", "TORCH=cpu"]
    lines = subprocess.run(call, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    torch, project = (line for line in lines if "pip install" in line)
    assert torch.endswith("--index-url https://download.pytorch.org/whl/cpu") and project.endswith("-e .")
