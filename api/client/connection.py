"""Requests to one service: with the right key, tried again where that is safe, and raising our errors."""

import os
import random
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import httpx

from ..errors import InvalidOption, LatentryError, RequestTimeout, Unavailable, error_from, quoted

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0  # seconds
_CONNECT_SECONDS = 5
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


class Connection:
    def __init__(
        self, url: str, key: str | None, admin_key: str | None, timeout: float, retries: int, **options: Any
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidOption(f"{quoted(url)} is not a service's address; write http://HOST:PORT.")
        if key is None and admin_key is None:
            key, admin_key = os.environ.get("LATENTRY_API_KEY"), os.environ.get("LATENTRY_ADMIN_KEY")
        self._operating, self._managing = _bearer(key or admin_key), _bearer(admin_key or key)
        self._retries = retries
        timeouts = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
        self.http = httpx.Client(base_url=url, timeout=timeouts, **options)
        weakref.finalize(self, self.http.close)  # `Client(url).model(name)` leaves nobody to close it
        self.url = str(self.http.base_url.copy_with(userinfo=b""))

    def send(
        self,
        method: str,
        path: str,
        *,
        manages: bool = True,
        repeatable: bool = True,
        headers: Mapping[str, str] | None = None,
        body: Callable[[], Any] = lambda: None,
        **request: Any,
    ) -> httpx.Response:
        """A successful response. `body` gives the content afresh for each attempt.

        A request that is not `repeatable` is tried again only if it never left this machine.
        """
        headers = {**(self._managing if manages else self._operating), **(headers or {})}
        for attempt in count():
            pause = _FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
            try:
                response = self.http.request(method, path, headers=headers, content=body(), **request)
            except httpx.TransportError as failure:
                error = Unavailable(
                    f"No answer came from {self.url} ({str(failure) or type(failure).__name__}); "
                    "check the address, and that the service runs."
                )
                is_slow = isinstance(failure, httpx.ReadTimeout)  # and would be as slow again
                may_pass = isinstance(failure, _NEVER_SENT) or (repeatable and not is_slow)
            else:
                if response.is_success:
                    return response
                error = self._refusal(response)
                may_pass = repeatable and isinstance(error, Unavailable | RequestTimeout)
                with suppress(KeyError, ValueError):
                    pause = max(pause, int(response.headers["retry-after"]))
            if not may_pass or attempt >= self._retries:
                raise error
            time.sleep(min(pause, _LONGEST_PAUSE))
        raise AssertionError("count() has no end")

    def _refusal(self, response: httpx.Response) -> LatentryError:
        status = response.status_code
        with suppress(ValueError, KeyError, TypeError):
            reply = response.json()
            return error_from(reply["error"], status, reply["code"])
        return error_from(
            f"{self.url} answered {status} {response.reason_phrase}, and not as Latentry does; "
            "check the address, and any proxy on the way.",
            503 if status in (429, 502, 504) else status,
        )


def _bearer(key: str | None) -> dict[str, str]:
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):  # httpx's own error would quote the key
        raise InvalidOption("The key has a character that a header cannot carry; check how it was copied.")
    return {"authorization": f"Bearer {key}"} if key else {}
