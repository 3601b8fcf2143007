"""An output file is replaced atomically, and is never one of the inputs."""

import os
import subprocess

import numpy as np

from latentry.cli.background import COMMAND
from support.commands import assert_refused
from support.service import eventually


def test_a_failure_keeps_the_file_that_was_there(command, table, tmp_path):
    table.write_text(table.read_text() + "x,inf,pro,1,yes,2020-01-01,1,north\n" * 50)
    (tmp_path / "out.csv").write_text("precious")
    assert_refused(command("encode", "customers", table, "-o", tmp_path / "out.csv"), "2502", "'age'")
    assert (tmp_path / "out.csv").read_text() == "precious" and not list(tmp_path.glob(".latentry*"))


def test_a_terminated_command_keeps_it_too_and_leaves_no_temporary_file(shared_store, tmp_path):
    (output := tmp_path / "out.csv").write_text("precious")
    line = ["generate", "digits", "--count=99999999", "-o", output, "--store", shared_store.objects.location]
    with subprocess.Popen([*COMMAND, *line], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: any(file.stat().st_size for file in tmp_path.glob(".latentry*/*")))
        finally:  # or it would fill the disk
            process.terminate()
    assert process.returncode == 130
    assert output.read_text() == "precious" and list(tmp_path.iterdir()) == [output]


def test_an_input_is_never_replaced_under_any_of_its_names(command, table, tmp_path):
    (tmp_path / "soft.csv").symlink_to(table)
    os.link(table, tmp_path / "hard.csv")
    np.save(codes := tmp_path / "codes.npy", np.zeros((2, 8)))
    command("generate", "digits", "--count=2", "-o", f"{tmp_path}/images/")
    before = {file: file.read_bytes() for file in (table, codes, tmp_path / "images/000000.png")}
    for line in (
        ["encode", "customers", table, "-o", table],
        ["encode", "customers", table, "-o", tmp_path / "soft.csv"],
        ["encode", "customers", table, "-o", tmp_path / "hard.csv"],
        ["generate", "digits", "--codes", codes, "-o", codes],
        ["denoise", "digits", tmp_path / "images", "-o", tmp_path / "images/000000.png"],
    ):
        assert_refused(command(*line), "also the input")
    assert {file: file.read_bytes() for file in before} == before


def test_a_file_that_is_redirected_in_is_an_input_too(shared_store, table):
    before, line = table.read_bytes(), ["encode", "customers", "-", "-o", table]
    with table.open() as stdin:
        finished = subprocess.run(
            [*COMMAND, *line, "--store", shared_store.objects.location],
            stdin=stdin,
            capture_output=True,
            text=True,
        )
    assert_refused(finished, "also the input")
    assert table.read_bytes() == before


def test_a_private_file_stays_private_when_it_is_replaced(command, tmp_path):
    (output := tmp_path / "out.csv").touch(0o600)
    command("generate", "customers", "-o", output)
    assert output.stat().st_mode & 0o777 == 0o600 and "age" in output.read_text()
