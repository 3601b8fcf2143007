"""An analyst's tasks in Try it, from a row or a file to a result that is saved whole."""

import codecs
import io
import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from latentry.models import Store
from latentry.training import train
from support import samples
from support.console import (
    choose_file,
    download,
    follow,
    pick,
    press,
    row_of,
    run,
    shown_rows,
    visit,
)
from support.service import running_service

pytestmark = pytest.mark.xdist_group("console-try")

TOWNS = ["Besançon", "Münster", "=Łódź"]
PLANTED = 700  # the row, from 0, whose total is wrong


def orders(count, seed):
    """Orders with an id, accents, a longitude, a heading that is a number, and a total that is a sum."""
    random = np.random.default_rng(seed)
    town = random.integers(3, size=count)
    price, tax = (20 + 30 * town + random.normal(0, 3, count)).round(2), random.uniform(1, 4, count).round(2)
    return pd.DataFrame(
        {
            "order": [f"0{seed}-{number:05}" for number in range(count)],
            "town": np.array(TOWNS)[town],
            "longitude": (-122.42 + 0.02 * town + random.normal(0, 0.002, count)).round(6),
            "price": price,
            "2021": tax,
            "total": (price + tax).round(2),
        }
    )


@pytest.fixture(scope="module")
def service(shared_store, tmp_path_factory):
    store = Store(shutil.copytree(shared_store.objects.location, tmp_path_factory.mktemp("try") / "store"))
    train(orders(600, 0), "orders", store=store, id="order", epochs=30)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 230)).round(3)).add_prefix("c")
    train(wide.iloc[:, :70], "wide", store=store, method="pca", latent=3)
    train(wide.iloc[:, :3] / 7 + 100, "unrounded", store=store, method="kmeans")
    train(wide, "wider", store=store, method="pca", latent=3)
    train(
        orders(300, 0)[["town", "price", "total"]].add_prefix("sale."), "nested", store=store, method="kmeans"
    )
    with running_service(store.objects.location) as running:
        yield running


@pytest.fixture(scope="module")
def fresh():
    rows = orders(1000, 1)
    rows.loc[PLANTED, "total"] = 4321.5
    return rows


def try_file(page, service, model, name, content):
    visit(page, service, "models", model, "try")
    pick(page, "File")
    choose_file(page, name, content)
    expect(page.get_by_text(name, exact=True)).to_be_visible()


def as_csv(frame):
    return frame.to_csv(index=False).encode()


def as_workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as writer:
        for name, frame in sheets.items():
            frame.replace("=Łódź", "Münster").to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


def test_a_file_shows_the_users_rows_oddest_first(page, service, fresh):
    try_file(page, service, "orders", "März.csv", as_csv(fresh))
    result, reply = run(page, "Find anomalies")

    odd = sum(score > 1 for score in reply["anomaly_scores"])
    expect(result).to_contain_text(f"Of 1,000 rows, {odd} are odd.")
    first, *others = shown_rows(result)
    own = fresh.loc[PLANTED]
    assert list(first) == ["Line", "Score", "At fault", *fresh]
    assert [first[name] for name in ("Line", *fresh)] == [str(cell) for cell in (PLANTED + 2, *own)]
    assert f"total is 4321.5; expected {round(own['price'] + own['2021'], 2):g}" in first["At fault"]
    expect(result.locator("mark").get_by_text("4321.5")).to_be_visible()
    oddest = np.argsort(reply["anomaly_scores"])[::-1][1:25]
    assert {row["order"] for row in others} == set(fresh["order"][oddest])


def test_rows_are_sorted_by_any_column_and_paged(page, service, fresh):
    try_file(page, service, "orders", "orders.csv", as_csv(fresh))
    result, _ = run(page, "Find anomalies")
    totals = sorted(fresh["total"], reverse=True)

    press(page, "total")
    assert [float(row["total"]) for row in shown_rows(result)] == totals[:25]
    press(page, "Next")
    assert [float(row["total"]) for row in shown_rows(result)] == totals[25:50]
    press(page, "total")
    expect(result).to_contain_text("1–25 of 1,000 rows")
    assert float(shown_rows(result)[0]["total"]) == totals[-1]


