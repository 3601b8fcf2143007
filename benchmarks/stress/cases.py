"""The stress cases. Each starts a service, sends it hard requests, and returns an `Outcome`."""

import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import grpc
import httpx
import orjson

from latentry.api.stubs import latentry_pb2 as pb
from latentry.api.stubs.latentry_pb2_grpc import LatentryStub
from latentry.models import Store

from ..load import API_KEY, GRPC_METADATA, NPY, HttpRequest, grpc_channel, npy
from ..memory import resident_megabytes
from ..processes import serve
from ..synthetic import copy_model, images, mixed_table, numbers
from . import payloads
from .probe import ProbeResult, run_probe

Outcome = tuple[str, bool]  # what happened, and whether the case passed
SMALL = HttpRequest("/encode?model=M", orjson.dumps({"inputs": images(1).tolist()}))
_MAX_P99_SECONDS = 0.1
_MAX_GROWTH_MEGABYTES = 20
_MAX_SECONDS = 20


@dataclass
class Service:
    """A running service, with the clients that the cases use."""

    process: subprocess.Popen[bytes]
    address: str
    grpc_address: str
    http: httpx.Client

    def probed(self) -> AbstractContextManager[ProbeResult]:
        """Run the probe's small requests while the block runs."""
        return run_probe(self.address, SMALL.path, SMALL.body, SMALL.headers)

    def send(self, request: HttpRequest) -> httpx.Response:
        """Send a request, discarding the reply's body as it arrives."""
        with self.http.stream("POST", request.path, content=request.body, headers=request.headers) as reply:
            for _ in reply.iter_raw():
                pass
        return reply

    def begin_post(self, path: str, length: int, start: bytes = b"") -> socket.socket:
        """Open a socket, and send the headers of a POST and only the `start` of its body."""
        connection = socket.create_connection(("127.0.0.1", int(self.address.rpartition(":")[2])), timeout=60)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
        head += f"Authorization: Bearer {API_KEY}\r\n\r\n"
        connection.sendall(head.encode() + start)
        return connection

    def pending(self) -> float:
        """The number of requests in progress, from /metrics."""
        return float(self.http.get("/metrics").text.partition("\nlatentry_pending_requests ")[2].split()[0])

    @property
    def megabytes(self) -> float:
        """The resident memory of the service and its children."""
        return resident_megabytes(self.process.pid)


@contextmanager
def _running(store: Store, *flags: str) -> Iterator[Service]:
    options = {"headers": SMALL.headers, "timeout": 120, "limits": httpx.Limits(max_connections=None)}
    with (
        serve(store, *flags, env={"LATENTRY_ADMIN_KEY": API_KEY}, pinned=True) as running,
        httpx.Client(base_url=running.url, trust_env=False, **options) as http,
    ):
        yield Service(running.process, running.url.removeprefix("http://"), running.grpc_address, http)


def bad_among_good(store: Store) -> Outcome:
    """3,000 malformed requests all get a 4xx status."""
    row = images(1)[0].tolist()
    bad_rows = [1e39, *row[1:]], ["a", *row[1:]], row[1:], [255] * 784
    bodies = [orjson.dumps({"inputs": [cells]}) for cells in bad_rows]
    bodies += [SMALL.body[:-9], b'{"inputs":' + b"[" * 50_000]
    with _running(store) as service, service.probed() as probe, ThreadPoolExecutor(16) as pool:
        replies = pool.map(service.send, [HttpRequest(SMALL.path, body) for body in bodies] * 500)
        statuses = Counter(reply.status_code for reply in replies)
    are_refused = all(400 <= status < 500 for status in statuses)
    return f"bad ones got {dict(statuses)}; {probe}", are_refused and probe.is_unaffected


def large_request(request: Callable[[], HttpRequest], status: int, store: Store) -> Outcome:
    """A request at or over a size limit gets `status`, and the probe's latency stays low."""
    large = request()
    with _running(store) as service, service.probed() as probe:
        started = time.perf_counter()
        statuses = {service.send(large).status_code for _ in range(3)}
        seconds = (time.perf_counter() - started) / 3
    summary = f"{len(large.body) / 1e6:.0f} MB got {statuses} in {seconds:.2f} s; {probe}"
    return summary, statuses == {status} and probe.is_unaffected and probe.p99 < _MAX_P99_SECONDS


