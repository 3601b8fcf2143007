"""A newcomer's whole way on an empty store, with real jobs and a file whose every name is markup."""

import re

import pytest
from playwright.sync_api import expect

from latentry.models import Store
from support import samples
from support.browser import strict_page
from support.console import (
    CATEGORY,
    FILE,
    LABEL,
    NUMBER,
    PLANS,
    choose_file,
    follow,
    markup_customers,
    pick,
    press,
    row_of,
    run,
    visit,
    wait_until_rendered,
)
from support.service import running_service

pytestmark = pytest.mark.xdist_group("console-walk")

_DROP = """([name, text]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], name));
    return transfer;
}"""


def test_a_newcomer_goes_from_a_file_to_a_served_model_and_its_retrain(browser, tmp_path):
    # Playwright's own probes are scripts, which the report's sandbox blocks and logs.
    probes = ["Blocked script execution in 'about:srcdoc'"]
    with running_service(tmp_path / "store") as service, strict_page(browser, allowed=probes) as page:
        visit(page, service)
        expect(page.get_by_role("heading", name="Train your first model")).to_be_visible()
        set_up_a_job(page)
        watch_and_cancel_a_long_job(page, service)
        train_a_short_one(page, Store(tmp_path / "store"))
        read_the_report(page)
        try_each_task(page)
        see_drift(page, service)
        retrain_promote_and_roll_back(page, service)
        delete_the_model(page, service)


def set_up_a_job(page):
    """Drop a file on the first page, and fill in the training form."""
    transfer = page.evaluate_handle(_DROP, [FILE, markup_customers().to_csv(index=False)])
    page.locator(".dropzone").dispatch_event("drop", {"dataTransfer": transfer})
    expect(page.get_by_text(FILE)).to_be_visible()
    expect(page.get_by_text("200 rows · 8 columns")).to_be_visible()
    expect(row_of(page, CATEGORY)).to_contain_text(PLANS["free"])
    expect(page.get_by_label(f"Kind of {NUMBER}")).to_have_value("integer")
    expect(page.get_by_label("Use of id")).to_have_value("ignore")
    expect(page.get_by_role("radio", name="denoising-ae")).to_be_checked()
    wait_until_rendered(page)

    page.get_by_label(f"Use of {LABEL}").select_option("Label")
    page.get_by_label("Use of joined").select_option("Ignore")
    page.get_by_label(f"Kind of {NUMBER}").select_option("number")
    for second_thought in ("Input", "Ignore"):
        page.get_by_label("Use of id").select_option(second_thought)
    pick(page, "supervised-ae")
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Hidden").fill("16")
    page.get_by_label("Epochs").fill("500000")
    page.get_by_text("Job settings").click()
    page.get_by_label("Time limit").fill("60")  # so a loss comes every second or so, on any machine
    page.get_by_label("Name", exact=True).fill("shop")
    page.keyboard.press("Tab")
    page.reload()
    expect(page.get_by_label("Epochs")).to_have_value("500000")


def watch_and_cancel_a_long_job(page, service):
    """Start the job, see its loss curve move, and cancel it."""
    press(page, "Start training")
    line = page.locator(".curve polyline")
    expect(line).not_to_have_attribute("points", line.get_attribute("points"))
    page.reload()
    expect(page.get_by_text("Fitting", exact=True)).to_be_visible()
    expect(page.get_by_text(PLANS["free"][:12])).to_be_visible()  # in the job's notes
    wait_until_rendered(page)

    press(page, "Cancel the job")
    expect(page.get_by_text("Nothing was stored.")).to_be_visible()
    (listed,) = service.http.get("/jobs").json()["jobs"]
    assert (listed["status"], listed["curve"]) == ("cancelled", [])
    assert len(service.http.get(f"/jobs/{listed['id']}").json()["curve"]) > 2


def train_a_short_one(page, store):
    """Go back to the form, train a short job, and check the stored version."""
    page.go_back()
    page.get_by_label("Epochs").fill("30")
    press(page, "Start training")
    expect(page.get_by_text("Version 1 is stored and was promoted.")).to_be_visible()

    manifest = store.manifest("shop")
    schema = manifest.data_schema
    assert (manifest.method, manifest.options["epochs"]) == ("supervised-ae", 30)
    assert (schema.columns[0].name, schema.columns[0].kind, schema.labels) == (NUMBER, "number", [LABEL])
    assert [column.name for column in schema.left_out] == ["id", "joined"]


