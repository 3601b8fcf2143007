"""Reading a request's workbook in a child process, which is this file run as a script.

The loader is native code that cannot be interrupted, and it ends its process when memory runs out. The child
is killed when its request ends or it takes too much memory. Everything passes through pipes, so no row
touches the disk: a line of JSON and the workbook go in, and a line of JSON and an Arrow stream come out.
"""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson
import psutil
import pyarrow as pa
from pydantic import TypeAdapter

from ...api.errors import LatentryError, TooLarge, error_from
from ...api.frames import write_stream
from ..files.limits import OutOfMemoryGuard
from ..files.source import Source
from ..schema import Schema
from .body_options import BodyOptions
from .budget import RequestBudget
from .tables.blocks import Block, Notes, TableStream
from .tables.opening import open_table

_BASE_BYTES, _BYTES_PER_CELL = 2**29, 32  # the child's memory, by the request's limit on cells
_POLL_SECONDS = 0.05
_ORPHAN_SECONDS = 3600  # after which it ends itself, in case its parent was killed


def read_workbook_in_child(
    source: Source, stream: TableStream, schema: Schema, budget: RequestBudget
) -> Iterator[Block]:
    """Yield the block that `open_table` would, and tell `stream` what the child found."""
    arguments = {
        "name": source.name,
        "max_rows": None if schema.kind == "ratings" else budget.max_rows,
        "options": stream.options.model_dump(),
        "schema": schema.model_dump(mode="json"),
        "notes_empty_rows": stream.notes_empty_rows,
    }
    output = _run_child(source, orjson.dumps(arguments) + b"\n" + source.read_bytes(), budget)
    end = output.index(b"\n")
    if "error" in (answer := orjson.loads(output[:end])):
        raise error_from(answer["error"], answer["status"], answer["code"])
    stream.notes, stream.named = Notes(**answer["notes"]), answer["named"]
    budget.unpack(len(output))
    table = pa.ipc.open_stream(memoryview(output)[end + 1 :]).read_all()
    yield Block(table.remove_column(0), table.column(0).to_numpy())


def _run_child(source: Source, request: bytes, budget: RequestBudget) -> bytes:
    """The child's output. While it runs, its memory counts as the request's."""
    limit, peak = _BASE_BYTES + _BYTES_PER_CELL * budget.max_cells, 0
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with (
        # The loader's own complaints may quote cells, which must not reach the log.
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, process_group=0
        ) as child,
        ThreadPoolExecutor(1) as thread,
    ):
        exchange = thread.submit(child.communicate, request)
        try:
            while not wait([exchange], _POLL_SECONDS).done:
                if (size := _resident_bytes(child.pid)) > limit:
                    raise TooLarge(
                        f"{source.subject} takes over {limit:,} bytes to load; save its table as CSV, "
                        "or pick its sheet with --sheet."
                    )
                budget.hold(max(size - peak, 0))  # which also stops a request that has ended
                peak = max(peak, size)
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
                    os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        raise source.unreadable("cannot be read as a workbook; save it again, or save its table as CSV")
    return exchange.result()[0]


def _resident_bytes(pid: int) -> int:
    """The memory of a process and of those that it has started, or 0 if one has just ended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(each.memory_info().rss for each in [process, *process.children()])
    return 0


def _read(arguments: dict[str, Any], content: bytes) -> tuple[dict[str, Any], bytes | memoryview]:
    source = Source(arguments["name"], content, max_rows=arguments["max_rows"])
    schema = TypeAdapter(Schema).validate_python(arguments["schema"])
    try:
        with OutOfMemoryGuard(source.name):
            stream = open_table(source, BodyOptions(**arguments["options"]), schema)
            stream.notes_empty_rows = arguments["notes_empty_rows"]
            (block,) = stream.blocks
    except LatentryError as error:
        return error.as_dict() | {"status": error.http_status}, b""
    table = block.table.add_column(0, "", pa.array(block.lines))
    return {"notes": asdict(stream.notes), "named": stream.named}, write_stream(table)


def main() -> None:
    """Answer the parent's request."""
    signal.alarm(_ORPHAN_SECONDS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # when memory runs out, Linux is to kill this process and not the service
        Path("/proc/self/oom_score_adj").write_text("1000")
    answer, table = _read(orjson.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.read())
    sys.stdout.buffer.writelines([orjson.dumps(answer), b"\n", table])


if __name__ == "__main__":
    main()
