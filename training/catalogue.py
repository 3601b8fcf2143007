"""The catalogue of methods and their options, which `make docs` writes to `models/catalogue.json`."""

from typing import Any

from ..api.operations import with_score
from .methods import DEFAULT_METHOD, FAMILIES, METHODS


def build_catalogue() -> dict[str, Any]:
    """Read each registered method's summary, declarations and options."""
    methods = {}
    for name, method in METHODS.items():
        properties = method.Options.model_json_schema()["properties"]
        methods[name] = {
            "summary": (method.__doc__ or "").splitlines()[0],
            "family": next(title for title, family in FAMILIES.items() if name in family),
            "data": list(method.data),
            "operations": list(with_score(method.operations)),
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
