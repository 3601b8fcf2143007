"""A report in a real browser, on a table whose every name means something to HTML, SVG or matplotlib."""

import numpy as np
import pandas as pd
import pytest

from latentry.models import Store
from latentry.training import train
from support.browser import chromium, strict_page
from support.reports import checked_report

COLUMNS = ["<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "_hidden $5 to $9", "体重 (公斤)"]
LONG = "{{ 7 * 7 }}" + "x" * 150
CATEGORIES = ["</text><svg onload=alert(3)>", "$\\frac{$", "_الوزن"]
CLASSES = ["<b>bold</b>", "_東京 $a$", "&amp;\x1b\u202e"]
LABEL, LEFT_OUT = "</style><h1>label", "<a href='https://example.com'>id</a>"


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """The reports of a SOM and of a refused retrain, whose reason quotes a column, and their folder."""
    folder, random = tmp_path_factory.mktemp("markup"), np.random.default_rng(0)
    group = random.integers(3, size=400)
    table = pd.DataFrame({name: 5 * group + random.normal(size=400) for name in [*COLUMNS[1:], LONG]})
    table[COLUMNS[0]], table[LABEL] = np.array(CATEGORIES)[group], np.array(CLASSES)[group]
    table[LEFT_OUT] = [f"key-{number:05}" for number in range(400)]
    store = Store(folder / "store")
    train(table, "map", store=store, method="som", label=LABEL, clusters=3, grid="4x4")
    train(table, "pca", store=store, method="pca", label=LABEL, clusters=3, latent=2)
    train(table.assign(**{COLUMNS[1]: 1e4 + table[COLUMNS[1]]}), "pca", store=store)
    pages = {model: checked_report(store, model) for model in ("map", "pca@2")}
    for model, page in pages.items():
        (folder / f"{model}.html").write_text(page.html, encoding="utf-8")
    return folder, pages


def test_users_text_stays_text_with_no_network_and_fits_a_phone(reported):
    folder, pages = reported
    with chromium() as browser:
        for model in pages:
            with strict_page(browser, offline=True, viewport={"width": 360, "height": 700}) as page:
                page.goto((folder / f"{model}.html").as_uri())
                text = page.inner_text("body")
                for words in (
                    *COLUMNS,
                    LONG,
                    *CATEGORIES,
                    *CLASSES[:2],
                    "&amp;\ufffd\ufffd",
                    LABEL,
                    LEFT_OUT,
                ):
                    assert words in text
                assert page.locator("script, svg, b, a:not([href^='#']), img:not([alt])").count() == 0
                assert page.locator("h1").count() == 1
                assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
                assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert COLUMNS[1] in pages["pca@2"].sections["retrain"].all("li", "doubt")[0].text


def test_in_a_chart_it_is_text_too_and_never_a_formula(reported):
    for page in reported[1].values():
        drawings = [picture for picture in page.body.pictures() if hasattr(picture, "iter")]
        texts = {text.text for drawing in drawings for text in drawing.iter() if text.tag.endswith("text")}
        assert {*CLASSES[:2], *CATEGORIES[1:], "</text><svg onloa…"} <= texts
