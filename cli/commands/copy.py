"""`latentry copy`."""

from argparse import ArgumentParser, Namespace

from ...models.copying import copy_version
from ...models.store import Store
from ..display import print_json


def configure(_: str, parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="NAME, or NAME@VERSION.")
    parser.add_argument("--to", required=True, metavar="STORE", help="A folder or an s3:// URL.")
    parser.add_argument("--promote", action="store_true", help="Serve it there. A name's first is anyway.")
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    parser.set_defaults(run=_copy)


def _copy(arguments: Namespace) -> None:
    target = Store(arguments.to)
    copy = copy_version(Store(arguments.store), arguments.model, target, promote=arguments.promote)
    if arguments.json:
        print_json(copy._asdict())
        return
    there = f"{copy.name}@{copy.version}"
    print(f"{copy.original} is {'now' if copy.new else 'already'} in {arguments.to}, as {there}.")
    print(
        "It is promoted."
        if copy.promoted
        else f"To serve it: latentry promote {there} --store {arguments.to}"
    )
