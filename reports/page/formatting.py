"""The formats of a report's sentences."""

from ...models.formatting import (
    as_text,
    join_words,
    percent,
    plural,
    quote,
    replace_controls,
    sigfig,
    truncate,
)

__all__ = ["as_text", "join_words", "percent", "plural", "quote", "replace_controls", "sigfig", "truncate"]
