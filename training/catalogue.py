"""Writes `models/catalogue.json` and the options tables in `docs/methods/` from the method files.

python -m latentry.training.catalogue
"""

import json
import re
from pathlib import Path
from typing import Any

from ..models.catalogue import PATH, describe_values
from .methods import DEFAULT_METHOD, FAMILIES, METHODS

DOCS = PATH.parent.parent / "docs" / "methods"

_TABLE = re.compile(r"(<!-- options of (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def build() -> dict[str, Any]:
    methods = {}
    for name, method in METHODS.items():
        properties = method.Options.model_json_schema()["properties"]
        methods[name] = {
            "summary": (method.__doc__ or "").splitlines()[0],
            "family": next(title for title, family in FAMILIES.items() if name in family),
            "data": list(method.data),
            "operations": list(method.operations),
            "uses_source": method.uses_source,
            "needs_source": method.needs_source,
            "uses_labels": method.uses_labels,
            "options": {
                "type": "object",
                "additionalProperties": False,
                "properties": {
                    option: {key: value for key, value in schema.items() if key != "title"}
                    for option, schema in properties.items()
                },
            },
        }
    return {"default": DEFAULT_METHOD, "methods": methods}


def with_tables(page: str) -> str:
    """`page` with each method's marked options table made current."""
    methods = build()["methods"]

    def table(found: re.Match[str]) -> str:
        lines = ["| Option | Default | Values | Meaning |", "|---|---|---|---|"]
        for option, schema in methods[found[2]]["options"]["properties"].items():
            default = "" if schema["default"] is None else f"`{str(schema['default']).lower()}`"
            lines.append(f"| `{option}` | {default} | {describe_values(schema)} | {schema['description']} |")
        return found[1] + "\n".join(lines) + "\n" + found[3]

    return _TABLE.sub(table, page)


def write(catalogue: Path = PATH, docs: Path = DOCS) -> None:
    catalogue.write_text(json.dumps(build(), indent=1) + "\n", encoding="utf-8")
    for page in docs.glob("*.md"):
        page.write_text(with_tables(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    write()
