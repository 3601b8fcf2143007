"""The operations on a file, with no server: `latentry encode MODEL DATA` and the rest."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from ...api.answers import MAX_WARNINGS
from ...api.errors import InvalidOption, validate_options
from ...api.operations import OPERATIONS, SCORE, Operation, ScoreOptions
from ...api.output_files import MEDIA_TYPES_BY_SUFFIX
from ...api.serialisation import read_npy
from ...data.readers.options import ReadOptions
from ...data.result import Result
from ...models.model import Model
from ...models.store import Store
from ..display import warn
from ..flags import DATA_HELP, FIXED_BY_TRAINING, add_flags, add_model, given_fields
from ..output import save


def configure(parser: ArgumentParser) -> None:
    """Set up the command of one operation, with flags made from its options."""
    operation = OPERATIONS[parser.get_default("command")]
    add_model(parser)
    if operation.needs_inputs:
        parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    else:
        parser.add_argument("--inputs", dest="data", metavar="DATA", help="Make rows like these.")
        parser.add_argument("--codes", metavar="FILE", help="Decode the codes in this .npy file.")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="-",
        help="The file to write; FILE.zip or FOLDER/ for a PNG file a row. (default: print)",
    )
    parser.add_argument(
        "--format",
        metavar="FORMAT",
        choices=MEDIA_TYPES_BY_SUFFIX,
        help=f"One of {', '.join(MEDIA_TYPES_BY_SUFFIX)}. (default: the file's suffix, or csv when printing)",
    )
    parser.add_argument(
        "--device", metavar="auto|cpu|cuda", default="auto", help="Where to run. (default: auto)"
    )
    if operation is SCORE:
        about = "Write only the N oddest rows, oddest first: whole, with their lines and reasons."
        parser.add_argument("--top", metavar="N", type=int, help=about)
    add_flags(parser, operation.options, operation.name)
    add_flags(parser, ReadOptions, "reading", without=("label", *FIXED_BY_TRAINING))
    parser.set_defaults(run=partial(_run, operation), codes=None, top=None)


def _run(operation: Operation, arguments: Namespace) -> None:
    options = operation.parse_options(given_fields(arguments, operation.options))
    reading = validate_options(ReadOptions, given_fields(arguments, ReadOptions))
    codes = None if arguments.codes is None else read_npy(Path(arguments.codes).read_bytes())
    model = Store(arguments.store).load(arguments.model, device=arguments.device)
    if arguments.top is not None and isinstance(options, ScoreOptions):
        results = _top_results(model, options, reading, arguments)
    else:
        results = model.stream(operation, arguments.data, options, codes=codes, reading=reading)
    if arguments.output != "-" and sys.stderr.isatty():
        results = _with_progress(results)
    save(_with_warnings(results), arguments.output, arguments.format, arguments.data, arguments.codes)


def _top_results(
    model: Model, options: ScoreOptions, reading: ReadOptions, arguments: Namespace
) -> Iterator[Result]:
    """The one result of --top. It is made once the output has been checked, as other results are."""
    if arguments.top < 1:
        raise InvalidOption(f"--top cannot be {arguments.top}; give a number of rows, from 1.")
    yield model.top_anomalies(arguments.data, arguments.top, options, reading)


def _with_progress(results: Iterable[Result]) -> Iterator[Result]:
    """Yield `results`, and show a running count of their rows."""
    from tqdm import tqdm

    with tqdm(unit=" rows", unit_scale=True, delay=1, leave=False) as bar:
        for result in results:
            bar.update(len(result))
            if result.rows.warnings:
                bar.clear()
            yield result


def _with_warnings(results: Iterable[Result]) -> Iterator[Result]:
    """Yield `results`, and print each distinct warning once."""
    warned: set[str] = set()
    for result in results:
        for warning in result.rows.warnings:
            if warning not in warned and len(warned) < MAX_WARNINGS:
                warned.add(warning)
                warn(warning)
        yield result
