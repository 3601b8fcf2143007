"""A service on its own store, with Redis, a worker or S3 as needed, whose processes can be killed."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import httpx
import pandas as pd
import psutil

from latentry.cli.background import COMMAND, background_service
from latentry.models import Store
from latentry.models.store.job import Job

from ..processes import ENVIRONMENT, TOOLS, free_port, wait_until

CaseResult = tuple[str, str, bool]  # the case, what was measured, and whether it passed

_TIMEOUT_SECONDS = 600
_DUMMY_KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


class Deployment:
    """The processes of one deployment, by role, and ways to give it jobs."""

    def __init__(
        self, folder: Path, cleanup: ExitStack, lease: float, prefix: Sequence[str], env: Mapping[str, str]
    ) -> None:
        self.store = Store(folder / "store")
        self.http = cleanup.enter_context(httpx.Client(timeout=120, trust_env=False))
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
        """Start or restart the process of a role: "s3", "redis", "service" or "worker"."""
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
            wait_until(lambda: _listens(port))
        else:
            self._start_s3()

    def kill(self, role: str) -> None:
        """Send SIGKILL to the process of a role, and wait for it to end."""
        self.processes[role].kill()
        self.processes[role].wait()

    def upload(self, table: pd.DataFrame) -> str:
        """Upload a table, and return its data set id."""
        return self._post("/datasets", content=table.to_csv(index=False))

    def submit(self, key: str | None = None, /, **request: Any) -> Job:
        """Submit a job over REST, with an optional idempotency `key`."""
        headers = {"Idempotency-Key": key} if key else {}
        return self.store.jobs.job(self._post("/jobs", json=request, headers=headers))

    def bundles(self, name: str) -> list[str]:
        """The ids of a name's bundles. A new one shows that a job has begun to publish."""
        return self.store.objects.children(self.store.repository(name).bundles)

    def training_process(self) -> psutil.Process | None:
        """The child process of the job that is running, if any."""
        parent = self.processes.get("worker") or self.processes["service"]
        with suppress(psutil.Error):
            children = psutil.Process(parent.pid).children()
            return next((child for child in children if "latentry.training.job" in child.cmdline()), None)
        return None

    def _start_s3(self) -> None:
        """Start moto's S3 server, and move the store into it for this process and its children."""
        port = free_port()
        for env in (os.environ, self._env):
            for name in [name for name in env if name.startswith("AWS_")]:
                del env[name]
            env.update(_DUMMY_KEYS, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
        self.processes["s3"] = self._spawn(sys.executable, "-m", "moto.server", "-H127.0.0.1", f"-p{port}")
        wait_until(lambda: _listens(port))
        self.http.put(f"http://127.0.0.1:{port}/bucket").raise_for_status()
        self.store = Store("s3://bucket")

    def _post(self, path: str, **body: Any) -> str:
        reply = httpx.post(self.url + path, **body, timeout=_TIMEOUT_SECONDS, trust_env=False)
        return reply.raise_for_status().json()["id"]

    def _spawn(self, *command: str) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, cwd=self.folder, env=self._env, stdout=quiet, stderr=quiet)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process


@contextmanager
def running_deployment(
    roles: Sequence[str], lease: float, prefix: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> Iterator[Deployment]:
    """Run the processes of `roles`, in order, in a temporary folder. `lease` is in seconds."""
    with TemporaryDirectory() as folder, ExitStack() as cleanup:
        deployment = Deployment(Path(folder), cleanup, lease, prefix, env or {})
        for role in roles:
            deployment.start(role)
        yield deployment


def has_exited(process: psutil.Process) -> bool:
    """Whether a process has ended, even if it has not been reaped."""
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
