"""Which columns of a training table are left out and why, and which only look as if they should be."""

import io
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentry.data.readers.tables.infer_column import new_categories
from latentry.data.readers.training_set import load_dataset
from latentry.data.schema.identifiers import identifier_reason

ROWS = 600


def filled(template, count=60, seed=0):
    """Distinct values, with a random digit for each # of the template."""
    random = np.random.default_rng(seed)
    return [
        "".join(str(random.integers(10)) if each == "#" else each for each in template) for _ in range(count)
    ]


def repeated(values, seed=0):
    return np.array(values, object)[np.random.default_rng(seed).integers(len(values), size=ROWS)]


def table(name, cells):
    return pd.DataFrame({name: cells, "other": np.arange(len(cells)) % 7 + 5})


def outcome(name, cells):
    """The kind that a CSV file's column is read as, or the reason to leave it out."""
    frame = pd.read_csv(io.StringIO(table(name, cells).to_csv(index=False)), dtype=str, keep_default_na=False)
    schema = load_dataset(frame).schema
    return schema.left_out[0].reason if schema.left_out else schema.columns[0].kind


SHAPES = {
    "ann###@example.com": "e-mail",
    "Ann <a.###@mail.example.org>": "e-mail",
    "###-##-####": "personal",
    "XXX-XX-####": "personal",
    "###.###.###-##": "personal",
    "QQ ## ## ## C": "personal",
    "+44 20 7946 ####": "phone",
    "+4915#########": "phone",
    "(555) 0##-####": "phone",
    "555.0##.####": "phone",
    "06 ## ## ## ##": "phone",
    "4### #### #### ####": "card",
    "************####": "card",
    "DE## #### #### #### #### ##": "account",
    "GB##ABCD##############": "account",
    "10.1#.2#.1##": "network",
    "2001:db8::####": "network",
    "0a:##:##:##:##:##": "network",
    "9########": "spread",
    "9########.0": "spread",
    "5###############": "spread",
    "00########": "spread",
    "AC-#######": "spread",
    "19811218-####": "spread",
}


@pytest.mark.parametrize("template", SHAPES)
def test_an_identifier_that_repeats_is_left_out_under_any_name(template):
    assert SHAPES[template] in outcome("c3", repeated(filled(template)))


@given(st.sampled_from(list(SHAPES)), st.integers(12, 200), st.integers(0, 99), st.booleans())
def test_junk_blanks_and_sorting_do_not_hide_an_identifier(template, count, seed, is_sorted):
    cells = repeated(filled(template, count, seed), seed)
    cells[::40], cells[1::50], cells[2::9] = "refused", "n/a", ""
    reason = outcome("c3", np.sort(cells) if is_sorted else cells)
    # A few sets of bare numbers thin out by chance, as a measurement does.
    assert reason.startswith("an identifier") or template.startswith("9")


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("Phone 2", "555-####"),
        ("Número de Teléfono", "1#########"),
        ("Телефон", "8#######"),
        ("Kontonummer", "1####"),
        ("card_last4", "####"),
        ("SSN", "1####1##"),
        ("ssn", "9##,###,###"),
        ("customerID", "1#"),
        ("id_cliente", "C##"),
        ("patient", "P###"),
        ("policy_no", "7####"),
        ("last_name", "Smith##"),
        ("home_address", "1## High Street"),
    ],
)
def test_a_name_tells_an_identifier_that_its_values_do_not(name, template):
    assert outcome(name, repeated(filled(template))).endswith("by its name")
    assert outcome("volume", repeated(filled(template))) in ("category", "integer")


def test_mixed_formats_check_digits_and_given_names_tell_one():
    phones = [*filled("(555) 0##-####", 20), *filled("5550######", 20), *filled("+1 555 0## ####", 20)]
    cards = [4111111111111111, 378282246310005, 5555555555554444, 30569309025904]
    people = [f"{first} {last}" for first in ("Mary", "John", "Ana", "Xiu") for last in ("Ng", "de Vries")]
    assert "phone" in outcome("c3", repeated(phones))
    assert "check digit" in outcome("c3", repeated(cards))
    assert "name" in outcome("c3", repeated(people))


@pytest.mark.parametrize("dtype", ["int64", "float64", "Int64", "string", "category"])
def test_a_typed_column_is_judged_as_its_text_is(dtype):
    cells = pd.Series(repeated(filled("9########"))).astype("int64").astype(dtype)
    frame = table("c3", cells if dtype == "int64" else cells.mask(cells.index % 5 == 0))
    assert load_dataset(frame).schema.names == ["other"]


