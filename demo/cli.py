"""The `captioner-demo` command."""

import argparse
import os
import signal
import threading
from collections.abc import Sequence
from pathlib import Path

from captioner.checkpoint.shipped import PAIR
from captioner.cli.running import add_base, run_command, write_unicode
from captioner.support.errors import OptionError
from demo.server.memory import share_between_threads
from demo.server.zero_gpu import import_spaces


def main(arguments: Sequence[str] | None = None) -> int:
    write_unicode()
    parser = argparse.ArgumentParser(
        prog="captioner-demo",
        description="Serve the captioning app. GRADIO_SERVER_PORT and GRADIO_SERVER_NAME choose its address.",
        epilog="A model M is a name, a checkpoint folder or owner/repo[@revision].",
    )
    parser.add_argument("--baseline", default="baseline", metavar="M", help="the left panel's model")
    parser.add_argument("--enhanced", default="enhanced", metavar="M", help="the right panel's model")
    parser.add_argument("--model", action="append", default=[], metavar="M", help="one more to pick; may be repeated")
    add_base(parser)
    parser.add_argument(
        "--real-pair",
        nargs="?",
        const="",
        metavar="DIR",
        help="open on VGG-19 against ResNet-101; if that pair is not made yet, make it while the app runs",
    )
    parser.add_argument("--examples", type=Path, metavar="FOLDER", help="your own photos, in place of the examples")
    parser.add_argument(
        "--no-judge",
        action="store_true",
        help="leave out SigLIP's 813 MB, and so the judge and the models that need it",
    )
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    parser.add_argument("--open", action="store_true", help="open the page in a browser")
    options = parser.parse_args(arguments)
    return run_command(lambda: _serve(options))


def _serve(options: argparse.Namespace) -> None:
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    if options.real_pair is not None and (options.baseline, options.enhanced) != PAIR:
        raise OptionError("--real-pair chooses both panels' models. To offer others beside them, use --model.")
    print("Loading the models. The first start downloads their encoders.", flush=True)
    share_between_threads()
    import_spaces()
    from demo.app import build_app, launch
    from demo.examples import EXAMPLES, read_examples
    from demo.pair.job import PairJob
    from demo.server.queues import closing
    from demo.studio import Studio, load_models
    from training.disk import real_pair_folder

    examples = EXAMPLES if options.examples is None else read_examples(options.examples)
    models = load_models(options.baseline, options.enhanced, options.model, options.base, options.device)
    studio = Studio(models, judge=not options.no_judge, device=options.device)
    for name in PAIR:  # The first visitor then waits for no encoder.
        studio.features(next(iter(examples.values())).path, name)
    pair = PairJob(studio, Path(options.real_pair or real_pair_folder()).expanduser())
    if options.real_pair is not None:
        pair.start()
    if pair.status.error or pair.status.state == "working":
        print(pair.status.error or "Making the real pair. The page shows how far it is.", flush=True)

    def stop(*_: object) -> None:
        closing.set()
        raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        for ending in (signal.SIGINT, signal.SIGTERM):  # `docker stop` must delete visitors' photos too.
            signal.signal(ending, stop)
    launch(build_app(studio, examples, pair), inbrowser=options.open)
