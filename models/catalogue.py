"""The methods and their options, known without torch. `docs/generate.py` writes the JSON."""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ..api.errors import Forbidden, InvalidOption, quoted, suggest

CATALOGUE_PATH = Path(__file__).with_name("catalogue.json")
DEFAULT_BACKBONE = "facebook/dinov2-small"

_KEYWORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}
_TYPES = {"integer": "a whole number", "number": "a number", "boolean": "true or false", "string": "a name"}
_BOUNDS = {
    "minimum": "from",
    "exclusiveMinimum": "above",
    "maximum": "up to",
    "exclusiveMaximum": "and below",
}


@cache
def catalogue() -> dict[str, Any]:
    """The catalogue of methods: `{"default": name, "methods": {name: entry}}`.

    An entry has `summary`, `family`, `data`, `operations` (the most that a model of it serves),
    `uses_source`, `needs_source`, `uses_labels`, and `options` as a JSON Schema. The result is shared, so
    leave it unchanged.
    """
    return json.loads(CATALOGUE_PATH.read_text(encoding="utf-8"))


def methods_serving(operation: str, data_kind: str) -> list[str]:
    """The methods that serve `operation` on "table" or "image" data, the least demanding first."""
    methods = catalogue()["methods"]
    capable = [
        name
        for name, entry in methods.items()
        if operation in entry["operations"] and data_kind in entry["data"]
    ]

    def preference(name: str) -> tuple[bool, ...]:
        entry = methods[name]
        return name != catalogue()["default"], entry["needs_source"], entry["uses_labels"] == "optional"

    return sorted(capable, key=preference)


def check_method(method: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Validate a method's `options`, and return them typed: "16", "512,256" and "20x20" become numbers.

    With no `method`, a retrain may inherit any, so options pass if some method takes them.
    """
    methods = catalogue()["methods"]
    if method is None:
        capable = [
            name for name in methods if options.keys() <= methods[name]["options"]["properties"].keys()
        ]
        for name in capable:
            with suppress(InvalidOption):
                return check_method(name, options)
        default = str(catalogue()["default"])
        method = default if default in capable or not capable else str(capable[0])
    if method not in methods:
        raise InvalidOption(f"There is no method {quoted(method)}; {suggest(method, methods)}")
    known = methods[method]["options"]["properties"]
    for option in options:
        if option not in known:
            raise InvalidOption(
                f"The method '{method}' has no option {quoted(option)}; {suggest(option, known)}"
            )
    return {option: _parse_option(option, value, known[option]) for option, value in options.items()}


def check_backbone(method: str | None, options: Mapping[str, Any], allowed: Collection[str]) -> None:
    """Refuse a job that would download, or read from the worker's disk, what the operator has not listed."""
    backbone = options.get("backbone", DEFAULT_BACKBONE)
    if method == "pretrained" and backbone not in list(allowed):
        choices = f"name {' or '.join(allowed)}, or " if allowed else ""
        raise Forbidden(
            f"This service does not allow the backbone {quoted(backbone)}; {choices}ask its operator to "
            "add it to --backbones."
        )


def describe_values(schema: Mapping[str, Any]) -> str:
    """What an option's JSON Schema allows, in words."""
    if "anyOf" in schema:
        return ", or ".join(describe_values(part) for part in schema["anyOf"] if part.get("type") != "null")
    if "const" in schema or "enum" in schema:
        return ", ".join(schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        fewest, most = schema["minItems"], schema["maxItems"]
        count = most if fewest == most else f"{fewest} to {most}"
        return f"{count} values, each {describe_values(schema['items'])}"
    bounds = (f"{word} {schema[key]:,.10g}" for key, word in _BOUNDS.items() if key in schema)
    return " ".join([_TYPES[schema["type"]], *bounds])


def _parse_option(option: str, value: Any, schema: Mapping[str, Any]) -> Any:
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(schema)
    takes_fractions = any(part.get("type") == "number" for part in schema.get("anyOf", ()))
    if str(value) == "1.0" and takes_fractions and validator.is_valid(1.0):
        return 1.0  # where a share may stand for a count, "1.0" means all, and not one
    for candidate in _interpretations(value):
        if validator.is_valid(candidate):
            return candidate
    raise InvalidOption(f"The option '{option}' cannot be {quoted(value)}; give {describe_values(schema)}.")


def _interpretations(value: Any) -> Iterator[Any]:
    """What `value` may mean, the most literal first. The option's schema picks among them."""
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        value = value.tolist()
    if isinstance(value, str):
        yield value
        yield _parse_scalar(value)
        yield [_parse_scalar(part) for part in re.split("[,x]", value.strip("[]() ").lower())]
    elif isinstance(value, list | tuple):
        yield [_parse_scalar(part) for part in value]
    else:
        yield _parse_scalar(value)
        yield [_parse_scalar(value)]


def _parse_scalar(value: Any) -> Any:
    if isinstance(value, str):
        word = value.strip().lower()
        try:
            value = float(word)
        except ValueError:
            return _KEYWORDS.get(word, word)
    if isinstance(value, float):
        # NaN passes every bound, so it is made something that fits no option.
        return int(value) if value.is_integer() else value if math.isfinite(value) else {}
    return value
