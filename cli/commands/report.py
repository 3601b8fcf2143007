"""`latentry report`."""

import sys
from argparse import ArgumentParser, Namespace
from math import inf

from ...api.errors import InvalidOption
from ...data import readers
from ...data.readers import ReadOptions
from ...models.recipe import Recipe
from ...models.store import Store
from ...reports.pacing import SECONDS
from ..drafts import drafted
from ..flags import FIXED_BY_TRAINING, add_flags, add_model, given_fields


def configure(_: str, parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="Rows to show it on. (default: those held out in training)"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="An .html file, or - to print it. (default: NAME-report.html)"
    )
    parser.add_argument(
        "--time-limit",
        metavar="SECONDS",
        type=float,
        default=SECONDS,
        help=f"How long the model may run on rows, which sets the size of a sample. (default: {SECONDS:g})",
    )
    add_flags(parser, ReadOptions, "reading", without=FIXED_BY_TRAINING)
    parser.set_defaults(run=_report)


def _report(arguments: Namespace) -> None:
    given = given_fields(arguments, ReadOptions)
    if given and arguments.data is None:
        flag = next(iter(given)).replace("_", "-")
        raise InvalidOption(f"The flag --{flag} is about reading DATA; name a file, or leave the flag out.")
    if not 0 < arguments.time_limit < inf:
        raise InvalidOption(
            f"The time limit cannot be {arguments.time_limit:g}; give a number of seconds above 0."
        )
    store = Store(arguments.store)
    engine = store.load(arguments.model).engine
    output = arguments.output or f"{engine.name}-report.html"
    # So that a slip of the arguments' order cannot write a page over the data.
    if output != "-" and not output.lower().endswith((".html", ".htm")):
        raise InvalidOption(f"A report is a web page, and {output} is not named as one; end it in .html.")
    from ...reports.report import report  # matplotlib loads only once the request is known to be good

    data = arguments.data
    dataset = None if data is None else readers.load_dataset(data, Recipe.parse(given), engine.schema)
    page = report(store, engine, dataset, arguments.time_limit).encode()
    if output == "-":
        sys.stdout.buffer.write(page)
        return
    with drafted(output) as draft:
        draft.write_bytes(page)
    print(output)
