"""`latentry promote` and `latentry rollback`."""

from argparse import ArgumentParser, Namespace

from ...api.errors import InvalidOption
from ...api.names import Reference
from ...models.store import Store
from ..display import print_json
from ..flags import add_json


def configure(name: str, parser: ArgumentParser) -> None:
    if name == "promote":
        parser.add_argument("model", metavar="MODEL", help="NAME@VERSION, or NAME with a VERSION after it.")
        parser.add_argument("version", metavar="VERSION", nargs="?", type=int, help="The version's number.")
    else:
        parser.add_argument("model", metavar="NAME", help="The model's name.")
        parser.add_argument(
            "--from-version", metavar="N", type=int, help="Refuse unless this version is being served."
        )
    add_json(parser)
    parser.set_defaults(run=_promote if name == "promote" else _rollback)


def _promote(arguments: Namespace) -> None:
    name, named = Reference.parse(arguments.model)
    versions = {named, arguments.version} - {None}
    if len(versions) != 1:
        raise InvalidOption(f"Name one version to promote, as in `latentry promote {name}@2`.")
    _tell(name, Store(arguments.store).promote(name, versions.pop()), arguments)


def _rollback(arguments: Namespace) -> None:
    name, version = Reference.parse(arguments.model)
    if version is not None:
        raise InvalidOption(
            f"A rollback takes no version; run `latentry rollback {name}`, or `latentry promote "
            f"{arguments.model}` to serve that one."
        )
    _tell(name, Store(arguments.store).rollback(name, arguments.from_version), arguments)


def _tell(name: str, version: int, arguments: Namespace) -> None:
    if arguments.json:
        print_json({"name": name, "version": version})
    else:
        print(f"{name} now serves version {version}.")
