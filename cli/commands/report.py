"""`latentry evaluate` and `latentry report`: how well a stored model does, as figures or as a page."""

import sys
from argparse import ArgumentParser, Namespace
from math import inf
from typing import Any

from ...api.errors import InvalidOption
from ...api.output_files import atomic_output
from ...data.readers.options import ReadOptions
from ...models.recipe import Recipe
from ...models.store import Store
from ...reports.context import DEFAULT_SECONDS
from ..display import flatten_metrics, format_value, print_json, print_table
from ..flags import FIXED_BY_TRAINING, add_flags, add_json, add_model, given_fields


def configure_evaluate(parser: ArgumentParser) -> None:
    """Set up `latentry evaluate`."""
    add_model(parser)
    parser.add_argument("data", metavar="DATA", help="Rows to measure on, at best ones that it never saw.")
    parser.add_argument(
        "--target",
        metavar="COL",
        help="The column to learn from samples. (default: the last one with a few classes)",
    )
    add_json(parser)
    add_flags(parser, ReadOptions, "reading", without=FIXED_BY_TRAINING)
    parser.set_defaults(run=_evaluate)


def _evaluate(arguments: Namespace) -> None:
    from ...data.readers.training_set import load_dataset
    from ...reports.evaluation import evaluate

    reading = Recipe.parse(given_fields(arguments, ReadOptions))
    store = Store(arguments.store)
    engine = store.load(arguments.model).engine
    dataset = load_dataset(arguments.data, reading, engine.schema)
    report = evaluate(store, engine, dataset, arguments.target)
    if arguments.json:
        print_json(report)
        return
    print(f"{engine.manifest.reference} on {report['rows']:,} rows")
    for subject, measures in report.items():
        if isinstance(measures, dict):
            print(f"\n{subject.capitalize()}")
            print_table(flatten_metrics(measures), indent="  ")
            if subject == "rules":
                _print_rules(measures["each"])
    for note in report["notes"]:
        print(f"\n{format_value(note)}")


def _print_rules(rules: list[dict[str, Any]]) -> None:
    counts = [name for name in rules[0] if name.startswith("broken_")]
    header = ["in training", *(name.replace("_", " ") for name in counts), "rule"]
    lines = [[f"{rule['share']:.2%}", *(rule[name] for name in counts), rule["text"]] for rule in rules]
    print()
    print_table([header, *lines], indent="  ")


def configure_report(parser: ArgumentParser) -> None:
    """Set up `latentry report`."""
    add_model(parser)
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="Rows to show it on. (default: those stored in training)"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="An .html file, or - to print it. (default: NAME-report.html)"
    )
    parser.add_argument(
        "--time-limit",
        metavar="SECONDS",
        type=float,
        default=DEFAULT_SECONDS,
        help="How long the model may run on rows, which sets the size of a sample. "
        f"(default: {DEFAULT_SECONDS:g})",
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
    # Checking the suffix keeps swapped arguments from overwriting the data with a page.
    if output != "-" and not output.lower().endswith((".html", ".htm")):
        raise InvalidOption(f"A report is a web page, and {output} is not named as one; end it in .html.")
    from ...reports.report import make_report  # matplotlib loads only once the request is known to be good

    dataset = None
    if arguments.data is not None:
        from ...data.readers.training_set import load_dataset

        dataset = load_dataset(arguments.data, Recipe.parse(given), engine.schema)
    page = make_report(store, engine, dataset, arguments.time_limit).encode()
    if output == "-":
        sys.stdout.buffer.write(page)
        return
    with atomic_output(output) as temporary:
        temporary.write_bytes(page)
    print(output)
