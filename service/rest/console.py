"""The console's files, which anyone may load, and what it needs to know before it asks for a key."""

from hashlib import sha256
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from ...api.errors import Forbidden, Unauthenticated
from ..access import Permission
from ..core import Core

_FOLDER = Path(__file__).parents[1] / "console"
_MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}

# Trusted Types with no policy: the browser throws if a script hands it any text to parse as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# A report takes on the policy of the page around it, so it gets a page of its own: styles, but no script.
_FRAME_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
    "frame-ancestors 'self'; form-action 'none'"
)


def console_router(core: Core) -> APIRouter:
    """The routes of the console's pages and files."""
    router = APIRouter(include_in_schema=False)
    files = {
        path.relative_to(_FOLDER).as_posix(): path.read_bytes()
        for path in _FOLDER.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }

    @router.get("/console/access")
    async def access(request: Request, response: Response) -> dict[str, Any]:
        """What the request's key may do, so that the console need not find out by being refused."""
        response.headers["Cache-Control"] = "no-store"
        granted: dict[str, Any] = {"keyed": core.access.keyed, "operate": False, "manage": False}
        for permission in (Permission.OPERATE, Permission.MANAGE):
            try:
                core.access.check(permission, dict(request.scope["headers"]))
            except (Forbidden, Unauthenticated) as error:
                return granted | {"refusal": str(error)}
            granted[permission.value] = True
        return granted | {"max_dataset_bytes": core.settings.max_dataset_bytes}

    @router.api_route("/", methods=["GET", "HEAD"])
    @router.api_route("/docs", methods=["GET", "HEAD"])
    @router.api_route("/console/{name:path}", methods=["GET", "HEAD"])
    async def file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in files:
            raise HTTPException(404)
        headers = {
            "Cache-Control": "no-cache",  # so that an upgrade never leaves a browser with a mix of modules
            "Content-Security-Policy": _FRAME_POLICY if name == "frame.html" else _POLICY,
            "ETag": f'"{sha256(files[name]).hexdigest()[:16]}"',
            "X-Content-Type-Options": "nosniff",
        }
        if headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(files[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])

    return router
