"""HTTP on a raw socket, which can stop in the middle of a request, and the service's metrics."""

import json
import signal
import socket
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families


@contextmanager
def partial_post(service, path, length, start=b"", headers=""):
    """Yield a socket that has sent the headers of a POST and only the `start` of its body."""
    address = urlsplit(service.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{headers}\r\n"
        connection.sendall(head.encode() + start)
        yield connection


def read_response(connection, read=json.load):
    """Read a response from a socket, and return its status and its body as parsed by `read`."""
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, read(response)


def metric(service, name, **labels):
    """The sum of the samples of `latentry_NAME` that have these labels."""
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    samples = [
        sample for family in families for sample in family.samples if sample.name == f"latentry_{name}"
    ]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def post_concurrently(service, path, bodies, headers="", read=json.load):
    """POST the bodies to a stopped service, so it finds them together. Returns each status and reply."""
    with ExitStack() as stack:
        connections = [
            stack.enter_context(partial_post(service, path, len(body), b"", headers)) for body in bodies
        ]
        service.process.send_signal(signal.SIGSTOP)
        try:
            for connection, body in zip(connections, bodies, strict=True):
                connection.sendall(body)
        finally:
            service.process.send_signal(signal.SIGCONT)
        return [read_response(connection, read) for connection in connections]
