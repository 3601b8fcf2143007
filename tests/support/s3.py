"""An S3 server on a free loopback port, and a proxy that injects faults."""

import os
import re
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from latentry.models import Store
from support.service import eventually, free_port, listens

KEYS = {
    "AWS_ACCESS_KEY_ID": "DUMMYKEYID4471",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-4471",
    "AWS_SESSION_TOKEN": "dummy-token-4471",
}


def use_endpoint(monkeypatch, endpoint):
    """Point this process and its children at a loopback server, and at none of the developer's own."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in {**KEYS, "AWS_ENDPOINT_URL": endpoint}.items():
        monkeypatch.setenv(name, value)


class S3Server:
    """moto's S3 server, in its own process, so that a test can freeze it or kill it."""

    def __init__(self, folder):
        self._port, self._log = free_port(), folder / "s3.log"
        self.endpoint = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(self._port)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | KEYS)
        eventually(lambda: listens(self._port))
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def store(self, monkeypatch):
        """An empty store, under a prefix in a new bucket."""
        bucket = uuid.uuid4().hex
        httpx.put(f"{self.endpoint}/{bucket}", trust_env=False, timeout=60).raise_for_status()
        use_endpoint(monkeypatch, self.endpoint)
        return Store(f"s3://{bucket}/team/store")

    def requests(self):
        """The method and the path of each request so far."""
        return re.findall(r"(GET|PUT|HEAD|POST|DELETE) (/\S*) HTTP", self._log.read_text())


@contextmanager
def faulty_proxy(server, alter):
    """Yield the endpoint of a proxy to `server`. `alter(request, reply)` returns the reply to send back.

    Half-way through its body, a reply pauses for as many seconds as its extension `stall` says.
    """

    class Handler(BaseHTTPRequestHandler):
        """Forwards every request."""

        def relay(self):
            """Forward the request, and send back the altered reply."""
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = httpx.Request(
                self.command, server.endpoint + self.path, headers=self.headers.items(), content=body
            )
            reply = alter(request, client.send(request))
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):  # the client may have given up
                self.wfile.write(reply.content[: (half := len(reply.content) // 2)])
                time.sleep(reply.extensions.get("stall", 0))
                self.wfile.write(reply.content[half:])

        do_GET = do_PUT = do_HEAD = do_DELETE = do_POST = relay

    with httpx.Client(trust_env=False) as client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{relay.server_port}"
        finally:
            relay.shutdown()
