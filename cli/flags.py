"""Flags made from a pydantic model's fields, so that a setting is described in one place."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

_FLAGS = {"options": "set", "source": "from"}
_PLACEHOLDERS = {
    "label": "COL",
    "ignore": "COL",
    "keep": "COL",
    "kind": "COL=KIND",
    "na": "TEXT",
    "options": "KEY=VALUE",
    "source": "MODEL",
    "time_limit": "SECONDS",
    "redis": "URL",
}


def add_flags(
    parser: ArgumentParser, model: type[BaseModel], title: str, without: Collection[str] = ()
) -> None:
    """A flag for each field. The values stay text, for the model to check."""
    group = parser.add_argument_group(title)
    for name, field in model.model_fields.items():
        if name in without:
            continue
        kind, about = get_origin(field.annotation) or field.annotation, field.description or ""
        choices = [
            choice
            for part in (field.annotation, *get_args(field.annotation))
            if get_origin(part) is Literal
            for choice in get_args(part)
        ]
        how: dict[str, Any] = {
            "metavar": _PLACEHOLDERS.get(name) or "|".join(choices) or name.split("_")[-1].upper()
        }
        if kind is bool:
            how = {"action": "store_true"}
        elif kind in (list, tuple, dict):
            how |= {"action": "append", "type": _pair if kind is dict else str}
            about += " Repeatable."
        elif field.default is not None:
            about += f" (default: {field.default})"
        flag = _FLAGS.get(name, name).replace("_", "-")
        group.add_argument(f"--{flag}", dest=name, default=SUPPRESS, help=about.replace("%", "%%"), **how)


def given_fields(arguments: Namespace, model: type[BaseModel]) -> dict[str, Any]:
    """The fields of `model` that the command line sets."""
    return {
        name: dict(value) if get_origin(model.model_fields[name].annotation) is dict else value
        for name, value in vars(arguments).items()
        if name in model.model_fields
    }


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.rpartition("=")  # a column's name may hold one too
    if not equals:
        raise ArgumentTypeError(f"{text!r} has no '='")
    return key, value
