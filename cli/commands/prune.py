"""`latentry prune`."""

from argparse import ArgumentParser, Namespace

from tqdm import tqdm

from ...api.errors import validated
from ...models.prune import Retention, prune
from ...models.store import Store
from ..display import print_json, print_table
from ..flags import add_flags, add_json, given_fields


def configure(_: str, parser: ArgumentParser) -> None:
    add_flags(parser, Retention, "what to keep, beside all that a promoted version, a job or a retrain needs")
    parser.add_argument("--dry-run", action="store_true", help="List what would go, and remove nothing.")
    add_json(parser)
    parser.set_defaults(run=_prune)


def _prune(arguments: Namespace) -> None:
    retention = validated(Retention, given_fields(arguments, Retention))
    removed = prune(Store(arguments.store), retention, dry_run=arguments.dry_run)
    freed = sum(removal.bytes for removal in removed)
    if arguments.json:
        entries = [removal._asdict() for removal in removed]
        print_json({"dry_run": arguments.dry_run, "bytes": freed, "removed": entries})
    elif removed:
        print_table([("KIND", "ID", "SIZE"), *((kind, id, _size(size)) for kind, id, size in removed)])
        print(f"{'This would free' if arguments.dry_run else 'Freed'} {_size(freed)}.")
    else:
        print(f"There is nothing to remove from {arguments.store}; see --older-than and --keep.")


def _size(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
