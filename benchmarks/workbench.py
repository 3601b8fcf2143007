"""What the benchmarks share: their models, their peers' environments, cores and memory."""

import io
import os
import shutil
import socket
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from latentry.cli.background import clean_environment
from latentry.models import Store
from latentry.training import train

TOOLS = Path(__file__).parents[1] / ".tools"
CORES = sorted(os.sched_getaffinity(0))
KEY = "benchmark-key"
# No telemetry, and none of the developer's own settings.
ENVIRONMENT = clean_environment() | {
    "ORT_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "PYTHONWARNINGS": "ignore::RuntimeWarning",  # Mosec warns of each large body
}


def images(count: int, seed: int = 0) -> np.ndarray:
    """Rows for M: 784 floats each, whose JSON is of full length."""
    return np.random.default_rng(seed).random((count, 784), dtype=np.float32)


def numbers(count: int, seed: int = 0) -> np.ndarray:
    """Rows for T."""
    return np.random.default_rng(seed).standard_normal((count, 30))


def mixed_table(count: int, seed: int = 0) -> pd.DataFrame:
    """Six numbers, three integers, five categories and a boolean, with 3% of the numbers missing."""
    random = np.random.default_rng(seed)
    cause = random.standard_normal((count, 3)) @ np.random.default_rng(0).standard_normal((3, 15))
    cause += 0.3 * random.standard_normal(cause.shape)
    columns = {
        f"amount_{at}": np.where(random.random(count) < 0.03, np.nan, (100 + 20 * cause[:, at]).round(2))
        for at in range(6)
    }
    columns |= {f"count_{at}": (40 + 8 * cause[:, 6 + at]).astype(int) for at in range(3)}
    for at, size in enumerate((3, 5, 8, 12, 20)):
        names = np.array([f"kind-{chr(97 + index)}" for index in range(size)])
        columns[f"group_{at}"] = names[np.digitize(cause[:, 9 + at], np.linspace(-1.5, 1.5, size - 1))]
    return pd.DataFrame(columns | {"active": np.where(cause[:, 14] > 0, "yes", "no")})


def npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


MODELS = {
    "M": (lambda: images(2048).reshape(-1, 28, 28), {"backbone": "mlp", "hidden": "512,256", "latent": 32}),
    "T": (lambda: numbers(2048), {"hidden": "64,32", "latent": 8}),
    "mixed": (lambda: mixed_table(4096), {"hidden": "64,32", "latent": 8}),
}


def ensure_model(store: Store, name: str) -> None:
    """Speed depends on a graph's sizes and not on its weights, so two epochs are enough."""
    if not store.versions(name):
        data, options = MODELS[name]
        train(data(), name=name, method="ae", store=store, epochs=2, clusters=10, **options)


def peer_python(name: str, *requirements: str) -> str:
    """The interpreter of a peer's own environment, made on first use."""
    home = TOOLS / "peers" / name
    python, stamp = home / "bin" / "python", home / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != "\n".join(requirements):
        print(f"Installing {name} in {home}", file=sys.stderr)
        venv.create(home, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        stamp.write_text("\n".join(requirements))
    return str(python)


def require(program: str, package: str) -> None:
    if not shutil.which(program):
        sys.exit(f"This benchmark needs {program}; install the system package {package}.")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def on_core(index: int) -> list[str]:
    """A command prefix. The server takes core 0 and the load core 1, of those that this process may use."""
    return ["taskset", "-c", str(CORES[index])]


def resident_megabytes(pid: int) -> float:
    """Of a process and all its descendants."""
    process = psutil.Process(pid)
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 1e6


def machine() -> str:
    name = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    return f"{name.partition(': ')[2]}, {len(CORES)} cores, Python {sys.version.split()[0]}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))
