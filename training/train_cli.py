"""The `captioner-train` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from captioner.commands import positive_int, run_command

_RECIPES = {
    "baseline": "soft attention on VGG-19, with the 2015 paper's settings",
    "enhanced": "ResNet-101, with the report's settings",
    "free-running": "the report's own baseline, without teacher forcing: deliberately weak",
    "free-running-starter": "the shipped free-running model: baseline-starter without teacher forcing",
    "baseline-starter": "the shipped baseline: ResNet-18, sized for a CPU",
    "enhanced-starter": "the shipped enhanced model: ResNet-50, sized for a CPU",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return run_command(lambda: _export(options) if options.command == "export" else _train(options))


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--data", type=Path, required=True, help="a folder in the COCO format")
    shared.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the checkpoint goes")
    shared.add_argument("--cache", type=Path, metavar="DIR", help="for features (default: ~/.cache/captioner)")

    training = argparse.ArgumentParser(add_help=False, parents=[shared])
    training.add_argument("--encoder", metavar="NAME", help="a timm model, in place of the recipe's")
    training.add_argument("--epochs", type=positive_int, metavar="N", help="train for at most so many")
    training.add_argument("--limit", type=positive_int, metavar="PHOTOS", help="use at most so many of each split")
    training.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting, as in decoder.hidden=256; may be repeated",
    )
    training.add_argument("--data-name", metavar="TEXT", help="for labels (default: the folder's name)")
    training.add_argument("--data-terms", default="", metavar="TEXT", help="credit and licence, for the model card")

    parser = argparse.ArgumentParser(
        prog="captioner-train", description="Train a captioning model. The same command again resumes the run."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="RECIPE")
    for name, summary in _RECIPES.items():
        commands.add_parser(name, parents=[training], help=summary, description=summary)
    summary = "make a run's checkpoint fit to ship: 8-bit if that is harmless, and scored on test"
    export = commands.add_parser("export", parents=[shared], help=summary, description=summary)
    export.add_argument("run", type=Path, help="the run's folder")
    export.add_argument("--length-penalty", type=float, metavar="X", help="the default to ship; choose it on val")
    return parser


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, not “{text}”")
    return name.strip(), value.strip()


def _train(options: argparse.Namespace) -> None:
    from training.loop import train
    from training.recipes import make_recipe

    flags = {name: getattr(options, name) for name in ("encoder", "epochs") if getattr(options, name) is not None}
    train(
        make_recipe(options.command, dict(options.set) | flags),
        options.data,
        options.out,
        limit=options.limit,
        cache=options.cache,
        data_name=options.data_name,
        data_terms=options.data_terms,
    )


def _export(options: argparse.Namespace) -> None:
    from training.export import export

    export(options.run, options.data, options.out, length_penalty=options.length_penalty, cache=options.cache)
