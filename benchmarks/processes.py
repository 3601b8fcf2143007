"""Child processes: the service, whole commands and the peers, with their environment and their cores."""

import os
import shutil
import socket
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

from latentry.cli.background import COMMAND, BackgroundService, background_service, clean_environment
from latentry.models import Store

from .memory import peak_megabytes, track_peak

T = TypeVar("T")

TOOLS = Path(__file__).parents[1] / ".tools"
CORES = sorted(os.sched_getaffinity(0))
# No telemetry, and none of the developer's own settings.
ENVIRONMENT = clean_environment() | {
    "ORT_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "PYTHONWARNINGS": "ignore::RuntimeWarning",  # Mosec warns of each large body
}
# Importing `latentry.training` sets this. Our commands set it again, and a peer keeps OpenMP's default.
ENVIRONMENT.pop("OMP_WAIT_POLICY", None)


class Run(NamedTuple):
    """A finished command: its wall time, its peak resident memory and its standard output."""

    seconds: float
    megabytes: float
    output: str = ""


def run_command(command: Sequence[object], cwd: Path | None = None) -> Run:
    """Run and measure a command. If it fails, end the benchmark with its standard error."""
    words, pipe = list(map(str, command)), subprocess.PIPE
    started = time.perf_counter()
    with (
        subprocess.Popen(words, cwd=cwd, env=ENVIRONMENT, stdout=pipe, stderr=pipe, text=True) as process,
        # Sampled, because the peak that `wait4` reports includes this process's own pages.
        track_peak(partial(peak_megabytes, process.pid)) as peak,
    ):
        output, errors = process.communicate()
        seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{errors}")
    return Run(seconds, peak.megabytes, output)


def run_latentry(folder: Path, *arguments: object) -> Run:
    """Run and measure `latentry ARGUMENTS` on the store in `folder/store`."""
    return run_command([*COMMAND, *arguments, f"--store={folder / 'store'}"])


def serve(
    store: Store, *flags: str, env: Mapping[str, str] | None = None, pinned: bool = False
) -> AbstractContextManager[BackgroundService]:
    """Run `latentry serve` for a block, with `env` added to its environment. `pinned` keeps it to core 0."""
    prefix = on_core(0) if pinned else ()
    return background_service(
        store.objects.location, *flags, env={**ENVIRONMENT, **(env or {})}, prefix=prefix
    )


def on_core(index: int) -> list[str]:
    """A command prefix that pins it to one of `CORES`. The server takes core 0 and the load core 1."""
    return ["taskset", "-c", str(CORES[index])]


def peer_python(name: str, *requirements: str) -> str:
    """The interpreter of a peer's own virtual environment, which is created on first use."""
    home = TOOLS / "peers" / name
    python, stamp = home / "bin" / "python", home / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != "\n".join(requirements):
        print(f"Installing {name} in {home}", file=sys.stderr)
        venv.create(home, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        stamp.write_text("\n".join(requirements))
    return str(python)


def require_program(program: str, package: str) -> None:
    """Exit with advice unless `program` is on the PATH."""
    if not shutil.which(program):
        sys.exit(f"This benchmark needs {program}; install the system package {package}.")


def require_module(module: str) -> ModuleType:
    """Import a peer from the `bench` extra, or exit with advice."""
    if not find_spec(module):
        sys.exit(f"This benchmark needs {module}; run pip install -c constraints.txt -e '.[bench]'.")
    return import_module(module)


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition: Callable[[], T], timeout: float = 600, interval: float = 0.05) -> T:
    """Poll `condition` and return its first true value, or its last value after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(interval)
    return value
