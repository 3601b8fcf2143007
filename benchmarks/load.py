"""Load on a loopback server, for a fixed time: wrk for HTTP and h2load for gRPC."""

import json
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import httpx
import numpy as np

from .workbench import KEY, on_core, require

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
class Measure:
    rate: float  # requests a second
    p50: float  # seconds
    p99: float


@dataclass(frozen=True)
class Http:
    path: str
    body: bytes
    content_type: str = "application/json"
    accept: str = "application/json"

    @property
    def headers(self) -> dict[str, str]:
        return {"Content-Type": self.content_type, "Accept": self.accept, "Authorization": f"Bearer {KEY}"}

    def once(self, address: str) -> bytes:
        url = f"http://{address}{self.path}"
        return (
            httpx.post(url, content=self.body, headers=self.headers, trust_env=False)
            .raise_for_status()
            .content
        )

    def load(self, address: str, connections: int, seconds: int) -> Measure:
        require("wrk", "wrk")
        with TemporaryDirectory() as folder:
            body, script = Path(folder, "body"), Path(folder, "post.lua")
            body.write_bytes(self.body)
            script.write_text(_WRK_SCRIPT % body)
            flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
            flags += [f"--header={name}: {value}" for name, value in self.headers.items()]
            report = json.loads(_run("wrk", *flags, f"http://{address}{self.path}").splitlines()[-1])
        if report["failed"] or not report["count"]:
            raise RuntimeError(f"Requests to {self.path} failed: {report}")
        return Measure(report["count"] / report["us"] * 1e6, report["p50"] / 1e6, report["p99"] / 1e6)


@dataclass(frozen=True)
class Grpc:
    path: str
    message: bytes
    per_call: int = 1  # more makes it a stream; latency is then that of a whole call

    def once(self, address: str) -> bytes:
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = channel.stream_stream(self.path)
            (reply,) = call(iter([self.message]), metadata=[("authorization", f"Bearer {KEY}")])
            return reply

    def load(self, address: str, connections: int, seconds: int) -> Measure:
        """`connections` is the number of calls at once, on one HTTP/2 connection."""
        require("h2load", "nghttp2-client")
        reply_bytes = (5 + len(self.once(address))) * self.per_call
        with TemporaryDirectory() as folder:
            body, log = Path(folder, "body"), Path(folder, "log")
            body.write_bytes((struct.pack(">BI", 0, len(self.message)) + self.message) * self.per_call)
            flags = ["-c1", f"-m{connections}", f"-D{seconds}", f"--data={body}", f"--log-file={log}"]
            for header in ("content-type: application/grpc", "te: trailers", f"authorization: Bearer {KEY}"):
                flags.append(f"--header={header}")
            report = _run("h2load", *flags, f"http://{address}{self.path}")
            latencies = np.loadtxt(log, usecols=2, ndmin=1) / 1e6
        # h2load does not read gRPC's status, but a failed call has no reply message.
        received = int(re.findall(r"\((\d+)\) data", report)[0])
        if received < len(latencies) * reply_bytes:
            raise RuntimeError(f"Calls to {self.path} failed:\n{report}")
        return Measure(received / reply_bytes * self.per_call / seconds, *np.percentile(latencies, [50, 99]))


def _run(*command: str) -> str:
    return subprocess.run([*on_core(1), *command], check=True, capture_output=True, text=True).stdout
