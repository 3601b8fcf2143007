"""`latentry show`."""

from argparse import ArgumentParser, Namespace

from ...models.store import Store
from ..display import minute, print_json, print_table, scalars
from ..flags import add_json, add_model


def configure(_: str, parser: ArgumentParser) -> None:
    add_model(parser)
    add_json(parser)
    parser.set_defaults(run=_show)


def _show(arguments: Namespace) -> None:
    about = Store(arguments.store).describe(arguments.model)
    if arguments.json:
        print_json(about)
        return
    schema = about["schema"]
    facts = {key: about[key] for key in ("method", "operations", "versions", "parent", "job", "seed")}
    sections = {
        f"{about['name']}@{about['version']}, {'promoted' if about['promoted'] else 'not promoted'}": [
            *((key, value) for key, value in facts.items() if value is not None),
            ("trained", minute(about["created"])),
        ],
        "Made from": [
            (link["model"], link["method"] or "backbone", minute(link["created"]) if link["created"] else "")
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
