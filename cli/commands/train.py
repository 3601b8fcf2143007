"""`latentry train` and `latentry methods`.

`latentry methods` must start without pydantic, so what only training needs is imported late.
"""

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ...api.extras import require_extra
from ...api.names import validate_name
from ...models.catalogue import catalogue, check_method, describe_values
from ...models.store import Store
from ..display import flatten_metrics, format_value, print_json, print_table
from ..flags import DATA_HELP, add_flags, add_json, given_fields

if TYPE_CHECKING:
    from ...models.recipe import Recipe
    from ...training.run import Outcome


def configure_train(parser: ArgumentParser) -> None:
    """Set up `latentry train`."""
    from ...data.readers.options import ReadOptions
    from ...models.recipe import Recipe

    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--name", required=True, help="The model's name. An existing one gets a new version.")
    add_json(parser)
    add_flags(parser, Recipe, "training", without=ReadOptions.model_fields)
    add_flags(parser, ReadOptions, "reading")
    parser.set_defaults(run=_train)


def _train(arguments: Namespace) -> None:
    from ...models.recipe import Recipe

    recipe = Recipe.parse(given_fields(arguments, Recipe))
    outcome = train(arguments.data, arguments.name, recipe, Store(arguments.store))
    if "MASTER_ADDR" in os.environ and os.environ.get("RANK", "0") != "0":
        return  # under torchrun, only rank 0 prints
    if arguments.json:
        print_json(outcome.as_dict())
    else:
        print_outcome(outcome)


def train(data: str, name: str, recipe: "Recipe", store: Store) -> "Outcome":
    """Run training, after the checks that can fail before torch takes its seconds to import."""
    from ...data.files.source import Source

    validate_name(name)
    check_method(recipe.method, recipe.options)
    Source.from_path(data)
    require_extra("train", "Training")
    from ...training.run import run_training

    return run_training(data, name, recipe, store)


def print_outcome(outcome: "Outcome") -> None:
    """Print the stored version, its metrics and the gate's decision."""
    print(f"Stored {outcome.name}@{outcome.version}: {outcome.method}, trained on {outcome.device}.")
    print_table([("operations", outcome.operations), *flatten_metrics(outcome.metrics)], indent="  ")
    print(f"{'Promoted' if outcome.promoted else 'Not promoted'}. {outcome.reason}")


def configure_methods(parser: ArgumentParser) -> None:
    """Set up `latentry methods`."""
    parser.add_argument("method", metavar="METHOD", nargs="?", help="Show this method's options.")
    parser.add_argument("--json", action="store_true", help="Print JSON, with the options as JSON Schema.")
    parser.set_defaults(run=_methods)


def _methods(arguments: Namespace) -> None:
    methods, name = catalogue()["methods"], arguments.method
    if name is not None:
        check_method(name, {})
    if arguments.json:
        print_json(catalogue() if name is None else methods[name])
    elif name is None:
        default = catalogue()["default"]
        print_table(
            (f"{key} (default)" if key == default else key, entry["summary"])
            for key, entry in methods.items()
        )
    else:
        entry = methods[name]
        print(f"{entry['summary']}\nOperations: {format_value(entry['operations'])}\n\nOptions:")
        for option, schema in entry["options"]["properties"].items():
            default = "" if schema.get("default") is None else f"; default {format_value(schema['default'])}"
            print(f"  {option}: {describe_values(schema)}{default}\n      {schema.get('description', '')}")
