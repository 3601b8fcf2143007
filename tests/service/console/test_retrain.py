"""The training form shows what its job will do. With a Redis and no worker, jobs stay queued."""

import io
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from latentry.models import Store
from latentry.models.store.job import JobResult
from latentry.training import train
from support import samples
from support.console import choose_file, follow, pick, press, row_of, visit
from support.queueing import queueing_service
from support.service import running_service
from support.stores import republish

pytestmark = pytest.mark.xdist_group("console-retrain")


@pytest.fixture(scope="module")
def queueing(shared_store, tmp_path_factory):
    """A service whose jobs stay queued."""
    with queueing_service(shared_store, tmp_path_factory.mktemp("queueing")) as running:
        yield running


def csv(frame):
    """A frame as the bytes of a CSV file."""
    return frame.to_csv(index=False).encode()


def open_form(page, service, content, file="data.csv", **query):
    """Upload a file, and wait for its training form."""
    visit(page, service, "train", **query)
    choose_file(page, file, content)
    expect(page.get_by_role("button", name="Start training")).to_be_visible()


def start(page, service):
    """Press the button, and give the job's status."""
    press(page, "Start training")
    page.wait_for_url("**/jobs/*")
    return service.http.get(f"/jobs/{page.url.rpartition('/')[2]}").json()


def cells(page, column):
    """The cells of a column's row in the form."""
    return row_of(page, column).get_by_role("cell")


def test_a_retrain_of_a_model_that_was_never_served_keeps_what_the_form_says(page, tmp_path):
    store, frame = Store(tmp_path), samples.customers(150)
    train(
        frame, "map", store=store, method="som", grid="3x5", label="region", ignore="clock", promote="never"
    )
    with running_service(tmp_path) as service:
        visit(page, service, "models", "map")
        follow(page, "Retrain")
        expect(page.get_by_text("No version is served")).to_be_visible()
        choose_file(page, "newer.csv", csv(samples.customers(150, seed=1)))

        expect(page.get_by_role("radio", name="som", exact=True)).to_be_checked()
        expect(page.get_by_text("it keeps")).to_contain_text("grid 3 × 5")
        expect(cells(page, "region").last).to_have_text("Label")
        expect(cells(page, "clock").last).to_have_text("Ignore")
        expect(page.get_by_label("Promote")).to_have_value("never")
        expect(page.get_by_text("will be stored, and not served")).to_be_visible()
        page.get_by_text("How the file is read").click()
        page.get_by_label("Last line").fill("121")
        press(page, "Read it again")
        expect(page.get_by_text("120 rows · 8 columns")).to_be_visible()
        press(page, "Start training")
        expect(page.get_by_text("Version 2 is stored, but was not promoted.")).to_be_visible()

        visit(page, service, "train", model="map")
        follow(page, "Or use the data of version 2 again")
        expect(page.get_by_text("120 rows · 8 columns")).to_be_visible()

    old, new = store.manifest("map@1"), store.manifest("map@2")
    assert (new.method, new.options, new.data_schema.labels) == ("som", old.options, ["region"])
    assert (new.data_schema.names, store.promotion("map").version) == (old.data_schema.names, None)


def test_a_name_that_is_being_trained_is_listed_and_cannot_be_started_again(refused_page, queueing):
    page, other = refused_page, refused_page.context.new_page()
    for tab in (page, other):
        open_form(tab, queueing, csv(samples.customers(50)), "twice.csv")
    job = start(page, queueing)

    press(other, "Start training")
    name = other.get_by_label("Name", exact=True)
    expect(name).to_have_accessible_description(re.compile("There is a model of that name"))
    assert [own["model"] for own in queueing.http.get("/jobs").json()["jobs"]].count("twice") == 1

    follow(other, "Models")
    expect(row_of(other, "twice")).to_contain_text("Waiting to train")
    expect(other.get_by_role("link", name="twice")).to_have_attribute("href", f"#/jobs/{job['id']}")
    queueing.http.delete(f"/jobs/{job['id']}")
    expect(row_of(other, "twice")).to_have_count(0)


