import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGES = ["api", "data", "metrics", "models", "jobs", "training", "reports", "service", "cli"]
ONLY_IN = {
    "torch": "training",
    "onnx": "training",
    "fastapi": "service",
    "uvicorn": "service",
    "rq": "jobs",
}


def imports_of(package):
    """Each import in a package's source, with the file, as a dotted name from the root."""
    for file in (ROOT / package).rglob("*.py"):
        folders = file.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = ["latentry", *folders][: len(folders) + 2 - node.level] if node.level else []
                stem = [*base, *filter(None, [node.module])]
                yield from ((file, ".".join([*stem, alias.name])) for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES)
def test_heavy_libraries_stay_in_their_rooms_and_nothing_pickles(package):
    for file, name in imports_of(package):
        library = name.partition(".")[0]
        assert ONLY_IN.get(library, package) == package, file
        assert library != "pickle", file


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {canonicalize_name(Requirement(line).name) for lines in needs for line in lines}
    libraries = {name.partition(".")[0] for package in PACKAGES for _, name in imports_of(package)}
    providers = packages_distributions()
    for library in libraries - sys.stdlib_module_names - {"latentry"}:
        assert declared.intersection(map(canonicalize_name, providers[library])), library


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("latentry.service.server", ["torch", "onnx", "pyarrow", "PIL", "rq"]),
        ("latentry.api.model", ["torch", "onnxruntime", "fastapi"]),
        (
            "latentry.api.client",
            ["torch", "onnxruntime", "fastapi", "grpc", "pyarrow", "PIL", "latentry.models"],
        ),
        ("latentry.cli.main", ["numpy", "pydantic", "urllib3"]),
    ],
)
def test_importing_loads_no_more_than_is_needed(module, absent):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert module in loaded
    assert not set(absent) & set(loaded)
