"""`POST /jobs/preview`, and its agreement with admission. With a Redis and no worker, jobs stay queued."""

import io

import numpy as np
import pytest

from latentry.training import train
from support import samples
from support.queueing import queueing_service

pytestmark = pytest.mark.xdist_group("job previews")


@pytest.fixture(scope="module")
def service(shared_store, tmp_path_factory):
    """A service with the sample models, whose jobs stay queued."""
    with queueing_service(shared_store, tmp_path_factory.mktemp("previews")) as running:
        yield running


def uploaded(service, content):
    """Upload a file, and return its id."""
    return service.http.post("/datasets", content=content).json()["id"]


@pytest.fixture(scope="module")
def dataset(service):
    """The id of an uploaded table of customers."""
    return uploaded(service, samples.customers(90, seed=1).to_csv(index=False))


def preview(service, **job):
    """The plan of a job with these fields."""
    return service.http.post("/jobs/preview", json=job).raise_for_status().json()


def test_a_preview_has_the_settings_and_columns_of_the_version_that_is_then_trained(service, dataset):
    plan = preview(service, model="customers", dataset=dataset, options={"epochs": "5"}, promote="never")
    outcome = train(
        samples.customers(90, seed=1), "customers", store=service.store, epochs=5, promote="never"
    )

    trained = service.store.manifest(f"customers@{outcome.version}")
    assert plan["settings"] | {"device": "cpu"} == trained.recipe.model_dump(mode="json")
    assert plan["schema"] == trained.data_schema.model_dump(mode="json")
    assert (plan["inherited"]["label"], "epochs" in plan["inherited"]["options"]) == (["region"], False)
    assert (plan["base"]["version"], plan["rows"], plan["drop_in"], plan["problem"]) == (1, 90, True, None)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"options": {"grid": "3x5"}}, "'denoising-ae' has no option 'grid'"),
        ({"from": "readings"}, "takes no --from"),
        ({"new": True}, "There is a model of that name"),
    ],
)
def test_a_problem_is_the_refusal_that_the_job_would_get(service, dataset, job, words):
    job |= {"model": "customers", "dataset": dataset}

    plan = preview(service, **job)

    assert words in plan["problem"] and plan["rows"] == 90
    assert service.http.post("/jobs", json=job).json()["error"] == plan["problem"]


def test_a_job_that_is_ahead_is_named_in_the_notes(service, dataset):
    service.http.post("/jobs", json={"model": "busy", "dataset": dataset}).raise_for_status()

    assert "Another job for busy has not ended" in preview(service, model="busy", dataset=dataset)["notes"][0]


def test_arrays_and_images_are_planned_too(service):
    np.savez(file := io.BytesIO(), images=samples.digits(30), labels=np.arange(30) % 3)
    images, rows = uploaded(service, file.getvalue()), uploaded(service, samples.npy(samples.readings(20)))

    plan = preview(service, model="digits", dataset=images)
    assert (plan["rows"], plan["schema"]["shape"], plan["labels"]) == (30, [8, 8], ["labels"])
    columns = preview(service, model="readings", dataset=rows)["columns"]
    assert [column["in_file"] for column in columns] == [f"column_{at}" for at in range(1, 6)]
    assert (
        "The model takes images"
        in preview(service, model="digits", dataset=uploaded(service, "a\n1\n2\n7"))["problem"]
    )


def test_a_student_under_its_teachers_name_is_planned_as_it_is_retrained(service, dataset):
    frame, store = samples.customers(90), service.store
    train(frame, "taught", store=store, method="pca", latent=2, label="region")
    train(frame, "taught", store=store, method="distill", source="taught", epochs=3, promote="always")

    plan = preview(service, model="taught", dataset=dataset)
    assert (plan["settings"]["method"], plan["drop_in"], plan["problem"]) == ("distill", True, None)
    assert (plan["columns_of"], plan["inherited_by_method"]["pca"]["options"]["latent"]) == ("taught@2", 2)
    assert "The teacher, pca, is retrained first" in plan["notes"][0]
    assert (
        preview(service, model="taught", dataset=dataset, method="pca")["settings"]["options"]["latent"] == 2
    )


@pytest.mark.parametrize(
    ("change", "status"), [({"dataset": "absent"}, 404), ({"model": "../up"}, 422), ({"last_line": 0}, 422)]
)
def test_a_malformed_preview_is_refused(service, dataset, change, status):
    assert service.http.post("/jobs/preview", json={"dataset": dataset, **change}).status_code == status
