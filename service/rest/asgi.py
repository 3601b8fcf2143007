"""The ASGI app: it routes every HTTP request, turns errors into replies, and logs."""

import re
from time import perf_counter

from starlette.types import Receive, Scope, Send

from ...jobs.job_service import JobService
from ..access import Permission
from ..core import Core
from ..logs import log_request, public_error
from ..management import Management
from ..pipeline import Call, handle
from .app import build_app, wrong_method
from .http_request import HttpRequest
from .open_inference import HttpInferCall
from .operations import OPERATION_PATHS, HttpOperationCall, serve_layout, serve_text_layout

_LAYOUT_HANDLERS = {"GET": serve_layout, "POST": serve_text_layout}
_INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_OPEN_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json", "/v2/health/live", "/v2/health/ready"}


class App:
    """Sends inference to the pipeline and the rest to FastAPI, whose router costs more than a small model."""

    def __init__(self, core: Core, management: Management, job_service: JobService) -> None:
        self._core, self._fastapi = core, build_app(core, management, job_service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, started, error = HttpRequest(scope, receive, send), perf_counter(), None
        try:
            call = self._inference_call(request)
            if call and scope["method"] == "POST":
                await handle(self._core, call)
            elif call:
                self._core.access.check(Permission.OPERATE, request.headers, post=True)
                raise wrong_method(scope, ["POST"])
            else:
                await self._serve_other(request)
        except Exception as failure:
            error = public_error(failure, request.id.decode())
            # Once a reply has begun, uvicorn cuts the connection, so that no client takes half for whole.
            if not request.status:
                await request.reply_error(error)
        if error or self._core.settings.access_log:
            path = scope["raw_path"][:200].decode("latin-1")  # without the query, which may hold a class
            fields = {"request_id": request.id.decode(), "status": request.status}
            summary, seconds = f"{scope['method']} {path} {request.status}", perf_counter() - started
            log_request(summary, request.status, error, **fields, seconds=round(seconds, 6))

    def _inference_call(self, request: HttpRequest) -> Call[None] | None:
        if operation := OPERATION_PATHS.get(path := request.scope["path"]):
            return HttpOperationCall(self._core, request, operation)
        if match := _INFER_PATH.fullmatch(path):
            return HttpInferCall(self._core, request, match[1], match[2])
        return None

    async def _serve_other(self, request: HttpRequest) -> None:
        path = request.scope["path"]
        # Whatever is not known to be harmless needs the admin key, so a new route starts out closed.
        if path not in _OPEN_PATHS and not path.startswith("/console/"):
            operates = path in ("/layout", "/metrics", "/v2") or path.startswith("/v2/")
            self._core.access.check(Permission.OPERATE if operates else Permission.MANAGE, request.headers)
        if path != "/layout":
            await self._fastapi(request.scope, request.receive, request.send)
        elif serve := _LAYOUT_HANDLERS.get(request.scope["method"]):
            await serve(self._core, request)
        else:
            raise wrong_method(request.scope, _LAYOUT_HANDLERS)
