"""What the source imports, and when. import-linter checks the layers, as pyproject.toml sets them."""

import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SETTINGS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
PACKAGES = list(SETTINGS["tool"]["setuptools"]["package-dir"])
ONLY_IN = {
    "torch": "latentry.training",
    "onnx": "latentry.training",
    "fastapi": "latentry.service",
    "uvicorn": "latentry.service",
    "rq": "latentry.jobs",
}


@pytest.fixture(scope="module")
def graph():
    """Every import in the source, lazy and type-only ones included."""
    return grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)


def libraries_in(modules):
    """The third-party libraries among some top-level names and modules."""
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"latentry"}


def undeclared(libraries, requirements):
    """Those of `libraries` that none of `requirements` provides."""
    declared = {canonicalize_name(Requirement(line).name) for line in requirements}
    providers = packages_distributions()
    return {name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers[name]))}


def test_import_linter_checks_every_package():
    assert sorted(SETTINGS["tool"]["importlinter"]["root_packages"]) == sorted(PACKAGES)


def test_no_files_import_each_other_in_a_cycle(graph):
    # import-linter compares siblings, so it would miss a cycle through a package's `__init__.py`.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


@pytest.mark.parametrize(("library", "package"), ONLY_IN.items())
def test_a_heavy_library_stays_in_one_package(graph, library, package):
    importers = graph.find_modules_that_directly_import(library)
    assert {".".join(module.split(".")[:2]) for module in importers} == {package}


def test_nothing_pickles(graph):
    assert "pickle" not in graph.modules


def test_every_library_that_is_imported_is_declared(graph):
    project = SETTINGS["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    assert undeclared(libraries_in(graph.modules), project["dependencies"] + extras) == set()


def test_the_client_needs_no_extra(graph):
    reached = graph.find_upstream_modules("latentry.api.client", as_package=True)
    reached.remove("PIL")  # imported only for a caller's own Pillow images
    assert undeclared(libraries_in(reached), SETTINGS["project"]["dependencies"]) == set()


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
