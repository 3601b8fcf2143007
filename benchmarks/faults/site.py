"""A service on a store of its own, with or without Redis and a worker, whose processes may be killed."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx
import pandas as pd
import psutil

from latentry.cli.background import COMMAND, background_service
from latentry.jobs import Job, JobIndex
from latentry.models import Store

from ..workbench import ENVIRONMENT, TOOLS, free_port

T = TypeVar("T")

_PATIENCE = 600.0  # seconds
_DUMMY_KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


def until(condition: Callable[[], T], patience: float = _PATIENCE, step: float = 0.05) -> T:
    """The first true value of `condition()`, or its last if there is none in time."""
    deadline = time.monotonic() + patience
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(step)
    return value


class Site:
    def __init__(
        self, folder: Path, cleanup: ExitStack, lease: float, prefix: Sequence[str], env: Mapping[str, str]
    ) -> None:
        self.store = Store(folder / "store")
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.folder, self._cleanup, self._prefix = folder, cleanup, prefix
        self._env = ENVIRONMENT | {
            "LATENTRY_JOB_LEASE": str(lease),
            "LATENTRY_DEVICE": "cpu",
            "PATH": f"{ENVIRONMENT['PATH']}:{TOOLS / 'bin'}",
            "TMPDIR": str(folder),
            **env,
        }

    def start(self, role: str) -> None:
        """Start the "s3", the "redis", the "service" or the "worker", anew if it was killed."""
        if role == "service":
            running = background_service(self.store.objects.location, env=self._env, prefix=self._prefix)
            service = self._cleanup.enter_context(running)
            self.processes[role], self.url = service.process, service.url
        elif role == "worker":
            self.processes[role] = self._spawn(*COMMAND, "worker", "--store", self.store.objects.location)
        elif role == "redis":
            url = self._env.setdefault("LATENTRY_REDIS", f"redis://127.0.0.1:{free_port()}")
            port = urlsplit(url).port
            self.processes[role] = self._spawn(*f"redis-server --bind 127.0.0.1 --port {port}".split())
            until(lambda: _listens(port))
        else:
            self._start_s3()

    def upload(self, table: pd.DataFrame) -> str:
        return self._post("/datasets", content=table.to_csv(index=False))

    def submit(self, key: str | None = None, /, **request: Any) -> Job:
        headers = {"Idempotency-Key": key} if key else {}
        return JobIndex(self.store).job(self._post("/jobs", json=request, headers=headers))

    def bundles(self, name: str) -> list[str]:
        """The ids of a name's bundles. A new one shows that a job has begun to publish."""
        return self.store.objects.children(self.store.repository(name).bundles)

    def training_process(self) -> psutil.Process | None:
        parent = self.processes.get("worker") or self.processes["service"]
        with suppress(psutil.Error):
            children = psutil.Process(parent.pid).children()
            return next((child for child in children if "latentry.training.job" in child.cmdline()), None)
        return None

    def _start_s3(self) -> None:
        """moto's server takes the folder's place, for this process too."""
        port = free_port()
        for env in (os.environ, self._env):
            for name in [name for name in env if name.startswith("AWS_")]:
                del env[name]
            env.update(_DUMMY_KEYS, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
        self.processes["s3"] = self._spawn(sys.executable, "-m", "moto.server", "-H127.0.0.1", f"-p{port}")
        until(lambda: _listens(port))
        httpx.put(f"http://127.0.0.1:{port}/bucket", trust_env=False).raise_for_status()
        self.store = Store("s3://bucket")

    def _post(self, path: str, **body: Any) -> str:
        return (
            httpx.post(self.url + path, **body, timeout=_PATIENCE, trust_env=False)
            .raise_for_status()
            .json()["id"]
        )

    def _spawn(self, *command: str) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, cwd=self.folder, env=self._env, stdout=quiet, stderr=quiet)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process


@contextmanager
def running_site(
    roles: Sequence[str], lease: float, prefix: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> Iterator[Site]:
    with TemporaryDirectory() as folder, ExitStack() as cleanup:
        site = Site(Path(folder), cleanup, lease, prefix, env or {})
        for role in roles:
            site.start(role)
        yield site


def is_gone(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
