"""The methods and their options, known without torch. `docs/generate.py` writes the JSON."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ..api.errors import InvalidOption, quoted, suggest

PATH = Path(__file__).with_name("catalogue.json")

_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}


@cache
def catalogue() -> dict[str, Any]:
    """`{"default": name, "methods": {name: entry}}`.

    An entry has `summary`, `family`, `data`, `operations` (the most that a model of it serves),
    `uses_source`, `needs_source`, `uses_labels`, and `options` as a JSON Schema. The result is shared, so
    leave it unchanged.
    """
    return json.loads(PATH.read_text(encoding="utf-8"))


def methods_serving(operation: str, data_kind: str) -> list[str]:
    """The methods that serve `operation` on "table" or "image" data, those that ask the least first."""
    methods = catalogue()["methods"]
    able = [
        name
        for name, entry in methods.items()
        if operation in entry["operations"] and data_kind in entry["data"]
    ]

    def effort(name: str) -> tuple[bool, ...]:
        entry = methods[name]
        return name != catalogue()["default"], entry["needs_source"], entry["uses_labels"] == "optional"

    return sorted(able, key=effort)


def check_method(method: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` with text such as "16", "512,256" or "20x20" as typed values, or else `InvalidOption`.

    With no `method`, a retrain may inherit any, so options pass if some method takes them.
    """
    methods = catalogue()["methods"]
    if method is None:
        able = [name for name in methods if options.keys() <= methods[name]["options"]["properties"].keys()]
        for name in able:
            with suppress(InvalidOption):
                return check_method(name, options)
        default = str(catalogue()["default"])
        method = default if default in able or not able else str(able[0])
    if method not in methods:
        raise InvalidOption(f"There is no method {quoted(method)}; {suggest(method, methods)}")
    known = methods[method]["options"]["properties"]
    for option in options:
        if option not in known:
            raise InvalidOption(
                f"The method '{method}' has no option {quoted(option)}; {suggest(option, known)}"
            )
    return {option: _typed(option, value, known[option]) for option, value in options.items()}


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
    nouns = {
        "integer": "a whole number",
        "number": "a number",
        "boolean": "true or false",
        "string": "a name",
    }
    bounds = {
        "minimum": "from",
        "exclusiveMinimum": "above",
        "maximum": "up to",
        "exclusiveMaximum": "and below",
    }
    return " ".join(
        [
            nouns[schema["type"]],
            *(f"{word} {schema[key]:,.10g}" for key, word in bounds.items() if key in schema),
        ]
    )


def _typed(option: str, value: Any, schema: Mapping[str, Any]) -> Any:
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(schema)
    takes_fractions = any(part.get("type") == "number" for part in schema.get("anyOf", ()))
    if str(value) == "1.0" and takes_fractions and validator.is_valid(1.0):
        return 1.0  # where a share may stand for a count, this is all and not one
    for reading in _readings(value):
        if validator.is_valid(reading):
            return reading
    raise InvalidOption(f"The option '{option}' cannot be {quoted(value)}; give {describe_values(schema)}.")


def _readings(value: Any) -> Iterator[Any]:
    """What `value` may mean, the most literal first. The option's schema picks among them."""
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        value = value.tolist()
    if isinstance(value, str):
        yield value
        yield _scalar(value)
        yield [_scalar(part) for part in re.split("[,x]", value.strip("[]() ").lower())]
    elif isinstance(value, list | tuple):
        yield [_scalar(part) for part in value]
    else:
        yield _scalar(value)
        yield [_scalar(value)]


def _scalar(value: Any) -> Any:
    if isinstance(value, str):
        word = value.strip().lower()
        try:
            value = float(word)
        except ValueError:
            return _WORDS.get(word, word)
    if isinstance(value, float):
        # NaN passes every bound, so it is made something that fits no option.
        return int(value) if value.is_integer() else value if math.isfinite(value) else {}
    return value
