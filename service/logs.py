"""Logs on standard error: sentences on a terminal, JSON lines anywhere else. They never hold a row."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

from ..api.errors import LatentryError

_log = logging.getLogger("latentry")


def event(name: str, message: str, level: int = logging.INFO, **facts: Any) -> None:
    _log.log(level, "%s", message, extra={"facts": {"event": name, **facts}})


def explained(error: Exception, request_id: str) -> LatentryError:
    """`error` as the caller should see it. One that nobody foresaw is logged under the request's id."""
    if not isinstance(error, LatentryError):
        _log.error(
            "A request failed.", exc_info=error, extra={"facts": {"event": "fault", "request_id": request_id}}
        )
    drop_traceback(error)
    if isinstance(error, LatentryError):
        return error
    return LatentryError(f"The service failed; its log has the cause under the request id {request_id}.")


def drop_traceback(error: BaseException) -> None:
    """Free a failed request's data. Its frames hold that, and are often in a cycle of references."""
    error.__traceback__ = error.__context__ = error.__cause__ = None


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        line |= getattr(record, "facts", {})
        if record.exc_info:
            # An exception's own text may quote a cell, so only its type and its frames are kept.
            _, error, frames = record.exc_info
            line["traceback"] = "".join([*traceback.format_tb(frames), type(error).__name__])
        if self._as_json:
            return orjson.dumps(line, str).decode()
        return f"{time.astimezone():%X}  {line['message']}\n{line.get('traceback', '')}".rstrip()


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _log.setLevel(logging.INFO)
