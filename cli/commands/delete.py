"""`latentry delete`."""

from argparse import ArgumentParser, Namespace

from ...api.errors import InvalidOption
from ...api.names import Reference
from ...models.store import Store
from ..display import print_json
from ..flags import add_json


def configure(_: str, parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="NAME", help="The model's name. Its unfinished jobs are cancelled.")
    add_json(parser)
    parser.set_defaults(run=_delete)


def _delete(arguments: Namespace) -> None:
    name, version = Reference.parse(arguments.model)
    if version is not None:
        raise InvalidOption(
            f"Nothing was deleted, since `latentry delete {name}` erases every version and cannot take one; "
            "`latentry prune` removes old versions."
        )
    Store(arguments.store).delete(name)
    if arguments.json:
        print_json({"deleted": name})
    else:
        print(f"Deleted {name}.")
