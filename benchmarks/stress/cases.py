"""Each case starts a service, abuses it, and returns what it saw and whether that was right."""

import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

import grpc
import httpx
import numpy as np
import orjson

from latentry.api.stubs import latentry_pb2 as pb
from latentry.api.stubs.latentry_pb2_grpc import LatentryStub
from latentry.cli.background import background_service
from latentry.models import Store

from ..load import Http
from ..workbench import ENVIRONMENT, KEY, images, mixed_table, npy, numbers, on_core, resident_megabytes
from . import inputs
from .bystander import Experience, bystander

Outcome = tuple[str, bool]
SMALL = Http("/encode?model=M", orjson.dumps({"inputs": images(1).tolist()}))
_P99_LIMIT = 0.1
_LEVEL_MEGABYTES = 20
_QUICK_SECONDS = 20


class Target:
    def __init__(self, stack: ExitStack, store: Store, *flags: str) -> None:
        keyed = ENVIRONMENT | {"LATENTRY_ADMIN_KEY": KEY}
        self.service = stack.enter_context(
            background_service(store.objects.location, *flags, env=keyed, prefix=on_core(0))
        )
        self.address = self.service.url.removeprefix("http://")
        limits = httpx.Limits(max_connections=None)
        self.http = stack.enter_context(
            httpx.Client(
                base_url=self.service.url, headers=SMALL.headers, timeout=120, limits=limits, trust_env=False
            )
        )

    def watched(self) -> AbstractContextManager[Experience]:
        return bystander(self.address, SMALL.path, SMALL.body, SMALL.headers)

    def send(self, request: Http) -> httpx.Response:
        """The reply's body is thrown away as it comes."""
        with self.http.stream("POST", request.path, content=request.body, headers=request.headers) as reply:
            for _ in reply.iter_raw():
                pass
        return reply

    def begin(self, path: str, length: int, start: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", int(self.address.rpartition(":")[2])), timeout=60)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
        head += f"Authorization: Bearer {KEY}\r\n\r\n"
        connection.sendall(head.encode() + start)
        return connection

    def pending(self) -> float:
        return float(self.http.get("/metrics").text.partition("\nlatentry_pending_requests ")[2].split()[0])

    @property
    def megabytes(self) -> float:
        return resident_megabytes(self.service.process.pid)


@contextmanager
def target(store: Store, *flags: str) -> Iterator[Target]:
    with ExitStack() as stack:
        yield Target(stack, store, *flags)


def bad_among_good(store: Store) -> Outcome:
    row = images(1)[0].tolist()
    bodies = [
        *(
            orjson.dumps({"inputs": [cells]})
            for cells in ([1e39, *row[1:]], ["a", *row[1:]], row[1:], [255] * 784)
        ),
        SMALL.body[:-9],
        b'{"inputs":' + b"[" * 50_000,
    ]
    with target(store) as server, server.watched() as good, ThreadPoolExecutor(16) as pool:
        replies = pool.map(server.send, [Http(SMALL.path, body) for body in bodies] * 500)
        statuses = Counter(reply.status_code for reply in replies)
    return f"bad ones got {dict(statuses)}; {good}", good.unharmed and all(
        400 <= status < 500 for status in statuses
    )


def among_small(request: Callable[[], Http], status: int, store: Store) -> Outcome:
    large = request()
    with target(store) as server, server.watched() as good:
        started = time.perf_counter()
        statuses = {server.send(large).status_code for _ in range(3)}
        seconds = (time.perf_counter() - started) / 3
    seen = f"{len(large.body) / 1e6:.0f} MB got {statuses} in {seconds:.2f} s; {good}"
    return seen, statuses == {status} and good.unharmed and good.p99 < _P99_LIMIT


def largest_grpc(count: int, dtype: str, store: Store) -> Outcome:
    rows = images(count).round().astype(dtype)
    request = pb.Request(
        model="M", inputs=pb.Data(tensor=pb.Tensor(dtype=dtype, shape=rows.shape, data=rows.tobytes()))
    )
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with (
        target(store) as server,
        server.watched() as good,
        grpc.insecure_channel(server.service.grpc_address, options) as channel,
    ):
        replies = [
            LatentryStub(channel).Denoise(request, metadata=[("authorization", f"Bearer {KEY}")])
            for _ in range(3)
        ]
    answered = all(reply.outputs.tensor.shape[0] == len(rows) for reply in replies)
    return (
        f"{request.ByteSize() / 1e6:.0f} MB in, {replies[0].ByteSize() / 1e6:.0f} MB out; {good}",
        answered and good.unharmed and good.p99 < _P99_LIMIT,
    )


def overload(store: Store) -> Outcome:
    heavy = Http("/generate?model=M&count=20000", b"", accept="application/x-npy")
    with target(store) as server, server.watched() as good, ThreadPoolExecutor(64) as pool:
        replies = list(pool.map(server.send, [heavy] * 64))
    statuses = Counter(reply.status_code for reply in replies)
    told = all(reply.status_code == 200 or "retry-after" in reply.headers for reply in replies)
    return f"{dict(statuses)}; {good}", set(statuses) == {200, 503} and told and good.unharmed


def unpacking(
    path: str, make: Callable[[], bytes], status: int, count: int, store: Store, encoding: str = "identity"
) -> Outcome:
    """`count` copies at once of a body that is far more work than its size suggests."""
    body, headers = make(), {"Content-Type": "application/octet-stream", "Content-Encoding": encoding}
    with target(store) as server, server.watched() as good, ThreadPoolExecutor(count) as pool:
        started = time.perf_counter()
        sent = [pool.submit(server.http.post, path, content=body, headers=headers) for _ in range(count)]
        statuses = {reply.result().status_code for reply in sent}
        seconds = time.perf_counter() - started
    seen = f"{count} of {len(body) / 1e6:.2g} MB got {statuses} in {seconds:.1f} s; {good}"
    return seen, statuses == {status} and seconds < _QUICK_SECONDS and good.unharmed


def unpacking_grpc(count: int, store: Store) -> Outcome:
    """`count` compressed messages at once, each of which would parse to over 2 GB."""
    message, options = inputs.blank_rows_message(), [("grpc.enable_http_proxy", 0)]
    with (
        target(store) as server,
        server.watched() as good,
        grpc.insecure_channel(server.service.grpc_address, options, grpc.Compression.Gzip) as channel,
    ):
        started, call = time.perf_counter(), channel.unary_unary("/latentry.v1.Latentry/Encode")
        sent = [call.future(message, metadata=[("authorization", f"Bearer {KEY}")]) for _ in range(count)]
        codes, seconds = {reply.code().name for reply in sent}, time.perf_counter() - started
    seen = f"{count} got {' or '.join(sorted(codes))} in {seconds:.1f} s; {good}"
    return seen, codes - {"UNAVAILABLE"} == {
        "RESOURCE_EXHAUSTED"
    } and seconds < _QUICK_SECONDS and good.unharmed


def abandoned_upload(store: Store) -> Outcome:
    blank, table = inputs.blank_images(), mixed_table(100).to_csv(index=False)
    with target(store) as server:
        with server.begin("/datasets", len(blank), blank):
            time.sleep(0.3)
        started = time.perf_counter()
        statuses = [server.http.post("/datasets", content=body).status_code for body in (table, blank)]
        server.service.process.terminate()
        status, seconds = server.service.process.wait(60), time.perf_counter() - started
    seen = f"a table and the same zip then got {statuses}, and the service stopped, in {seconds:.1f} s"
    return seen, statuses == [200, 413] and status == 0 and seconds < _QUICK_SECONDS


def slow_and_vanished(store: Store) -> Outcome:
    with target(store, "--request-timeout=3") as server, server.watched() as good, ExitStack() as open_ones:
        for start in (b"", b'{"inputs"') * 200:
            open_ones.enter_context(server.begin(SMALL.path, 5000, start))
        for _ in range(2):  # these never read their replies
            open_ones.enter_context(server.begin("/generate?model=M&count=20000", 0))
        for _ in range(200):
            server.begin("/generate?model=M&count=2000", 0).close()
        time.sleep(8)
        pending, megabytes = server.pending(), server.megabytes
    return (
        f"{pending:.0f} pending after the deadline, {megabytes:.0f} MB; {good}",
        pending == 0 and good.unharmed,
    )


def sigterm(store: Store) -> Outcome:
    with target(store) as server, ThreadPoolExecutor(3) as pool:
        sent = [pool.submit(server.send, Http("/generate?model=M&count=10000", b"")) for _ in range(3)]
        for _ in range(500):
            if server.pending() == len(sent):
                break
        server.service.process.terminate()
        statuses, status = [future.result().status_code for future in sent], server.service.process.wait(60)
    return f"in flight got {statuses}; exit status {status}", statuses == [200] * 3 and status == 0


def promotions(store: Store) -> Outcome:
    copy(store, "M", "M")
    with target(store) as server, server.watched() as good, ThreadPoolExecutor(1) as pool:
        load, sizes = pool.submit(SMALL.load, server.address, 16, 15), []
        for version in (2, 1) * 100:
            server.http.post("/models/M/promote", json={"version": version}).raise_for_status()
            sizes.append(server.megabytes)
        rate = load.result().rate
    growth = max(sizes[150:]) - max(sizes[50:100])
    memory = f"{sizes[99]:.0f} MB after 100, {sizes[-1]:.0f} MB after 200"
    seen = f"none of {rate * 15:,.0f} requests failed; {memory}; {good}"
    return seen, good.unharmed and growth < _LEVEL_MEGABYTES


def many_models(store: Store) -> Outcome:
    names = [f"copy-{index}" for index in range(40)]
    for name in names:
        store.promote(name, copy(store, "M", name))
    with target(store, "--max-model-bytes=30000000") as server, ThreadPoolExecutor(4) as pool:
        statuses, sizes = Counter(), []
        # Long enough for the drift monitor to have opened its own graphs many times in each half.
        end = time.monotonic() + 30
        while time.monotonic() < end:
            requests = [Http(f"/encode?model={name}", SMALL.body) for name in names]
            statuses.update(reply.status_code for reply in pool.map(server.send, requests))
            sizes.append(server.megabytes)
    for name in names:
        store.delete(name)
    first, second = max(sizes[: len(sizes) // 2]), max(sizes[len(sizes) // 2 :])
    seen = f"{dict(statuses)}; at most {first:.0f} MB in the first half, {second:.0f} MB in the second"
    return seen, set(statuses) == {200} and second - first < _LEVEL_MEGABYTES


def million(store: Store) -> Outcome:
    """Half by the express, and half by the general way, since its reply is in JSON Lines."""
    rows = {"inputs": numbers(1).tolist()}
    requests = (
        Http("/encode?model=T", orjson.dumps(rows)),
        Http("/encode", orjson.dumps(rows | {"model": "T"}), accept="application/x-ndjson"),
    )
    with target(store) as server:
        count, sizes = 0.0, []
        while count < 1_000_000 and len(sizes) < 60:
            count += sum(5 * request.load(server.address, 64, 5).rate for request in requests)
            sizes.append(server.megabytes)
    return f"{sizes[0]:.0f} MB at first, {sizes[-1]:.0f} MB after {count:,.0f}", count >= 1e6 and sizes[
        -1
    ] - sizes[0] < 5


def copy(store: Store, model: str, name: str) -> int:
    manifest = store.manifest(model)
    return store.publish(manifest.model_copy(update={"name": name}), store.files(manifest)).version


def _json(path: str, rows: object) -> Http:
    return Http(path, orjson.dumps({"inputs": rows}, option=orjson.OPT_SERIALIZE_NUMPY))


def _npy(path: str, rows: np.ndarray) -> Http:
    return Http(path, npy(rows), "application/x-npy")


def _png(side: int) -> Http:
    return Http(SMALL.path, inputs.blank_png("L", side), "image/png")


def _named_rows() -> Http:
    return Http(
        "/reconstruct?model=mixed&explain",
        b'{"inputs":%b}' % mixed_table(100_000).to_json(orient="records").encode(),
    )


def _csv() -> Http:
    return Http(
        "/denoise?model=mixed", mixed_table(100_000).to_csv(index=False).encode(), "text/csv", "text/csv"
    )


_LARGE: dict[str, tuple[Callable[[], Http], int]] = {
    "Largest JSON, long numbers": (lambda: _json("/denoise?model=M", images(4200).astype(float)), 200),
    "Largest JSON, short numbers": (
        lambda: _json("/denoise?model=M", images(20_000).round().astype(int)),
        200,
    ),
    "Largest JSON, named rows": (_named_rows, 200),
    "Largest .npy, answered in JSON": (lambda: _npy("/denoise?model=M", images(20_000)), 200),
    "Largest CSV": (_csv, 200),
    "Largest image file": (lambda: _png(8000), 200),
    "Refused 100 MB body": (lambda: Http(SMALL.path, b" " * 100_000_000), 413),
    "Refused image file": (lambda: _png(12_000), 413),
    "Refused count": (lambda: Http("/generate?model=M&count=1000000000", b""), 413),
}
_ENCODE = "/encode?model=mixed"
_UNPACKING: dict[str, tuple[str, Callable[[], bytes], int, int]] = {
    "Unpacking: gzipped JSON records": (_ENCODE, inputs.gzipped_records, 413, 3),
    "Unpacking: one long line of csv.gz": (_ENCODE, inputs.one_long_line, 413, 3),
    "Unpacking: empty lines of csv.gz": (_ENCODE, inputs.empty_lines, 400, 3),
    "Unpacking: bare separators of csv.gz": (_ENCODE, inputs.bare_separators, 413, 3),
    "Unpacking: JSON Lines": (_ENCODE, inputs.json_lines, 413, 3),
    "Unpacking: JSON as octet-stream": (_ENCODE, inputs.json_array, 413, 3),
    "Unpacking: a repeated note": (_ENCODE, partial(inputs.repeated_note, 100_000), 200, 3),
    "Unpacking: a repeated note, kept": (
        f"{_ENCODE}&keep=note",
        partial(inputs.repeated_note, 100_000),
        413,
        3,
    ),
    "Unpacking: transparent images": (SMALL.path, partial(inputs.blank_png, "RGBA", 8000), 200, 3),
    "Unpacking: upload of one long line": ("/datasets", inputs.one_long_line, 413, 1),
    "Unpacking: upload of gzipped JSON records": ("/datasets", inputs.gzipped_records, 200, 1),
    "Unpacking: upload with a cell at XFD1048576": (
        "/datasets",
        partial(inputs.stray_cell, "XFD1048576"),
        200,
        1,
    ),
    "Unpacking: upload with a cell at BZ1048576": (
        "/datasets",
        partial(inputs.stray_cell, "BZ1048576"),
        200,
        1,
    ),
    "Unpacking: upload of a repeated note": ("/datasets", partial(inputs.repeated_note, 500_000), 200, 1),
}
CASES: dict[str, Callable[[Store], Outcome]] = {
    "Bad requests among good ones": bad_among_good,
    **{name: partial(among_small, *case) for name, case in _LARGE.items()},
    "Largest gRPC message": partial(largest_grpc, 10_600, "float32"),
    "Largest gRPC reply": partial(largest_grpc, 20_000, "uint8"),
    **{name: partial(unpacking, *case) for name, case in _UNPACKING.items()},
    "Unpacking: Content-Encoding gzip": partial(
        unpacking, _ENCODE, inputs.gzipped_request, 413, 3, encoding="gzip"
    ),
    "Unpacking: compressed gRPC messages of blank rows": partial(unpacking_grpc, 20),
    "Unpacking: blank images, whose sender hangs up": abandoned_upload,
    "64 of the largest at once": overload,
    "Slow and vanished callers": slow_and_vanished,
    "SIGTERM": sigterm,
    "200 promotions under load": promotions,
    "40 models in room for 5": many_models,
    "A million requests": million,
}
