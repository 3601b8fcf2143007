"""Requests to a loopback server, sent once or as load for a fixed time: wrk for HTTP and h2load for gRPC."""

import io
import json
import re
import struct
import subprocess
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import httpx
import numpy as np
import pyarrow as pa

from .processes import on_core, require_program

API_KEY = "benchmark-key"
JSON, NPY, ARROW = "application/json", "application/x-npy", "application/vnd.apache.arrow.stream"
_BEARER = f"Bearer {API_KEY}"
GRPC_METADATA = [("authorization", _BEARER)]

_WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("%s", "rb"):read("*a")
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"count":%%d,"us":%%d,"p50":%%d,"p99":%%d,"failed":%%d}', summary.requests,
    summary.duration, latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class LoadResult:
    """The throughput and latency of one run of load."""

    rate: float  # requests a second
    p50: float  # seconds
    p99: float


@dataclass(frozen=True)
class HttpRequest:
    """A POST request."""

    path: str
    body: bytes
    content_type: str = JSON
    accept: str = JSON

    @property
    def headers(self) -> dict[str, str]:
        """The request's media types, and the benchmarks' key."""
        return {"Content-Type": self.content_type, "Accept": self.accept, "Authorization": _BEARER}

    def send(self, address: str) -> bytes:
        """Send the request once, and return the reply's body."""
        url = f"http://{address}{self.path}"
        reply = httpx.post(url, content=self.body, headers=self.headers, trust_env=False)
        return reply.raise_for_status().content

    def load(self, address: str, connections: int, seconds: int) -> LoadResult:
        """Send the request for `seconds` over `connections`. Any failed request is an error."""
        require_program("wrk", "wrk")
        with TemporaryDirectory() as folder:
            body, script = Path(folder, "body"), Path(folder, "post.lua")
            body.write_bytes(self.body)
            script.write_text(_WRK_SCRIPT % body)
            flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
            flags += [f"--header={name}: {value}" for name, value in self.headers.items()]
            output = _run_on_load_core("wrk", *flags, f"http://{address}{self.path}")
        report = json.loads(output.splitlines()[-1])
        if report["failed"] or not report["count"]:
            raise RuntimeError(f"Requests to {self.path} failed: {report}")
        return LoadResult(report["count"] / report["us"] * 1e6, report["p50"] / 1e6, report["p99"] / 1e6)


@dataclass(frozen=True)
class GrpcRequest:
    """A gRPC call with a serialised message."""

    path: str
    message: bytes
    per_call: int = 1  # more makes it a stream; latency is then that of a whole call

    def send(self, address: str) -> bytes:
        """Send the message once, and return the serialised reply."""
        with grpc_channel(address) as channel:
            call = channel.stream_stream(self.path)
            (reply,) = call(iter([self.message]), metadata=GRPC_METADATA)
            return reply

    def load(self, address: str, connections: int, seconds: int) -> LoadResult:
        """Call for `seconds`. `connections` is the number of concurrent calls, on one HTTP/2 connection."""
        require_program("h2load", "nghttp2-client")
        reply_bytes = (5 + len(self.send(address))) * self.per_call
        with TemporaryDirectory() as folder:
            body, log = Path(folder, "body"), Path(folder, "log")
            body.write_bytes((struct.pack(">BI", 0, len(self.message)) + self.message) * self.per_call)
            flags = ["-c1", f"-m{connections}", f"-D{seconds}", f"--data={body}", f"--log-file={log}"]
            for header in ("content-type: application/grpc", "te: trailers", f"authorization: {_BEARER}"):
                flags.append(f"--header={header}")
            report = _run_on_load_core("h2load", *flags, f"http://{address}{self.path}")
            latencies = np.loadtxt(log, usecols=2, ndmin=1) / 1e6
        # h2load does not read gRPC's status, but a failed call has no reply message.
        received = int(re.findall(r"\((\d+)\) data", report)[0])
        if received < len(latencies) * reply_bytes:
            raise RuntimeError(f"Calls to {self.path} failed:\n{report}")
        rate = received / reply_bytes * self.per_call / seconds
        return LoadResult(rate, *np.percentile(latencies, [50, 99]))


def post(
    connection: HTTPConnection, path: str, body: bytes, headers: dict[str, str]
) -> tuple[HTTPMessage, bytes]:
    """POST with the least overhead that Python allows, and return the reply's headers and body."""
    connection.request("POST", path, body, headers)
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {content[:300]!r}")
    return response.headers, content


def grpc_channel(address: str, compression: grpc.Compression | None = None) -> grpc.Channel:
    """A channel that ignores proxies and accepts replies of any size."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    return grpc.insecure_channel(address, options, compression)


def arrow_stream(table: pa.Table) -> bytes:
    """`table` as the body of an Arrow request."""
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def npy(array: np.ndarray) -> bytes:
    """`array` as the body of an `.npy` request."""
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _run_on_load_core(*command: str) -> str:
    return subprocess.run([*on_core(1), *command], check=True, capture_output=True, text=True).stdout
