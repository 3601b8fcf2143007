"""`GET /models/{name}/map` and the download of its rows, on a real service with keys."""

import io
import shutil
import subprocess
import sys
import zipfile
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest

from latentry.api.output_files import CSV, XLSX, ZIP
from latentry.models import Store
from latentry.reports import map as maps
from latentry.training import train
from support import samples
from support.service import running_service

pytestmark = pytest.mark.xdist_group("map")

CUSTOMERS = samples.customers().rename(columns={"age": "line"})
CUSTOMERS.loc[300, "spend"] = 123456.789


@pytest.fixture(scope="module")
def store(shared_store, tmp_path_factory):
    """The shared models, and `filed`, whose file has a column called "line" and an odd row on line 302."""
    folder = tmp_path_factory.mktemp("mapped")
    store = Store(shutil.copytree(shared_store.objects.location, folder / "store"))
    CUSTOMERS.to_csv(folder / "customers.csv", index=False)
    train(folder / "customers.csv", "filed", store=store, method="pca", label="region")
    return store


@pytest.fixture(scope="module")
def keyed(store):
    """A service with both keys, whose client sends the admin key."""
    keys = {"LATENTRY_ADMIN_KEY": "admin-key", "LATENTRY_API_KEY": "api-key"}
    with running_service(store.objects.location, env=keys) as service:
        service.http.headers["Authorization"] = "Bearer admin-key"
        yield service


def map_of(service, model):
    """A model's map, with its columns' `cells` by name."""
    found = service.http.get(f"/models/{model}/map").raise_for_status().json()
    return found | {"cells": {column["name"]: column["cells"] for column in found["columns"]}}


def download(service, model, rows, accept=CSV):
    return service.http.post(f"/models/{model}/map/rows", json={"rows": rows}, headers={"Accept": accept})


def test_the_rows_need_the_admin_key_and_are_never_cached(keyed):
    for method, path in (("GET", "/models/filed/map"), ("POST", "/models/filed/map/rows")):
        for key, status in (("wrong", 401), ("api-key", 403), ("admin-key", 200)):
            reply = keyed.http.request(
                method, path, json={"rows": [0]}, headers={"Authorization": f"Bearer {key}"}
            )
            assert reply.status_code == status
        assert reply.headers["cache-control"] == "no-store"


def test_each_point_has_its_line_of_the_file_with_the_models_own_answers(keyed, store):
    found = map_of(keyed, "filed")
    lines = np.array(found["cells"].pop("file_line"), int)
    assert sorted(lines) == list(range(2, 402)) and found["total"] == 400
    written = pd.read_csv(io.StringIO(CUSTOMERS.to_csv(index=False)), dtype=str, keep_default_na=False)
    assert found["cells"] == written.iloc[lines - 2].to_dict("list")
    assert lines[np.argmax(found["anomaly_scores"])] == 302
    assert found["clusters"] == store.load("filed").cluster(CUSTOMERS.iloc[lines - 2]).clusters.tolist()

    points, regions = np.array(found["points"]), np.array(found["cells"]["region"])
    assert points.min() == 0 and points.max() == 1
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(1)[:, 1]
    assert (regions[nearest] == regions).mean() > 0.95


def test_a_selection_downloads_in_its_order_with_types_and_is_not_traffic(keyed):
    found, drift = map_of(keyed, "filed"), keyed.http.get("/models/filed/drift").json()
    chosen = [found["cells"]["plan"].index("=team"), found["cells"]["file_line"].index("302")]
    keys = [found["rows"][at] for at in chosen]
    sheet = pd.read_excel(io.BytesIO(download(keyed, "filed", keys, XLSX).content))
    assert sheet["id"].tolist() == [found["cells"]["id"][at] for at in chosen]
    assert (sheet.file_line[1], sheet.spend[1], sheet.plan[0]) == (302, 123456.789, "=team")
    assert sheet.joined[1] == pd.Timestamp(CUSTOMERS.joined[300])
    clusters = keyed.http.get("/models/filed/clusters").json()["clusters"]
    assert sheet.cluster_names.tolist() == [clusters[found["clusters"][at]]["name"] for at in chosen]

    assert pd.read_csv(io.StringIO(download(keyed, "filed", keys).text)).plan[0] == "'=team"
    assert keyed.http.get("/models/filed/drift").json() == drift


def test_images_are_shown_and_download_as_a_zip(keyed):
    found = map_of(keyed, "digits")
    digits = samples.digits()[np.array(found["cells"]["row"][:3], int)]
    np.testing.assert_array_equal([samples.pixels_of(b64decode(png)) for png in found["images"][:3]], digits)
    with zipfile.ZipFile(io.BytesIO(download(keyed, "digits", found["rows"][:3], ZIP).content)) as archive:
        table = pd.read_csv(archive.open("results.csv"))
        np.testing.assert_array_equal([samples.pixels_of(archive.read(name)) for name in table.png], digits)


@pytest.mark.parametrize(
    ("rows", "accept", "status", "words"),
    [
        ([400], CSV, 422, "has no row 400"),
        ([-1], CSV, 422, "has no row -1"),
        ([], CSV, 422, "rows"),
        ([0], ZIP, 406, "are not images"),
        ([0], "application/x-npy", 406, "ask for CSV"),
    ],
)
def test_a_wrong_selection_is_explained(keyed, rows, accept, status, words):
    reply = download(keyed, "filed", rows, accept)
    assert reply.status_code == status and words in reply.json()["error"]


def test_a_user_is_described_by_their_ratings(keyed, store):
    ratings = samples.ratings()
    train(ratings, "films", store=store, method="rbm-cf", epochs=1)
    found = map_of(keyed, "films@1")
    own = ratings[ratings.userId == int(found["cells"]["userId"][0])]
    assert found["cells"]["ratings"][0] == str(len(own))
    assert float(found["cells"]["mean rating"][0]) == pytest.approx(own.rating.mean(), abs=0.006)
    best = int(found["cells"]["best-rated movieId"][0].split(", ")[0])
    assert own.rating[own.movieId == best].item() == own.rating.max()
    assert pd.read_csv(io.StringIO(download(keyed, "films@1", [0]).text)).ratings.item() == len(own)


def test_rows_that_share_a_node_of_a_som_have_points_of_their_own(store):
    train(samples.readings(), "nodes", store=store, method="som", epochs=2)
    assert len(set(maps.make_map(store, store.load("nodes@1").engine).points)) == 300


def test_a_map_that_must_leave_rows_out_keeps_the_oddest(store, monkeypatch):
    monkeypatch.setattr(maps, "MAX_POINTS", 1)
    found = maps.make_map(store, store.load("filed").engine)
    assert found.sampled == 1 and len(found.rows) < 40 and "302" in found.columns[0].cells


def test_a_map_does_not_wait_for_matplotlib():
    code = "import sys, latentry.reports.child; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_example_row_needs_the_admin_key(keyed):
    reply = keyed.http.get("/models/customers/example", headers={"Authorization": "Bearer api-key"})
    assert reply.status_code == 403
    assert "example" not in keyed.http.get("/models/customers").json()
