"""The Map tab: hovering over points, selecting them, and taking the rows away."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from latentry.reports.page.colours import PALETTE
from support.browser import strict_page
from support.console import (
    ADMIN_KEY,
    CATEGORY,
    LABEL,
    NUMBER,
    PLANS,
    follow,
    markup_customers,
    pick,
    press,
    visit,
    wait_until_rendered,
)

pytestmark = pytest.mark.xdist_group("console")

MARGIN = 20  # pixels around the points
CUSTOMERS = markup_customers()


class ShownMap:
    """A model's Map tab, with each row's place in the window and its number in the training data."""

    def __init__(self, page, service, model, **query):
        visit(page, service, "models", model, "map", key=ADMIN_KEY, **query)
        self.page, self.reply = page, service.http.get(f"/models/{model}/map").json()
        self.numbers = np.array(self.reply["columns"][0]["cells"], int)
        self.selection = page.get_by_role("region", name="Selection")
        self.legend = page.get_by_role("group", name="Legend").get_by_role("button")
        self.canvas = page.get_by_role("img", name="A map of")
        expect(page.locator(".tags span").first).to_be_visible()

    def at(self, shares):
        """The places in the window of points, whose x and y run from 0 to 1."""
        self.canvas.scroll_into_view_if_needed()
        box = self.canvas.bounding_box()
        size = np.array([box["width"], box["height"]]) - 2 * MARGIN
        return np.array([box["x"], box["y"]]) + MARGIN + size * (np.array(shares) * [1, -1] + [0, 1])

    def drag(self, *shares):
        first, *others = self.at(shares)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for place in others:
            self.page.mouse.move(*place)
        self.page.mouse.up()

    def download(self, title):
        with self.page.expect_download() as saved:
            press(self.page, f"Download {title}")
        return saved.value.path()

    def assert_selected(self, chosen):
        """The heading and the downloaded file have exactly the rows of the mask `chosen`."""
        assert 0 < chosen.sum() < len(chosen)
        expect(self.selection.get_by_role("heading")).to_have_text(
            re.compile(f"^{chosen.sum()} rows? selected")
        )
        assert sorted(pd.read_csv(self.download("CSV")).row) == sorted(self.numbers[chosen])


def test_the_names_on_a_crowded_map_do_not_overlap(page, keyed):
    ShownMap(page, keyed, "marked", colour=f"column:{CATEGORY}")
    page.locator(".plot .frame").evaluate(
        "frame => frame.style.cssText = 'width: 60px; height: 45px; min-height: 0'"
    )
    expect(page.locator(".tags span")).not_to_have_count(len(PLANS))
    expect(page.locator(".tags span").first).to_be_visible()


def test_hovering_shows_the_row_and_a_listed_row_marks_its_point(page, keyed):
    page.set_viewport_size({"width": 1280, "height": 1200})  # so that nothing scrolls under the pointer
    shown = ShownMap(page, keyed, "marked")
    places = shown.at(shown.reply["points"])
    loneliest = np.sort(np.linalg.norm(places[:, None] - places, axis=2))[:, 1].argmax()
    page.mouse.move(*places[loneliest])
    tip, row = page.get_by_role("tooltip"), CUSTOMERS.iloc[shown.numbers[loneliest]]
    expect(tip.locator("strong")).to_have_text(f"Row {row.name}, id {row['id']}")
    facts = dict(
        zip(tip.locator("dt").all_text_contents(), tip.locator("dd").all_text_contents(), strict=True)
    )
    assert [facts[name] for name in (CATEGORY, LABEL, NUMBER)] == [
        row[CATEGORY],
        row[LABEL],
        str(row[NUMBER]),
    ]
    assert float(facts["__proto__"]) == row["__proto__"]
    wait_until_rendered(page)

    listed = shown.selection.get_by_role("row").nth(2)
    listed.hover()
    expect(tip).to_be_hidden()
    at = shown.numbers.tolist().index(int(listed.get_by_role("cell").first.inner_text()))
    place, ring = shown.at(shown.reply["points"][at]), page.locator(".ring").bounding_box()
    np.testing.assert_allclose([ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2], place, atol=1)


def gap_in(values):
    """The middle of the widest gap between `values`, so that no point is on the edge of a selection."""
    ordered = np.sort(values)
    widest = np.diff(ordered).argmax()
    return ordered[widest : widest + 2].mean()


def test_a_lasso_a_box_and_a_click_select_exactly_their_rows(page, keyed):
    shown = ShownMap(page, keyed, "marked")
    x, y = np.array(shown.reply["points"]).T
    # A triangle, whose bounding box would hold more.
    low, high, edge = -0.02, 1.02, gap_in((x + y)[x + y < 1])
    shown.drag((low, low), (edge - low, low), (low, edge - low))
    shown.assert_selected(x + y < edge)

    pick(page, "Box")
    page.keyboard.down("Shift")
    shown.drag((high, high), (gap_in(x), low))
    page.keyboard.up("Shift")
    shown.assert_selected((x + y < edge) | (x > gap_in(x)))

    page.mouse.click(*shown.at((x[y.argmax()], 1)))
    expect(shown.selection.get_by_role("heading")).to_have_text("1 row selected")
    page.keyboard.press("Escape")
    expect(shown.selection.get_by_role("heading")).to_have_text("All 200 rows on the map")


def test_the_legend_and_the_segments_select_by_keyboard(page, keyed):
    shown = ShownMap(page, keyed, "marked")
    rows, segments = (
        CUSTOMERS.iloc[shown.numbers],
        keyed.http.get("/models/marked/clusters").json()["clusters"],
    )
    expect(shown.legend).to_contain_text([segment["name"] for segment in segments])
    expect(page.locator(".segment").first).to_contain_text(segments[0]["traits"][0]["text"])
    page.get_by_role("button", name="Select segment 1").press("Enter")
    shown.assert_selected(np.array(shown.reply["clusters"]) == 1)

    page.get_by_label("Colour by").select_option(label=CATEGORY)
    page.reload()
    entry = shown.legend.filter(has_text=PLANS["pro"])
    entry.press("Enter")
    expect(entry).to_have_attribute("aria-pressed", "true")
    assert pd.read_excel(shown.download("Excel"))[CATEGORY].tolist() == [PLANS["pro"]] * sum(
        rows[CATEGORY] == PLANS["pro"]
    )
    shown.legend.filter(has_text=PLANS["free"]).press("Shift+Enter")
    shown.assert_selected((rows[CATEGORY] != PLANS["=team"]).to_numpy())

    page.get_by_label("Colour by").select_option(label=NUMBER)
    low, high = map(int, shown.legend.nth(1).locator("span").nth(1).inner_text().split(" to "))
    shown.legend.nth(1).press("Enter")
    shown.assert_selected(rows[NUMBER].between(low, high).to_numpy())
    wait_until_rendered(page)
    assert page.evaluate("import('./console/map/colourings.js').then((own) => own.PALETTE)") == list(PALETTE)


def test_a_finger_selects_images_on_a_phone(browser, keyed):
    phone = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "device_scale_factor": 3}
    with strict_page(browser, **phone) as page:
        shown = ShownMap(page, keyed, "digits")
        assert shown.canvas.evaluate("(canvas) => canvas.width / canvas.clientWidth") == 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        x = np.array(shown.reply["points"])[:, 0]
        edge, touch = gap_in(x[(x > 0.2) & (x < 0.8)]), page.context.new_cdp_session(page)
        corners = shown.at([(-0.03, -0.03), (-0.03, 1.03), (edge, 1.03), (edge, -0.03)]).tolist()
        for at, (across, down) in enumerate(corners):
            points = [{"x": across, "y": down}]
            touch.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if at else "touchStart", "touchPoints": points},
            )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(shown.selection.get_by_role("heading")).to_have_text(f"{sum(x < edge)} images selected")
        with zipfile.ZipFile(shown.download("Images")) as archive:
            assert sorted(pd.read_csv(archive.open("results.csv")).row) == sorted(shown.numbers[x < edge])

        page.touchscreen.tap(*shown.at(shown.reply["points"][x.argmax()]))
        expect(shown.selection.get_by_role("img")).to_have_count(1)
        expect(page.get_by_role("tooltip").get_by_role("img")).to_be_visible()


def test_the_report_leads_to_the_map_of_its_version(page, keyed):
    visit(page, keyed, "models", "readings@2", "report", key=ADMIN_KEY)
    follow(page, "Explore the map")
    expect(page.get_by_text("The map shows all 300 rows of the training file.")).to_be_visible()
    assert page.url.endswith("/models/readings@2/map")
