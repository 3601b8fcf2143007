"""Errors appear where they happened, as text, and the console outlasts its service."""

import io
import re
import zipfile

import pytest
from playwright.sync_api import expect

from latentry.models import Store
from latentry.models.store.job import JobProgress, JobResult
from latentry.models.store.job_index import JobRequest
from support import samples
from support.browser import strict_page
from support.console import (
    ADMIN_KEY,
    NUMBER,
    choose_file,
    follow,
    pick,
    press,
    row_of,
    run,
    visit,
    wait_until_rendered,
)
from support.service import free_port, running_service
from support.stores import bundle_file, republish

pytestmark = pytest.mark.xdist_group("console")


def assert_faulted(control, words):
    """Check that `control` is focused and marked invalid, with an error that holds `words`."""
    expect(control).to_have_accessible_description(re.compile(words))
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_be_focused()
    wait_until_rendered(control.page)


def test_a_bad_cell_is_shown_at_its_column(refused_page, keyed):
    page = refused_page
    visit(page, keyed, "models", "marked", "try", key=ADMIN_KEY)
    page.get_by_label(NUMBER).fill("<i>old")
    press(page, "Run")
    assert_faulted(page.get_by_label(NUMBER), "'<i>old' is not a number")

    page.get_by_label(NUMBER).fill("30")
    run(page, "Embed")
    expect(page.get_by_role("alert")).to_have_count(0)

    pick(page, "JSON")
    page.get_by_role("textbox", name="Rows").fill("[<i>")
    press(page, "Run")
    assert_faulted(page.get_by_role("textbox", name="Rows"), "not JSON")


def test_a_file_that_cannot_be_used_is_refused_at_the_drop_zone(refused_page, keyed):
    page = refused_page
    visit(page, keyed, key=ADMIN_KEY)
    choose_file(page, "<i>big.csv", bytes(10**5 + 1))
    expect(page.get_by_role("alert")).to_contain_text("<i>big.csv is past the limit of 100 kB")
    choose_file(page, "nothing.csv", b"")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    wait_until_rendered(page)


def test_an_ambiguous_file_is_read_again_with_the_setting_that_it_lacks(refused_page, keyed):
    page = refused_page
    lines = ["<i>day,size", *(f"0{1 + at % 9}/0{1 + at % 4}/2024,{at * 1.5}" for at in range(40))]
    visit(page, keyed, "train", key=ADMIN_KEY)
    choose_file(page, "days.csv", "\n".join(lines).encode())
    expect(page.get_by_text("column '<i>day'")).to_contain_text("set Date order to day-first")

    page.get_by_label("Date order").select_option("day-first")
    page.get_by_label("Last line").fill("-1")
    press(page, "Read it again")
    assert_faulted(page.get_by_label("Last line"), "cannot be -1")
    page.get_by_label("Last line").fill("31")
    press(page, "Read it again")
    expect(page.get_by_label("Kind of <i>day")).to_have_value("datetime")
    page.reload()
    expect(page.get_by_text("30 rows · 2 columns")).to_be_visible()


def test_a_refused_job_points_at_its_field(refused_page, keyed):
    page = refused_page
    visit(page, keyed, key=ADMIN_KEY)
    choose_file(page, "Customers.csv", samples.customers(50).to_csv(index=False).encode())
    name = page.get_by_label("Name", exact=True)
    expect(name).to_have_value("customers-2")
    for text, words in (
        ("customers", "There is a model of that name"),
        ("<i>", "'<i>' is not a valid model name"),
    ):
        name.fill(text)
        press(page, "Start training")
        assert_faulted(name, words)

    name.fill("fine")
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Latent").fill("<i>")
    page.get_by_text("Options", exact=True).click()
    press(page, "Start training")
    assert_faulted(page.get_by_label("Latent"), "cannot be '<i>'")

    pick(page, "distill")
    press(page, "Start training")
    assert_faulted(page.get_by_label("Learn from"), "learns from a stored model")
    pick(page, "supervised-ae")
    press(page, "Start training")
    expect(page.get_by_role("alert")).to_contain_text("learns from labels")
    assert keyed.http.get("/jobs").json()["jobs"] == []


def test_a_zip_of_images_shows_their_size_and_labels(page, keyed):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for at, pixels in enumerate(samples.digits(20)):
            archive.writestr(f"{at % 2}/{at}.png", samples.png(pixels))
    visit(page, keyed, key=ADMIN_KEY)
    choose_file(page, "digits.zip", content.getvalue())

    for text in ("20 images", "8 × 8 pixels", "The file has labels"):
        expect(page.get_by_text(text)).to_be_visible()


def test_a_wrong_address_says_so(refused_page, keyed):
    visit(refused_page, keyed, "models", "custmers", key=ADMIN_KEY)
    expect(refused_page.get_by_role("alert")).to_contain_text("did you mean 'customers'?")
    visit(refused_page, keyed, "jobs", "<i>")
    expect(refused_page.get_by_role("alert")).to_contain_text("'<i>' is not a valid job id")


def test_a_damaged_version_can_be_rolled_back_from(browser, keyed):
    store = keyed.store
    for _ in range(2):
        store.promote("hurt", republish(store, "readings", name="hurt").version)
    (bundle_file(store, "hurt", "").parents[1] / "versions/2/manifest.json").write_text("{")
    with strict_page(browser, allowed=["status of 503", "status of 409"]) as page:
        visit(page, keyed, key=ADMIN_KEY)
        expect(row_of(page, "hurt")).to_contain_text("Broken")
        follow(page, "hurt")
        press(page, "Roll back")
        expect(page.get_by_text("Serving version 1")).to_be_visible()
        press(page, "Roll back")
        expect(page.get_by_role("alert")).to_contain_text("nothing before version 1")


def test_a_job_is_followed_across_a_restart_of_the_service(browser, tmp_path):
    # This test stands in for the worker, so that the job moves only when it is told to.
    job = Store(tmp_path).jobs.submit(JobRequest(model="shop", dataset="any"))
    attempt, port = job.claim("the test", lease=3600), free_port()
    job.heartbeat(attempt, JobProgress(stage="fit", curve=[(0.1, 4.0), (0.2, 3.0)]), lease=3600)
    with strict_page(browser, allowed=["net::ERR_"]) as page:
        lost, other = page.get_by_text("The connection to the service is lost"), page.context.new_page()
        with running_service(tmp_path, "--port", port) as service:
            visit(other, service)
            visit(page, service, "jobs", job.id)
            expect(page.get_by_role("img", name="The loss went from 4 to 3")).to_be_visible()
        expect(lost).to_be_visible()
        follow(other, "Jobs")
        expect(other.get_by_role("alert")).to_contain_text("cannot be reached")

        with running_service(tmp_path, "--port", port):
            expect(lost).to_be_hidden()
            expect(row_of(other, "shop")).to_contain_text("Running")
            job.finish(JobResult(status="failed", error="Line 2: '<i>' is wrong."))
            expect(page.get_by_role("alert")).to_have_text("Line 2: '<i>' is wrong.")
            expect(row_of(other, "shop")).to_contain_text("Line 2: '<i>' is wrong.")
