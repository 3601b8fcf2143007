"""Postal, store and product codes are categories."""

import numpy as np
import pandas as pd
import pytest

ZIPS = [30301, 94105, 10001, 60614, 73301, 98101]


@pytest.fixture
def read(load):
    """Reads a column whose values each fill `times` rows."""

    def first_column(name, values, times=20):
        cells = np.random.default_rng(0).permutation(np.repeat(np.array(values, object), times))
        frame = pd.DataFrame({name: cells, "other": np.arange(len(cells)) % 7 + 5})
        schema = load(frame.to_csv(index=False)).schema
        assert not schema.left_out
        return schema.columns[0]

    return first_column


@pytest.mark.parametrize(
    "name",
    [
        "zip",
        "Customer ZIP Code",
        "Zip Code (5 digit)",
        "ship_to_zip",
        "to_store",
        "sales_outlet_id",
        "PLZ",
        "Código Postal",
        "pincode",
        "FIPS",
        "Store",
        "branch_no",
        "sku",
        "c3",
    ],
)
def test_a_code_is_a_category_of_its_numbers(name, read):
    assert read(name, ZIPS).values == sorted(ZIPS)


@pytest.mark.parametrize(
    "name", ["zip_size", "sales_per_store", "salary", "income_zip", "boxes_in_store", "Temp Outlet"]
)
def test_a_name_that_only_mentions_one_is_a_measurement(name, read):
    assert read(name, ZIPS).kind == "integer"


@pytest.mark.parametrize("name", ["black_emp_zip", "outlet"])
def test_a_fraction_is_no_code(name, read):
    assert read(name, [0, 0.0412371, 0.98936]).kind == "number"


@pytest.mark.parametrize("values", [range(45000, 45030), range(30000, 90000, 5000)])
def test_serial_dates_and_round_prices_are_no_zip_codes(values, read):
    assert read("c3", values).kind == "integer"


@pytest.mark.parametrize("name", ["zip", "c3"])
def test_zip_plus_four_mixes_with_five_digits(name, read):
    codes = [*map(str, range(30301, 30340)), "94105-1804"]
    assert read(name, codes).values == codes


def test_a_code_keeps_its_leading_zero_and_is_no_date(read):
    assert read("postcode", ["02134", "10001"]).values == ["02134", "10001"]
    assert read("CEP", [20040102, 20050301, 20211110]).kind == "category"


@pytest.mark.parametrize(("name", "times"), [("zip", 1), ("store_id", 2)])
def test_thousands_of_codes_are_still_a_category(name, times, read):
    assert len(read(name, range(100_000_001, 100_021_001, 7), times).values) == 500
