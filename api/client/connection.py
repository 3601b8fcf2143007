"""The client's HTTP transport: keys, proxies, retries, and error replies as exceptions."""

import os
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlencode
from urllib.request import getproxies, proxy_bypass

import orjson
import urllib3
from urllib3.exceptions import ClosedPoolError, ConnectTimeoutError, HTTPError, ProxyError, ReadTimeoutError
from urllib3.util import Url, make_headers, parse_url

from ..errors import InvalidOption, LatentryError, RequestTimeout, Unavailable, error_from, quoted

SLICE_BYTES = 2**19
"""The most of a body to write at a time. Each write has a timeout, which a slow link must not reach."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0  # seconds
_STALL_SECONDS = 20  # to connect, and to send each slice: urllib3 has one limit for both
_POOL_SIZE = 100
_NEVER_SENT = (ConnectTimeoutError, ProxyError)  # the first includes a refused connection
_NOT_TRANSIENT = (ReadTimeoutError, ClosedPoolError)


class Connection:
    """A pool of connections to one service. `Client` documents the arguments."""

    def __init__(
        self,
        url: str,
        key: str | None,
        admin_key: str | None,
        timeout: float,
        retries: int,
        headers: Mapping[str, str],
        trust_env: bool,
        **options: Any,
    ) -> None:
        address = _parse_address(url)
        if key is None and admin_key is None:
            key, admin_key = os.environ.get("LATENTRY_API_KEY"), os.environ.get("LATENTRY_ADMIN_KEY")
        shared = make_headers(basic_auth=_credentials(address))
        shared |= {name.lower(): value for name, value in headers.items()}
        self._operation_headers = _bearer(key or admin_key) | shared
        self._admin_headers = _bearer(admin_key or key) | shared
        self._retries = retries
        path = (address.path or "").rstrip("/")
        self.url = Url(address.scheme, None, address.host, address.port, path).url

        timeouts = urllib3.Timeout(connect=min(timeout, _STALL_SECONDS), read=timeout)
        options = {"timeout": timeouts, "maxsize": _POOL_SIZE, "blocksize": SLICE_BYTES} | options
        if proxy := trust_env and _proxy_for(address):
            login = make_headers(proxy_basic_auth=_credentials(proxy))
            manager = urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **options)
        else:
            manager = urllib3.PoolManager(**options)
        # Finding the pool for each request would add half to the cost of a short one.
        self.pool = manager.connection_from_url(self.url)
        self._root = self.url if proxy and address.scheme == "http" else path

    def send(self, method: str, path: str, **settings: Any) -> bytes:
        """The body of the response to `request`."""
        return self.request(method, path, **settings).data

    def request(
        self,
        method: str,
        path: str,
        *,
        admin: bool = True,
        idempotent: bool = True,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Callable[[], Any] = lambda: None,
    ) -> urllib3.BaseHTTPResponse:
        """Send a request, with retries, and return its successful response.

        `body` gives the content afresh for each attempt, and `admin` picks the key. A request that is not
        `idempotent` is retried only if it never left this machine.
        """
        headers = {**(self._admin_headers if admin else self._operation_headers), **(headers or {})}
        target = f"{self._root}/{path}" + (f"?{urlencode(params, doseq=True)}" if params else "")
        attempt = 0
        while True:
            pause = _FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
            try:
                response = self.pool.urlopen(
                    method, target, body(), headers, retries=False, redirect=False, assert_same_host=False
                )
            except HTTPError as failure:
                error = Unavailable(
                    f"No answer came from {self.url} ({failure.__cause__ or failure}); "
                    "check the address, and that the service runs."
                )
                is_transient = not isinstance(failure, _NOT_TRANSIENT)
                retryable = isinstance(failure, _NEVER_SENT) or (idempotent and is_transient)
            else:
                if 200 <= response.status < 300:
                    return response
                error = self._error_for(response)
                retryable = idempotent and isinstance(error, Unavailable | RequestTimeout)
                with suppress(KeyError, ValueError):
                    pause = max(pause, int(response.headers["retry-after"]))
            if not retryable or attempt >= self._retries:
                raise error
            time.sleep(min(pause, _LONGEST_PAUSE))
            attempt += 1

    def _error_for(self, response: urllib3.BaseHTTPResponse) -> LatentryError:
        status = response.status
        with suppress(ValueError, KeyError, TypeError):
            reply = orjson.loads(response.data)
            return error_from(reply["error"], status, reply["code"])
        return error_from(
            f"{self.url} answered {status} {response.reason}, and not as Latentry does; "
            "check the address, and any proxy on the way.",
            503 if status in (429, 502, 504) else status,
        )


def _parse_address(url: str) -> Url:
    with suppress(ValueError):
        if (address := parse_url(url)).scheme in ("http", "https") and address.host:
            return address
    raise InvalidOption(f"{quoted(url.rpartition('@')[2])} is not an HTTP address; write http://HOST:PORT.")


def _proxy_for(address: Url) -> Url | None:
    """The proxy that HTTP_PROXY, HTTPS_PROXY or ALL_PROXY names, unless NO_PROXY has the host."""
    proxies = getproxies()
    proxy = proxies.get(str(address.scheme), proxies.get("all"))
    if proxy and not proxy_bypass(str(address.netloc)):
        return _parse_address(proxy if "://" in proxy else f"http://{proxy}")
    return None


def _credentials(address: Url) -> str | None:
    return address.auth and unquote(address.auth)


def _bearer(key: str | None) -> dict[str, str]:
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):  # http.client's own error would quote the key
        raise InvalidOption("The key has a character that a header cannot carry; check how it was copied.")
    return {"authorization": f"Bearer {key}"} if key else {}
