"""The operations on a file, with no server: `latentry encode MODEL DATA` and the rest."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from tqdm import tqdm

from ...api.answers import MAX_WARNINGS
from ...api.errors import validated
from ...api.operations import OPERATIONS, Operation
from ...api.tensors import read_npy
from ...models.engine import Result
from ...models.readers import ReadOptions
from ...models.store import Store
from ..display import warn
from ..flags import add_flags, given_fields
from ..output import SUFFIXES, save

_FIXED_BY_TRAINING = ("label", "ignore", "kind", "image_size")


def configure(name: str, parser: ArgumentParser) -> None:
    operation = OPERATIONS[name]
    parser.add_argument("model", metavar="MODEL", help="NAME, or NAME@VERSION.")
    if operation.needs_inputs:
        parser.add_argument(
            "data", metavar="DATA", help="A table, an .npz of images, an image or a folder of them."
        )
    else:
        parser.add_argument("--inputs", dest="data", metavar="DATA", help="Make rows like these.")
        parser.add_argument("--codes", type=Path, metavar="FILE", help="Decode the codes in this .npy file.")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=f"One of {SUFFIXES}, or FOLDER/ for images. (default: CSV, printed)",
    )
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="Where to run.")
    add_flags(parser, operation.options, name)
    add_flags(parser, ReadOptions, "reading", without=_FIXED_BY_TRAINING)
    parser.set_defaults(run=partial(_run, operation), codes=None)


def _run(operation: Operation, arguments: Namespace) -> None:
    options = operation.parse_options(given_fields(arguments, operation.options))
    reading = validated(ReadOptions, given_fields(arguments, ReadOptions))
    codes = arguments.codes and read_npy(arguments.codes.read_bytes())
    model = Store(arguments.store).load(arguments.model, device=arguments.device)
    results = model.stream(operation, arguments.data, options, codes=codes, reading=reading)
    save(_reported(results, quiet=arguments.output is None), arguments.output)


def _reported(results: Iterable[Result], quiet: bool) -> Iterator[Result]:
    """Pass `results` on, counting their rows on a terminal and printing each warning once."""
    warned: set[str] = set()
    with tqdm(unit=" rows", unit_scale=True, delay=1, leave=False, disable=quiet or None) as bar:
        for result in results:
            for warning in result.rows.warnings:
                if warning not in warned and len(warned) < MAX_WARNINGS:
                    warned.add(warning)
                    warn(warning)
            bar.update(len(result))
            yield result
