"""Commands that read from and write to pipes and open files."""

import io
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from latentry.cli.background import COMMAND
from support import samples


def test_standard_input_gives_what_the_file_gives(command, table, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(table.read_bytes())))
    piped = command("cluster", "customers", "-", "--format", "jsonl").stdout
    assert piped == command("cluster", "customers", table, "--format", "jsonl").stdout
    assert [list(json.loads(line)) for line in piped.splitlines()] == [["clusters", "distances"]] * 2500


def test_named_pipes_are_read_and_written_and_stay_pipes(command, store_copy, table, tmp_path):
    rows, codes = tmp_path / "rows", tmp_path / "codes.npy"
    os.mkfifo(rows)
    os.mkfifo(codes)
    with ThreadPoolExecutor() as pool:
        pool.submit(rows.write_bytes, table.read_bytes())
        written = pool.submit(codes.read_bytes)
        command("encode", "customers", rows, "-o", codes)
    assert codes.is_fifo()
    np.testing.assert_array_equal(
        np.load(io.BytesIO(written.result())), store_copy.load("customers").encode(table)
    )


@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "link"])
def test_an_open_file_is_added_to_and_not_replaced(command, tmp_path, name):
    log, line = tmp_path / "log", ["generate", "customers", "--count=3", "--seed=1"]
    log.write_text("earlier\n")
    with log.open("a") as file:
        (tmp_path / "link").symlink_to(f"/proc/self/fd/{file.fileno()}")  # as /dev/stderr is
        assert command(*line, "-o", tmp_path / name.format(file.fileno())).returncode == 0
        file.write("later\n")
    assert log.read_text() == f"earlier\n{command(*line).stdout}later\n"


def with_one_closed(stream, *arguments):
    """The exit status, and what came on the other stream."""
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        getattr(process, stream).close()
        other = (process.stderr if stream == "stdout" else process.stdout).read()
    return process.returncode, other


def test_a_reader_that_has_seen_enough_ends_it_quietly(shared_store):
    line = ["generate", "digits", "--count=9999999", "--store", shared_store.objects.location]
    assert with_one_closed("stdout", *line) == (0, b"")


def test_work_that_a_closed_pipe_cuts_short_is_no_success(shared_store, tmp_path):
    samples.customers(20).assign(plan="unheard of").to_csv(tmp_path / "rows.csv", index=False)
    line = ["encode", "customers", tmp_path / "rows.csv", "-o", tmp_path / "codes.csv"]
    assert with_one_closed("stderr", *line, "--store", shared_store.objects.location) == (141, b"")
