"""REST, in each type of body. Requests are written before the clock starts, and replies parsed after it."""

import io
from base64 import b64encode
from functools import partial
from typing import Any
from urllib.parse import urlencode

import httpx
import numpy as np
import orjson
import pyarrow as pa
from pyarrow import csv

from latentry.api.client.pieces import ARROW, JSON, NPY
from latentry.api.frames import write_stream

from . import libraries
from .work import Step, Trial, Work, written


def post(work: Work, path: str, body: bytes, headers: dict[str, str]) -> tuple[Any, bytes]:
    """A reply's headers and body."""
    work.site.http.request("POST", path, body, headers)
    response = work.site.http.getresponse()
    content = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {content[:300]!r}")
    return response.headers, content


def _request(work: Work, body: bytes, content_type: str, accept: str) -> Any:
    path = f"/{work.operation.name}?{urlencode({'model': work.data, **work.options})}"
    headers = {"Accept": accept} | ({} if work.generates else {"Content-Type": content_type})
    return lambda: post(work, path, b"" if work.generates else body, headers)[1]


def _json(work: Work, rows: Any) -> Trial:
    def coding(reply: bytes) -> list[Step]:
        document = orjson.loads(reply)
        fields = [document[field.name] for field in work.operation.fields if field.name in document]
        steps = list(map(libraries.json_write, fields))
        if not work.generates:
            steps.append(libraries.json_parse(rows))
        for entries, step in ((rows, libraries.png_parse), (fields[0], libraries.png_write)):
            if isinstance(entries[0], str):  # image files, in base64
                steps.append(step(entries))
        return steps

    run = _request(work, libraries.dumps({"inputs": rows}), JSON, JSON)
    return Trial(run, lambda reply: orjson.loads(reply)[work.field], coding, is_text=True)


def json_arrays(work: Work) -> Trial | None:
    if work.generates and work.data != "images":  # a table's are objects
        return None
    return _json(work, [list(row.values()) for row in work.objects] if work.data == "mixed" else work.array)


def json_objects(work: Work) -> Trial:
    return _json(work, work.objects)


def base64(work: Work) -> Trial | None:
    return None if work.generates else _json(work, [b64encode(file).decode() for file in work.files])


def _npy_reply(reply: bytes) -> np.ndarray:
    return np.load(io.BytesIO(reply))


def npy(work: Work) -> Trial:
    return Trial(_request(work, written(partial(np.save, arr=work.array)), NPY, NPY), _npy_reply)


def arrow(work: Work) -> Trial:
    run = _request(work, bytes(write_stream(work.table)), ARROW, ARROW)
    return Trial(run, lambda reply: pa.ipc.open_stream(reply).read_all())


def text_table(work: Work) -> Trial:
    body = work.given.to_csv(index=False).encode()
    parse = [] if work.generates else [libraries.csv_parse(body)]
    return Trial(
        _request(work, body, "text/csv", "text/csv"),
        lambda reply: csv.read_csv(pa.BufferReader(reply)),
        lambda reply: [*parse, libraries.csv_write(reply)],
        is_text=True,
    )


def image_files(work: Work) -> Trial | None:
    """One file as the body, or several as a form."""
    if work.generates:
        return None
    body, content_type = work.files[0], "image/png"
    if work.rows > 1:
        parts = [("files", (f"{at}.png", file)) for at, file in enumerate(work.files)]
        form = httpx.Request("POST", work.site.service.url, files=parts)
        body, content_type = form.read(), form.headers["content-type"]
    return Trial(
        _request(work, body, content_type, NPY), _npy_reply, lambda _: [libraries.png_parse(work.files)]
    )
