"""The ASGI application: every request's key check, error reply and log line, and the way to its handler."""

import logging
import re
from time import perf_counter

from starlette.types import Receive, Scope, Send

from ...api.operations import OPERATIONS
from ...jobs.job_service import JobService
from ..access import Right
from ..core import Core
from ..logs import event, explained
from .app import build_app, wrong_method
from .exchange import Exchange
from .inference import serve_inference
from .operations import serve_layout, serve_operation, serve_text_layout

OPERATION_PATHS = {f"/{name}": operation for name, operation in OPERATIONS.items()}
_LAYOUTS = {"GET": serve_layout, "POST": serve_text_layout}
_INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_OPEN_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json", "/v2/health/live", "/v2/health/ready"}


class App:
    """FastAPI's routing and middleware cost more than a small model, so inference never enters it."""

    def __init__(self, core: Core, job_service: JobService) -> None:
        self._core, self._access = core, core.access
        self._access_log = core.settings.access_log
        self._app = build_app(core, job_service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, path, code = Exchange(scope, receive, send), scope["path"], None
        started = perf_counter()
        try:
            if operation := OPERATION_PATHS.get(path):
                self._access.check_http(Right.OPERATE, exchange.headers, post=True)
                if scope["method"] != "POST":
                    raise wrong_method(scope, ["POST"])
                await serve_operation(self._core, exchange, operation)
            elif infer := _INFER_PATH.fullmatch(path):
                self._access.check_http(Right.OPERATE, exchange.headers, post=True)
                if scope["method"] != "POST":
                    raise wrong_method(scope, ["POST"])
                await serve_inference(self._core, exchange, infer[1], infer[2])
            elif path == "/layout":
                self._access.check_http(Right.OPERATE, exchange.headers)
                if not (serve := _LAYOUTS.get(scope["method"])):
                    raise wrong_method(scope, _LAYOUTS)
                await serve(self._core, exchange)
            else:
                # Whatever is not known to be harmless needs the admin key, so a new route starts out closed.
                if path not in _OPEN_PATHS and not path.startswith("/console/"):
                    operates = path in ("/metrics", "/v2") or path.startswith("/v2/")
                    self._access.check_http(Right.OPERATE if operates else Right.MANAGE, exchange.headers)
                await exchange.pass_to(self._app)
        except Exception as failure:
            error = explained(failure, exchange.id.decode())
            code = error.code
            if (
                not exchange.status
            ):  # past that, uvicorn cuts the connection, so no caller takes half for whole
                await exchange.refuse(error)
        if code or self._access_log:
            _log_request(exchange, code, perf_counter() - started)


def _log_request(exchange: Exchange, code: str | None, seconds: float) -> None:
    # An error's message may quote a cell, and a query may hold a class, so neither is logged.
    method, path = exchange.scope["method"], exchange.scope["raw_path"][:200].decode("latin-1")
    event(
        "request",
        f"{method} {path} {exchange.status} {code or ''}".rstrip(),
        logging.WARNING if exchange.status >= 500 else logging.INFO,
        request_id=exchange.id.decode(),
        status=exchange.status,
        code=code,
        seconds=round(seconds, 6),
    )
