"""The command line: operations from a file to a file, and whole commands with their start-up."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import csv, parquet

from latentry.cli.main import run

from ..processes import run_latentry
from . import baselines
from .profiler import Call, Profiler
from .samples import SAMPLES
from .workload import SEED, Alternatives, Case, Workload

_READERS = {"csv": csv.read_csv, "parquet": parquet.read_table, "npy": np.load}
_SMALL_ROWS = 200


def _write_input(folder: Path, data: str, rows: int, suffix: str) -> Path:
    path, inputs = folder / f"{data}-{rows}.{suffix}", SAMPLES[data](rows, SEED)[0]
    if suffix == "npy":
        np.save(path, np.ascontiguousarray(inputs))
    else:
        getattr(inputs, f"to_{suffix}")(path, index=False)
    return path


def _command(workload: Workload, source: Path, output: Path, rows: int) -> Call:
    inputs = [f"--count={rows}", f"--seed={SEED}"] if workload.generates else [str(source)]
    store = workload.clients.folder / "store"
    line = [workload.operation.name, workload.data, *inputs, f"--output={output}", f"--store={store}"]

    def command() -> None:
        if run(line):
            raise RuntimeError(f"latentry {' '.join(line)} failed.")

    return command


def offline(suffix: str, workload: Workload) -> Case:
    """An operation from a file to a file. It runs in this process, so imports cost nothing."""
    folder = workload.clients.folder
    source, one_row = (_write_input(folder, workload.data, rows, suffix) for rows in (workload.rows, 1))
    output = folder / f"out.{suffix}"

    def codec_steps(_: None) -> list[Alternatives]:
        if suffix == "csv":
            steps = [baselines.csv_parse(source.read_bytes()), baselines.csv_write(output.read_bytes())]
        elif suffix == "parquet":
            table = parquet.read_table(output)
            steps = [baselines.parquet_parse(source.read_bytes()), baselines.parquet_write(table)]
        else:
            return []
        return steps[1:] if workload.generates else steps

    command = _command(workload, source, output, workload.rows)
    start_up = _command(workload, one_row, folder / f"one.{suffix}", 1) if workload.rows > 1 else None
    return Case(command, lambda _: _READERS[suffix](output), codec_steps, suffix == "csv", start_up)


def whole_commands(folder: Path) -> Iterator[tuple[str, list[object], float, float]]:
    """Each short command's name and arguments, and its Must and Goal in seconds."""
    yield "--help", ["--help"], 0.4, 0.15
    yield "models", ["models"], 0.4, 0.15
    for operation, data, suffix in (
        ("encode", "numeric", "npy"),
        ("encode", "mixed", "csv"),
        ("reconstruct", "mixed", "csv"),
        ("score", "mixed", "csv"),
        ("cluster", "mixed", "parquet"),
        ("denoise", "images", "npy"),
    ):
        source = _write_input(folder, data, _SMALL_ROWS, suffix)
        arguments = [operation, data, source, "-o", folder / f"out.{suffix}"]
        yield f"{operation} {data} {suffix}", arguments, 1.5, 0.7


def measure_whole(profiler: Profiler, folder: Path, arguments: list[object]) -> tuple[float, float]:
    """The seconds and peak megabytes of a command in its own process."""
    command = partial(run_latentry, folder, *arguments)
    megabytes = command().megabytes
    return profiler.seconds(command, min_calls=3), megabytes
