"""`latentry similar` and `latentry index`: search a model's indexed rows, and add to them."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...api.errors import InvalidOption
from ...api.operations import SIMILAR
from ...data.readers.options import ReadOptions
from ...data.result import Fields, Result
from ...data.schema import Rows
from ...models.manifest import Manifest
from ...models.store import Store
from ..display import print_json, warn
from ..flags import DATA_HELP, FIXED_BY_TRAINING, add_flags, add_json, add_model, given_fields
from ..output import save
from . import operations

_ID_HELP = "The column of DATA's ids. (default: the index's own)"


def configure_similar(parser: ArgumentParser) -> None:
    """Set up `latentry similar`, which is the operation and two ways to search the index with itself."""
    operations.configure(parser)
    data = next(action for action in parser._actions if action.dest == "data")
    data.nargs, data.required = "?", False
    data.help = f"{DATA_HELP} Without it, the indexed rows are compared with each other."
    group = parser.add_argument_group("duplicates")
    about = "List each row that nearly repeats an indexed row or an earlier one, nearest first."
    group.add_argument("--duplicates", action="store_true", help=about)
    about = "The greatest distance between duplicates; 0 for equal codes only. (default: from the codes)"
    group.add_argument("--threshold", metavar="DISTANCE", type=float, help=about)
    group.add_argument("--id", metavar="COL", help=_ID_HELP)
    parser.set_defaults(run=partial(_similar, parser.get_default("run")))


def _similar(run_operation: Callable[[Namespace], None], arguments: Namespace) -> None:
    options, has_data = given_fields(arguments, SIMILAR.options), arguments.data is not None
    if arguments.duplicates and options:
        raise InvalidOption(f"--duplicates takes no --{min(options)}; leave out one of the two.")
    if not arguments.duplicates and (arguments.threshold is not None or arguments.id):
        raise InvalidOption("--threshold and --id are for --duplicates; add that, or leave them out.")
    if not has_data and (of_data := [*given_fields(arguments, ReadOptions), *options.keys() - {"k"}]):
        raise InvalidOption(f"--{of_data[0].replace('_', '-')} is for DATA; name a file, or leave it out.")
    if has_data and not arguments.duplicates:
        run_operation(arguments)
    else:  # the search waits until the output has been checked
        results = _duplicates(arguments) if arguments.duplicates else _neighbours(arguments)
        save(results, arguments.output, arguments.format, arguments.data)


def _neighbours(arguments: Namespace) -> Iterator[Result]:
    from ...models.index.duplicates import neighbours_of_indexed

    k = getattr(SIMILAR.parse_options(given_fields(arguments, SIMILAR.options)), "k")  # noqa: B009
    model = Store(arguments.store).load(arguments.model, device=arguments.device)
    for own, ids, distances in neighbours_of_indexed(model.engine.index, k):
        yield _result(model.manifest, {"id": own}, {"ids": ids, "distances": distances})
    for warning in model.engine.index.warnings:
        warn(warning)


def _duplicates(arguments: Namespace) -> Iterator[Result]:
    store, reading = Store(arguments.store), given_fields(arguments, ReadOptions)
    manifest, settings = store.manifest(arguments.model), {"id": arguments.id, "device": arguments.device}
    found = store.duplicates(
        manifest.reference, arguments.data, threshold=arguments.threshold, **settings, **reading
    )
    columns = {"id": found.ids, "duplicate_of": found.duplicate_of}
    if arguments.data is not None:
        columns["found_in"] = np.where(found.in_index, "index", "data")
    yield _result(manifest, columns, {"distance": found.distances})
    for warning in found.warnings:
        warn(warning)
    equal = (found.distances == 0).sum()
    print(
        f"{len(found.ids):,} of {found.rows:,} rows nearly repeat an earlier one, {equal:,} at no distance. "
        f"None over {found.threshold:.3g} away is listed; --threshold sets another distance.",
        file=sys.stderr,
    )


def _result(manifest: Manifest, columns: Fields, fields: Fields) -> Result:
    """`columns` are written as kept ones are, so that an id stays what it was."""
    kept = {name: cells.tolist() for name, cells in columns.items()}
    return Result(manifest, fields, Rows(np.empty((len(kept["id"]), 0)), "objects", kept=kept))


def configure_index(parser: ArgumentParser) -> None:
    """Set up `latentry index`."""
    add_model(parser)
    about = f"{DATA_HELP} Without it, the version stores its codes of rows that were added through others."
    parser.add_argument("data", metavar="DATA", nargs="?", help=about)
    parser.add_argument("--id", metavar="COL", help=f"{_ID_HELP} A row replaces an earlier one of its id.")
    parser.add_argument(
        "--device", metavar="auto|cpu|cuda", default="auto", help="Where to run. (default: auto)"
    )
    add_json(parser)
    add_flags(parser, ReadOptions, "reading", without=("label", *FIXED_BY_TRAINING))
    parser.set_defaults(run=_index)


def _index(arguments: Namespace) -> None:
    settings = {"id": arguments.id, "device": arguments.device, **given_fields(arguments, ReadOptions)}
    added = Store(arguments.store).index(arguments.model, arguments.data, **settings)
    for warning in added.warnings:
        warn(warning)
    if arguments.json:
        print_json(added._asdict())
        return
    if added.added:
        first, rows = added.first_number, f"{added.added:,} row{'s' * (added.added != 1)}"
        numbers = "" if first is None else f", numbered from {first}"
        replaced = f", in place of {added.replaced:,} with the same ids" if added.replaced else ""
        print(f"Added {rows}{numbers}{replaced}.", end=" ")
    print(f"The index of {added.model} has {added.rows:,} row{'s' * (added.rows != 1)}.")
