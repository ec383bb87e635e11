"""The `captioner` command. What needs torch is imported only once a command runs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import captioner
from captioner.checkpoint.shipped import OFFERED, shipped_table
from captioner.cli.formats import FORMATS
from captioner.cli.options import add_request_options, request_from
from captioner.cli.running import add_base, run_command, write_unicode
from captioner.support.errors import ModelError, OptionError

_MODEL_HELP = "a name from `captioner models`, a folder or owner/repo[@revision]"


def main(arguments: Sequence[str] | None = None) -> int:
    write_unicode()
    parser = argparse.ArgumentParser(prog="captioner", description="Caption photos, and share or import models.")
    parser.add_argument("--version", action="version", version=f"captioner {captioner.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    _add_caption(
        command("caption", "caption photos; a bad file is reported and skipped, and the exit status is then 1")
    )
    command("models", "list the models that ship with the package").set_defaults(action=_models)
    _add_import(command("import", "convert a checkpoint of Wong's, Mercado's or sgrvinod's code"))
    _add_push(command("push", "upload a model to the Hugging Face Hub, or deploy the app as a Space"))
    options = parser.parse_args(arguments)
    return run_command(lambda: options.action(options))


def _add_caption(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="photos and folders; - reads a photo or a list of paths from a pipe"
    )
    parser.add_argument("--model", metavar="M", help=f"{_MODEL_HELP} (default: {OFFERED.default})")
    add_base(parser)
    parser.add_argument("--format", choices=list(FORMATS), default="text", help="of standard output (default: text)")
    add_request_options(parser)
    parser.add_argument(
        "--export",
        action="append",
        choices=["gif", "png", "json", "txt", "xmp"],
        help="also save each photo's animation, word-by-word grid or numbers, or its caption as text for the trainer "
        "or XMP for photo software; may be repeated",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="where --export saves (default: the working folder; txt and xmp beside each photo)",
    )
    parser.add_argument("--full-names", action="store_true", help="write a.jpg.xmp and a.jpg.txt, not a.xmp and a.txt")
    parser.add_argument(
        "--skip-existing", action="store_true", help="make only those files of --export that are missing"
    )
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    parser.set_defaults(action=_caption)


def _add_import(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a .pth or .pth.tar file; nothing in it is run")
    parser.add_argument(
        "--words", type=Path, required=True, metavar="WORDMAP", help="its word map, or Karpathy's dataset_coco.json"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the checkpoint folder to write")
    parser.add_argument(
        "--encoder", metavar="NAME", help="a timm model, if it was not trained on its project's usual one"
    )
    parser.add_argument("--data-name", metavar="TEXT", help="what it was trained on, for its label")
    parser.set_defaults(action=_import)


def _add_push(parser: argparse.ArgumentParser) -> None:
    parser.usage = "captioner push MODEL owner/repo [--private]\n       captioner push --space owner/name [options]"
    parser.add_argument("model", nargs="?", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("repo", nargs="?", metavar="owner/repo", help="made if it does not exist")
    parser.add_argument("--private", action="store_true", help="make the new repo or Space private")
    parser.add_argument("--space", metavar="owner/name", help="deploy the app there")
    parser.add_argument("--baseline", metavar="REPO", help="the Space's left model, from the Hub")
    parser.add_argument("--enhanced", metavar="REPO", help="the Space's right model, from the Hub")
    parser.add_argument(
        "--pair", type=Path, metavar="DIR", help="push both models of `captioner-train real-pair` or `pair` for it too"
    )
    parser.add_argument(
        "--hardware",
        choices=["zero-a10g", "cpu-basic", "cpu-upgrade"],
        help="default for a new Space: zero-a10g, ZeroGPU, the only kind that a free account can host",
    )
    parser.set_defaults(action=_push)


def _caption(options: argparse.Namespace) -> None:
    from captioner.cli.batch import caption_files
    from captioner.cli.inputs import find_inputs

    if options.out is not None and not options.export:
        raise OptionError("--out is where --export saves. To keep the captions in a file, use: > FILE")
    if options.out is not None and options.out.is_file():
        raise OptionError(f"--out takes a folder, and “{options.out}” is a file.")
    if options.full_names and not {"txt", "xmp"} & {*(options.export or ())}:
        raise OptionError("--full-names goes with --export txt or --export xmp.")
    if options.skip_existing and not options.export:
        raise OptionError("--skip-existing goes with --export.")
    inputs, more = find_inputs(options.paths), {name: vars(options)[name] for name in ("full_names", "skip_existing")}
    from captioner.models.loading import load

    request = request_from(options)
    source = OFFERED.default if options.model is None else options.model
    try:
        model = load(source, base=options.base, device=options.device)
    except ModelError as error:
        if options.model is not None:
            raise
        advice = f"To go on with a smaller model, add --model {OFFERED.smaller}."
        raise ModelError(f"The default model, {source}, is unavailable. {error} {advice}") from error
    caption_files(model, inputs, request, options.format, options.export or (), options.out, **more)


def _models(options: argparse.Namespace) -> None:
    print(shipped_table())


def _import(options: argparse.Namespace) -> None:
    from captioner.checkpoint.labels import encoder_label
    from captioner.importers import import_checkpoint

    model = import_checkpoint(
        options.file, options.words, options.out, encoder=options.encoder, data_name=options.data_name
    )
    checkpoint = model.checkpoint
    print(f"{checkpoint.config.description}: {encoder_label(checkpoint)}, {len(checkpoint.vocabulary.words):,} words.")
    print(f"To try it: captioner-demo --enhanced {options.out}")


def _push(options: argparse.Namespace) -> None:
    settings = {name: getattr(options, name) for name in ("baseline", "enhanced", "pair", "hardware")}
    if options.space is None and (options.repo is None or any(settings.values())):
        raise OptionError("Give MODEL and owner/repo, or --space. The options but --private are a Space's.")
    if options.space is not None and options.model is not None:
        raise OptionError(
            "--space takes no MODEL. Push the model first, and name its repo as --baseline or --enhanced."
        )
    from captioner.checkpoint.publishing import push_model, push_space

    if options.space is None:
        print(push_model(options.model, options.repo, private=options.private))
    else:
        print(push_space(options.space, private=options.private, **settings))
        if options.baseline or options.enhanced or (options.pair and options.private):
            print("If a model's repo is private, add HF_TOKEN as a secret in the Space's settings.", file=sys.stderr)