def test_the_new_file_is_described_beside_the_old_as_the_job_will_read_it(page, queueing):
    frame = samples.customers(200, seed=3).query("plan != 'free'").assign(spend=2.5e6, extra=1)
    open_form(page, queueing, csv(frame.rename(columns=str.upper)), model="customers")

    spend = queueing.store.manifest("customers").data_schema.columns[2].summary
    expect(cells(page, "spend")).to_have_text(
        [
            "spend as SPEND",
            re.compile("Always 2500000"),
            re.compile(f"{spend.min} to {spend.max}, typically {spend.median}; .* gaps"),
            "number",
            "Input",
        ]
    )
    expect(cells(page, "plan").nth(1)).not_to_contain_text("free")
    expect(cells(page, "plan").nth(2)).to_contain_text("free")
    expect(cells(page, "region").last).to_have_text("Label")
    expect(row_of(page, "EXTRA")).to_contain_text("not a column of the model")
    expect(page.get_by_text("Not in this file")).to_have_count(0)

    open_form(page, queueing, csv(frame.drop(columns="age").rename(columns=str.upper)), model="customers")
    expect(page.get_by_text("no column 'age'")).to_be_visible()
    expect(page.get_by_text("Not in this file")).to_have_count(1)
    expect(row_of(page, "age")).to_contain_text("Not in this file")
    expect(cells(page, "spend").nth(1)).to_contain_text("Always 2500000")


def test_a_label_that_the_file_lacks_and_an_assumed_setting_are_shown(page, queueing):
    frame = samples.customers(80)[["age", "spend", "region"]].assign(day=["03/04/2024", "05/06/2024"] * 40)
    train(frame, "days", store=queueing.store, method="pca", label="region", date_order="day-first")

    open_form(page, queueing, csv(frame.drop(columns="region")), model="days")

    expect(row_of(page, "region")).to_contain_text("Not in this file")
    expect(page.get_by_text("Date order set to day-first as for days@1")).to_be_visible()
    expect(page.get_by_text("in place of version 1 if it passes the gate")).to_be_visible()
    pick(page, "kmeans")
    expect(page.get_by_text("The new version starts over")).to_be_visible()


def test_a_sheet_that_was_not_shown_is_not_trained_on(page, queueing):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        samples.customers(40)[["age", "spend"]].to_excel(book, sheet_name="May", index=False)
        samples.customers(70)[["plan", "clock"]].to_excel(book, sheet_name="June", index=False)
    open_form(page, queueing, content.getvalue(), "sheets.xlsx")
    page.get_by_label("Sheet").fill("May")
    press(page, "Read it again")
    page.get_by_label("Use of age").select_option("Label")

    page.get_by_label("Sheet").fill("June")
    press(page, "Start training")

    expect(page.get_by_role("alert")).to_contain_text("read with the new settings")
    expect(page.get_by_text("70 rows · 2 columns")).to_be_visible()
    expect(page.get_by_label("Use of plan")).to_be_visible()
    assert "sheets" not in [job["model"] for job in queueing.http.get("/jobs").json()["jobs"]]
    assert start(page, queueing)["settings"] == {"sheet": "June"}


def test_a_job_that_failed_is_set_up_again_as_it_was(page, queueing):
    open_form(page, queueing, csv(samples.customers(60)), "Again.csv")
    page.get_by_text("How the file is read").click()
    page.get_by_label("NA", exact=True).fill("-999\n-1")
    page.get_by_label("Last line").fill("51")
    press(page, "Read it again")
    expect(page.get_by_text("50 rows · 8 columns")).to_be_visible()
    choices = {
        "Use of region": "label",
        "Use of clock": "ignore",
        "Use of id": "input",
        "Kind of age": "number",
    }
    pick(page, "som")
    for label, value in (choices | {"Promote": "never"}).items():
        page.get_by_label(label).select_option(value)
    for fold, label, value in (
        ("Options", "Grid", "3x5"),
        ("Job settings", "Seed", "7"),
        ("Rules", "Rules to drop", "all"),
    ):
        page.get_by_text(fold, exact=True).click()
        page.get_by_label(label).fill(value)
    first = start(page, queueing)
    queueing.store.jobs.job(first["id"]).finish(JobResult(status="failed", error="It diverged."))

    follow(page, "Set it up again")

    shown = choices | {"Promote": "never", "Grid": "3x5", "Seed": "7", "Last line": "51"}
    shown["Rules to drop"] = "all"
    for label, value in shown.items():
        expect(page.get_by_label(label)).to_have_value(value)
    expect(page.get_by_role("radio", name="som", exact=True)).to_be_checked()
    expect(page.get_by_text("Again.csv")).to_be_visible()
    second = start(page, queueing)
    assert [second[key] for key in ("model", "settings", "new")] == ["again", first["settings"], True]
    assert second["settings"]["no_rule"] == ["all"]


