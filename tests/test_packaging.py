"""The wheel, as the serving image installs it: from the Docker context, with no torch. And the sdist."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import httpx
import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from latentry.models.store import Store
from latentry.training import train
from support.service import eventually, free_port, listens

ROOT = Path(__file__).parents[1]
RUNTIME = "gpu" if any(metadata.distributions(name="onnxruntime-gpu")) else "cpu"

pytestmark = pytest.mark.xdist_group("packaging")


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """What .dockerignore lets into an image's build."""
    folder = tmp_path_factory.mktemp("context")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!") and (ROOT / line[1:]).is_dir():
            shutil.copytree(ROOT / line[1:], folder / line[1:], ignore=shutil.ignore_patterns("__pycache__"))
        elif line.startswith("!"):
            shutil.copy(ROOT / line[1:], folder)
    return folder


@pytest.fixture(scope="module")
def wheel(context):
    """The path of a wheel that is built from `context`."""
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", context], check=True)
    (wheel,) = (context / "dist").glob("*.whl")
    return wheel


def needed(distribution, extras, found):
    """Every installed distribution that this one needs with these extras, at any depth."""
    for need in map(Requirement, distribution.requires or []):
        key = (canonicalize_name(need.name), frozenset(need.extras))
        applies = not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras))
        if applies and key[0] == "latentry":  # an extra that includes another
            needed(distribution, need.extras, found)
        elif applies and key not in found:
            found[key] = metadata.distribution(need.name)
            needed(found[key], need.extras, found)
    return found


def declared(wheel, *extras):
    """Every installed distribution that the wheel needs with these extras."""
    (info,) = (entry for entry in zipfile.Path(wheel).iterdir() if entry.name.endswith(".dist-info"))
    return needed(metadata.PathDistribution(info), extras, {})


def install_alone(wheel, folder, extra=None):
    """A new environment with the wheel and only what it declares, linked from this one to save a download."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for distribution in declared(wheel, extra or "").values():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(distribution.locate_file(top))
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--no-index", f"{wheel}[{extra}]" if extra else wheel], check=True)
    return folder / "bin"


def test_the_wheel_holds_every_source_file_under_one_name(context, wheel):
    packages = [marker.parent.name for marker in ROOT.glob("*/py.typed")]
    sources = {path.relative_to(context) for name in packages for path in (context / name).rglob("*.*")}

    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}

    assert shipped == {f"latentry/{path.as_posix()}" for path in sources}
    assert {"latentry/models/catalogue.json", "latentry/api/stubs/latentry_pb2.py"} <= shipped
    assert {f"latentry/{name}/py.typed" for name in packages} <= shipped


def test_the_source_archive_holds_what_its_readme_links_to(tmp_path):
    made = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "latentry-store")
    clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=made)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--sdist", clone], check=True)

    with tarfile.open(*(clone / "dist").iterdir()) as archive:
        shipped = {name.partition("/")[2] for name in archive.getnames()}

    linked = re.findall(r'(?:\]\(|src=")([\w./-]+)[#)"]', (ROOT / "README.md").read_text())
    assert "docs/install.md" in linked
    assert {*linked, "constraints.txt", "proto"} - shipped == set()


def test_every_dependency_is_pinned(wheel):
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = {canonicalize_name(line.partition("==")[0]) for line in lines if "==" in line}

    assert {name for name, _ in declared(wheel, RUNTIME, "train", "hub", "dev")} - pinned == set()


def test_the_wheel_serves_a_model_with_no_torch(wheel, tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    train(rows, name="points", method="pca", store=tmp_path / "latentry-store")
    programs = install_alone(wheel, tmp_path / "environment", RUNTIME)
    port = free_port()
    outside = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}}
    no_torch = subprocess.run([programs / "python", "-c", "import torch"], capture_output=True, **outside)
    assert b"No module named 'torch'" in no_torch.stderr

    command = [programs / "latentry", "serve", "--port", str(port), "--grpc-port", "0"]
    with (
        subprocess.Popen(command, **outside) as service,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
    ):
        try:
            eventually(lambda: listens(port))
            codes = http.post("/encode?model=points", json={"inputs": rows[:2].tolist()}).json()["codes"]
            dataset = http.post("/datasets", content="a,b\n1.5,2.5\n3.5,1.5\n0.5,4.5\n").json()
            refusal = http.post("/jobs", json={"model": "points", "dataset": dataset["id"]}).json()
        finally:
            service.terminate()

    expected = Store(tmp_path / "latentry-store").load("points").encode(rows[:2])
    np.testing.assert_allclose(codes, expected, rtol=1e-4, atol=1e-5)
    assert dataset["rows"] == 3
    assert "train extra" in refusal["error"]


def test_the_wheel_with_no_extras_is_a_client(wheel, service, shared_store, tmp_path):
    programs = install_alone(wheel, tmp_path / "environment")
    outside = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}, "text": True, "capture_output": True}
    (tmp_path / "rows.csv").write_text("age,plan,spend,active,joined,clock\n41,pro,20.5,yes,2024-01-31,1\n")
    call = (
        "import latentry.api.stubs.latentry_pb2_grpc; from latentry.api import Client;"
        f"print(Client({service.url!r}).model('customers').encode('rows.csv').tolist())"
    )

    codes = subprocess.run([programs / "python", "-c", call], check=True, **outside).stdout
    version = subprocess.run([programs / "latentry", "--version"], **outside)
    refusal = subprocess.run([programs / "latentry", "serve"], **outside)

    expected = shared_store.load("customers").encode(tmp_path / "rows.csv")
    np.testing.assert_allclose(json.loads(codes), expected, rtol=1e-4, atol=1e-5)
    assert version.returncode == 0
    assert "cpu extra" in refusal.stderr
    assert "Traceback" not in refusal.stderr
