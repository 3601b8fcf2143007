"""`latentry models`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...models.store import Store
from ..display import minute, print_json, print_table
from ..flags import add_json


def configure(_: str, parser: ArgumentParser) -> None:
    add_json(parser)
    parser.set_defaults(run=_models)


def _models(arguments: Namespace) -> None:
    entries = Store(arguments.store).overview()
    if arguments.json:
        print_json({"models": entries})
    elif entries:
        print_table([("NAME", "SERVING", "VERSIONS", "METHOD", "DATA", "TRAINED"), *map(_line, entries)])
    else:
        print(f"There are no models in {arguments.store}. Make one with `latentry train DATA --name NAME`.")


def _line(entry: dict[str, Any]) -> tuple[Any, ...]:
    name, versions = entry["name"], len(entry["versions"])
    if "error" in entry:
        return name, None, versions, None, None, entry["error"]
    serving = entry["version"] if entry["promoted"] else None
    return name, serving, versions, entry["method"], entry["data"], minute(entry["created"])