def test_an_array_keeps_all_of_its_columns():
    assert load_dataset(table("c3", repeated(filled("9########"))).to_numpy(float)).schema.width == 2


def measurements():
    random = np.random.default_rng(0)
    seconds = 1_700_000_000 + random.integers(30_000_000, size=80)
    stamps = pd.to_datetime(seconds, unit="s")
    sizes = np.exp(random.normal(np.log(3e8), 0.45, 150)).astype(int)
    yield from (("c3", each) for each in (seconds, seconds * 1000 + 7, sizes, sizes // 10**5 * 10**5))
    yield from (
        ("c3", stamps.strftime(each)) for each in ("%Y%m%d", "%Y%m%d%H%M", "%y%m%d%H", "%Y%m%d%H%M%S")
    )
    yield "c3", 880_000_000 + 86_400 * np.arange(100)
    yield from ((name, filled("2########")) for name in ("revenue", "bytes_sent", "Population 2020"))
    yield from ((name, range(3, 90)) for name in ("account_length", "email_opens", "card", "number_of_users"))
    yield from ((name, filled("1###.##")) for name in ("account_balance", "card", "store"))
    yield from ((name, ["yes", "no"]) for name in ("phone_service", "phone", "has_customer_id"))
    yield "card_type", ["visa", "amex", "debit"]
    yield "contact", ["cellular", "telephone", "unknown"]
    yield "app_version", filled("10.#.#.#")
    yield "store_id", [str(UUID(int=at * 7**40)) for at in range(1, 9)]
    yield "c3", ["New York", "San Jose", "Los Angeles", "St. Paul", "Santa Maria"]


@pytest.mark.parametrize(("name", "values"), list(measurements()))
def test_measurements_and_categories_are_not_taken_for_identifiers(name, values):
    assert outcome(name, repeated(list(values))) in ("integer", "number", "datetime", "boolean", "category")


def test_a_counter_is_a_measurement_however_long_its_numbers_are():
    assert outcome("c3", 400_000_000 + np.random.default_rng(0).integers(1, 999, ROWS).cumsum()) == "integer"


def sparse(values, every):
    return [values[at // every % len(values)] if at % every == 0 else "" for at in range(ROWS)]


REASONS = {
    "an identifier: an e-mail address, by its shape": repeated(filled("a###@example.com")),
    "an identifier: nearly every row has its own value": [f"T{at}" for at in range(ROWS)],
    "an identifier: it numbers the rows": range(ROWS),
    "mostly blank (75%), and the rest seldom repeats: 120 values in 150 cells": sparse(
        [f"B{at}" for at in range(120)], 4
    ),
    "nearly empty, and its few cells seldom repeat": sparse([f"B{at}" for at in range(30)], 20),
    "too varied for a category: 400 values in 600 cells": [f"T{at % 400}" for at in range(ROWS)],
    "made of numbers with a unit that could not be read, such as '0 furlongs'": [
        f"{at} furlongs" for at in range(ROWS)
    ],
    "free text": [f"what caller {at} had to say" for at in range(ROWS)],
}


@pytest.mark.parametrize("reason", REASONS)
def test_each_reason_is_the_true_one_and_kind_overrules_it(reason, load):
    content = table("c3", REASONS[reason]).to_csv(index=False)
    assert [column.reason for column in load(content).schema.left_out] == [reason]
    assert load(content, kind={"c3": "category"}).schema.names == ["c3", "other"]


@pytest.mark.parametrize(
    ("name", "template", "what"),
    [
        ("c3", "Z$##.##", "money"),
        ("c3", "Ksh. ####/=", "money"),
        ("c3", "~####", "numbers"),
        ("price", "ab ####", "numbers"),
        ("c3", "1#Jan19## ##", "dates"),
        ("c3", "19##-01-1#T0#h", "dates"),
        ("c3", "19##011#-0#00", "dates"),
        ("order_date", "0#x##x####", "dates"),
    ],
)
def test_unread_amounts_and_dates_are_not_called_identifiers(name, template, what):
    reason = outcome(name, filled(template, 100))
    assert reason.startswith("made of") and what in reason


@pytest.mark.parametrize("name", ["shop", "build", "postal", "product_id", "location_id", "device", "price"])
def test_no_name_excuses_an_unmistakable_shape(name):
    for template in ("ann###@example.com", "###-##-####", "+44 20 7946 ####", "4### #### #### ####"):
        assert SHAPES[template] in outcome(name, repeated(filled(template)))
    assert "check digit" in outcome(name, repeated([4111111111111111, 378282246310005, 5555555555554444]))


@pytest.mark.parametrize(
    ("template", "count", "what"), [("a###@example.com", 1, "e-mail"), ("###-##-####", 4, "personal")]
)
def test_a_few_identifiers_among_categories_are_enough(template, count, what):
    reason = outcome("c3", [*(f"kind {at}" for at in range(100)), *filled(template, count)] * 5)
    assert reason.startswith("an identifier in some rows") and what in reason


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ref", np.random.default_rng(0).integers(10**9, 17 * 10**8, 40)),
        ("pay_to", filled("4########")),
        ("created_by", filled("4########")),
        ("sales_rep", filled("4########")),
        ("phone_value", filled("4#########")),
        ("c3", filled("u### at gmail.com")),
        ("email", filled("u###@localhost")),
        ("device", filled("0a:##:##:##:##:##")),
        ("customer", filled("1#####")),
        ("user_id", ["alice", "bob", "carol"]),
        ("customer_code", [first + last for first in ("ALF", "BON", "QUE") for last in "ABCD"]),
    ],
)
def test_an_identifier_does_not_pass_for_a_time_a_quantity_or_a_label(name, values):
    assert outcome(name, repeated(values)).startswith("an identifier:")


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("teamsal", [*filled("3#######", 22), *filled("2####000", 5)], "integer"),
        ("passenger", filled("1#####"), "integer"),
        ("STATION", filled("USW000#####"), "category"),
        ("STATION", filled("72#########"), "category"),
        ("sensor_2", range(388, 400), "integer"),
        ("member", ["Tier 1", "Tier 2", "Tier 3"], "category"),
        ("patient_ref", ["GP", "A&E", "self"], "category"),
        ("subject_id", ["math", "art", "bio"], "category"),
        ("c3", ["icon@2x.png", "bought at amazon.com", "other"], "category"),
    ],
)
def test_a_look_alike_keeps_its_kind(name, values, kind):
    assert outcome(name, repeated(values)) == kind