def test_amounts_and_dates_sort_by_value_however_they_are_written(page, service, fresh):
    written = {
        "day first": ["02/01/2025", "13/12/2024", "01/03/2024"],
        "month first": ["01/02/2025", "12/13/2024", "03/01/2024"],
        "comma": ["2,6", "2,54", "-3,1"],
        "money": ["$1,200", "$950.50", "($2,000)"],
    }
    rows = fresh[:3].assign(**written).iloc[[1, 2, 0]]
    try_file(page, service, "orders", "written.csv", as_csv(rows))
    result, _ = run(page, "Segment")
    for name, descending in written.items():
        press(page, name)
        assert [row[name] for row in shown_rows(result)] == descending


def test_an_answer_has_the_files_own_headings_and_decimal_mark(page, service, fresh):
    rows = fresh[PLANTED : PLANTED + 2].rename(columns=str.upper)
    price, right = rows["PRICE"].iloc[1], round(rows["PRICE"].iloc[0] + rows["2021"].iloc[0], 2)
    rows.loc[PLANTED + 1, "PRICE"] = np.nan
    try_file(page, service, "orders", "komma.csv", rows.to_csv(index=False, sep=";", decimal=",").encode())

    result, _ = run(page, "Find anomalies")
    assert f"TOTAL is 4321.5; expected {right:g}".replace(".", ",") in shown_rows(result)[0]["At fault"]
    result, _ = run(page, "Fill gaps")
    expect(result.locator("mark")).to_have_text(f"{price:g}".replace(".", ","))


def test_nested_cells_are_marked_and_filled_in_columns_of_their_own(page, service):
    sales = [{"town": "Münster", "price": 50, "total": 9999}, {"town": "Münster", "price": None, "total": 52}]
    try_file(page, service, "nested", "sales.json", json.dumps([{"sale": sale} for sale in sales]).encode())

    result, _ = run(page, "Find anomalies")
    assert list(shown_rows(result)[0])[3:] == ["sale.town", "sale.price", "sale.total"]
    expect(result.locator("mark").first).to_have_text("9999")
    result, reply = run(page, "Fill gaps")
    expect(result.locator("mark")).to_have_text(f"{reply['outputs'][1]['sale']['price']:g}")

    pick(page, "JSON")
    page.get_by_role("textbox", name="Rows").fill('[{"sale": null}]')
    result, _ = run(page, "Fill gaps")
    expect(result.locator("mark")).to_have_count(3)


@pytest.mark.parametrize(("name", "cells"), [("product_line", [7, 9]), ("line", ["Red", "Blue"])])
def test_a_column_is_not_taken_for_the_lines_of_a_file_that_has_none(page, service, fresh, name, cells):
    rows = pd.concat([pd.DataFrame({name: cells}), fresh[:2]], axis=1)
    try_file(page, service, "orders", "orders.parquet", rows.to_parquet())
    result, _ = run(page, "Segment")
    assert [(row["Row"], row[name]) for row in shown_rows(result)] == [
        ("0", str(cells[0])),
        ("1", str(cells[1])),
    ]


def test_warnings_neither_bury_the_result_nor_open_the_form(page, service, fresh):
    rows = fresh[:8].assign(town=[f"Orléans {number}" for number in range(8)])
    try_file(page, service, "orders", "new.csv", rows.to_csv(index=False).encode("cp1252"))
    result, reply = run(page, "Segment")

    expect(result.locator(".message:visible")).to_have_count(2)
    expect(page.get_by_label("Encoding")).to_be_hidden()
    result.get_by_text(f"{len(reply['warnings']) - 2} more warnings").click()
    expect(result.locator(".message:visible")).to_have_count(len(reply["warnings"]))
    press(page, "Encoding")
    expect(page.get_by_label("Encoding")).to_be_focused()