def largest_grpc(count: int, dtype: str, store: Store) -> Outcome:
    """A gRPC tensor of `count` images is answered, and the probe's latency stays low."""
    rows = images(count).round().astype(dtype)
    tensor = pb.Tensor(dtype=dtype, shape=rows.shape, data=rows.tobytes())
    request = pb.Request(model="M", inputs=pb.Data(tensor=tensor))
    with _running(store) as service, service.probed() as probe, grpc_channel(service.grpc_address) as channel:
        replies = [LatentryStub(channel).Denoise(request, metadata=GRPC_METADATA) for _ in range(3)]
    answered = all(reply.outputs.tensor.shape[0] == len(rows) for reply in replies)
    summary = f"{request.ByteSize() / 1e6:.0f} MB in, {replies[0].ByteSize() / 1e6:.0f} MB out; {probe}"
    return summary, answered and probe.is_unaffected and probe.p99 < _MAX_P99_SECONDS


def overload(store: Store) -> Outcome:
    """Of 64 heavy requests at once, some are answered and the rest get 503 with Retry-After."""
    heavy = HttpRequest("/generate?model=M&count=20000", b"", accept=NPY)
    with _running(store) as service, service.probed() as probe, ThreadPoolExecutor(64) as pool:
        replies = list(pool.map(service.send, [heavy] * 64))
    statuses = Counter(reply.status_code for reply in replies)
    says_when_to_retry = all(reply.status_code == 200 or "retry-after" in reply.headers for reply in replies)
    passed = set(statuses) == {200, 503} and says_when_to_retry and probe.is_unaffected
    return f"{dict(statuses)}; {probe}", passed


def unpacking(
    path: str, make: Callable[[], bytes], status: int, count: int, store: Store, encoding: str = "identity"
) -> Outcome:
    """`count` copies at once of a body that is far more work than its size suggests get `status` promptly."""
    body, headers = make(), {"Content-Type": "application/octet-stream", "Content-Encoding": encoding}
    with _running(store) as service, service.probed() as probe, ThreadPoolExecutor(count) as pool:
        started = time.perf_counter()
        sent = [pool.submit(service.http.post, path, content=body, headers=headers) for _ in range(count)]
        statuses = {reply.result().status_code for reply in sent}
        seconds = time.perf_counter() - started
    summary = f"{count} of {len(body) / 1e6:.2g} MB got {statuses} in {seconds:.1f} s; {probe}"
    return summary, statuses == {status} and seconds < _MAX_SECONDS and probe.is_unaffected


def unpacking_grpc(count: int, store: Store) -> Outcome:
    """`count` compressed messages at once, each of which would parse to over 2 GB, are refused promptly."""
    message = payloads.blank_rows_message()
    with (
        _running(store) as service,
        service.probed() as probe,
        grpc_channel(service.grpc_address, grpc.Compression.Gzip) as channel,
    ):
        started, call = time.perf_counter(), channel.unary_unary("/latentry.v1.Latentry/Encode")
        sent = [call.future(message, metadata=GRPC_METADATA) for _ in range(count)]
        codes, seconds = {reply.code().name for reply in sent}, time.perf_counter() - started
    summary = f"{count} got {' or '.join(sorted(codes))} in {seconds:.1f} s; {probe}"
    are_refused = codes - {"UNAVAILABLE"} == {"RESOURCE_EXHAUSTED"}
    return summary, are_refused and seconds < _MAX_SECONDS and probe.is_unaffected


def abandoned_upload(store: Store) -> Outcome:
    """A costly upload whose sender hangs up delays neither later uploads nor shutdown."""
    blank, table = payloads.blank_images(), mixed_table(100).to_csv(index=False)
    with _running(store) as service:
        with service.begin_post("/datasets", len(blank), blank):
            time.sleep(0.3)
        started = time.perf_counter()
        statuses = [service.http.post("/datasets", content=body).status_code for body in (table, blank)]
        service.process.terminate()
        status, seconds = service.process.wait(60), time.perf_counter() - started
    summary = f"a table and the same zip then got {statuses}, and the service stopped, in {seconds:.1f} s"
    return summary, statuses == [200, 413] and status == 0 and seconds < _MAX_SECONDS


