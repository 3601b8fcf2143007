"""`latentry evaluate`."""

from argparse import ArgumentParser, Namespace

from ...data.readers import ReadOptions, load_dataset
from ...models.recipe import Recipe
from ...models.store import Store
from ...reports.evaluation import evaluate
from ..display import print_json, print_table, scalars, shown
from ..flags import FIXED_BY_TRAINING, add_flags, add_json, add_model, given_fields


def configure(_: str, parser: ArgumentParser) -> None:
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
    reading = Recipe.parse(given_fields(arguments, ReadOptions))
    engine = Store(arguments.store).load(arguments.model).engine
    report = evaluate(engine, load_dataset(arguments.data, reading, engine.schema), arguments.target)
    if arguments.json:
        print_json(report)
        return
    print(f"{engine.manifest.reference} on {report['rows']:,} rows")
    for subject, measures in report.items():
        if isinstance(measures, dict):
            print(f"\n{subject.capitalize()}")
            print_table(scalars(measures), indent="  ")
    for note in report["notes"]:
        print(f"\n{shown(note)}")