def test_an_expected_number_has_few_digits_where_its_column_has_no_steps(page, service):
    visit(page, service, "models", "unrounded", "try")
    page.get_by_label("c0", exact=True).fill("1234.56789012345")
    result, reply = run(page, "Find anomalies")
    cells = result.get_by_role("row").nth(1).get_by_role("cell")
    expect(cells).to_have_text(["c0", "1234.56789012345", f"{round(reply['reasons'][0][0]['expected'], 4)}"])


def test_the_overview_knows_the_id_column(page, service):
    visit(page, service, "models", "orders")
    expect(row_of(page, "order").get_by_role("cell")).to_have_text(["order", "", "", "", "Id"])


def test_the_whole_result_downloads_with_its_ids_and_accents(page, service, fresh):
    try_file(page, service, "orders", "März.csv", as_csv(fresh))
    _, reply = run(page, "Find anomalies")

    name, content = download(page, "Excel")
    sheet = pd.read_excel(io.BytesIO(content), dtype={"order": str})
    assert name == "März-scores.xlsx"
    pd.testing.assert_frame_equal(sheet[list(fresh)], fresh)
    np.testing.assert_allclose(sheet["anomaly_scores"], reply["anomaly_scores"], rtol=1e-6)
    assert sheet["reason_1_column"][PLANTED] == "total"

    _, content = download(page, "CSV")
    assert content.startswith(codecs.BOM_UTF8)
    assert set(pd.read_csv(io.BytesIO(content))["town"]) == {"Besançon", "Münster", "'=Łódź"}


def test_filling_gaps_changes_nothing_else(page, service, fresh):
    holed = fresh.copy()
    holed.loc[[40, 900], "price"] = np.nan
    try_file(page, service, "orders", "holed.csv", as_csv(holed))
    result, _ = run(page, "Fill gaps")

    expect(result).to_contain_text("Filled 2 cells, in 2 of 1,000 rows.")
    expect(result.locator("mark")).to_have_text([f"{price:g}" for price in fresh["price"][[40, 900]]])
    sheet = pd.read_excel(io.BytesIO(download(page, "Excel")[1]), dtype={"order": str})
    pd.testing.assert_frame_equal(sheet, fresh)

    page.get_by_label("Only missing").uncheck()
    result, _ = run(page, "Fill gaps")
    expect(row_of(page, fresh["order"][PLANTED])).to_contain_text("was 4321.5")


def test_rebuilt_values_stand_beside_the_users_own(page, service, fresh):
    try_file(page, service, "orders", "orders.csv", as_csv(fresh))
    result, reply = run(page, "Reconstruct")
    own, rebuilt = shown_rows(result)[0]["total"].split("rebuilt as")
    assert (own.strip(), float(rebuilt)) == ("4321.5", reply["outputs"][PLANTED]["total"])


def test_segments_have_their_names_and_counts(page, service, fresh):
    try_file(page, service, "orders", "orders.csv", as_csv(fresh))
    result, reply = run(page, "Segment")
    for segment in service.http.get("/models/orders/clusters").json()["clusters"]:
        row = result.get_by_role("row").filter(has_text=f"{segment['cluster']}: {segment['name']}").first
        expect(row.get_by_role("cell").nth(1)).to_have_text(
            f"{reply['clusters'].count(segment['cluster']):,}"
        )


def test_similar_rows_are_listed_by_id(page, service):
    known = orders(600, 0)
    try_file(page, service, "orders", "known.csv", as_csv(known[:30]))
    result, _ = run(page, "Find similar rows")
    assert [row["Nearest"] for row in shown_rows(result)] == list(known["order"][:25])

    pick(page, "Row")
    result, reply = run(page, "Find similar rows")
    expect(result.locator("td:first-child")).to_have_text(reply["ids"][0])