def slow_and_vanished(store: Store) -> Outcome:
    """Requests whose callers stall or disconnect are gone after the deadline."""
    with (
        _running(store, "--request-timeout=3") as service,
        service.probed() as probe,
        ExitStack() as connections,
    ):
        for start in (b"", b'{"inputs"') * 200:
            connections.enter_context(service.begin_post(SMALL.path, 5000, start))
        for _ in range(2):  # these never read their replies
            connections.enter_context(service.begin_post("/generate?model=M&count=20000", 0))
        for _ in range(200):
            service.begin_post("/generate?model=M&count=2000", 0).close()
        time.sleep(8)
        pending, megabytes = service.pending(), service.megabytes
    summary = f"{pending:.0f} pending after the deadline, {megabytes:.0f} MB; {probe}"
    return summary, pending == 0 and probe.is_unaffected


def sigterm(store: Store) -> Outcome:
    """Requests in flight at SIGTERM are answered, and the service exits cleanly."""
    heavy = HttpRequest("/generate?model=M&count=10000", b"")
    with _running(store) as service, ThreadPoolExecutor(3) as pool:
        sent = [pool.submit(service.send, heavy) for _ in range(3)]
        for _ in range(500):
            if service.pending() == len(sent):
                break
        service.process.terminate()
        statuses, status = [future.result().status_code for future in sent], service.process.wait(60)
    return f"in flight got {statuses}; exit status {status}", statuses == [200] * 3 and status == 0


def promotions(store: Store) -> Outcome:
    """200 promotions under load fail no request and leak no memory."""
    copy_model(store, "M", "M")
    with _running(store) as service, service.probed() as probe, ThreadPoolExecutor(1) as pool:
        load, sizes = pool.submit(SMALL.load, service.address, 16, 15), []
        for version in (2, 1) * 100:
            service.http.post("/models/M/promote", json={"version": version}).raise_for_status()
            sizes.append(service.megabytes)
        rate = load.result().rate
    growth = max(sizes[150:]) - max(sizes[50:100])
    memory = f"{sizes[99]:.0f} MB after 100, {sizes[-1]:.0f} MB after 200"
    summary = f"none of {rate * 15:,.0f} requests failed; {memory}; {probe}"
    return summary, probe.is_unaffected and growth < _MAX_GROWTH_MEGABYTES


