"""Trying operations, and running the calls that the console copies."""

import json
import subprocess
import sys

import numpy as np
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
    markup_customers,
    pick,
    press,
    run,
    visit,
)

pytestmark = pytest.mark.xdist_group("console")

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


def output_of(command, text, folder=None):
    """The JSON that `command` prints when it is given `text` as its script."""
    env = clean_environment({"LATENTRY_API_KEY": API_KEY, "no_proxy": "*"})
    finished = subprocess.run(
        command, input=text.encode(), capture_output=True, cwd=folder, env=env, timeout=240
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def by_curl(page, folder=None):
    """The reply to the page's call, copied and run with curl."""
    return output_of(["sh"], copied(page, "curl"), folder)


def by_python(page, folder=None):
    """The reply to the page's call, copied and run with Python."""
    return output_of([sys.executable, "-P", "-"], _PRINT_JSON + copied(page, "Python"), folder)


def test_a_copied_row_keeps_its_quotes_and_gaps(page, keyed):
    visit(page, keyed, "models", "marked@1", "try", operation="denoise", key=ADMIN_KEY)
    page.get_by_label(CATEGORY).select_option(label=PLANS["pro"])
    page.get_by_label("querySelectorAll").fill("")
    page.get_by_label("Only missing").check()
    _, reply = run(page, "Denoise")

    assert reply["outputs"][0][CATEGORY] == PLANS["pro"]
    assert by_curl(page) == reply
    assert by_python(page)["outputs"] == [pytest.approx(reply["outputs"][0])]
    assert '.model("marked")' in copied(page, "Python")  # the served version is not pinned


def test_a_copied_call_names_the_chosen_file(page, keyed, tmp_path):
    content = markup_customers(60).to_csv(index=False).encode()
    (tmp_path / FILE).write_bytes(content)
    visit(page, keyed, "models", "marked", "try", key=ADMIN_KEY)
    pick(page, "File")
    choose_file(page, FILE, content)
    expect(page.get_by_text(FILE, exact=True)).to_be_visible()
    result, reply = run(page, "Predict")
    press(page, "Show all 60 rows")

    expect(result.get_by_role("row")).to_have_count(1 + 60)
    assert by_curl(page, tmp_path) == reply
    assert by_python(page, tmp_path)["predictions"] == reply["predictions"]


def test_a_copied_draw_keeps_its_seed_and_condition(page, keyed):
    visit(page, keyed, "models", "customers", "try", operation="generate", key=ADMIN_KEY)
    page.get_by_label("Seed").fill("7")
    page.get_by_label("Condition").select_option("west")
    _, reply = run(page, "Generate")

    assert reply == keyed.http.post("/generate?model=customers&count=8&seed=7&condition=west").json()
    assert by_curl(page) == reply
    assert by_python(page)["outputs"] == [pytest.approx(row) for row in reply["outputs"]]


def test_rows_too_long_for_one_argument_are_still_a_call(page, keyed):
    visit(page, keyed, "models", "readings", "try", key=ADMIN_KEY)
    pick(page, "JSON")
    page.get_by_label("Rows").fill(json.dumps(samples.readings(1500).tolist()))
    result, reply = run(page, "Cluster")

    expect(result).to_contain_text("the first of 1,500 rows")
    assert by_curl(page) == reply


def test_an_image_is_shown_beside_what_came_back(page, keyed):
    visit(page, keyed, "models", "digits", "try", key=ADMIN_KEY)
    _, reply = run(page, "Encode")  # on the generated image that the page starts with
    np.testing.assert_allclose(by_python(page), reply["codes"], rtol=1e-5)

    choose_file(page, "<i>three.png", samples.png(samples.digits()[3]), "image/png")
    expect(page.get_by_text("<i>three.png", exact=True)).to_be_visible()
    pick(page, "Reconstruct")
    page.get_by_label("Explain").check()
    result, reply = run(page, "Reconstruct")
    expect(result.get_by_role("figure")).to_have_text(["Sent", "Returned", "Error"])
    for image in result.locator("img").all():
        expect(image).to_have_js_property("naturalWidth", 8)

    result, reply = run(page, "Generate")
    drawn = result.locator("canvas").last.evaluate(
        "it => [...it.getContext('2d').getImageData(0, 0, 8, 8).data]"
    )
    np.testing.assert_allclose(np.reshape(drawn, (8, 8, 4))[..., 1], reply["outputs"][-1], atol=0.51)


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
    assert output_of(["sh"], page.get_by_role("group", name="The call").inner_text()) == reply

    page.locator(".route").evaluate_all("routes => routes.forEach(route => route.open = true)")
    expect(page.get_by_role("button", name="Send")).to_have_count(routes)