def read_the_report(page):
    """Open the report in its sandboxed frame."""
    follow(page, "Open the report")
    frame = page.frame_locator("iframe")
    report = frame.frame_locator("iframe")
    expect(report.get_by_role("heading", level=1)).to_contain_text("shop")
    expect(report.get_by_text(NUMBER).first).to_be_visible()
    assert report.locator("i, script").count() == 0
    assert report.locator("body").evaluate("() => origin") == "null"
    expect(frame.locator("iframe")).to_have_attribute("sandbox", "")
    assert report.locator("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)")

    report.get_by_role("navigation").get_by_role("link").last.click()
    expect(report.locator("section").last).to_be_in_viewport()
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download").click()
    assert saved.value.suggested_filename == "shop-1.html"
    assert saved.value.path().read_text().endswith("</html>")


def try_each_task(page):
    """Do each task on a row in the form."""
    follow(page, "Try it")
    page.get_by_label(NUMBER).fill("56")
    page.get_by_label(CATEGORY).select_option(label=PLANS["=team"])
    page.get_by_label("querySelectorAll").fill("")

    result, reply = run(page, "Find anomalies")
    expect(result.get_by_role("definition").first).to_have_text(f"{reply['anomaly_scores'][0]:.2f}")

    result, reply = run(page, "Fill gaps")
    sent, filled = row_of(page, "querySelectorAll").get_by_role("cell").all_inner_texts()[1:]
    assert (sent, float(filled)) == ("–", reply["outputs"][0]["querySelectorAll"])

    result, reply = run(page, "Segment")
    expect(result.get_by_role("definition").first).to_have_text(str(reply["clusters"][0]))

    result, reply = run(page, "Predict labels")
    expect(result.get_by_role("definition").first).to_have_text(reply["predictions"][0][LABEL])
    expect(result.get_by_role("row")).to_have_count(1 + 3)

    result, reply = run(page, "Embed")
    shown = [float(part) for part in result.get_by_role("group", name="The code").inner_text().split()]
    assert shown == pytest.approx(reply["codes"][0], rel=5e-3)

    pick(page, "Reconstruct")
    page.get_by_label("Explain").check()
    result, reply = run(page, "Reconstruct")
    expect(row_of(page, NUMBER)).to_contain_text("56")
    expect(row_of(page, CATEGORY)).to_contain_text(PLANS["=team"])
    expect(row_of(page, "__proto__")).to_contain_text(f"{reply['column_errors'][0]['__proto__']:.2f}")

    result, reply = run(page, "Make synthetic rows")
    expect(result).to_contain_text("1–25 of 100 rows")
    page.reload()
    expect(page.get_by_role("radio", name="Make synthetic rows")).to_be_checked()


def see_drift(page, service):
    """Send shifted rows, and see the drift page name their column."""
    follow(page, "Drift")
    expect(page.get_by_text("Too little traffic to tell")).to_be_visible()
    rows = markup_customers(400, seed=1)
    rows[NUMBER] += 30
    service.http.post("/encode?model=shop", json={"inputs": samples.records(rows)}).raise_for_status()
    press(page, "Refresh")
    expect(row_of(page, NUMBER)).to_contain_text("Drifted")
    expect(row_of(page, CATEGORY)).not_to_contain_text("Drifted")


def retrain_promote_and_roll_back(page, service):
    """Retrain on a newer file, promote that version, and roll back."""

    def served():
        return service.http.get("/models/shop").json()["version"]

    follow(page, "Retrain on new data")
    choose_file(page, "newer.csv", markup_customers(seed=2).to_csv(index=False).encode())
    expect(row_of(page, LABEL)).to_contain_text("Label")
    expect(page.get_by_role("radio", name="supervised-ae")).to_be_checked()
    page.get_by_text("Job settings").click()
    page.get_by_label("Promote").select_option("never")
    press(page, "Start training")
    expect(page.get_by_text("Version 2 is stored, but was not promoted.")).to_be_visible()

    follow(page, "Compare and promote")
    press(page, "Promote version 2")
    expect(page.get_by_text("shop now serves version 2.")).to_be_visible()
    assert served() == 2
    press(page, "Roll back")
    expect(row_of(page, "Version 1")).to_contain_text("Serving")
    assert served() == 1

    follow(page, "Jobs")
    expect(page.get_by_role("row")).to_have_text(
        [re.compile("Model"), *map(re.compile, ("Version 2.*not served", "Version 1.*Promoted", "Cancelled"))]
    )


def delete_the_model(page, service):
    """Delete the model, which needs its name as confirmation."""
    visit(page, service, "models", "shop", "versions")
    page.get_by_text("Delete this model").click()
    press(page, "Delete for good")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was deleted")
    page.get_by_label("to confirm").fill("shop")
    press(page, "Delete for good")
    expect(page.get_by_role("heading", name="Train your first model")).to_be_visible()
