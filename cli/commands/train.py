"""`latentry train`."""

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ...api.names import checked_name
from ...data.files.source import Source
from ...data.readers import ReadOptions
from ...models.catalogue import check_method
from ...models.extras import require_extra
from ...models.recipe import Recipe
from ...models.store import Store
from ..display import print_json, print_table, scalars
from ..flags import DATA, add_flags, add_json, given_fields

if TYPE_CHECKING:
    from ...training.run import Outcome


def configure(_: str, parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA)
    parser.add_argument("--name", required=True, help="The model's name. An existing one gets a new version.")
    add_json(parser)
    add_flags(parser, Recipe, "training", without=ReadOptions.model_fields)
    add_flags(parser, ReadOptions, "reading")
    parser.set_defaults(run=_train)


def _train(arguments: Namespace) -> None:
    recipe = Recipe.parse(given_fields(arguments, Recipe))
    outcome = train(arguments.data, arguments.name, recipe, Store(arguments.store))
    if "MASTER_ADDR" in os.environ and os.environ.get("RANK", "0") != "0":
        return  # under torchrun, the first process speaks for all
    if arguments.json:
        print_json(outcome.as_dict())
    else:
        print_outcome(outcome)


def train(data: str, name: str, recipe: Recipe, store: Store) -> "Outcome":
    # Refuse what can be refused before the seconds that importing torch takes.
    checked_name(name)
    check_method(recipe.method, recipe.options)
    Source.from_path(data)
    require_extra("train", "Training")
    from ...training.run import run_training

    return run_training(data, name, recipe, store)


def print_outcome(outcome: "Outcome") -> None:
    print(f"Stored {outcome.name}@{outcome.version}: {outcome.method}, trained on {outcome.device}.")
    print_table([("operations", outcome.operations), *scalars(outcome.metrics)], indent="  ")
    print(f"{'Promoted' if outcome.promoted else 'Not promoted'}. {outcome.reason}")
