"""REST, in each type of body. Requests are written before the clock starts, and replies parsed after it."""

import io
from base64 import b64encode
from typing import Any
from urllib.parse import urlencode

import httpx
import numpy as np
import orjson
import pyarrow as pa
from pyarrow import csv

from .. import load
from ..load import ARROW, JSON, NPY, arrow_stream
from . import baselines
from .workload import Alternatives, Case, Workload


def _request(workload: Workload, body: bytes, content_type: str, accept: str) -> Any:
    path = f"/{workload.operation.name}?{urlencode({'model': workload.data, **workload.options})}"
    headers = {"Accept": accept} | ({} if workload.generates else {"Content-Type": content_type})
    return lambda: load.post(workload.clients.http, path, b"" if workload.generates else body, headers)[1]


def _json(workload: Workload, rows: Any) -> Case:
    def codec_steps(reply: bytes) -> list[Alternatives]:
        document = orjson.loads(reply)
        fields = [document[field.name] for field in workload.operation.fields if field.name in document]
        steps = list(map(baselines.json_write, fields))
        if not workload.generates:
            steps.append(baselines.json_parse(rows))
        for entries, step in ((rows, baselines.png_parse), (fields[0], baselines.png_write)):
            if isinstance(entries[0], str):  # image files, in base64
                steps.append(step(entries))
        return steps

    run = _request(workload, baselines.dumps({"inputs": rows}), JSON, JSON)
    return Case(run, lambda reply: orjson.loads(reply)[workload.field], codec_steps, is_text=True)


def json_arrays(workload: Workload) -> Case | None:
    """JSON, with each row as an array."""
    if workload.generates and workload.data != "images":  # a table's are objects
        return None
    rows = [list(row.values()) for row in workload.records] if workload.data == "mixed" else workload.array
    return _json(workload, rows)


def json_objects(workload: Workload) -> Case:
    """JSON, with each row as an object."""
    return _json(workload, workload.records)


def base64(workload: Workload) -> Case | None:
    """JSON, with each image as a PNG file in base64."""
    if workload.generates:
        return None
    return _json(workload, [b64encode(file).decode() for file in workload.files])


def _npy_reply(reply: bytes) -> np.ndarray:
    return np.load(io.BytesIO(reply))


def npy(workload: Workload) -> Case:
    """`.npy` both ways."""
    return Case(_request(workload, load.npy(workload.array), NPY, NPY), _npy_reply)


def arrow(workload: Workload) -> Case:
    """An Arrow stream both ways."""
    run = _request(workload, arrow_stream(workload.table), ARROW, ARROW)
    return Case(run, lambda reply: pa.ipc.open_stream(reply).read_all())


def csv_text(workload: Workload) -> Case:
    """CSV both ways."""
    body = workload.sample.to_csv(index=False).encode()
    parse = [] if workload.generates else [baselines.csv_parse(body)]
    return Case(
        _request(workload, body, "text/csv", "text/csv"),
        lambda reply: csv.read_csv(pa.BufferReader(reply)),
        lambda reply: [*parse, baselines.csv_write(reply)],
        is_text=True,
    )


def image_files(workload: Workload) -> Case | None:
    """One PNG file as the body, or several as a multipart form."""
    if workload.generates:
        return None
    body, content_type = workload.files[0], "image/png"
    if workload.rows > 1:
        parts = [("files", (f"{at}.png", file)) for at, file in enumerate(workload.files)]
        form = httpx.Request("POST", workload.clients.service.url, files=parts)
        body, content_type = form.read(), form.headers["content-type"]
    run = _request(workload, body, content_type, NPY)
    return Case(run, _npy_reply, lambda _: [baselines.png_parse(workload.files)])
