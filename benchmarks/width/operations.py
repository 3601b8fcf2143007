"""Every operation through every interface, on each kind of data and at each size."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from latentry.api import Client
from latentry.api.operations import OPERATIONS
from latentry.models import Store

from ..load import grpc_channel
from ..processes import serve
from . import commands, open_inference, python_api, rest, rpc
from .measurements import Measurement
from .profiler import Profiler
from .workload import Alternatives, Case, Clients, Workload

SIZES = {"numeric": (1, 1000, 10_000), "mixed": (1, 1000, 10_000), "images": (1, 100, 1000)}
_ALL, _TABLES, _ARRAYS, _IMAGES = tuple(SIZES), ("numeric", "mixed"), ("numeric", "images"), ("images",)
_COMMAND_ROUNDS = 5

# How each interface builds its case, and the kinds of data that it takes.
INTERFACES: dict[str, tuple[Callable[[Workload], Case | None], tuple[str, ...]]] = {
    "rest json-arrays": (rest.json_arrays, _ALL),
    "rest json-objects": (rest.json_objects, _TABLES),
    "rest base64": (rest.base64, _IMAGES),
    "rest csv": (rest.csv_text, _TABLES),
    "rest npy": (rest.npy, _ARRAYS),
    "rest arrow": (rest.arrow, _ALL),
    "rest files": (rest.image_files, _IMAGES),
    "grpc tensor": (rpc.tensor, _ARRAYS),
    "grpc arrow": (rpc.arrow, _ALL),
    "grpc columns": (rpc.columns, _TABLES),
    "grpc rows": (rpc.rows, _TABLES),
    "grpc files": (rpc.image_files, _IMAGES),
    "oip json": (open_inference.http_json, _ALL),
    "oip binary": (open_inference.http_binary, _ALL),
    "oip rpc": (open_inference.over_grpc, _ALL),
    "client rows": (partial(python_api.client, "rows"), _TABLES),
    "client array": (partial(python_api.client, "array"), _ARRAYS),
    "client pandas": (partial(python_api.client, "pandas"), _TABLES),
    "local rows": (partial(python_api.local, "rows"), _TABLES),
    "local array": (partial(python_api.local, "array"), _ARRAYS),
    "local pandas": (partial(python_api.local, "pandas"), _TABLES),
    "local polars": (partial(python_api.local, "polars"), _TABLES),
    "local arrow": (partial(python_api.local, "arrow"), _ALL),
    "cli csv": (partial(commands.offline, "csv"), _TABLES),
    "cli parquet": (partial(commands.offline, "parquet"), _TABLES),
    "cli npy": (partial(commands.offline, "npy"), _ARRAYS),
}
Plan = dict[tuple[str, str, int], list[str]]
"""The interfaces to try for each kind of data, operation and number of rows."""


def plan(is_selected: Callable[[str], bool]) -> Plan:
    """The workloads that are selected. A command also gets one row, which measures its start-up."""
    workloads: Plan = {}
    for data, operation, (interface, (_, kinds)) in product(SIZES, OPERATIONS, INTERFACES.items()):
        sizes = [
            rows for rows in SIZES[data] if is_selected(f"operations {interface} {data} {operation} {rows}")
        ]
        if sizes and data in kinds:
            for rows in {1, *sizes} if interface.startswith("cli ") else sizes:
                workloads.setdefault((data, operation, rows), []).append(interface)
    return dict(sorted(workloads.items()))


@contextmanager
def _connect(folder: Path) -> Iterator[Clients]:
    store = Store(folder / "store")
    with (
        serve(store, "--device=cpu", pinned=True) as service,
        Client(service.url, trust_env=False) as client,
        closing(service.connect()) as http,
        grpc_channel(service.grpc_address) as channel,
    ):
        yield Clients(folder, store, service, client, http, channel)


def measure(profiler: Profiler, folder: Path, workloads: Plan) -> list[Measurement]:
    """Start a service on the store in `folder`, and measure every planned workload."""
    measurements: dict[tuple[str, str, int], Measurement] = {}
    with _connect(folder) as clients:
        profiler.service_pid = clients.service.process.pid
        for (data, operation, rows), interfaces in workloads.items():
            print(f"{data} {operation} {rows:,}", file=sys.stderr)
            workload = Workload(clients, data, OPERATIONS[operation], rows)
            for measurement in _measure_workload(profiler, workload, interfaces):
                interface = measurement.interface
                # Part of one row's time is the libraries', which the floor already counts.
                if measurement.start_up:
                    measurement.start_up -= measurements[interface, measurement.workload, 1].floor
                measurement.tenth = measurements.get((interface, measurement.workload, rows // 10))
                measurements[interface, measurement.workload, rows] = measurement
        profiler.service_pid = None
    return list(measurements.values())


def _measure_workload(profiler: Profiler, workload: Workload, interfaces: list[str]) -> list[Measurement]:
    """Measure each interface. The graph is timed before and after, so no slow moment raises the floor."""
    graph = _fastest(profiler, workload.bare_graph)
    measurements = [_measure_interface(profiler, workload, interface, graph) for interface in interfaces]
    graph = min(graph, _fastest(profiler, workload.bare_graph))
    return [replace(measurement, graph=graph) for measurement in measurements if measurement]


def _measure_interface(
    profiler: Profiler, workload: Workload, interface: str, graph: float
) -> Measurement | None:
    if (case := INTERFACES[interface][0](workload)) is None:
        return None
    workload.clients.http.close()  # the service may have closed it as idle; the first call opens another
    reply, megabytes = profiler.peak(case.run, served=not interface.startswith(("local ", "cli ")))
    if case.start_up:  # a difference of two times, so they alternate
        rounds = [
            (profiler.time_once(case.run), profiler.time_once(case.start_up)) for _ in range(_COMMAND_ROUNDS)
        ]
        seconds, start_up = map(min, zip(*rounds, strict=True))
    else:
        seconds, start_up = profiler.seconds(case.run), 0
    codec = sum(_fastest(profiler, step) for step in case.codec_steps(reply))
    name, is_correct = f"{workload.data} {workload.operation.name}", workload.is_correct(case.read(reply))
    return Measurement(
        interface, name, workload.rows, seconds, graph, codec, case.is_text, megabytes, is_correct, start_up
    )


def _fastest(profiler: Profiler, step: Alternatives) -> float:
    return min(map(profiler.seconds, step))
