"""`latentry serve` as a child process on free ports, for the demo, the tests and the benchmarks."""

import http.client
import json
import os
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ..api.errors import SetupError

COMMAND = (sys.executable, "-P", "-m", "latentry.cli")  # -P: a folder called `latentry` must not shadow ours
_TIMEOUT_SECONDS = 90


@dataclass
class BackgroundService:
    """A running service: its process, log file and addresses."""

    process: "subprocess.Popen[bytes]"
    log: Path
    url: str
    grpc_address: str

    def connect(self) -> http.client.HTTPConnection:
        """Open a connection to its REST port."""
        address = urlsplit(self.url)
        if address.scheme == "https":  # our own child, whose certificate need not name the loopback address
            return http.client.HTTPSConnection(address.netloc, context=ssl._create_unverified_context())
        return http.client.HTTPConnection(address.netloc)


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment without the user's own Latentry settings, and with `extra`."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("LATENTRY_")}
    return plain | dict(extra or {})


@contextmanager
def background_service(
    store: str | Path, *flags: str, env: Mapping[str, str] | None = None, prefix: Sequence[str] = ()
) -> Iterator[BackgroundService]:
    """Yield a service that is ready, and stop it afterwards. `prefix` is a wrapper such as `taskset`."""
    command = [*prefix, *COMMAND, "serve", "--store", str(store), "--port", "0", "--grpc-port", "0", *flags]
    with (
        tempfile.NamedTemporaryFile(suffix=".log") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env) as process,
    ):
        try:
            yield _wait_until_ready(process, Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(_TIMEOUT_SECONDS)
            finally:
                process.kill()


def _wait_until_ready(process: "subprocess.Popen[bytes]", log: Path) -> BackgroundService:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(StopIteration, OSError, ValueError):
            started = json.loads(next(line for line in log.read_text().splitlines() if '"started"' in line))
            service = BackgroundService(process, log, started["url"], started["grpc"])
            with closing(service.connect()) as connection:
                connection.request("GET", "/readyz")
                if connection.getresponse().status == 200:
                    return service
        time.sleep(0.02)
    raise SetupError(f"The service did not start: {log.read_text().strip()[-2000:]}")
