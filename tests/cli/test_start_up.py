"""A quick command is quick because of what it does not import."""

import subprocess
import sys

import pytest

from latentry.cli.background import clean_environment
from support import samples

SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from latentry.cli.main import main
main()
"""
SLOW = {"torch", "pandas", "matplotlib", "fastapi", "grpc", "httpx", "tqdm", "jsonschema", "urllib.request"}


@pytest.mark.parametrize(
    ("line", "status", "absent"),
    [
        ("--help", 0, {"numpy", "pydantic", "obstore"}),
        ("models", 0, {"numpy", "pydantic"}),
        ("jobs", 0, {"numpy", "psutil", "redis", "rq"}),
        ("methods som", 0, {"numpy", "pydantic"}),
        ("train absent.csv --name new", 1, {"numpy"}),
        ("encode customers rows.parquet", 0, {"PIL"}),
        ("encode digits images.npy -o codes.npy", 0, {"PIL", "pyarrow"}),
    ],
)
def test_a_command_imports_only_what_it_needs(shared_store, tmp_path, line, status, absent):
    samples.customers(20).to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "images.npy").write_bytes(samples.npy(samples.digits(5)))
    finished = subprocess.run(
        [sys.executable, "-P", "-c", SCRIPT, *line.split()],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=clean_environment({"LATENTRY_STORE": shared_store.objects.location}),
    )
    loaded = set(finished.stdout.splitlines()[-1].split())
    assert finished.returncode == status and "latentry.cli.main" in loaded
    assert not loaded & (SLOW | absent)
