"""The Overview, Versions, Drift, Jobs and API pages, on a model with a refused version."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from latentry.models import Store
from latentry.training import train
from support import samples
from support.console import follow, press, row_of, visit, wait_until_rendered
from support.service import eventually, running_service

pytestmark = pytest.mark.xdist_group("console pages")

PHONE = {"width": 390, "height": 800}
QUICK = {"epochs": 15, "hidden": "16"}


def homes(count=301, seed=0):
    """Homes in two districts, whose total is their rent and their fees."""
    random = np.random.default_rng(seed)
    is_east = np.arange(count) % 3 == 0
    rent, fees = random.integers(900, 1500, count) + 900 * is_east, random.integers(10, 90, count)
    return pd.DataFrame(
        {
            "home id": [f"H-{at:05}" for at in range(count)],
            "longitude": (random.normal(-122.42, 0.01, count) + 0.05 * is_east).round(5),
            "built": 2007 + np.arange(count) // 3 % 3,
            "district": np.where(is_east, "east", "west"),
            "rent": rent,
            "fees": fees,
            "total": rent + fees,
        }
    )


HOMES = homes()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Serves version 1 of `homes`. A job's version 2 was refused, and version 3 was not to be promoted."""
    store = Store(tmp_path_factory.mktemp("pages"))
    train(HOMES, "homes", store=store, index=True, id="home id", **QUICK)
    with running_service(store.objects.location) as running:
        in_cents = HOMES.assign(**{name: HOMES[name] * 100 for name in ("rent", "fees", "total")})
        dataset = running.http.post("/datasets", content=in_cents.to_csv(index=False)).json()["id"]
        job = running.http.post("/jobs", json={"model": "homes", "dataset": dataset}).json()["id"]
        eventually(lambda: running.http.get(f"/jobs/{job}").json()["finished"], timeout=300)
        train(HOMES, "homes", store=store, promote="never")
        running.store = store
        yield running


def served(service):
    return service.store.promotion("homes").version


def assert_fits(page):
    """Nothing has to be scrolled sideways."""
    boxes = page.locator("html, section > .table, section > div > .table")
    assert boxes.evaluate_all("boxes => boxes.every((box) => box.scrollWidth <= box.clientWidth)")


def test_the_overview_has_real_ranges_the_index_the_segments_and_what_to_do(page, service):
    page.set_viewport_size(PHONE)
    visit(page, service, "models", "homes")

    low, middle, high = HOMES.longitude.min(), HOMES.longitude.median(), HOMES.longitude.max()
    expect(page.get_by_text(f"{low} to {high}, typically {middle}")).to_be_visible()
    expect(row_of(page, "built")).to_contain_text("2007 to 2009, typically 2008")
    expect(page.get_by_text("training rows, by home id")).to_be_visible()
    for cluster in service.http.get("/models/homes/clusters").json()["clusters"][:2]:
        expect(page.get_by_text(f"{cluster['cluster']}: {cluster['name']}", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="on the map")).to_have_attribute("href", "#/models/homes/map")
    links = page.get_by_role("list", name="What to do with it").get_by_role("link")
    assert links.evaluate_all("links => links.map((link) => link.hash)") == [
        f"#/models/homes/try?task={task}"
        for task in ("anomalies", "gaps", "segments", "similar", "synthetic")
    ]
    assert_fits(page)


def test_the_example_is_a_real_and_ordinary_row_that_the_api_page_starts_from(page, service):
    example = service.http.get("/models/homes/example").json()["example"]
    assert example in samples.records(HOMES.drop(columns="home id"))
    assert service.http.post("/score?model=homes", json={"inputs": [example]}).json()["anomaly_scores"][0] < 1

    visit(page, service, "api")
    page.get_by_text("/score", exact=True).click()
    body = page.get_by_label("Body", exact=True)
    expect(body).to_have_value(re.compile(f"{example['longitude']},"))
    assert json.loads(body.input_value())["inputs"] == [example]