def test_one_address_in_many_rows_enters_no_vocabulary():
    cells = ["free", "pro"] * 50_000
    column = load_dataset(table("c3", cells[:100])).schema.columns[0]
    assert new_categories(column, pa.array(["team", "ann@example.com"])) == ["team"]
    cells[777] = "ann@example.com"
    assert "e-mail" in outcome("c3", cells)


def test_a_word_among_ids_does_not_refuse_the_file():
    assert "identifier" in outcome("id", [*range(100, 699), "207a"])


@given(st.text(max_size=20), st.lists(st.text("0123456789-+. ()@X*aé²٣'", max_size=24), unique=True))
def test_any_name_and_values_are_judged_without_an_error(name, values):
    assert (identifier_reason(name, values, lambda: True) or "an identifier").startswith("an identifier")


@pytest.mark.parametrize(
    ("name", "values", "what"),
    [
        ("paid_with", ["VISA 4111111111111111", "MC 5555 5555 5555 4444", "cash", "gift"], "card"),
        ("reach", filled("287-555-#### (mobile)"), "phone"),
        ("q5", filled("tel:+1250652####"), "phone"),
        ("note", filled("ssn 9##-##-####"), "personal"),
        ("xl", filled('="0#########"'), "long codes"),
        ("A/C No", filled("4#####"), "account"),
    ],
)
def test_an_identifier_beside_other_text_is_one_too(name, values, what):
    assert what in outcome(name, repeated(values))


@pytest.mark.parametrize("template", ["lot 12-###-###-####", "+1234567890.## net", "EAN 400638133####"])
def test_other_digits_beside_text_are_none(template):
    assert outcome("x", repeated(filled(template, 12))) == "category"


def test_a_retrain_adds_no_identifier_to_a_category():
    schema = load_dataset(table("via", repeated(["web", "shop"]))).schema
    later = table("via", repeated(["web", "app", "+44 20 7946 0003", "923-45-6789", "call 889-555-6629"]))
    assert load_dataset(later, schema=schema, grow=True).schema.columns[0].values == ["shop", "web", "app"]


def test_a_postal_code_that_a_retrain_adds_keeps_its_zero():
    schema = load_dataset(table("zip", repeated(["10001", "94110"]))).schema
    grown = load_dataset(table("zip", repeated(["10001", "02134"])), schema=schema, grow=True).schema
    assert grown.columns[0].formatted_values == ["10001", "94110", "02134"]
