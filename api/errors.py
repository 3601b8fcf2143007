"""The public exceptions, each with its code and statuses, and helpers for wording their messages.

REST, gRPC and the CLI each translate them in one place. A subclass defined elsewhere inherits its code.

A message is one sentence that names the place and the fix. Rows are counted from 0 in a request or
an array ("row 0"), and lines from 1 in a file ("line 2").
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from reprlib import Repr
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from pydantic import BaseModel

ModelT = TypeVar("ModelT", bound="BaseModel")

_SHORT_REPR = Repr()  # looks at only the start of a list, which may hold millions of cells
_SHORT_REPR.maxstring = _SHORT_REPR.maxother = 60


class LatentryError(Exception):
    """A failure that Latentry can explain. `code` is stable; the message is for people."""

    code: ClassVar[str] = "internal"
    http_status: ClassVar[int] = 500
    grpc_status: ClassVar[str] = "INTERNAL"

    def as_dict(self) -> dict[str, str]:
        """The body of an error reply."""
        return {"error": str(self), "code": self.code}


class BadRequest(LatentryError, ValueError):
    """The body or the file cannot be parsed."""

    code, http_status, grpc_status = "bad_request", 400, "INVALID_ARGUMENT"


class UnreadableFile(BadRequest):
    """A file is absent, empty, damaged, ambiguous or of an unknown format."""

    code = "unreadable_file"


class AmbiguousFile(UnreadableFile):
    """A file can be read in more than one way, and a reading option would settle it."""

    code = "ambiguous_file"


class UnsupportedOperation(BadRequest):
    """The model does not serve that operation."""

    code = "unsupported_operation"


class InvalidInput(BadRequest):
    """The rows do not fit the model, or cannot be learned from."""

    code, http_status = "invalid_input", 422


class InvalidOption(BadRequest):
    """A name, method, option or setting is unknown or out of range."""

    code, http_status = "invalid_option", 422


class UnsupportedMediaType(BadRequest):
    """The body's Content-Type or Content-Encoding is not one that Latentry reads."""

    code, http_status = "unsupported_media_type", 415


class NotAcceptable(BadRequest):
    """The reply cannot be written in the format that was asked for."""

    code, http_status = "not_acceptable", 406


class TooLarge(BadRequest):
    """The input is past a stated limit."""

    code, http_status, grpc_status = "too_large", 413, "RESOURCE_EXHAUSTED"


class NotFound(LatentryError, LookupError):
    """There is no such model, version, data set or job."""

    code, http_status, grpc_status = "not_found", 404, "NOT_FOUND"


class MethodNotAllowed(BadRequest):
    """The route exists, but not for that HTTP method."""

    code, http_status = "method_not_allowed", 405

    def __init__(self, message: str, allowed: Iterable[str] = ()) -> None:
        """`allowed` are the methods that the route does take."""
        super().__init__(message)
        self.allowed = tuple(allowed)


class Conflict(LatentryError):
    """The store is not in a state that allows the change."""

    code, http_status, grpc_status = "conflict", 409, "FAILED_PRECONDITION"


class Unauthenticated(LatentryError):
    """The key is absent or wrong."""

    code, http_status, grpc_status = "unauthenticated", 401, "UNAUTHENTICATED"


class Forbidden(LatentryError):
    """The caller may not do that."""

    code, http_status, grpc_status = "forbidden", 403, "PERMISSION_DENIED"


class RequestTimeout(LatentryError):
    """The caller stopped sending its request."""

    code, http_status, grpc_status = "request_timeout", 408, "DEADLINE_EXCEEDED"


class Unavailable(LatentryError):
    """Something that the request needs is away; the same request may work later."""

    code, http_status, grpc_status = "unavailable", 503, "UNAVAILABLE"


class Overloaded(Unavailable):
    """The service has more work than it can do in time."""

    code = "overloaded"


class BrokenBundle(LatentryError):
    """A stored version is damaged, or in a newer format than this program knows."""

    code, http_status, grpc_status = "broken_bundle", 503, "DATA_LOSS"


class SetupError(LatentryError):
    """The installation or the machine lacks what was asked for, such as an extra or a GPU."""

    code, http_status, grpc_status = "not_set_up", 409, "FAILED_PRECONDITION"


class TrainingFailed(LatentryError):
    """The fit diverged or collapsed, or its export gave other numbers. Nothing was stored."""

    code, http_status, grpc_status = "training_failed", 422, "FAILED_PRECONDITION"


def error_from(message: str, http_status: int, code: str | None = None) -> LatentryError:
    """The exception for an error reply. With no known `code`, it is the broadest class of that status."""
    kinds = [LatentryError]
    for kind in kinds:
        kinds += kind.__subclasses__()
    by_code = [kind for kind in kinds if kind.code == code]
    by_status = [kind for kind in kinds if kind.http_status == http_status]
    return (by_code or by_status or kinds)[0](message)


def validate_options(model: type[ModelT], given: Mapping[str, Any], also_known: Iterable[str] = ()) -> ModelT:
    """Build a pydantic `model` from `given`, or raise its first error as an `InvalidOption`.

    For a misspelt name, the nearest of the model's fields and of `also_known` is suggested.
    """
    from pydantic import ValidationError

    try:
        return model(**given)
    except ValidationError as error:
        first = error.errors()[0]
    name = str(first["loc"][0]) if first["loc"] else ""
    problem = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not name:
        raise InvalidOption(f"{problem}.")
    if first["type"] == "extra_forbidden":
        known = [*also_known, *(field.alias or name for name, field in model.model_fields.items())]
        raise InvalidOption(f"There is no option {quoted(name)}; {suggest(name, known)}")
    if first["type"] == "missing":
        raise InvalidOption(f"The field '{name}' is required; add it.")
    problem = problem[0].lower() + problem[1:]
    raise InvalidOption(f"The option '{name}' cannot be {quoted(first['input'])}: {problem}.")


def quoted(value: object, limit: int = 60) -> str:
    """A caller's value as it appears in a message: on one line, and short."""
    text = repr(value[:limit]) if isinstance(value, str | bytes) else _SHORT_REPR.repr(value)
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown word: the nearest known one, or else the choices."""
    choices = list(known)
    by_casefold = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word[:100].casefold(), by_casefold, n=1):
        return f"did you mean {quoted(by_casefold[close[0]])}?"
    if not choices:
        return "there are none to choose from."
    return f"choose from {', '.join(choices[:12])}{', ...' if len(choices) > 12 else '.'}"
