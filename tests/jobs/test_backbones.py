"""A job names only the backbones that the operator allows. No worker runs, so none is ever loaded."""

import grpc
import pytest
from google.protobuf.json_format import ParseDict

from latentry.api.stubs import latentry_pb2 as pb
from latentry.models.datasets import Datasets
from latentry.models.store import Store
from latentry.service.settings import Settings
from support.redis import RedisServer
from support.service import running_service

pytestmark = pytest.mark.xdist_group("backbones")

ALLOWED = ["microsoft/resnet-50", "/srv/backbones/own"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A service that allows two backbones and has no worker, with a data set to name."""
    folder = tmp_path_factory.mktemp("backbones")
    store, file = Store(folder / "store"), folder / "images"
    file.write_bytes(b"never read")
    dataset = Datasets(store).add(file, {"problem": None, "columns": None})
    with RedisServer(folder) as redis:
        env = {"LATENTRY_REDIS": redis.url, "LATENTRY_BACKBONES": ", ".join(ALLOWED)}
        with running_service(folder / "store", env=env) as service:
            yield service, store, {"model": "refused", "dataset": dataset, "method": "pretrained"}


def test_none_is_allowed_by_default():
    assert Settings.parse({}).backbones == []


@pytest.mark.parametrize(
    "named",
    [
        {},
        {"from": "facebook/dinov2-small"},
        {"options": {"backbone": "/srv/backbones"}},
        {"options": {"backbone": "/srv/backbones/own/../other"}},
    ],
)
def test_any_other_is_refused_over_rest_and_grpc(site, named):
    service, _, request = site
    reply = service.http.post("/jobs", json=request | named)
    assert reply.status_code == 403 and "--backbones" in reply.json()["error"]
    fields = named if "options" in named else {"settings": named}
    with pytest.raises(grpc.RpcError) as refusal:
        service.grpc.SubmitJob(ParseDict(request | fields, pb.JobRequest()))
    assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED


def test_a_listed_one_is_accepted_and_its_job_carries_the_list(site):
    service, store, request = site
    reply = service.http.post("/jobs", json=request | {"model": "accepted", "from": ALLOWED[0]})
    spec = store.jobs.job(reply.raise_for_status().json()["id"]).spec
    assert (spec.settings["options"], spec.backbones) == ({"backbone": ALLOWED[0]}, ALLOWED)