def test_a_model_with_no_index_offers_one(page, service):
    visit(page, service, "models", "readings", "try", task="similar")
    expect(page.get_by_role("button", name="Run")).to_be_hidden()
    follow(page, "Retrain with an index")
    expect(page.get_by_role("heading", name="Retrain readings")).to_be_visible()


def test_synthetic_rows_hold_the_given_cells_and_download_as_shown(page, service):
    visit(page, service, "models", "orders", "try", task="synthetic")
    page.get_by_label("Start from").select_option("Some given cells")
    page.get_by_label("town").locator("visible=true").select_option("Besançon")
    page.get_by_label("Count").fill("300")
    result, reply = run(page, "Make synthetic rows")

    assert list(shown_rows(result)[0]) == ["Row", *orders(1, 0)]
    name, content = download(page, "Excel")
    sheet = pd.read_excel(io.BytesIO(content))
    assert (name, len(sheet), set(sheet["town"])) == ("orders-synthetic.xlsx", 300, {"Besançon"})
    assert list(sheet["longitude"]) == [row["longitude"] for row in reply["outputs"]]


def test_a_cell_is_neither_shown_nor_sent_rounded(page, service):
    visit(page, service, "models", "orders", "try")
    assert float(page.get_by_label("longitude").input_value()) in set(orders(600, 0)["longitude"])
    _, reply = run(page, "Find anomalies")
    assert reply["anomaly_scores"][0] < 1

    page.get_by_label("longitude").fill("-122.419416")
    _, reply = run(page, "Fill gaps")
    assert reply["longitude"] == [-122.419416]
    expect(row_of(page, "longitude").get_by_role("cell")).to_have_text(["longitude", *["-122.419416"] * 2])


def test_a_long_id_keeps_its_digits(page, service):
    visit(page, service, "models", "orders", "try")
    pick(page, "File")
    content = io.BytesIO()
    orders(2, 1).assign(order=[2**62 + 1, 2**62 + 3]).to_parquet(content)
    choose_file(page, "long.parquet", content.getvalue())
    result, _ = run(page, "Segment")
    assert [row["order"] for row in shown_rows(result)] == [str(2**62 + 1), str(2**62 + 3)]


def test_an_edit_clears_the_result_and_the_error(refused_page, service):
    page = refused_page
    visit(page, service, "models", "orders", "try")
    result, _ = run(page, "Find anomalies")
    page.get_by_label("price").fill("dear")
    expect(result).to_have_text("The answer appears here.")

    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("In column 'price': 'dear' is not a number")
    page.get_by_label("price").fill("21")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("[aria-invalid]")).to_have_count(0)


def test_a_reply_that_an_edit_overtook_is_not_shown(page, service):
    held = []
    visit(page, service, "models", "orders", "try")
    page.route("**/score?*", lambda route: held.append(route))
    with page.expect_request("**/score?*"):
        press(page, "Run")
    with page.expect_event("requestfailed"):
        page.get_by_label("price").fill("21")
    expect(page.get_by_role("button", name="Run")).not_to_have_attribute("aria-busy", "true")
    expect(page.get_by_role("region", name="Result")).to_have_text("The answer appears here.")


def test_what_was_typed_outlasts_going_back_and_a_reload(page, service):
    visit(page, service, "models", "orders", "try")
    page.get_by_label("price").fill("21.507")
    page.get_by_label("town").select_option("=Łódź")
    page.get_by_label("total").fill("")
    result, _ = run(page, "Fill gaps")
    follow(page, "Versions")
    page.go_back()
    expect(result).to_contain_text("Cells changed")

    page.reload()
    expect(page.get_by_role("radio", name="Fill gaps")).to_be_checked()
    expect(page.get_by_label("price")).to_have_value("21.507")
    expect(page.get_by_label("total")).to_have_value("")
    expect(page.get_by_label("town").locator(":checked")).to_have_text("=Łódź")
    assert "21.507" not in page.url