def test_a_form_that_was_opened_before_the_model_changed_is_brought_up_to_date(page, queueing):
    store = queueing.store
    store.promote("moving", republish(store, "customers", name="moving").version)
    open_form(page, queueing, csv(frame := samples.customers(80)), model="moving")
    expect(page.get_by_role("radio", name="denoising-ae")).to_be_checked()
    train(frame, "moving", store=store, method="pca", ignore="clock", promote="always")

    press(page, "Start training")

    expect(page.get_by_role("alert")).to_contain_text("The form now follows version 2")
    expect(page.get_by_role("radio", name="pca", exact=True)).to_be_checked()
    expect(cells(page, "clock").last).to_have_text("Ignore")
    assert start(page, queueing)["settings"] == {}


def test_a_change_of_mind_about_starting_over_keeps_the_method(page, queueing):
    open_form(page, queueing, samples.npy(samples.readings(40)), model="readings")
    page.get_by_label("Start over").check()
    expect(page.get_by_role("radio", name="denoising-ae")).to_be_checked()

    page.get_by_label("Start over").uncheck()

    assert start(page, queueing)["settings"] == {}


def test_a_model_made_from_another_has_its_columns_and_a_label_of_its_own(page, queueing):
    open_form(page, queueing, csv(samples.customers(80).assign(tier=["a", "b"] * 40)), "derived.csv")
    pick(page, "transfer")
    page.get_by_label("Learn from").select_option("customers")
    expect(page.get_by_text("The inputs are those of customers@1")).to_be_visible()
    expect(page.get_by_label("Use of region")).to_have_value("label")  # as it was for the source

    page.get_by_label("Use of tier").select_option("label")
    expect(page.get_by_label("Use of region")).to_have_value("ignore")

    assert start(page, queueing)["settings"] == {"method": "transfer", "from": "customers", "label": ["tier"]}


@pytest.mark.parametrize("clicks", [(1, 2), (1, 1)], ids=["double click", "two taps"])
def test_a_double_click_rolls_back_once_even_if_the_reply_comes_between(page, queueing, clicks):
    store, name = queueing.store, f"back-{clicks[1]}"
    for _ in range(3):
        store.promote(name, republish(store, "readings", name=name).version)
    visit(page, queueing, "models", name, "versions")
    page.clock.install()
    page.clock.pause_at("2100-01-01")  # so that the clicks are close together on any machine
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data_json))

    for count in clicks:
        page.get_by_role("button", name="Roll back").dispatch_event("click", {"detail": count})
        expect(page.get_by_text(f"{name} now serves version 2.")).to_be_visible()

    follow(page, "Overview")
    assert (sent, store.promotion(name).version) == ([{"from_version": 3}], 2)


def test_a_rollback_from_a_page_that_is_out_of_date_is_refused(refused_page, queueing):
    page, store = refused_page, queueing.store
    for _ in range(3):
        store.promote("stale", republish(store, "readings", name="stale").version)
    visit(page, queueing, "models", "stale", "versions")
    store.rollback("stale")

    press(page, "Roll back")

    expect(page.get_by_role("alert")).to_be_visible()
    expect(row_of(page, "Version 2")).to_contain_text("Serving")
    assert store.promotion("stale").version == 2
