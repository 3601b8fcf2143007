"""A real `latentry serve` process, with clients for it."""

import json
import socket
import time
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import httpx

from latentry.api.stubs.latentry_pb2_grpc import LatentryStub
from latentry.cli.background import background_service, clean_environment

# By default a process's channels share connections, and a new one fails if its port was lately refused.
CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
_reservations = []


def free_port():
    """A loopback port that nothing listens on, reserved for a server that sets SO_REUSEADDR.

    It stays bound, or the system might give it to another test's server before this one's has started.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    _reservations.append(reservation)
    return reservation.getsockname()[1]


def listens(port):
    """Whether anything listens on a loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_service(store, *flags, env=None):
    """Run a service for a block, with the clients `http`, `grpc` and `channel`, and its log `events()`."""
    channel_options = [*CHANNEL_OPTIONS, ("grpc.max_receive_message_length", -1)]
    with (
        background_service(store, *map(str, flags), env=clean_environment(env)) as service,
        httpx.Client(base_url=service.url, timeout=120, trust_env=False) as http,
        grpc.insecure_channel(service.grpc_address, channel_options) as channel,
    ):
        yield SimpleNamespace(
            **vars(service),
            http=http,
            channel=channel,
            grpc=LatentryStub(channel),
            events=lambda: [json.loads(line) for line in service.log.read_text().splitlines()],
        )


def eventually(condition, timeout=60):
    """Poll `condition` and return its first true value. The test fails if there is none in time."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return value
