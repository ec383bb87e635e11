"""The `captioner-eval` command."""

import argparse
import itertools
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from captioner.cli.options import add_request_options, request_from
from captioner.cli.running import add_base, positive_int, write_unicode
from captioner.request import OPTIONS
from captioner.support.errors import ModelError, OptionError
from captioner.support.files import write_atomically
from training.commands import CACHE_HELP, DATA_HELP, add_columns, add_device, run_on_device


def main(arguments: Sequence[str] | None = None) -> int:
    write_unicode()
    parser = argparse.ArgumentParser(
        prog="captioner-eval", description="Score a model's freely decoded captions, or anyone's from a file."
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("model", nargs="?", help="a name such as enhanced, a folder, or owner/repo[@revision]")
    source.add_argument(
        "--results",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="captions in JSON, JSON Lines, CSV, TSV or a workbook; give it again to compare several",
    )
    parser.add_argument(
        "--results-field", metavar="NAME", help="the column or key of the results with the model's words"
    )
    parser.add_argument("--data", required=True, help=DATA_HELP)
    add_columns(parser)
    parser.add_argument("--split", help="train, val, test or all (default: test, or the one that --results is for)")
    parser.add_argument("--against", metavar="OTHER", help="a second model or results file, for a paired test")
    add_base(parser)
    add_request_options(parser)
    parser.add_argument(
        "--judge", action="store_true", help="add SigLIP's score, which needs no captions: DATA may be any photos"
    )
    parser.add_argument("--erase", metavar="CATEGORY", help="grey out these boxes, and see if the thing is still named")
    parser.add_argument("--limit", type=positive_int, metavar="PHOTOS", help="score at most so many")
    parser.add_argument("--meteor", action="store_true", help="add METEOR 1.5, which needs the java-scores extra")
    parser.add_argument(
        "--retrieval", action="store_true", help="add search by sentence, which is slow and takes no captioning option"
    )
    parser.add_argument("--spice", action="store_true", help="add SPICE, which needs it too")
    parser.add_argument(
        "--save-results", type=Path, metavar="FILE", help="write the captions in the COCO results format"
    )
    parser.add_argument("--per-photo", type=Path, metavar="FILE.csv", help="write each photo's captions and faults")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a page with the scores and the photos")
    parser.add_argument("--cache", type=Path, metavar="DIR", help=CACHE_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_device(parser)
    return run_on_device(_evaluate, parser.parse_args(arguments))


def _evaluate(options: argparse.Namespace) -> None:
    from captioner.explain.judging import load_judge
    from captioner.models.loading import bases_for, load
    from training.data import open_data
    from training.data.formats.columns import NoCaptions
    from training.data.formats.recognise import CAPTION_SUFFIXES
    from training.disk import check_replaceable
    from training.evaluation import gallery, per_photo
    from training.evaluation.erasing import check_category
    from training.evaluation.judging import doubted_words, judge_counts
    from training.evaluation.report import Entrant, add_scores, build_report, shared_examples, split_of_results
    from training.evaluation.results import is_written_results, read_all_results, write_results
    from training.evaluation.retrieval import judged_retrieval_scores, retrieval_scores
    from training.evaluation.table import report_text
    from training.features.cache import FeatureCache
    from training.features.photos import cached_examples
    from training.processes import start_accelerator

    if options.save_results and options.save_results.exists():
        if any(
            options.save_results.resolve() == Path(read).resolve()
            for read in (*options.results, options.against)
            if read
        ):
            raise OptionError(f"“{options.save_results}” is being scored. Save the results under another name.")
        if not is_written_results(options.save_results):
            raise OptionError(f"“{options.save_results}” exists and is no results file. Choose another name.")
    named = [file.resolve() for file in (options.per_photo, options.report, options.save_results) if file]
    if len(set(named)) < len(named):
        raise OptionError("--per-photo, --report and --save-results each need a file of their own.")
    check_replaceable(options.per_photo, per_photo.CSV_START)
    check_replaceable(options.report, gallery.HTML_START)
    if options.retrieval and options.model is None:
        raise OptionError("--retrieval needs a model, and a results file has only captions.")
    speaks = start_accelerator().is_main_process
    try:
        data = open_data(options.data, options.cache, bare_photos=options.judge and not options.retrieval)
    except NoCaptions as error:
        hint = "--retrieval needs captions to search by." if options.retrieval else "--judge needs only photos."
        raise NoCaptions(f"{error} {hint}") from error
    is_file = options.against and options.against.lower().endswith(CAPTION_SUFFIXES)
    other = Path(options.against) if is_file else options.against
    sources = [source for source in (*options.results, options.model, other) if source is not None]
    results = read_all_results([source for source in sources if isinstance(source, Path)], options.results_field)
    if options.results_field is not None and not results:
        raise OptionError("--results-field needs a results file, as --results or --against.")
    first = sources[0]
    split = options.split or (split_of_results(first, data, results[first]) if options.results else data.usual_split)
    examples = data.split(
        split,
        options.limit,
        photos=options.judge or bool(options.report) or any(isinstance(source, str) for source in sources),
        whole_file=True,
    )
    request = request_from(options)
    flags = [OPTIONS[name].flag for name in request.given()] + ["--erase"] * (options.erase is not None)
    if flags and all(isinstance(source, Path) for source in sources):
        raise OptionError(f"{flags[0]} needs a model, and a results file has only captions.")
    if request.grounding and options.judge:
        raise OptionError(
            "With --grounding the judge helps to write the captions, so it cannot score them. Leave out --judge."
        )
    if options.erase is not None:
        check_category(options.erase, examples)
    bases = bases_for([source for source in sources if isinstance(source, str)], options.base)
    entrants = [
        Entrant.from_results(source, data, split, results[source])
        if isinstance(source, Path)
        else Entrant.from_model(
            source,
            examples,
            request,
            options.cache,
            options.erase,
            bases.get(source),
        )
        for source in sources
    ]
    if not speaks:
        return
    asked, examples = len(examples), shared_examples(examples, entrants)
    if options.save_results:
        options.save_results.parent.mkdir(parents=True, exist_ok=True)
        write_results(options.save_results, examples, entrants[0].of(examples))
    judged, doubted, searched, unavailable = [], [], {}, {}
    if options.judge:
        try:
            judge = load_judge(str(start_accelerator().device))
        except ModelError as error:
            if not examples[0].captions:
                raise
            unavailable["judge"] = str(error)
        else:
            photos = FeatureCache(judge.encoder, options.cache)
            examples = cached_examples(examples, photos)
            texts = [list(map(str, entrant.of(examples))) for entrant in entrants]
            judged = [judge_counts(judge, photos, captions, examples) for captions in texts]
            if options.per_photo or options.report:
                doubted = [doubted_words(judge, photos, captions, examples) for captions in texts]
            searched = judged_retrieval_scores(judge, photos, examples) if options.retrieval else {}
    extra = [name for name in ("meteor", "spice") if vars(options)[name]]
    report = build_report(entrants, examples, data.name, split, extra, judged, asked - len(examples))
    add_scores(report, searched, len(examples))
    report["unavailable"] |= unavailable
    if options.retrieval:
        model = load(options.model, base=bases.get(options.model), device=start_accelerator().device)
        add_scores(report, retrieval_scores(model, examples, options.cache), len(examples))
    print(json.dumps(report) if options.json else report_text(report))
    if options.per_photo or options.report:
        if len(entrants) > 2:
            print("Photo by photo, only the first two are compared.", file=sys.stderr)
        columns = [
            per_photo.column_of(entrant.name, list(map(str, entrant.of(examples))), examples, doubts)
            for entrant, doubts in itertools.zip_longest(entrants, doubted)
        ]
        rows = per_photo.photo_rows(examples, columns[:2])
        if options.per_photo:
            _write(options.per_photo, "".join(per_photo.as_csv(rows)))
        if options.report:
            _write(options.report, gallery.report_page(report_text(report), rows))


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, text.encode(errors="backslashreplace"))
    print(f"Wrote {file}", file=sys.stderr)
