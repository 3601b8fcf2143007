"""Looking at the store and changing what it serves: `models`, `show`, `promote`, `rollback`, `export`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...api.errors import InvalidOption
from ...api.names import Reference
from ...models.store import Store
from ..display import print_json, print_table, scalars


def configure(name: str, parser: ArgumentParser) -> None:
    if name != "models":
        parser.add_argument(
            "model", metavar="MODEL", help="NAME." if name == "rollback" else "NAME, or NAME@VERSION."
        )
    if name == "promote":
        parser.add_argument("version", metavar="VERSION", nargs="?", type=int, help="If MODEL names none.")
    if name == "export":
        parser.add_argument("folder", metavar="DIR", help="Where to write the graphs and manifest.json.")
    else:
        parser.add_argument("--json", action="store_true", help="Print JSON.")
    run = {"models": _models, "show": _show, "promote": _promote, "rollback": _rollback, "export": _export}[
        name
    ]
    parser.set_defaults(run=lambda arguments: run(Store(arguments.store), arguments))


def _models(store: Store, arguments: Namespace) -> None:
    entries = store.overview()
    if arguments.json:
        print_json({"models": entries})
    elif not entries:
        print(f"There are no models in {arguments.store}. Make one with `latentry train DATA --name NAME`.")
    else:
        print_table([("NAME", "SERVING", "VERSIONS", "METHOD", "DATA", "TRAINED"), *map(_line, entries)])


def _line(entry: dict[str, Any]) -> tuple[Any, ...]:
    if "error" in entry:
        return entry["name"], None, len(entry["versions"]), None, None, entry["error"]
    serving = entry["version"] if entry["promoted"] else None
    return (
        entry["name"],
        serving,
        len(entry["versions"]),
        entry["method"],
        entry["data"],
        _minute(entry["created"]),
    )


def _show(store: Store, arguments: Namespace) -> None:
    about = store.describe(arguments.model)
    if arguments.json:
        print_json(about)
        return
    schema = about["schema"]
    facts = {key: about[key] for key in ("method", "operations", "versions", "parent", "job", "seed")}
    sections = {
        f"{about['name']}@{about['version']}, {'promoted' if about['promoted'] else 'not promoted'}": [
            *((key, value) for key, value in facts.items() if value is not None),
            ("trained", _minute(about["created"])),
        ],
        "Made from": [
            (link["model"], link["method"] or "backbone", _minute(link["created"]) if link["created"] else "")
            for link in about["lineage"]
        ],
        "Options": list(about["options"].items()),
        "Images": [(key.replace("_", " "), schema[key]) for key in ("shape", "pixel_range") if key in schema],
        "Columns": [
            (column["name"], column["kind"], f"{column['missing']:.1%} missing" if column["missing"] else "")
            for column in schema.get("columns", ())
        ],
        "Predicts": [(target["column"], target["classes"] or "a number") for target in about["targets"]],
        "Left out": [(column["name"], column["reason"]) for column in schema.get("left_out", ())],
        "Metrics, on held-out rows": list(scalars(about["metrics"])),
    }
    for title, rows in sections.items():
        if rows:
            print(title)
            print_table(rows, indent="  ")


def _promote(store: Store, arguments: Namespace) -> None:
    name, named = Reference.parse(arguments.model)
    versions = {named, arguments.version} - {None}
    if len(versions) != 1:
        raise InvalidOption(f"Name one version to promote, as in `latentry promote {name}@2`.")
    _report(name, store.promote(name, versions.pop()), arguments)


def _rollback(store: Store, arguments: Namespace) -> None:
    _report(arguments.model, store.rollback(arguments.model), arguments)


def _report(name: str, version: int, arguments: Namespace) -> None:
    if arguments.json:
        print_json({"name": name, "version": version})
    else:
        print(f"{name} now serves version {version}.")


def _export(store: Store, arguments: Namespace) -> None:
    print(*store.export(arguments.model, arguments.folder), sep="\n")


def _minute(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"
