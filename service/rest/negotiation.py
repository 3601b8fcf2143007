"""What a request's query string and headers ask for."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from ...api.errors import InvalidOption, NotAcceptable, quoted
from ...api.operations import Operation
from ...data.writers import ANSWERS, FORMATS, JSON, NPY, ReplyFormat
from ..request import Question, question_of

_BY_MEDIA_TYPE = {format.media_type: format for format in (*FORMATS, *ANSWERS.values())}
_BY_MEDIA_TYPE |= {
    "*/*": JSON,
    "application/*": JSON,
    "application/octet-stream": NPY,
    "text/*": _BY_MEDIA_TYPE["text/csv"],
    "image/*": _BY_MEDIA_TYPE["image/png"],
}


def question_in(operation: Operation, query: bytes, beside: Mapping[str, Any] | None = None) -> Question:
    """The question that the query string and the fields beside the inputs ask together."""
    if not beside:
        return _question_in(operation, query)
    options = _options_in(query)
    for key in options.keys() & beside.keys():
        if str(options[key]).lower() != str(beside[key]).lower():
            raise InvalidOption(
                f"{quoted(key)} has one value in the query and another in the body; give it once."
            )
    return question_of(operation, {**options, **beside})


# A caller repeats these word for word, so each is worked out once.
@lru_cache(maxsize=256)
def _question_in(operation: Operation, query: bytes) -> Question:
    return question_of(operation, _options_in(query))


@lru_cache(maxsize=256)
def reply_format(accept: bytes | None) -> ReplyFormat:
    if not accept:
        return JSON
    offers = []
    for offer in accept.decode("latin-1").lower().replace(" ", "").split(","):
        media_type, *parameters = offer.split(";")
        weight = next((parameter[2:] for parameter in parameters if parameter.startswith("q=")), "1")
        # A weight is 0 to 1 with up to three decimals, so its text sorts as its value does.
        if media_type in _BY_MEDIA_TYPE and (weight := weight.rstrip("0").rstrip(".")) not in ("", "0"):
            offers.append((weight, "*" not in media_type, _BY_MEDIA_TYPE[media_type]))
    if not offers:
        known = ", ".join(format.media_type for format in FORMATS)
        raise NotAcceptable(
            f"No reply can be written as {quoted(accept.decode('latin-1'))}; accept one of {known}."
        )
    return max(offers, key=lambda offer: offer[:2])[2]


@lru_cache(maxsize=256)
def _options_in(query: bytes) -> Mapping[str, Any]:
    return options_from(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


def options_from(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A bare flag, as in `?soft`, is true. A repeated key gives a list."""
    options: dict[str, Any] = {}
    for key, text in pairs:
        value = True if text == "" and key not in ("model", "keep", "condition") else text
        earlier = options.get(key)
        options[key] = (
            value if earlier is None else [*(earlier if isinstance(earlier, list) else [earlier]), value]
        )
    return options