def many_models(store: Store) -> Outcome:
    """40 models that keep evicting each other from memory all answer, and leak no memory."""
    names = [f"copy-{index}" for index in range(40)]
    for name in names:
        store.promote(name, copy_model(store, "M", name))
    with _running(store, "--max-model-bytes=30000000") as service, ThreadPoolExecutor(4) as pool:
        statuses, sizes = Counter(), []
        # Long enough for the drift monitor to have opened its own graphs many times in each half.
        end = time.monotonic() + 30
        while time.monotonic() < end:
            requests = [HttpRequest(f"/encode?model={name}", SMALL.body) for name in names]
            statuses.update(reply.status_code for reply in pool.map(service.send, requests))
            sizes.append(service.megabytes)
    for name in names:
        store.delete(name)
    first, second = max(sizes[: len(sizes) // 2]), max(sizes[len(sizes) // 2 :])
    summary = f"{dict(statuses)}; at most {first:.0f} MB in the first half, {second:.0f} MB in the second"
    return summary, set(statuses) == {200} and second - first < _MAX_GROWTH_MEGABYTES


def million_requests(store: Store) -> Outcome:
    """Memory stays level. Half the requests take the fast path, and half, with JSON Lines replies, do not."""
    rows = {"inputs": numbers(1).tolist()}
    requests = (
        HttpRequest("/encode?model=T", orjson.dumps(rows)),
        HttpRequest("/encode", orjson.dumps(rows | {"model": "T"}), accept="application/x-ndjson"),
    )
    with _running(store) as service:
        count, sizes = 0.0, []
        while count < 1_000_000 and len(sizes) < 60:
            count += sum(5 * request.load(service.address, 64, 5).rate for request in requests)
            sizes.append(service.megabytes)
    summary = f"{sizes[0]:.0f} MB at first, {sizes[-1]:.0f} MB after {count:,.0f}"
    return summary, count >= 1e6 and sizes[-1] - sizes[0] < 5


def _json(path: str, rows: object) -> HttpRequest:
    return HttpRequest(path, orjson.dumps({"inputs": rows}, option=orjson.OPT_SERIALIZE_NUMPY))


def _png(side: int) -> HttpRequest:
    return HttpRequest(SMALL.path, payloads.blank_png("L", side), "image/png")


def _named_rows() -> HttpRequest:
    records = mixed_table(100_000).to_json(orient="records").encode()
    return HttpRequest("/reconstruct?model=mixed&explain", b'{"inputs":%b}' % records)


def _csv() -> HttpRequest:
    table = mixed_table(100_000).to_csv(index=False).encode()
    return HttpRequest("/denoise?model=mixed", table, "text/csv", "text/csv")


_DENOISE, _ENCODE, _UPLOAD = "/denoise?model=M", "/encode?model=mixed", "/datasets"
# A function that builds the request, and the status that it must get.
_LARGE: dict[str, tuple[Callable[[], HttpRequest], int]] = {
    "Largest JSON, long numbers": (lambda: _json(_DENOISE, images(4200).astype(float)), 200),
    "Largest JSON, short numbers": (lambda: _json(_DENOISE, images(20_000).round().astype(int)), 200),
    "Largest JSON, named rows": (_named_rows, 200),
    "Largest .npy, answered in JSON": (lambda: HttpRequest(_DENOISE, npy(images(20_000)), NPY), 200),
    "Largest CSV": (_csv, 200),
    "Largest image file": (lambda: _png(8000), 200),
    "Refused 100 MB body": (lambda: HttpRequest(SMALL.path, b" " * 100_000_000), 413),
    "Refused image file": (lambda: _png(12_000), 413),
    "Refused count": (lambda: HttpRequest("/generate?model=M&count=1000000000", b""), 413),
}
# The path, a function that builds the body, the status that it must get, and how many are sent at once.
_UNPACKING: dict[str, tuple[str, Callable[[], bytes], int, int]] = {
    "gzipped JSON records": (_ENCODE, payloads.gzipped_records, 413, 3),
    "one long line of csv.gz": (_ENCODE, payloads.one_long_line, 413, 3),
    "empty lines of csv.gz": (_ENCODE, payloads.empty_lines, 400, 3),
    "bare separators of csv.gz": (_ENCODE, payloads.bare_separators, 413, 3),
    "JSON Lines": (_ENCODE, payloads.json_lines, 413, 3),
    "JSON as octet-stream": (_ENCODE, payloads.json_array, 413, 3),
    "a repeated note": (_ENCODE, partial(payloads.repeated_note, 100_000), 200, 3),
    "a repeated note, kept": (f"{_ENCODE}&keep=note", partial(payloads.repeated_note, 100_000), 413, 3),
    "transparent images": (SMALL.path, partial(payloads.blank_png, "RGBA", 8000), 200, 3),
    "upload of one long line": (_UPLOAD, payloads.one_long_line, 413, 1),
    "upload of gzipped JSON records": (_UPLOAD, payloads.gzipped_records, 200, 1),
    "upload with a cell at XFD1048576": (_UPLOAD, partial(payloads.stray_cell, "XFD1048576"), 200, 1),
    "upload with a cell at BZ1048576": (_UPLOAD, partial(payloads.stray_cell, "BZ1048576"), 200, 1),
    "upload of a repeated note": (_UPLOAD, partial(payloads.repeated_note, 500_000), 200, 1),
}
CASES: dict[str, Callable[[Store], Outcome]] = {
    "Bad requests among good ones": bad_among_good,
    **{name: partial(large_request, *case) for name, case in _LARGE.items()},
    "Largest gRPC message": partial(largest_grpc, 10_600, "float32"),
    "Largest gRPC reply": partial(largest_grpc, 20_000, "uint8"),
    **{f"Unpacking: {name}": partial(unpacking, *case) for name, case in _UNPACKING.items()},
    "Unpacking: Content-Encoding gzip": partial(
        unpacking, _ENCODE, payloads.gzipped_request, 413, 3, encoding="gzip"
    ),
    "Unpacking: compressed gRPC messages of blank rows": partial(unpacking_grpc, 20),
    "Unpacking: blank images, whose sender hangs up": abandoned_upload,
    "64 of the largest at once": overload,
    "Slow and vanished callers": slow_and_vanished,
    "SIGTERM": sigterm,
    "200 promotions under load": promotions,
    "40 models in room for 5": many_models,
    "A million requests": million_requests,
}
