"""What is measured: each work, its contenders and its target."""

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

from latentry.api.client.pieces import ARROW, NPY
from latentry.api.operations import OPERATIONS
from latentry.api.stubs import latentry_pb2 as pb
from latentry.models import Store

from ..load import Grpc, Http, Measure
from ..workbench import ensure_model, images, mixed_table, npy, numbers
from . import servers


@dataclass(frozen=True)
class Contender:
    """`read` turns a reply into numbers, so that what is timed is first seen to be right."""

    name: str
    start: Callable[[], AbstractContextManager[servers.Server]]
    request: Http | Grpc
    read: Callable[[bytes], np.ndarray]
    same_graph: bool = True


@dataclass(frozen=True)
class Work:
    """Latentry is the first contender, and its ratio is to the best of the others, or else to `floor`."""

    rows: int
    connections: int
    expected: np.ndarray
    contenders: list[Contender] = field(default_factory=list)
    floor: Callable[[int], Measure] | None = None
    by_latency: bool = False


class Works:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder

    def all(self) -> Iterator[tuple[str, float | None, Callable[[], Work]]]:
        """Each work's name, the ratio that it must reach, and how to set it up."""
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

    def json(self, name: str, operation: str, count: int, connections: int) -> Work:
        graph, model = self._graph(name, operation), self._store.load(name)
        if operation == "generate":
            request = {"count": count, "seed": 1}
            reply = model.generate(**request)
        else:
            rows = (images if name == "M" else numbers)(count, seed=1)
            request, reply = {"inputs": rows.tolist()}, model.call(OPERATIONS[operation], rows)
        body, first = orjson.dumps(request), OPERATIONS[operation].fields[0].name
        read = partial(_json_field, first)
        contenders = [self._ours(Http(f"/{operation}?model={name}", body), read)]
        for batch in (32, 1) if connections > 1 else (1,):
            start = partial(servers.mosec, graph, batch)
            contenders.append(Contender(f"Mosec, batch {batch}", start, Http("/inference", body), read))
        return Work(count, connections, reply[first], contenders, by_latency=connections == 1)

    def workers(self) -> Work:
        alone = self.json("M", "encode", 256, 16)
        one = replace(alone.contenders[0], name="Latentry, 1 worker")
        two = replace(one, name="Latentry", start=partial(servers.latentry, self._store, 2))
        return replace(alone, contenders=[two, one])

    def binary(self, name: str) -> Work:
        graph, rows = self._graph("M", "encode"), images(256, seed=1)
        if name != "M":
            name = self._quantized()
        request = Http(f"/encode?model={name}", npy(rows), NPY, NPY)
        ours = self._ours(request, lambda reply: np.load(io.BytesIO(reply)))
        expected = self._store.load(name).encode(rows)
        if name == "M":
            return Work(256, 4, expected, [ours], floor=partial(servers.bare, graph, rows))
        start, raw = partial(servers.mosec, graph, 1, "binary"), Http("/inference", rows.tobytes(), NPY)
        return Work(
            256, 4, expected, [ours, Contender("Mosec, float32", start, raw, _floats, same_graph=False)]
        )

    def grpc(self, streaming: bool) -> Work:
        graph, row = self._graph("M", "encode"), images(1, seed=1)
        expected = self._store.load("M").encode(row)
        tensor = pb.Tensor(dtype="float32", shape=row.shape, data=row.tobytes())
        message = pb.Request(model="M", inputs=pb.Data(tensor=tensor)).SerializeToString()
        unary = self._ours(Grpc("/latentry.v1.Latentry/Encode", message), _reply_codes, "Latentry, unary")
        if streaming:
            stream = Grpc("/latentry.v1.Latentry/StreamEncode", message, per_call=100)
            return Work(1, 64, expected, [self._ours(stream, _reply_codes), unary])
        infer = oip.ModelInferRequest(model_name="M", raw_input_contents=[row.tobytes()])
        infer.inputs.add(name="inputs", datatype="FP32", shape=row.shape)
        request = Grpc("/inference.GRPCInferenceService/ModelInfer", infer.SerializeToString())
        return Work(
            1,
            64,
            expected,
            [unary, Contender("KServe", partial(servers.kserve, graph), request, _infer_codes)],
        )

    def mixed(self, form: str, count: int, connections: int) -> Work:
        ensure_model(self._store, "mixed")
        frame, arrow = mixed_table(count, seed=1), io.BytesIO()
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        with pa.ipc.new_stream(arrow, table.schema) as writer:
            writer.write_table(table)
        body = {
            "JSON": (orjson.dumps({"inputs": table.to_pylist()}), "application/json"),
            "CSV": (frame.to_csv(index=False).encode(), "text/csv"),
            "Arrow": (arrow.getvalue(), ARROW),
        }[form]
        request, read = Http("/encode?model=mixed", *body), partial(_json_field, "codes")
        glue = Contender(
            "pandas, scikit-learn, FastAPI", servers.pandas_and_fastapi, request, read, same_graph=False
        )
        return Work(
            count,
            connections,
            self._store.load("mixed").encode(frame).to_numpy(),
            [self._ours(request, read), glue],
        )

    def _ours(
        self, request: Http | Grpc, read: Callable[[bytes], np.ndarray], name: str = "Latentry"
    ) -> Contender:
        return Contender(name, partial(servers.latentry, self._store), request, read)

    def _graph(self, name: str, operation: str) -> dict[str, str]:
        """The exported graph and its default fields, as a peer's environment names them."""
        ensure_model(self._store, name)
        self._store.export(name, self._folder / name)
        described = OPERATIONS[operation]
        fields = self._store.load(name).engine.wanted(described, described.options())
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