def test_a_refused_version_says_why_and_is_promoted_only_once_confirmed(page, service):
    page.set_viewport_size(PHONE)
    visit(page, service, "models", "homes@2")
    expect(page.locator(".notice.warning")).to_contain_text(
        "Refused by the gate. Its data does not look like"
    )
    follow(page, "Compare and promote")
    expect(row_of(page, "Version 3")).to_contain_text("Stored, not served")
    expect(row_of(page, "Version 2").get_by_text("as if it were in other units")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("latentry promote")
    assert_fits(page)

    dialog, promote = page.get_by_role("alertdialog"), page.get_by_label("Promote version 2")
    promote.press("Enter")
    expect(dialog).to_contain_text(re.compile("Serve version 2 of homes.*other units.*in place of version 1"))
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    expect(promote).to_be_focused()
    assert served(service) == 1

    promote.click()
    press(page, "Promote anyway")
    expect(row_of(page, "Version 2")).to_contain_text("Serving")
    expect(row_of(page, "Version 1")).to_contain_text("Served earlier")
    assert served(service) == 2
    press(page, "Promote version 1")  # which the gate passed, so nothing is asked
    expect(row_of(page, "Version 2")).to_contain_text("served for a while")
    assert served(service) == 1


def test_a_phone_shows_that_a_retrain_was_refused_and_why(page, service):
    page.set_viewport_size(PHONE)
    visit(page, service, "jobs")
    expect(page.get_by_text("Refused by the gate")).to_be_visible()
    expect(page.get_by_text("Its data does not look like version 1's")).to_be_visible()
    assert_fits(page)
    follow(page, "homes")
    expect(page.locator(".badge")).to_have_text("Refused by the gate")


def test_the_api_page_asks_before_it_erases_or_switches_anything(page, service):
    sent = []
    page.on("request", lambda request: request.method == "GET" or sent.append(request.url))
    paths = service.http.get("/openapi.json").json()["paths"]
    risky = [("DELETE", path) for path, methods in paths.items() if "delete" in methods]
    risky += [("POST", "/models/{name}/promote"), ("POST", "/models/{name}/rollback")]
    visit(page, service, "api")
    dialog = page.get_by_role("alertdialog")

    def enter(method, path, value):
        route = page.locator("details.route").filter(has_text=re.compile(f"^{method}{re.escape(path)}[A-Z]"))
        if route.get_attribute("open") is None:
            route.locator("> summary").click()
        route.locator("input").first.fill(value)
        page.keyboard.down("Enter")
        expect(dialog).to_contain_text(f"{value}?")
        return route

    for method, path in risky:
        enter(method, path, "homes")
        for _ in range(4):  # the key is held down
            page.keyboard.down("Enter")
        page.keyboard.up("Enter")
        page.keyboard.press("Escape")
        expect(dialog).to_have_count(0)
    assert not sent

    dataset = service.http.post("/datasets", content=HOMES.to_csv(index=False)).json()["id"]
    route = enter("DELETE", "/datasets/{id}", dataset)
    page.keyboard.up("Enter")
    press(page, "Delete for good")
    expect(route).to_contain_text("200 OK")
    assert service.http.get(f"/datasets/{dataset}").status_code == 404


def test_drift_says_which_way_a_column_moved_and_names_a_new_category(page, service):
    rows = homes(400, seed=1)
    rows.loc[:99, "district"], rows["built"] = "<i>north", 2015
    service.http.post("/encode?model=homes@3", json={"inputs": samples.records(rows)}).raise_for_status()
    page.set_viewport_size(PHONE)
    visit(page, service, "models", "homes@3", "drift")

    expect(page.get_by_text("Higher: the median went from 2008 to about 2015.")).to_be_visible()
    expect(page.get_by_text("New: “<i>north” (25%). “west” fell from 66% to 50%.")).to_be_visible()
    row_of(page, "district").get_by_text("Compare").click()
    expect(row_of(page, "east").last).to_have_text(re.compile("east33.6%25%"))
    segment = service.http.get("/models/homes@3/clusters").json()["clusters"][0]["name"]
    expect(page.get_by_text(f"0: {segment}", exact=True)).to_be_visible()
    wait_until_rendered(page)
    assert_fits(page)
