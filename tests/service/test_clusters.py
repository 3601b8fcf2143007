"""A model's clusters are the same document over REST, over gRPC and in the client."""

from google.protobuf.json_format import MessageToDict

from latentry.api.client import Client
from latentry.api.stubs import latentry_pb2 as pb
from latentry.models.clusters import describe_clusters
from support.service import running_service


def test_every_interface_gives_the_same_clusters(service, shared_store):
    document = describe_clusters(shared_store, shared_store.manifest("customers"))
    assert [max(cluster["labels"]["region"].values()) for cluster in document["clusters"]] == [1, 1, 1]
    assert service.http.get("/models/customers/clusters").json() == document
    assert MessageToDict(service.grpc.GetClusters(pb.ModelRequest(name="customers@1"))) == document
    with Client(str(service.http.base_url)) as client:
        assert client.clusters("customers") == document


def test_a_version_that_does_not_exist_is_not_found(service):
    assert service.http.get("/models/customers@9/clusters").status_code == 404


def test_the_labels_rates_need_the_admin_key(shared_store):
    keys = {"LATENTRY_API_KEY": "a" * 24, "LATENTRY_ADMIN_KEY": "b" * 24}
    with running_service(shared_store.objects.location, env=keys) as service:
        replies = [
            service.http.get("/models/customers/clusters", headers={"Authorization": f"Bearer {key}"})
            for key in keys.values()
        ]
    assert [reply.status_code for reply in replies] == [403, 200]
