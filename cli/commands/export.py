"""`latentry export`."""

from argparse import ArgumentParser, Namespace

from ...models.store import Store
from ..flags import add_model


def configure(_: str, parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("folder", metavar="DIR", help="Where to write the graphs and manifest.json.")
    parser.set_defaults(run=_export)


def _export(arguments: Namespace) -> None:
    print(*Store(arguments.store).export(arguments.model, arguments.folder), sep="\n")
