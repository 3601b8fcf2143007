"""Running the calls that the console copies."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from latentry.cli.background import clean_environment
from support import samples
from support.console import (
    ADMIN_KEY,
    API_KEY,
    CATEGORY,
    FILE,
    PLANS,
    choose_file,
    download,
    markup_customers,
    pick,
    press,
    run,
    visit,
)
from support.service import running_service

pytestmark = pytest.mark.xdist_group("console")

_PROGRAMS = {"curl": ["sh"], "Python": [sys.executable, "-P", "-"]}
# So that what the copied Python prints can be read back.
_PRINT_JSON = """
import json, sys
def print(reply): json.dump(reply, sys.stdout, default=lambda array: array.tolist())
"""


def copied(page, language):
    """The call that the Copy button gives in `language`."""
    pick(page, language)
    press(page, "Copy")
    expect(page.get_by_text("Copied")).to_be_visible()
    text = page.evaluate("navigator.clipboard.readText()")
    assert ADMIN_KEY not in text
    return text


def stdout_of(command, text, folder=None):
    """What `command` prints when it is given `text` as its script."""
    env = clean_environment({"LATENTRY_API_KEY": API_KEY, "no_proxy": "*"})
    finished = subprocess.run(
        command, input=text.encode(), capture_output=True, cwd=folder, env=env, timeout=240
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def printed(page, language):
    """The reply that the page's call prints, once it is copied and run."""
    preamble = _PRINT_JSON if language == "Python" else ""
    return json.loads(stdout_of(_PROGRAMS[language], preamble + copied(page, language)))


def written(page, language, path):
    """The file that the page's call writes, once it is copied and run in that file's folder."""
    path.unlink(missing_ok=True)
    page.get_by_label("Output").select_option(label=path.name)
    stdout_of(_PROGRAMS[language], copied(page, language), path.parent)
    return path.read_bytes()


def test_a_copied_row_keeps_its_quotes_and_gaps(page, keyed):
    visit(page, keyed, "models", "marked@1", "try", task="gaps", key=ADMIN_KEY)
    page.get_by_label(CATEGORY).select_option(label=PLANS["pro"])
    page.get_by_label("querySelectorAll").fill("")
    _, reply = run(page, "Fill gaps")

    assert reply["outputs"][0][CATEGORY] == PLANS["pro"]
    assert printed(page, "curl") == reply
    assert printed(page, "Python")["outputs"] == [pytest.approx(reply["outputs"][0])]
    assert '.model("marked")' in copied(page, "Python")  # the served version is not pinned


def test_a_copied_call_reads_the_chosen_file_and_writes_the_download(page, keyed, tmp_path):
    content = markup_customers(60).to_csv(index=False).encode()
    (tmp_path / FILE).write_bytes(content)
    visit(page, keyed, "models", "marked", "try", key=ADMIN_KEY)
    pick(page, "File")
    choose_file(page, FILE, content)
    expect(page.get_by_text(FILE, exact=True)).to_be_visible()
    run(page, "Predict labels")
    stem = FILE.removesuffix(".csv") + "-predictions"
    expect(page.get_by_role("group", name="The call")).to_contain_text("-predictions.xlsx")

    _, table = download(page, "CSV")
    _, workbook = download(page, "Excel")
    for language in _PROGRAMS:
        assert written(page, language, tmp_path / f"{stem}.csv") == table
        own = written(page, language, tmp_path / f"{stem}.xlsx")
        assert pd.read_excel(io.BytesIO(own)).equals(pd.read_excel(io.BytesIO(workbook)))


def test_a_file_past_the_limit_is_done_by_the_copied_call(refused_page, store_copy, tmp_path):
    page, rows = refused_page, samples.customers(250)
    rows.to_csv(tmp_path / "long.csv", index=False)
    with running_service(store_copy.objects.location, "--max-rows", 100) as service:
        visit(page, service, "models", "customers", "try")
        pick(page, "File")
        choose_file(page, "long.csv", (tmp_path / "long.csv").read_bytes())
        press(page, "Run")
        expect(page.get_by_role("alert")).to_contain_text("The Python call below sends a long input in parts")
        saved = pd.read_csv(io.BytesIO(written(page, "Python", tmp_path / "long-scores.csv")))
    assert list(saved["id"]) == list(rows["id"])


def test_a_copied_draw_gives_the_rows_that_are_shown(page, keyed, tmp_path):
    visit(page, keyed, "models", "customers", "try", task="synthetic", key=ADMIN_KEY)
    page.get_by_label("Condition").select_option("west")
    _, reply = run(page, "Make synthetic rows")

    assert {row["region"] for row in reply["outputs"]} == {"west"}
    for language in _PROGRAMS:
        assert json.loads(written(page, language, tmp_path / "customers-synthetic.json")) == reply


def test_rows_too_long_for_one_argument_are_still_a_call(page, keyed):
    visit(page, keyed, "models", "readings", "try", key=ADMIN_KEY)
    pick(page, "JSON")
    page.get_by_role("textbox", name="Rows").fill(json.dumps(samples.readings(1500).tolist()))
    result, reply = run(page, "Segment")

    expect(result).to_contain_text("1–25 of 1,500 rows")
    assert printed(page, "curl") == reply


def test_a_generated_image_travels_in_the_copied_call(page, keyed, tmp_path):
    visit(page, keyed, "models", "digits", "try", key=ADMIN_KEY)
    _, reply = run(page, "Embed")
    saved = json.loads(written(page, "Python", tmp_path / "digits-codes.json"))
    np.testing.assert_allclose(saved["codes"], reply["codes"], rtol=1e-5)


def test_the_api_page_sends_a_route_and_copies_it(page, keyed):
    visit(page, keyed, key=ADMIN_KEY)
    page.goto(f"{keyed.url}/docs")
    routes = sum(map(len, keyed.http.get("/openapi.json").json()["paths"].values()))
    expect(page.locator(".route")).to_have_count(routes)

    page.get_by_text("/cluster", exact=True).click()
    page.get_by_label("Example").select_option("marked")
    page.get_by_label("soft").fill("true")
    press(page, "Send")
    reply = json.loads(page.get_by_role("group", name="The reply").inner_text())
    assert (reply["model"], len(reply["memberships"])) == ("marked", 1)
    assert json.loads(stdout_of(["sh"], page.get_by_role("group", name="The call").inner_text())) == reply

    page.locator(".route").evaluate_all("routes => routes.forEach(route => route.open = true)")
    expect(page.get_by_role("button", name="Send")).to_have_count(routes)
