"""The command line: operations from a file to a file, and whole commands with their start-up."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import csv, parquet

from latentry.cli.background import COMMAND
from latentry.cli.main import run

from .. import footprint
from ..workbench import ENVIRONMENT
from . import libraries
from .meter import Call, Meter
from .samples import SAMPLES
from .work import SEED, Step, Trial, Work

_READERS = {"csv": csv.read_csv, "parquet": parquet.read_table, "npy": np.load}
_SMALL_ROWS = 200


def _saved(folder: Path, data: str, rows: int, suffix: str) -> Path:
    path, given = folder / f"{data}-{rows}.{suffix}", SAMPLES[data](rows, SEED)[0]
    if suffix == "npy":
        np.save(path, np.ascontiguousarray(given))
    else:
        getattr(given, f"to_{suffix}")(path, index=False)
    return path


def _command(work: Work, source: Path, output: Path, rows: int) -> Call:
    given = [f"--count={rows}", f"--seed={SEED}"] if work.generates else [str(source)]
    line = [work.operation.name, work.data, *given, f"--output={output}", f"--store={work.site.folder}/store"]

    def command() -> None:
        if run(line):
            raise RuntimeError(f"latentry {' '.join(line)} failed.")

    return command


def offline(suffix: str, work: Work) -> Trial:
    """In this process, so with everything imported."""
    folder = work.site.folder
    source, alone = (_saved(folder, work.data, rows, suffix) for rows in (work.rows, 1))
    output = folder / f"out.{suffix}"

    def coding(_: None) -> list[Step]:
        if suffix == "csv":
            steps = [libraries.csv_parse(source.read_bytes()), libraries.csv_write(output.read_bytes())]
        elif suffix == "parquet":
            table = parquet.read_table(output)
            steps = [libraries.parquet_parse(source.read_bytes()), libraries.parquet_write(table)]
        else:
            return []
        return steps[1:] if work.generates else steps

    command, start_up = (
        _command(work, source, output, work.rows),
        _command(work, alone, folder / f"one.{suffix}", 1),
    )
    return Trial(
        command,
        lambda _: _READERS[suffix](output),
        coding,
        suffix == "csv",
        start_up if work.rows > 1 else None,
    )


def whole_commands(folder: Path) -> Iterator[tuple[str, list[object], float, float]]:
    """Each one's name and arguments, and its Must and Goal in seconds."""
    yield "--help", ["--help"], 0.4, 0.15
    yield "models", ["models"], 0.4, 0.15
    for operation, data, suffix in (
        ("encode", "numeric", "npy"),
        ("encode", "mixed", "csv"),
        ("reconstruct", "mixed", "csv"),
        ("cluster", "mixed", "parquet"),
        ("denoise", "images", "npy"),
    ):
        arguments = [
            operation,
            data,
            _saved(folder, data, _SMALL_ROWS, suffix),
            "-o",
            folder / f"out.{suffix}",
        ]
        yield f"{operation} {data} {suffix}", arguments, 1.5, 0.7


def whole(meter: Meter, folder: Path, arguments: list[object]) -> footprint.Cost:
    megabytes = footprint.command(folder, *arguments).megabytes  # it polls, so its time is too coarse
    line = [*COMMAND, *map(str, arguments), f"--store={folder / 'store'}"]
    command = partial(subprocess.run, line, env=ENVIRONMENT, check=True, capture_output=True)
    return footprint.Cost(meter.seconds(command, least_calls=3), megabytes)
