"""The training form's refusals point at its fields, and one click answers them."""

import io
import re
import shutil
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

from latentry.models import Store
from latentry.training import train
from support import samples
from support.console import choose_file, follow, pick, press, row_of, visit
from support.service import eventually, running_service

pytestmark = pytest.mark.xdist_group("console-refusals")


@pytest.fixture(scope="module")
def service(shared_store, tmp_path_factory):
    """A service that runs its jobs, and has the model `customers`."""
    store = Store(shutil.copytree(shared_store.objects.location, tmp_path_factory.mktemp("form") / "store"))
    with running_service(store.objects.location) as running:
        running.store = store
        yield running


def open_form(page, service, file, content, **query):
    """Upload a frame, lines or bytes, and wait for the training form."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False).splitlines()
    visit(page, service, "train", **query)
    choose_file(page, file, content if isinstance(content, bytes) else "\n".join(content).encode())
    expect(page.get_by_role("button", name="Start training")).to_be_visible()


def assert_highlighted(page, *labels):
    """Check that just these fields are highlighted, that they can be seen, and that no flag is shown."""
    for label in labels:
        expect(page.get_by_label(label, exact=True)).to_have_attribute("data-highlighted", "")
        expect(page.get_by_label(label, exact=True)).to_be_visible()
    expect(page.locator("[data-highlighted]")).to_have_count(len(labels))
    assert not re.search(r"[;,] (or )?pass --|with --|latentry ", page.locator("main").inner_text())


def assert_settled(page):
    """Check that no error, warning or highlight is left."""
    expect(page.locator(".notice.bad, .notice.warning, [data-highlighted], [aria-invalid]")).to_have_count(0)


def test_a_method_for_ratings_shows_the_file_as_ratings(page, service):
    open_form(page, service, "ratings.csv", samples.ratings())
    pick(page, "rbm-cf")
    expect(page.get_by_role("heading", name="Ratings")).to_be_visible()
    expect(page.get_by_label("Use of")).to_have_count(0)
    pick(page, "pca")
    expect(page.get_by_label("Use of")).to_have_count(4)


def test_each_question_about_a_file_is_answered_by_a_click(page, service):
    rows = [f"0{1 + at % 9}/0{1 + at % 4}/2024\t1,{100 + at * 7}\t{at * 7 % 31}" for at in range(60)]
    rows[5] = "03/04/2024\t1,500\tor pass --fresh if"
    open_form(page, service, "März.tsv", ["day\tsize\t--sheet", *rows])
    expect(page.get_by_text("Line 7 of März.tsv, column '--sheet': 'or pass --fresh if' is")).to_be_visible()

    press(page, "set Date order to day-first")
    expect(page.get_by_label("Date order")).to_be_focused()
    expect(page.get_by_label("Date order")).to_have_value("day-first")
    assert_highlighted(page, "NA", "Kind", "Decimal")
    press(page, "set Decimal to ,")
    assert_highlighted(page, "NA", "Kind")
    press(page, "set the Kind of --sheet to category")

    expect(page.get_by_label("Kind of --sheet")).to_have_value("category")
    expect(page.get_by_label("Kind of size")).to_have_value("number")  # and not whole thousands
    assert_settled(page)


def test_a_sheet_is_picked_from_the_question_and_a_wrong_one_is_forgotten(refused_page, service):
    page = refused_page
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for name, count in (("May", 40), ("Q2 '24", 70)):
            samples.customers(count)[["age", "spend"]].to_excel(book, sheet_name=name, index=False)
    open_form(page, service, "Book 1.xlsx", content.getvalue())
    expect(page.get_by_text("The file Book 1.xlsx has tables on the sheets")).to_be_visible()
    assert_highlighted(page, "Sheet")
    press(page, '''"Q2 '24"''')
    expect(page.get_by_text("70 rows · 2 columns")).to_be_visible()
    assert_settled(page)

    page.get_by_label("Sheet").fill("Mai")
    page.keyboard.press("Enter")
    expect(page.get_by_text("There is no sheet 'Mai'")).to_be_visible()
    assert_highlighted(page, "Sheet")
    page.get_by_label("Sheet").fill("May")
    assert_settled(page)


def test_the_second_of_two_tables_is_picked_by_its_header(page, service):
    first, second = [f"{at},{at * 7 % 31}.5" for at in range(30)], [f"{at % 7},{at}.25" for at in range(50)]
    open_form(page, service, "two.csv", ["age,spend", *first, "", "visits,weight", *second])
    assert_highlighted(page, "Header line", "Last line")

    press(page, "set Header line to 33")

    expect(page.get_by_text("50 rows · 2 columns")).to_be_visible()
    assert_settled(page)


def test_a_retrain_with_other_columns_offers_to_start_over(page, service):
    open_form(page, service, "new.csv", samples.customers(60).drop(columns="age"), model="customers")
    assert_highlighted(page, "Start over")

    press(page, "tick Start over")

    expect(page.get_by_label("Kind of spend")).to_be_visible()
    assert_settled(page)


def test_an_error_goes_when_a_field_is_changed_and_nothing_typed_is_lost(refused_page, service):
    page = refused_page
    open_form(page, service, "first.csv", frame := samples.customers(55))
    page.get_by_label("Name", exact=True).fill("customers")
    press(page, "Start training")
    expect(page.get_by_role("alert")).to_contain_text("There is a model of that name")
    page.get_by_label("Name", exact=True).fill("mine")
    assert_settled(page)

    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Latent").fill("-3")
    page.get_by_text("Options", exact=True).click()
    expect(page.get_by_text("Latent cannot be '-3'")).to_be_visible()
    assert_highlighted(page, "Latent")
    page.get_by_label("Latent").fill("3")
    page.get_by_text("Job settings").click()
    assert_settled(page)

    page.get_by_label("Seed").fill("6")
    page.go_back()
    expect(page.get_by_text("Drop a file here")).to_be_visible()
    assert "draft" not in page.url
    page.go_forward()
    expect(page.get_by_label("Seed")).to_have_value("6")

    page.get_by_label("Seed").fill("7")  # and the field is never left
    page.reload()
    follow(page, "Choose another file")
    choose_file(page, "second.csv", frame.to_csv(index=False).rstrip("\n").encode())  # the same bytes
    expect(page.get_by_text("second.csv", exact=True)).to_be_visible()
    page.go_back()
    page.go_back()
    expect(page.get_by_text("first.csv")).to_be_visible()
    for label, value in {"Name": "mine", "Latent": "3", "Seed": "7"}.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(value)
        expect(page.get_by_label(label, exact=True)).to_be_visible()


def test_a_failed_job_is_set_up_again_with_its_field_highlighted(page, service):
    frame = samples.customers(80)[["age", "spend"]].assign(zip=[10115 + at % 20 for at in range(80)])
    open_form(page, service, "zips.csv", frame)
    pick(page, "contrastive")
    page.get_by_label("Use of zip").select_option("label")
    page.get_by_label("Kind of zip").select_option("number")
    page.get_by_label("Find similar rows").check()
    press(page, "Start training")
    expect(page.get_by_role("alert")).to_contain_text("set the Kind of zip to category, or set Method to")
    expect(page.get_by_text("From zips.csv")).to_be_visible()

    follow(page, "Set it up again")
    expect(page.get_by_label("Find similar rows")).to_be_checked()
    expect(page.get_by_label("Kind of zip")).to_have_attribute("data-highlighted", "")
    press(page, "set Method to supervised-ae")
    expect(page.get_by_role("radio", name="supervised-ae")).to_be_checked()
    assert_settled(page)

    page.get_by_text("Rules", exact=True).click()
    page.get_by_label("Rules to add").fill("age >= height")
    press(page, "Start training")
    expect(page.get_by_role("alert")).to_contain_text("In Rules to add, 'age >= height' cannot be read")
    follow(page, "Set it up again")
    assert_highlighted(page, "Rules to add")


def test_a_refused_version_is_set_up_again_with_the_gate_s_advice(page, service):
    train(frame := samples.customers(200)[["age", "clock"]], "cents", store=service.store, method="pca")
    open_form(page, service, "cents.csv", frame.assign(age=frame["age"] * 1000), model="cents")
    press(page, "Start training")
    expect(page.get_by_text("or tick Start over if the change is meant")).to_be_visible()

    follow(page, "Set it up again")

    expect(page.get_by_text("The gate refused version 2.")).to_be_visible()
    assert_highlighted(page, "Start over")


def test_a_job_s_notes_and_error_name_the_file(service):
    content = samples.customers(40).to_csv(index=False)
    named = {"Content-Disposition": "attachment; filename=shop.csv"}
    dataset = service.http.post("/datasets", content=content, headers=named).json()["id"]
    job = service.http.post("/jobs", json={"model": "lines", "dataset": dataset, "header_line": 99}).json()

    error = eventually(lambda: service.http.get(f"/jobs/{job['id']}").json()["error"])

    assert error == "There is no line 99 in shop.csv; fix --header-line."


def test_a_note_on_a_zip_leads_to_its_field(page, service):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for at, pixels in enumerate(samples.digits(20)):
            archive.writestr(f"{at}.png", samples.png(pixels[: 8 if at else 6]))
    open_form(page, service, "digits.zip", content.getvalue())
    expect(page.get_by_text("images to 8x8; use Image size to set another size.")).to_be_visible()
    assert_settled(page)

    press(page, "Image size")

    expect(page.get_by_label("Image size")).to_be_focused()


def test_an_index_is_added_by_a_retrain_and_then_inherited(page, service):
    titles = [f"a {('red', 'blue', 'green')[at % 3]} cup that holds {at} ml" for at in range(80)]
    frame = samples.customers(80)[["age", "spend"]].assign(title=titles, wait=["1:05:30", "0:20:00"] * 40)
    open_form(page, service, "cups.csv", frame.assign(sku=[f"k-{at}" for at in range(80)]))
    expect(page.get_by_label("Find similar rows")).not_to_be_checked()
    expect(page.get_by_label("Kind of wait")).to_have_value("duration")
    press(page, "Use title as text")
    expect(page.get_by_label("Use of title")).to_have_value("input")
    pick(page, "pca")
    press(page, "Start training")
    expect(page.get_by_text("Version 1 is stored")).to_be_visible()
    assert not re.search(r" --[a-z]", page.locator("main").inner_text())

    visit(page, service, "train", model="cups", index=1)
    follow(page, "Or use the data of version 1 again")
    expect(page.get_by_label("Find similar rows")).to_be_checked()
    expect(page.get_by_label("Id column")).to_have_value("sku")
    expect(row_of(page, "sku").get_by_role("cell").last).to_have_text("Id")
    press(page, "Start training")
    expect(page.get_by_text("Version 2 is stored and was promoted")).to_be_visible()
    found = service.store.load("cups").similar(frame[7:8], k=1)
    assert [list(ids) for ids in found.ids] == [["k-7"]]

    open_form(page, service, "more.csv", frame.assign(sku="k-1"), model="cups")
    expect(page.get_by_label("Find similar rows")).to_be_checked()
    expect(page.get_by_text("of more.csv (counting from 0) have the same id")).to_be_visible()
    assert_highlighted(page, "Id column")
    page.get_by_label("Find similar rows").uncheck()
    expect(page.get_by_text("The new version will have no index")).to_be_visible()
    assert_settled(page)
