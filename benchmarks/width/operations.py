"""Every operation through every interface, on each kind of data and at each size."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import grpc

from latentry.api import Client
from latentry.api.operations import OPERATIONS
from latentry.cli.background import background_service
from latentry.models import Store

from ..workbench import ENVIRONMENT, on_core
from . import commands, inference, python, rest, rpc
from .figures import Figure
from .meter import Meter
from .work import Site, Step, Trial, Work

SIZES = {"numeric": (1, 1000, 10_000), "mixed": (1, 1000, 10_000), "images": (1, 100, 1000)}
_ALL, _TABLES, _ARRAYS, _IMAGES = tuple(SIZES), ("numeric", "mixed"), ("numeric", "images"), ("images",)
_COMMAND_TURNS = 5

INTERFACES: dict[str, tuple[Callable[[Work], Trial | None], tuple[str, ...]]] = {
    "rest json-arrays": (rest.json_arrays, _ALL),
    "rest json-objects": (rest.json_objects, _TABLES),
    "rest base64": (rest.base64, _IMAGES),
    "rest csv": (rest.text_table, _TABLES),
    "rest npy": (rest.npy, _ARRAYS),
    "rest arrow": (rest.arrow, _ALL),
    "rest files": (rest.image_files, _IMAGES),
    "grpc tensor": (rpc.tensor, _ARRAYS),
    "grpc arrow": (rpc.arrow, _ALL),
    "grpc columns": (rpc.columns, _TABLES),
    "grpc rows": (rpc.rows, _TABLES),
    "grpc files": (rpc.image_files, _IMAGES),
    "oip json": (inference.http_json, _ALL),
    "oip binary": (inference.http_binary, _ALL),
    "oip rpc": (inference.over_grpc, _ALL),
    "client rows": (partial(python.client, "rows"), _TABLES),
    "client array": (partial(python.client, "array"), _ARRAYS),
    "client pandas": (partial(python.client, "pandas"), _TABLES),
    "local rows": (partial(python.local, "rows"), _TABLES),
    "local array": (partial(python.local, "array"), _ARRAYS),
    "local pandas": (partial(python.local, "pandas"), _TABLES),
    "local polars": (partial(python.local, "polars"), _TABLES),
    "local arrow": (partial(python.local, "arrow"), _ALL),
    "cli csv": (partial(commands.offline, "csv"), _TABLES),
    "cli parquet": (partial(commands.offline, "parquet"), _TABLES),
    "cli npy": (partial(commands.offline, "npy"), _ARRAYS),
}
Plan = dict[tuple[str, str, int], list[str]]
"""The interfaces to try for each kind of data, operation and number of rows."""


def plan(wants: Callable[[str], bool]) -> Plan:
    works: Plan = {}
    for data, operation, (interface, (_, takes)) in product(SIZES, OPERATIONS, INTERFACES.items()):
        sizes = [rows for rows in SIZES[data] if wants(f"operations {interface} {data} {operation} {rows}")]
        if sizes and data in takes:
            for rows in {1, *sizes} if interface.startswith("cli ") else sizes:
                works.setdefault((data, operation, rows), []).append(interface)
    return dict(sorted(works.items()))


@contextmanager
def _site(folder: Path) -> Iterator[Site]:
    store = Store(folder / "store")
    unlimited = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    with (
        background_service(folder / "store", "--device=cpu", env=ENVIRONMENT, prefix=on_core(0)) as service,
        Client(service.url, trust_env=False) as client,
        closing(service.connect()) as http,
        grpc.insecure_channel(service.grpc_address, unlimited) as channel,
    ):
        yield Site(folder, store, service, client, http, channel)


def measure(meter: Meter, folder: Path, works: Plan) -> list[Figure]:
    figures: dict[tuple[str, str, int], Figure] = {}
    with _site(folder) as site:
        meter.service = site.service.process.pid
        for (data, operation, rows), interfaces in works.items():
            print(f"{data} {operation} {rows:,}", file=sys.stderr)
            work = Work(site, data, OPERATIONS[operation], rows)
            for figure in _figures(meter, work, interfaces):
                interface = figure.interface
                if figure.start_up:  # part of one row's time is the libraries', and so is in the floor too
                    figure.start_up -= figures[interface, figure.work, 1].floor
                figure.tenth = figures.get((interface, figure.work, rows // 10))
                figures[interface, figure.work, rows] = figure
        meter.service = None
    return list(figures.values())


def _figures(meter: Meter, work: Work, interfaces: list[str]) -> list[Figure]:
    """The graph is timed before the interfaces and after them, so that no slow moment loosens their floor."""
    graph = _fastest(meter, work.bare)
    figures = [figure for interface in interfaces if (figure := _figure(meter, work, interface, graph))]
    graph = min(graph, _fastest(meter, work.bare))
    return [replace(figure, graph=graph) for figure in figures]


def _figure(meter: Meter, work: Work, interface: str, graph: float) -> Figure | None:
    if (trial := INTERFACES[interface][0](work)) is None:
        return None
    work.site.http.close()  # the service may have closed it as idle; the first call opens another
    reply, megabytes = meter.peak(trial.run, served=not interface.startswith(("local ", "cli ")))
    if trial.start_up:  # a difference of two times, so they are taken in turns
        turns = [(meter.once(trial.run), meter.once(trial.start_up)) for _ in range(_COMMAND_TURNS)]
        seconds, start_up = map(min, zip(*turns, strict=True))
    else:
        seconds, start_up = meter.seconds(trial.run), 0
    coding = sum(_fastest(meter, step) for step in trial.coding(reply))
    name, is_right = f"{work.data} {work.operation.name}", work.is_right(trial.read(reply))
    return Figure(
        interface, name, work.rows, seconds, graph, coding, trial.is_text, megabytes, is_right, start_up
    )


def _fastest(meter: Meter, step: Step) -> float:
    return min(map(meter.seconds, step))
