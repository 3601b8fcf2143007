"""The serving workloads, with their contenders and their targets."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
from tritonclient.grpc import service_pb2 as oip

from latentry.api.operations import OPERATIONS
from latentry.api.stubs import latentry_pb2 as pb
from latentry.models import Store

from ..load import ARROW, JSON, NPY, GrpcRequest, HttpRequest, LoadResult, arrow_stream, npy
from ..synthetic import ensure_model, images, mixed_table, numbers
from . import servers


@dataclass(frozen=True)
class Contender:
    """A server, and the request with which it is loaded."""

    name: str
    start: Callable[[], AbstractContextManager[servers.Server]]
    request: HttpRequest | GrpcRequest
    read: Callable[[bytes], np.ndarray]  # parses a reply, so that it can be checked before it is timed
    same_graph: bool = True  # if not, only the shape of its answer is checked


@dataclass(frozen=True)
class Workload:
    """One row of the table. Latentry is the first contender, and is compared with the best other one."""

    rows: int
    connections: int
    expected: np.ndarray
    contenders: list[Contender] = field(default_factory=list)
    bare_graph: Callable[[int], LoadResult] | None = None  # times the graph alone, for so many seconds
    by_latency: bool = False  # compare median latencies instead of rates


class Workloads:
    """Builds each workload, training and exporting its model on first use."""

    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder

    def all(self) -> Iterator[tuple[str, float | None, Callable[[], Workload]]]:
        """Each workload's name, the ratio that it must reach, and a function that builds it."""
        yield "M, 1 row JSON, 64 connections", 1.2, partial(self.json, "M", "encode", 1, 64)
        yield "M, 1 row JSON, 1 connection, latency", 1.3, partial(self.json, "M", "encode", 1, 1)
        yield "M, 256 rows JSON", 1.8, partial(self.json, "M", "encode", 256, 4)
        yield "M, 256 rows binary", 0.8, partial(self.binary, "M")
        yield "M, 256 rows binary, int8", None, partial(self.binary, "M-int8")
        yield "M, 256 rows JSON, 2 workers", None, self.workers
        yield "M, 1 row unary gRPC, 64 streams", 1.3, partial(self.grpc, streaming=False)
        yield "M, 1 row streaming gRPC", None, partial(self.grpc, streaming=True)
        yield "T, 1 row JSON, 64 connections", 0.8, partial(self.json, "T", "encode", 1, 64)
        for form in ("JSON", "CSV", "Arrow"):
            yield f"Mixed table, 1 row {form}", 3, partial(self.mixed, form, 1, 64)
            yield f"Mixed table, 1,000 rows {form}", 3, partial(self.mixed, form, 1000, 4)
        for name in ("reconstruct", "cluster", "denoise", "generate"):
            yield f"M {name}, 1 row JSON", None, partial(self.json, "M", name, 1, 64)
            yield f"M {name}, 256 rows JSON", None, partial(self.json, "M", name, 256, 4)

    def json(self, name: str, operation: str, count: int, connections: int) -> Workload:
        """JSON requests of `count` rows, against Mosec."""
        graph, model = self._graph(name, operation), self._store.load(name)
        if operation == "generate":
            request = {"count": count, "seed": 1}
            reply = model.generate(**request)
        else:
            rows = (images if name == "M" else numbers)(count, seed=1)
            request, reply = {"inputs": rows.tolist()}, model.call(OPERATIONS[operation], rows)
        body, first = orjson.dumps(request), OPERATIONS[operation].fields[0].name
        read = partial(_json_field, first)
        contenders = [self._ours(HttpRequest(f"/{operation}?model={name}", body), read)]
        for batch in (32, 1) if connections > 1 else (1,):
            start, posted = partial(servers.mosec, graph, batch), HttpRequest("/inference", body)
            contenders.append(Contender(f"Mosec, batch {batch}", start, posted, read))
        return Workload(count, connections, reply[first], contenders, by_latency=connections == 1)

    def workers(self) -> Workload:
        """Two serving processes against one."""
        single = self.json("M", "encode", 256, 16)
        one = replace(single.contenders[0], name="Latentry, 1 worker")
        two = replace(one, name="Latentry", start=partial(servers.latentry, self._store, 2))
        return replace(single, contenders=[two, one])

    def binary(self, name: str) -> Workload:
        """`.npy` requests: M against the bare graph, or its int8 version against Mosec's float32."""
        graph, rows = self._graph("M", "encode"), images(256, seed=1)
        if name != "M":
            name = self._quantized()
        request = HttpRequest(f"/encode?model={name}", npy(rows), NPY, NPY)
        ours = self._ours(request, lambda reply: np.load(io.BytesIO(reply)))
        expected = self._store.load(name).encode(rows)
        if name == "M":
            return Workload(256, 4, expected, [ours], bare_graph=partial(servers.bare_graph, graph, rows))
        raw = HttpRequest("/inference", rows.tobytes(), NPY)
        start = partial(servers.mosec, graph, 1, "binary")
        mosec = Contender("Mosec, float32", start, raw, _floats, same_graph=False)
        return Workload(256, 4, expected, [ours, mosec])

    def grpc(self, streaming: bool) -> Workload:
        """One-row gRPC requests: unary against KServe, or streamed against our own unary calls."""
        graph, row = self._graph("M", "encode"), images(1, seed=1)
        expected = self._store.load("M").encode(row)
        tensor = pb.Tensor(dtype="float32", shape=row.shape, data=row.tobytes())
        message = pb.Request(model="M", inputs=pb.Data(tensor=tensor)).SerializeToString()
        unary = self._ours(
            GrpcRequest("/latentry.v1.Latentry/Encode", message), _reply_codes, "Latentry, unary"
        )
        if streaming:
            stream = GrpcRequest("/latentry.v1.Latentry/StreamEncode", message, per_call=100)
            return Workload(1, 64, expected, [self._ours(stream, _reply_codes), unary])
        infer = oip.ModelInferRequest(model_name="M", raw_input_contents=[row.tobytes()])
        infer.inputs.add(name="inputs", datatype="FP32", shape=row.shape)
        request = GrpcRequest("/inference.GRPCInferenceService/ModelInfer", infer.SerializeToString())
        kserve = Contender("KServe", partial(servers.kserve, graph), request, _infer_codes)
        return Workload(1, 64, expected, [unary, kserve])

    def mixed(self, form: str, count: int, connections: int) -> Workload:
        """A mixed table as JSON, CSV or Arrow, against pandas behind FastAPI."""
        ensure_model(self._store, "mixed")
        frame = mixed_table(count, seed=1)
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        body = {
            "JSON": (orjson.dumps({"inputs": table.to_pylist()}), JSON),
            "CSV": (frame.to_csv(index=False).encode(), "text/csv"),
            "Arrow": (arrow_stream(table), ARROW),
        }[form]
        request, read = HttpRequest("/encode?model=mixed", *body), partial(_json_field, "codes")
        pandas_peer = Contender(
            "pandas, scikit-learn, FastAPI", servers.pandas_and_fastapi, request, read, same_graph=False
        )
        expected = self._store.load("mixed").encode(frame).to_numpy()
        return Workload(count, connections, expected, [self._ours(request, read), pandas_peer])

    def _ours(
        self, request: HttpRequest | GrpcRequest, read: Callable[[bytes], np.ndarray], name: str = "Latentry"
    ) -> Contender:
        return Contender(name, partial(servers.latentry, self._store), request, read)

    def _graph(self, name: str, operation: str) -> dict[str, str]:
        """Export a model, and return the variables that tell a peer an operation's graph and fields."""
        ensure_model(self._store, name)
        self._store.export(name, self._folder / name)
        described = OPERATIONS[operation]
        fields = self._store.load(name).engine.graph_outputs(described, described.options())
        return {"GRAPH": str(self._folder / name / f"{operation}.onnx"), "FIELDS": ",".join(fields)}

    def _quantized(self) -> str:
        from latentry.training.export.quantize import quantize

        if len(self._store.versions("M")) == 1:
            quantize(self._store, "M", max_error=1)  # M is fitted to noise, where errors mean nothing
        return "M@2"


def _json_field(name: str, reply: bytes) -> np.ndarray:
    return np.array(orjson.loads(reply)[name])


def _floats(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.float32)


def _reply_codes(reply: bytes) -> np.ndarray:
    return _floats(pb.Reply.FromString(reply).codes.data)


def _infer_codes(reply: bytes) -> np.ndarray:
    return _floats(oip.ModelInferResponse.FromString(reply).raw_output_contents[0])
