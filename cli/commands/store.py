"""The commands that manage a store: models, show, promote, rollback, copy, delete, prune, export, quantize.

`latentry models` must start without numpy or pydantic, so the commands that need them import them late.
"""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...api.errors import InvalidOption, validate_options
from ...api.extras import require_extra
from ...api.names import Reference
from ...models.store import Store
from ..display import command_line, flatten_metrics, format_time, print_json, print_table
from ..flags import add_flags, add_json, add_model, given_fields


def configure_models(parser: ArgumentParser) -> None:
    """Set up `latentry models`."""
    add_json(parser)
    parser.set_defaults(run=_models)


def _models(arguments: Namespace) -> None:
    entries = Store(arguments.store).overview()
    if arguments.json:
        print_json({"models": entries})
    elif entries:
        print_table([("NAME", "SERVING", "VERSIONS", "METHOD", "DATA", "TRAINED"), *map(_model_row, entries)])
    else:
        print(f"There are no models in {arguments.store}. Make one with `latentry train DATA --name NAME`.")


def _model_row(entry: dict[str, Any]) -> tuple[Any, ...]:
    name, versions = entry["name"], len(entry["versions"])
    if "error" in entry:
        return name, None, versions, None, None, entry["error"]
    serving = entry["version"] if entry["promoted"] else None
    return name, serving, versions, entry["method"], entry["data"], format_time(entry["created"])


def configure_show(parser: ArgumentParser) -> None:
    """Set up `latentry show`."""
    add_model(parser)
    add_json(parser)
    parser.set_defaults(run=_show)


def _show(arguments: Namespace) -> None:
    from ...models.manifest import RuleSummary
    from ...models.rule_listing import rule_lines

    summary = Store(arguments.store).describe(arguments.model)
    if arguments.json:
        print_json(summary)
        return
    schema, rules = summary["schema"], list(map(RuleSummary.model_validate, summary["rules"]))
    facts = {key: summary[key] for key in ("method", "operations", "versions", "parent", "job", "seed")}
    index = summary["index"]
    sections = {
        f"{summary['name']}@{summary['version']}, {'promoted' if summary['promoted'] else 'not promoted'}": [
            *((key, value) for key, value in facts.items() if value is not None),
            ("trained", format_time(summary["created"])),
        ],
        "Index": [("training rows", index["rows"]), ("ids", index["id"] or "row numbers")] if index else [],
        "Made from": [
            (link["model"], link["method"] or "backbone", format_time(link["created"]))
            for link in summary["lineage"]
        ],
        "Options": list(summary["options"].items()),
        "Images": [(key.replace("_", " "), schema[key]) for key in ("shape", "pixel_range") if key in schema],
        "Columns": [
            (column["name"], column["kind"], f"{column['missing']:.1%} missing" if column["missing"] else "")
            for column in schema.get("columns", ())
        ],
        "Rules, with the share of rows that obey each": [(line,) for line in rule_lines(rules)],
        "Predicts": [(target["column"], target["classes"] or "a number") for target in summary["targets"]],
        "Left out": [(column["name"], column["reason"]) for column in schema.get("left_out", ())],
        "Withheld": list(schema.get("withheld", {}).items()),
        "Metrics, on held-out rows": list(flatten_metrics(summary["metrics"])),
    }
    for title, rows in sections.items():
        if rows:
            print(title)
            print_table(rows, indent="  ")


def configure_promote(parser: ArgumentParser) -> None:
    """Set up `latentry promote`."""
    parser.add_argument("model", metavar="MODEL", help="NAME@VERSION, or NAME with a VERSION after it.")
    parser.add_argument("version", metavar="VERSION", nargs="?", type=int, help="The version's number.")
    add_json(parser)
    parser.set_defaults(run=_promote)


def _promote(arguments: Namespace) -> None:
    name, named = Reference.parse(arguments.model)
    versions = {named, arguments.version} - {None}
    if len(versions) != 1:
        raise InvalidOption(f"Name one version to promote, as in `latentry promote {name}@2`.")
    _print_served(name, Store(arguments.store).promote(name, versions.pop()), arguments)


def configure_rollback(parser: ArgumentParser) -> None:
    """Set up `latentry rollback`."""
    parser.add_argument("model", metavar="NAME", help="The model's name.")
    parser.add_argument(
        "--from-version", metavar="N", type=int, help="Refuse unless this version is being served."
    )
    add_json(parser)
    parser.set_defaults(run=_rollback)


