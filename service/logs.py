"""Logs on standard error: sentences on a terminal, JSON lines anywhere else. They never hold a row."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

from ..api.errors import LatentryError

_log = logging.getLogger("latentry")


def event(name: str, message: str, level: int = logging.INFO, **fields: Any) -> None:
    """Log the event `name`, with `fields` as more keys of its JSON line."""
    _log.log(level, "%s", message, extra={"fields": {"event": name, **fields}})


def log_request(summary: str, http_status: int, error: LatentryError | None, **fields: Any) -> None:
    """Log how a request ended. An error's message may quote a cell, so only its code is logged."""
    level = logging.WARNING if http_status >= 500 else logging.INFO
    code = error and error.code
    event("request", f"{summary} {code or ''}".rstrip(), level, **fields, code=code)


def public_error(error: Exception, request_id: str) -> LatentryError:
    """`error` as the client should see it. An unexpected one is logged under the request's id."""
    if not isinstance(error, LatentryError):
        fields = {"event": "fault", "request_id": request_id}
        _log.error("A request failed.", exc_info=error, extra={"fields": fields})
    drop_traceback(error)
    if isinstance(error, LatentryError):
        return error
    return LatentryError(f"The service failed; its log has the cause under the request id {request_id}.")


def drop_traceback(error: BaseException) -> None:
    """Free a failed request's data. The frames hold it, and are often in a cycle of references."""
    error.__traceback__ = error.__context__ = error.__cause__ = None


class _Formatter(logging.Formatter):
    """Formats a record as a JSON line or as a sentence."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        line |= getattr(record, "fields", {})
        if record.exc_info:
            # An exception's own text may quote a cell, so only its type and its frames are kept.
            _, error, frames = record.exc_info
            line["traceback"] = "".join([*traceback.format_tb(frames), type(error).__name__])
        if self._as_json:
            return orjson.dumps(line, str).decode()
        return f"{time.astimezone():%X}  {line['message']}\n{line.get('traceback', '')}".rstrip()


def configure_logging() -> None:
    """Send this process's logs to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _log.setLevel(logging.INFO)
