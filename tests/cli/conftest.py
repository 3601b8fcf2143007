"""Fixtures for running commands in this process."""

import subprocess

import pytest

from latentry.cli.main import run
from support import samples


@pytest.fixture
def table(tmp_path):
    """A CSV file of 2,500 customers."""
    samples.customers(2500, seed=1).to_csv(tmp_path / "customers.csv", index=False)
    return tmp_path / "customers.csv"


@pytest.fixture
def command(store_copy, capsys):
    """Runs a command in this process, on `store_copy`."""

    def call(*arguments):
        capsys.readouterr()
        try:
            status = run(["--store", store_copy.objects.location, *map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return call