def _rollback(arguments: Namespace) -> None:
    name, version = Reference.parse(arguments.model)
    if version is not None:
        raise InvalidOption(
            f"A rollback takes no version; run `latentry rollback {name}`, or `latentry promote "
            f"{arguments.model}` to serve that one."
        )
    _print_served(name, Store(arguments.store).rollback(name, arguments.from_version), arguments)


def _print_served(name: str, version: int, arguments: Namespace) -> None:
    if arguments.json:
        print_json({"name": name, "version": version})
    else:
        print(f"{name} now serves version {version}.")


def configure_copy(parser: ArgumentParser) -> None:
    """Set up `latentry copy`."""
    add_model(parser)
    parser.add_argument("--to", required=True, metavar="STORE", help="The other store's folder or s3:// URL.")
    parser.add_argument(
        "--promote", action="store_true", help="Serve it there, as a name's first version is anyway."
    )
    add_json(parser)
    parser.set_defaults(run=_copy)


def _copy(arguments: Namespace) -> None:
    from ...models.copying import copy_version

    target = Store(arguments.to)
    copy = copy_version(Store(arguments.store), arguments.model, target, promote=arguments.promote)
    if arguments.json:
        print_json(copy._asdict())
        return
    copied = f"{copy.name}@{copy.version}"
    print(f"{copy.original} is {'now' if copy.new else 'already'} in {arguments.to}, as {copied}.")
    promotion = command_line("promote", copied, store=arguments.to)
    print("It is promoted." if copy.promoted else f"To serve it: {promotion}")


def configure_delete(parser: ArgumentParser) -> None:
    """Set up `latentry delete`."""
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


def configure_prune(parser: ArgumentParser) -> None:
    """Set up `latentry prune`."""
    from ...models.prune import Retention

    add_flags(parser, Retention, "what to keep, beside all that a promoted version, a job or a retrain needs")
    parser.add_argument("--dry-run", action="store_true", help="List what would go, and remove nothing.")
    add_json(parser)
    parser.set_defaults(run=_prune)


def _prune(arguments: Namespace) -> None:
    from tqdm import tqdm

    from ...models.prune import Retention, prune

    retention = validate_options(Retention, given_fields(arguments, Retention))
    removed = prune(Store(arguments.store), retention, dry_run=arguments.dry_run)
    freed = sum(removal.bytes for removal in removed)
    if arguments.json:
        entries = [removal._asdict() for removal in removed]
        print_json({"dry_run": arguments.dry_run, "bytes": freed, "removed": entries})
    elif removed:
        rows = [(kind, id, tqdm.format_sizeof(size, "B")) for kind, id, size in removed]
        print_table([("KIND", "ID", "SIZE"), *rows])
        print(f"{'This would free' if arguments.dry_run else 'Freed'} {tqdm.format_sizeof(freed, 'B')}.")
    else:
        print(f"There is nothing to remove from {arguments.store}; see --older-than and --keep.")


def configure_export(parser: ArgumentParser) -> None:
    """Set up `latentry export`."""
    add_model(parser)
    parser.add_argument("folder", metavar="DIR", help="Where to write the graphs and manifest.json.")
    parser.set_defaults(run=_export)


def _export(arguments: Namespace) -> None:
    print(*Store(arguments.store).export(arguments.model, arguments.folder), sep="\n")


def configure_quantize(parser: ArgumentParser) -> None:
    """Set up `latentry quantize`."""
    add_model(parser)
    parser.add_argument(
        "--max-error",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="Refuse if a field is further off than this share of its spread. (default: %(default)s)",
    )
    add_json(parser)
    parser.set_defaults(run=_quantize)


def _quantize(arguments: Namespace) -> None:
    require_extra("train", "Quantizing")
    from ...training.export.quantize import quantize

    quantized = quantize(Store(arguments.store), arguments.model, arguments.max_error)
    report = quantized.metrics["int8"]
    if arguments.json:
        stored = {"name": quantized.name, "version": quantized.version, "promoted": False}
        print_json(stored | {"source": quantized.source, **report})
        return
    print(f"Stored {quantized.reference}: {quantized.source} in int8. On held-out rows, it is off by")
    errors = [(*name.split("_", 1), f"{error:.2%}") for name, error in report["errors"].items()]
    print_table(errors, indent="  ")
    print(f"It encodes a batch at {report['speedup']:.2f} times the speed, on one core of this machine.")
    print(f"To serve it: {command_line('promote', quantized.reference, store=arguments.store)}")
