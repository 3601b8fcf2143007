"""`latentry copy`."""

from argparse import ArgumentParser, Namespace

from ...models.copying import copy_version
from ...models.store import Store
from ..display import command_line, print_json
from ..flags import add_json, add_model


def configure(_: str, parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--to", required=True, metavar="STORE", help="The other store's folder or s3:// URL.")
    parser.add_argument(
        "--promote", action="store_true", help="Serve it there, as a name's first version is anyway."
    )
    add_json(parser)
    parser.set_defaults(run=_copy)


def _copy(arguments: Namespace) -> None:
    target = Store(arguments.to)
    copy = copy_version(Store(arguments.store), arguments.model, target, promote=arguments.promote)
    if arguments.json:
        print_json(copy._asdict())
        return
    there = f"{copy.name}@{copy.version}"
    print(f"{copy.original} is {'now' if copy.new else 'already'} in {arguments.to}, as {there}.")
    promotion = command_line("promote", there, store=arguments.to)
    print("It is promoted." if copy.promoted else f"To serve it: {promotion}")
