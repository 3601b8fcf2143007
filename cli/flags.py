"""The arguments that commands share, and flags made from a pydantic model's fields."""

import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from ..api.names import DEFAULT_STORE

if TYPE_CHECKING:
    from pydantic import BaseModel

DATA_HELP = "A table, an array, an image, or a folder or zip of images; - for standard input."
FIXED_BY_TRAINING = ("ignore", "kind", "image_size")

_FLAGS = {"options": "set", "source": "from"}  # the flags that are not named after their fields
_PARSED_BY_MODEL = {"given"}  # the dicts whose own validators take KEY=VALUE
# A flag's metavar, by the last word of its field's name.
_METAVARS = {
    **dict.fromkeys(("label", "ignore", "keep", "id"), "COL"),
    **dict.fromkeys(("limit", "lease", "timeout", "seconds"), "SECONDS"),
    **dict.fromkeys(("cert", "key"), "FILE"),
    "kind": "COL=KIND",
    "given": "COL=VALUE",
    **dict.fromkeys(("na", "rule"), "TEXT"),
    "options": "KEY=VALUE",
    "source": "MODEL",
    "require": "MODEL",
    "redis": "URL",
    "than": "DAYS",
    "condition": "CLASS",
}


def default_store() -> str:
    """The store to use when --store is not given."""
    return os.environ.get("LATENTRY_STORE") or DEFAULT_STORE


def add_store(parser: ArgumentParser) -> None:
    """Add --store."""
    help_text = f"A folder or an s3:// URL. (default: LATENTRY_STORE, or {DEFAULT_STORE})"
    parser.add_argument("--store", default=default_store(), help=help_text)


def add_model(parser: ArgumentParser) -> None:
    """Add the positional MODEL."""
    parser.add_argument("model", metavar="MODEL", help="NAME for its promoted version, or NAME@VERSION.")


def add_json(parser: ArgumentParser) -> None:
    """Add --json."""
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")


def add_flags(
    parser: ArgumentParser, model: "type[BaseModel]", title: str, without: Collection[str] = ()
) -> None:
    """Add a flag for each field of a pydantic model. The values stay text, for that model to validate."""
    group = parser.add_argument_group(title)
    for name, field in model.model_fields.items():
        if name in without:
            continue
        kind, help_text = get_origin(field.annotation) or field.annotation, field.description or ""
        settings: dict[str, Any] = {"metavar": _metavar(name, field.annotation)}
        if kind is bool:
            settings = {"action": BooleanOptionalAction if field.default is True else "store_true"}
        elif kind in (list, tuple, dict):
            is_pair = kind is dict and name not in _PARSED_BY_MODEL
            settings |= {"action": "append", "type": partial(_parse_pair, name) if is_pair else str}
            help_text += " Repeatable."
        elif field.default is not None:
            help_text += f" (default: {field.default})"
        flag = _FLAGS.get(name, name).replace("_", "-")
        group.add_argument(
            f"--{flag}", dest=name, default=SUPPRESS, help=help_text.replace("%", "%%"), **settings
        )


def given_fields(arguments: Namespace, model: "type[BaseModel]") -> dict[str, Any]:
    """The fields of `model` that the command line sets."""
    pairs = {name for name, field in model.model_fields.items() if get_origin(field.annotation) is dict}
    return {
        name: dict(value) if name in pairs - _PARSED_BY_MODEL else value
        for name, value in vars(arguments).items()
        if name in model.model_fields
    }


def _metavar(name: str, annotation: Any) -> str:
    parts, word = (annotation, *get_args(annotation)), name.split("_")[-1]
    if choices := [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]:
        return "|".join(choices)
    return "N" if annotation in (int, int | None) else _METAVARS.get(word, word.upper())


def _parse_pair(field: str, text: str) -> tuple[str, str]:
    # The user's own text may contain '=' too: the value in KEY=VALUE, or the column in COL=KIND.
    key, equals, value = text.partition("=") if field == "options" else text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} has no '='")
    return key, value
