"""The gRPC server, on the same event loop as REST, so that their requests share batches."""

import asyncio
from functools import partial
from importlib.resources import files
from operator import methodcaller
from typing import Any

import grpc
from google.protobuf import empty_pb2, struct_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from ...api import stubs
from ...api.errors import SetupError
from ...api.stubs import latentry_pb2
from ...jobs.job_service import JobService
from ..core import Core
from ..health import Health
from ..management import Management
from . import open_inference
from .handlers import Context
from .management import management_handlers
from .operations import operation_handlers
from .parsing import parse_message

SERVICE = "latentry.v1.Latentry"


class _HealthServicer(health.aio.HealthServicer):  # pyright: ignore[reportAttributeAccessIssue]
    """gRPC's standard health service, which says what `/readyz` does."""

    def __init__(self, source: Health) -> None:
        super().__init__()
        self._source = source

    async def update(self) -> None:
        """Set every service's status from the current health."""
        statuses = health_pb2.HealthCheckResponse
        status = statuses.NOT_SERVING if self._source.status().unready else statuses.SERVING
        for service in ("", SERVICE, open_inference.SERVICE):
            await self.set(service, status)

    async def Check(self, request: health_pb2.HealthCheckRequest, context: Context) -> object:
        await self.update()
        return await super().Check(request, context)

    async def Watch(self, request: health_pb2.HealthCheckRequest, context: Context) -> None:
        await self.update()
        await super().Watch(request, context)


class RpcServer:
    """Serves Latentry's own calls, the Open Inference Protocol, health and reflection on one port."""

    def __init__(self, core: Core, management: Management, job_service: JobService, address: str) -> None:
        settings, pool = core.settings, _descriptors()
        self._server = grpc.aio.server(
            options=[
                ("grpc.max_receive_message_length", settings.max_message_bytes),
                ("grpc.per_message_decompression", 0),  # `parsing` does it
                # On by default, and then a second service on the same port would take half of the calls.
                ("grpc.so_reuseport", int(settings.workers > 1)),
                # By default, calls are cancelled at random once 1,000 are waiting to be handed to us.
                ("grpc.server.max_pending_requests", max(1000, settings.max_pending_requests)),
                ("grpc.server.max_pending_requests_hard_limit", 2 * max(1500, settings.max_pending_requests)),
                # By default a client that pings oftener than every 5 minutes is cut off, calls and all.
                ("grpc.http2.min_ping_interval_without_data_ms", 5000),
                ("grpc.keepalive_permit_without_calls", 1),
                # By default the streams of a client that has vanished are kept for two hours.
                ("grpc.keepalive_time_ms", 300_000),
            ],
        )
        self._stopping = asyncio.Event()
        services = {
            SERVICE: operation_handlers(core, self._stopping)
            | management_handlers(core, management, job_service),
            open_inference.SERVICE: open_inference.inference_handlers(core, pool),
        }
        self.health = _HealthServicer(core.health)
        reflector = reflection.aio.ReflectionServicer(
            [*services, health.SERVICE_NAME, reflection.SERVICE_NAME], pool
        )
        services |= _standard_handlers(self.health, reflector)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(name, handlers) for name, handlers in services.items()]
        )
        try:
            if settings.tls_cert and settings.tls_key:
                pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
                self.port = self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            message = f"gRPC cannot listen on {address}; free it, or pass another --grpc-port."
            raise SetupError(message) from None

    async def start(self) -> None:
        """Begin to take calls."""
        await self.health.update()
        await self._server.start()

    async def stop(self, grace: float) -> None:
        """Take no new call, and give those in flight `grace` seconds."""
        self._stopping.set()
        await self.health.enter_graceful_shutdown()
        await self._server.stop(grace)


def _standard_handlers(checker: Any, reflector: Any) -> dict[str, dict[str, grpc.RpcMethodHandler]]:
    """Handlers for health and reflection. The stock ones could not read a compressed request."""
    check = partial(parse_message, health_pb2.HealthCheckRequest), methodcaller("SerializeToString")
    reflect = (
        partial(parse_message, reflection_pb2.ServerReflectionRequest),
        methodcaller("SerializeToString"),
    )
    return {
        health.SERVICE_NAME: {
            "Check": grpc.unary_unary_rpc_method_handler(checker.Check, *check),
            "Watch": grpc.unary_stream_rpc_method_handler(checker.Watch, *check),
        },
        reflection.SERVICE_NAME: {
            "ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(
                reflector.ServerReflectionInfo, *reflect
            )
        },
    }


def _descriptors() -> DescriptorPool:
    """Every served file, in a pool of our own: the process's may hold another copy of `inference`."""
    pool = DescriptorPool()
    for module in (empty_pb2, struct_pb2, latentry_pb2, health_pb2, reflection_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for file in FileDescriptorSet.FromString((files(stubs) / "inference.binpb").read_bytes()).file:
        pool.Add(file)
    return pool
