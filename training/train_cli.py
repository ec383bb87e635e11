"""The `captioner-train` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from captioner.checkpoint.shipped import OFFERED
from captioner.cli.running import add_base, positive_int, write_unicode
from captioner.support.errors import OptionError
from captioner.support.files import check_unused
from training.commands import CACHE_HELP, DATA_HELP, add_columns, add_device, run_on_device
from training.recipes.catalogue import ADAPTERS, CATALOGUE, PAIR_DATA, PAIR_ENCODERS, PAIR_OUT

_ENCODER_HELP = "a timm model, DINOv2, ViT, SigLIP or DETR"


def main(arguments: Sequence[str] | None = None) -> int:
    write_unicode()
    options = _parser().parse_args(arguments)
    return run_on_device(options.action, options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="captioner-train", description="Train a captioning model. The same command again resumes the run."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="RECIPE")

    def command(name: str, summary: str, data: str | None) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        if data is None:  # A recipe, for which --config may give these two.
            added.add_argument("--data", action="append", help=f"{DATA_HELP}; repeat it to mix several")
        else:
            added.add_argument("--data", required=True, help=data)
        added.add_argument("--out", type=Path, required=data is not None, metavar="DIR", help="where the result goes")
        added.add_argument("--cache", type=Path, metavar="DIR", help=CACHE_HELP)
        add_columns(added)
        add_device(added)
        return added

    tune = command("tune", "fit a model to a small set of your own, in minutes and with no settings", DATA_HELP)
    tune.add_argument("--init", metavar="MODEL", help=f"the model to start from (default: {OFFERED.default})")
    add_base(tune)
    _add_settings(tune)
    tune.set_defaults(action=_tune, encoder=None)

    summary = "compare two encoders fairly: train the same decoder on each, and test the difference"
    pair = commands.add_parser("pair", help=summary, description=summary)
    _add_pair(pair, f"for left, right and report.html (default: {PAIR_OUT})")
    pair.set_defaults(action=_pair)

    summary = "train baseline on VGG-19 and enhanced on ResNet-101, and score them; the app then opens on these"
    real_pair = commands.add_parser("real-pair", help=summary, description=summary)
    _add_pair(real_pair, "for baseline and enhanced (default: real-pair in ~/.cache/captioner)")
    _add_fitting(real_pair, ", or twice that if a photo's features would pass 200 KB")
    real_pair.set_defaults(action=_real_pair)

    for name, entry in (CATALOGUE | ADAPTERS).items():
        _add_training(command(name, entry.help, None))

    adapt = command(
        "adapt", "move a trained decoder to another encoder, in minutes", f"any folder of photos, {DATA_HELP}"
    )
    adapt.add_argument("--init", required=True, metavar="MODEL", help="the model whose decoder moves")
    adapt.add_argument("--encoder", required=True, metavar="NAME", help="a timm model, DINOv2 or ViT")
    adapt.add_argument("--limit", type=positive_int, metavar="PHOTOS", help="fit on so many (default: 1000)")
    _add_fitting(adapt)
    adapt.set_defaults(action=_adapt)

    export = command(
        "export", "make a checkpoint fit to ship: 8-bit if that is harmless, and scored on test", DATA_HELP
    )
    export.add_argument("run", type=Path, help="the run's folder")
    export.add_argument("--length-penalty", type=float, metavar="X", help="the default to ship; choose it on val")
    export.add_argument("--beam-width", type=int, metavar="K", help="likewise")
    export.add_argument("--data-name", metavar="TEXT", help="for the scores (default: the folder's name)")
    export.set_defaults(action=_export)

    frequencies = command("frequencies", "count the captions' phrases, for the CIDEr of a lone photo", DATA_HELP)
    frequencies.set_defaults(action=_frequencies)

    lexicon = command(
        "lexicon", "build the names that an open vocabulary and the judge know, from lists of things", DATA_HELP
    )
    lexicon.add_argument("lists", nargs="+", type=Path, metavar="LIST", help="a text file with one name on each line")
    lexicon.add_argument("--wordnet", type=Path, metavar="DIR", help="WordNet 3's files (default: /usr/share/wordnet)")
    lexicon.add_argument("--encoder", metavar="NAME", help="a SigLIP model (default: the judge's)")
    lexicon.set_defaults(action=_lexicon)

    experiment = command(
        "experiment", "train and score an experiment's models, and write its table and plot", DATA_HELP
    )
    experiment.add_argument("name", choices=["ablation", "choices", "flickr8k"])
    experiment.add_argument("--more-data", metavar="DATA", help="for choices: a second data set to try adding")
    experiment.add_argument(
        "--seeds", type=positive_int, metavar="N", help="runs of each model (default: as documented)"
    )
    _add_changes(experiment)
    experiment.set_defaults(action=_experiment)

    summary = "prove in a few minutes, with no download, that training works on this machine's device"
    add_device(check := commands.add_parser("device-check", help=summary, description=summary))
    check.set_defaults(action=_device_check)
    return parser


def _add_fitting(parser: argparse.ArgumentParser, other_stride: str = "") -> None:
    stride = f"default: the nearest to the old encoder's{other_stride}"
    parser.add_argument("--stride", type=positive_int, metavar="N", help=stride)
    parser.add_argument("--penalty", type=float, metavar="X", help="of the regression (default: 500)")


def _add_pair(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument("--data", help=f"{DATA_HELP} (default: {PAIR_DATA})")
    add_columns(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help=out)
    for side, encoder in zip(("--left", "--right"), PAIR_ENCODERS, strict=True):
        parser.add_argument(side, metavar="ENCODER", help=f"{_ENCODER_HELP} (default: {encoder})")
    parser.add_argument("--limit", type=positive_int, metavar="PHOTOS", help="of each split (default: all)")
    _add_settings(parser)
    parser.add_argument("--cache", type=Path, metavar="DIR", help=CACHE_HELP)
    add_device(parser)
    parser.set_defaults(encoder=None)


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--init", metavar="MODEL", help="start from this model, with its encoder and sizes")
    add_base(parser)
    _add_changes(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML; the command line wins over it")
    parser.add_argument("--val-data", metavar="DATA", help="validate on this data set alone")
    parser.add_argument("--data-name", metavar="TEXT", help="for labels (default: the folder's name)")
    parser.add_argument("--data-terms", metavar="TEXT", help="credit and licence, for the model card")
    parser.add_argument(
        "--ship", type=Path, metavar="DIR", help="go on with the recipe's second stage, if any, and export to DIR"
    )
    parser.set_defaults(action=_train)


def _add_changes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", metavar="NAME", help=f"{_ENCODER_HELP}, in place of the recipe's")
    parser.add_argument("--limit", type=positive_int, metavar="PHOTOS", help="use at most so many of each split")
    _add_settings(parser)


def _add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--epochs", type=positive_int, metavar="N", help="train for at most so many")
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a setting, as in decoder.hidden=256 or finetune_blocks=1; may be repeated",
    )


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, not “{text}”")
    return name.strip(), value.strip()


def _given(options: argparse.Namespace, names: Sequence[str]) -> dict:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _changes(options: argparse.Namespace) -> dict:
    return dict(options.set) | _given(options, ("encoder", "epochs"))


def _train(options: argparse.Namespace) -> None:
    from captioner.models.loading import load, load_checkpoint_of
    from training.export import export
    from training.loop.launch import train
    from training.recipes.config_file import Inputs, read_settings
    from training.recipes.named import adapter_recipe, flatten, make_recipe

    inputs, changes = read_settings(options.config) if options.config else (Inputs(), {})
    inputs = inputs.model_copy(update=_given(options, list(Inputs.model_fields)))
    if not inputs.data or inputs.out is None:
        raise OptionError("Training needs --data and --out, on the command line or in the --config file.")
    entry, out = (CATALOGUE | ADAPTERS)[options.command], inputs.out
    inputs = inputs.model_copy(update={"init": inputs.init or entry.init, "limit": inputs.limit or entry.limit})

    def stage(recipe: str, **overrides: object) -> None:
        given, changed = inputs.model_copy(update=overrides), changes | _changes(options)
        if recipe in ADAPTERS:
            made = adapter_recipe(load(str(given.init), base=given.base), flatten(entry.settings) | changed)
        else:
            made = make_recipe(recipe, changed, None if given.init is None else load_checkpoint_of(given.init))
        train(made, **dict(given))

    if options.ship is None:
        return stage(options.command)
    check_unused(options.ship)
    stage(options.command)
    if entry.next_stage is not None:
        first, out = out, out.with_name(f"{out.name}-tuned")
        stage(entry.next_stage, init=str(first), out=out)
    penalty, width = entry.shipped_length_penalty, entry.shipped_beam_width
    export(out, inputs.data[0], options.ship, length_penalty=penalty, beam_width=width, cache=inputs.cache)


def _tune(options: argparse.Namespace) -> None:
    from training.tuning import tune

    print(tune(changes=_changes(options), **_given(options, ("data", "out", "init", "base", "cache"))))


def _pair(options: argparse.Namespace) -> None:
    from training.pairing import pair

    print(pair(changes=_changes(options), **_given(options, ("data", "out", "left", "right", "limit", "cache"))))


def _real_pair(options: argparse.Namespace) -> None:
    from training.real_pair import real_pair

    given = _given(options, ("data", "out", "left", "right", "limit", "stride", "penalty", "cache"))
    print(real_pair(changes=_changes(options), **given))


def _adapt(options: argparse.Namespace) -> None:
    from training.adapt import adapt

    adapt(**_given(options, ("init", "encoder", "data", "out", "limit", "stride", "penalty", "cache")))


def _export(options: argparse.Namespace) -> None:
    from training.export import export

    export(**_given(options, ("run", "data", "out", "length_penalty", "beam_width", "cache", "data_name")))


def _frequencies(options: argparse.Namespace) -> None:
    from captioner.explain.references import FREQUENCIES, frequencies_bytes
    from captioner.support.files import write_atomically
    from training.data import open_data

    examples = open_data(options.data, options.cache).split("train", photos=False, boxes=False)
    options.out.mkdir(parents=True, exist_ok=True)
    write_atomically(options.out / FREQUENCIES.name, frequencies_bytes([example.captions for example in examples]))


def _lexicon(options: argparse.Namespace) -> None:
    from training.lexicon.build import build_lexicon

    build_lexicon(**_given(options, ("lists", "data", "out", "wordnet", "encoder", "cache")))


def _device_check(options: argparse.Namespace) -> None:
    from training.device_check.checks import device_check

    device_check()


def _experiment(options: argparse.Namespace) -> None:
    from training.experiments import EXPERIMENTS

    if options.more_data is not None and options.name != "choices":
        raise OptionError("--more-data goes with the choices experiment alone.")
    given = _given(options, ("data", "out", "cache", "limit", "seeds", "more_data"))
    print(EXPERIMENTS[options.name](changes=_changes(options), **given))
