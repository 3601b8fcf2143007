"""The drift monitor's sample, and what a running service reports."""

import numpy as np
import pytest

from latentry.api.stubs import latentry_pb2 as pb
from latentry.service.drift import RowSample
from support import samples
from support.messages import request
from support.raw_http import metric
from support.service import eventually, running_service


@pytest.mark.parametrize("batch", [1, 7, 1024])
def test_the_sample_is_bounded_and_even_over_all_that_was_offered(batch):
    sample, rows = RowSample(2000), np.arange(100_000.0)[:, None]
    for start in range(0, len(rows), batch):
        sample.offer(rows[start : start + batch])
    taken = sample.take()
    assert 700 < len(np.unique(taken)) == len(taken) <= 2000
    assert np.histogram(taken, bins=4, range=(0, 100_000))[0].min() > 0.17 * len(taken)
    assert sample.take() is None


@pytest.mark.parametrize("workers", [1, 2])
def test_the_service_is_quiet_then_names_a_shifted_column_then_forgets_it(shared_store, workers):
    with running_service(shared_store.objects.location, f"--workers={workers}") as service:

        def drift(name="readings"):
            return service.http.get(f"/models/{name}/drift", headers={"Connection": "close"}).json()

        assert (drift()["status"], drift()["rows"]) == ("too few rows", 0)
        for rows in samples.readings(300, seed=1):
            service.http.post("/encode?model=readings", json={"inputs": [rows.tolist()]})
        # Each new connection reaches either worker, so many in a row show that both have the counts.
        eventually(lambda: all(drift()["rows"] >= 250 for _ in range(24)))
        assert drift()["status"] == "stable" and metric(service, "drift_detected") == 0

        service.grpc.Cluster(request("readings", samples.readings(1500, seed=2) + np.array([0, 0, 30, 0, 0])))
        eventually(lambda: all(drift()["drifted_columns"] == ["column_3"] for _ in range(8)))
        assert service.grpc.GetDrift(pb.ModelRequest(name="readings"))["drifted"]
        assert eventually(lambda: metric(service, "drift_detected", model="readings")) == 1
        assert metric(service, "drift_column_psi", column="column_3") > 0.5

        moved = drift()["columns"][2]
        assert moved["direction"] == "higher"
        assert 20 < moved["quantiles"]["median"] - moved["training_quantiles"]["median"] < 32

        # One row a connection, so that each worker has seen only a part of the new plan.
        for at, row in enumerate(samples.records(samples.customers(120, seed=1))):
            body = {"inputs": [row | {"plan": "gold"} if at % 2 else row]}
            service.http.post("/encode?model=customers", json=body, headers={"Connection": "close"})

        def new_plans():
            (plan,) = (column for column in drift("customers")["columns"] if column["name"] == "plan")
            return {each["value"]: each["share"] for each in plan["new_categories"]}

        eventually(lambda: new_plans() == {"gold": pytest.approx(0.5, abs=0.04)})
        assert "gold" in str(service.grpc.GetDrift(pb.ModelRequest(name="customers")))

        def ordinary_again():
            service.grpc.Cluster(request("readings", samples.readings(2000, seed=3)))
            return service.grpc.GetDrift(pb.ModelRequest(name="readings"))["status"] == "stable"

        eventually(ordinary_again)
