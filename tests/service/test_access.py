"""Keys, the checks on browsers, and TLS, over REST and gRPC."""

import ssl
import subprocess

import grpc
import httpx
import pytest
from google.protobuf.empty_pb2 import Empty
from tritonclient.grpc import service_pb2, service_pb2_grpc

from latentry.api import Client
from latentry.api.errors import Forbidden, InvalidOption, Unavailable
from latentry.api.stubs import latentry_pb2 as pb
from latentry.api.stubs.latentry_pb2_grpc import LatentryStub
from latentry.service.access import Access, Permission
from latentry.service.settings import Settings
from support.messages import request
from support.service import running_service

pytestmark = pytest.mark.xdist_group("access")
OPEN = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}


@pytest.fixture(scope="module")
def keyed(shared_store):
    """A service with both keys."""
    with running_service(
        shared_store.objects.location, env={"LATENTRY_API_KEY": "use", "LATENTRY_ADMIN_KEY": "rule"}
    ) as running:
        yield running


def test_every_route_but_the_probes_needs_its_key(keyed):
    document = keyed.http.get("/openapi.json")
    assert "readings" not in document.text
    routes = [(method, path) for path, methods in document.json()["paths"].items() for method in methods]
    assert len(routes) > 25
    for method, template in routes:
        path = template.format(name="absent", id="absent", version=1)
        nobody, wrong, operator, admin = (
            keyed.http.request(
                method, path, headers={"Authorization": f"Bearer {key}"} if key else {}
            ).status_code
            for key in (None, "us", "use", "rule")
        )
        assert (nobody, wrong) == ((200, 200) if path in OPEN else (401, 401)), path
        assert (operator == 403) == path.startswith(("/models", "/methods", "/jobs", "/datasets")), path
        assert operator != 401 and admin not in (401, 403), path


def test_every_grpc_call_needs_its_key(keyed):
    def status(method, key):
        call = keyed.channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
        replies = call(iter([b""]), metadata=[("authorization", f"Bearer {key}")])
        return _drained(replies)

    for method in pb.DESCRIPTOR.services_by_name["Latentry"].methods:
        assert status(method, "us") == grpc.StatusCode.UNAUTHENTICATED, method.name
        manages = method.input_type.name != "Request"
        assert (status(method, "use") == grpc.StatusCode.PERMISSION_DENIED) == manages, method.name
    assert len(keyed.grpc.ListModels(Empty(), metadata=[("authorization", "bearer rule")]).models) == 3
    assert keyed.grpc.Generate(request("readings"), metadata=[("authorization", "Bearer use")]).version == 1
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        service_pb2_grpc.GRPCInferenceServiceStub(keyed.channel).ModelInfer(service_pb2.ModelInferRequest())


def _drained(replies):
    """The status with which a stream of replies ends."""
    try:
        list(replies)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def test_with_no_admin_key_management_is_off():
    with pytest.raises(Forbidden, match="LATENTRY_ADMIN_KEY"):
        Access(Settings(api_key="use")).check(Permission.MANAGE, {b"authorization": b"Bearer use"})


def test_another_address_needs_keys_or_a_waiver():
    # Only the rule is asked: nothing is bound.
    with pytest.raises(InvalidOption, match="--allow-no-keys"):
        Access(Settings(host="0.0.0.0"))
    with pytest.raises(InvalidOption, match="--allow-no-keys"):
        Access(Settings(host="0.0.0.0", api_key=" "))
    assert Access(Settings(host="0.0.0.0", admin_key="rule")).keyed
    assert not Access(Settings(host="0.0.0.0", allow_no_keys=True)).keyed


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:1"},
        {"Origin": "http://rebound.example", "Host": "rebound.example"},
    ],
)
def test_with_no_keys_another_sites_page_can_do_nothing(service, shared_store, headers):
    for method, path in (
        ("POST", "/jobs"),
        ("DELETE", "/models/readings"),
        ("POST", "/generate?model=customers"),
    ):
        assert service.http.request(method, path, headers=headers).status_code == 403
    assert "readings" in shared_store.names()


def test_with_no_keys_only_our_own_page_sees_the_models(service):
    assert service.http.get("/models", headers={"Origin": service.url}).status_code == 200
    for path in ("/models", "/metrics", "/v2/models/readings"):
        assert service.http.get(path, headers={"Host": "rebound.example"}).status_code == 403


def test_tls_covers_both_transports(shared_store, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    with running_service(shared_store.objects.location, "--tls-cert", cert, "--tls-key", key) as service:
        trusted = ssl.create_default_context(cafile=cert)
        assert (
            httpx.post(f"{service.url}/generate?model=readings", verify=trusted, trust_env=False).json()[
                "version"
            ]
            == 1
        )
        with Client(service.url, ca_certs=str(cert), trust_env=False) as client:
            assert client.model("readings").version == 1
        with pytest.raises(Unavailable, match="certificate"):
            Client(service.url, retries=0, trust_env=False).model("readings")
        with grpc.secure_channel(
            service.grpc_address, grpc.ssl_channel_credentials(cert.read_bytes())
        ) as channel:
            assert LatentryStub(channel).Generate(request("readings")).version == 1
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            service.grpc.Generate(request("readings"))