def test_a_workbook_is_asked_about_by_its_name_and_then_read(refused_page, service, fresh):
    page = refused_page
    try_file(page, service, "orders", "Q1 ö.xlsx", as_workbook(Jan=fresh[:40], Feb=fresh[40:70]))
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("Q1 ö.xlsx")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    expect(page.get_by_label("Sheet", exact=True)).to_have_attribute("aria-invalid", "true")

    page.get_by_label("Sheet", exact=True).fill("Feb")
    expect(page.get_by_role("alert")).to_have_count(0)
    run(page, "Segment")
    assert list(pd.read_excel(io.BytesIO(download(page, "Excel")[1]))["order"]) == list(fresh["order"][40:70])


@pytest.mark.parametrize(("model", "count"), [("wide", 70), ("wider", 230)])
def test_a_wide_table_is_shown_whole_or_says_that_it_is_not(page, service, model, count):
    visit(page, service, "models", model, "try")
    result, _ = run(page, "Make synthetic rows")

    assert len(shown_rows(result)[0]) == min(1 + count, 200)
    expect(result.get_by_text("The download has them all")).to_have_count(int(count >= 200))
    assert pd.read_csv(io.BytesIO(download(page, "CSV")[1])).shape == (100, count)


def test_every_generated_image_is_shown_and_saved(page, service):
    visit(page, service, "models", "digits", "try", task="synthetic")
    page.get_by_label("Count").fill("130")
    result, reply = run(page, "Make synthetic images")

    expect(result).to_contain_text("1–100 of 130 images")
    press(page, "Next")
    expect(result.locator("canvas")).to_have_count(30)
    drawn = result.locator("canvas").last.evaluate(
        "it => [...it.getContext('2d').getImageData(0, 0, 8, 8).data]"
    )
    np.testing.assert_allclose(np.reshape(drawn, (8, 8, 4))[..., 1], reply["outputs"][-1], atol=0.51)
    with zipfile.ZipFile(io.BytesIO(download(page, "Images")[1])) as archive:
        saved = [samples.pixels_of(archive.read(name)) for name in archive.namelist()]
    np.testing.assert_allclose(np.squeeze(saved), reply["outputs"], atol=0.51)


def test_an_image_is_shown_beside_what_came_back(page, service):
    try_file(page, service, "digits", "<i>three.png", samples.png(samples.digits()[3]))
    pick(page, "Reconstruct")
    page.get_by_label("Explain").check()
    result, _ = run(page, "Reconstruct")

    expect(result.get_by_role("figure")).to_have_text(["Sent", "Returned", "Error"])
    expect(result.locator("img")).to_have_count(2)
    for image in result.locator("img").all():
        expect(image).to_have_js_property("naturalWidth", 8)


@pytest.mark.parametrize("suffix", ["zip", "npz"])
def test_many_images_are_listed_oddest_first(page, service, suffix):
    images, content = samples.digits(30).copy(), io.BytesIO()
    images[17] = np.random.default_rng(0).choice([0, 255], (8, 8))
    names = [f"scans/é{at:02}.png" for at in range(30)]
    if suffix == "npz":
        np.savez(content, images=images, scan=names)
    else:
        with zipfile.ZipFile(content, "w") as archive:
            for name, pixels in zip(names, images, strict=True):
                archive.writestr(name, samples.png(pixels))
    try_file(page, service, "digits", f"scans.{suffix}", content.getvalue())
    result, reply = run(page, "Find anomalies")

    column = "file" if suffix == "zip" else "scan"
    assert shown_rows(result)[0][column].endswith("é17.png")
    expect(result.get_by_role("img", name="The image that was sent")).to_have_count(25)
    sheet = pd.read_excel(io.BytesIO(download(page, "Excel")[1]))
    assert list(sheet[column]) == reply[column]
    assert list(sheet)[-1] == "anomaly_scores"
