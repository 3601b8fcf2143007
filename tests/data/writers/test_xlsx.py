"""A workbook as a person opens it: explanations are numbers and dates, and every cell can be read."""

import io
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import openpyxl

from latentry.data.result import NONE, REASON, Result
from latentry.data.schema import Column, Rows, TableSchema
from latentry.data.writers import XLSX

SCHEMA = TableSchema(
    columns=[
        Column(name="price", kind="number", unit="$"),
        Column(name="sent", kind="datetime", date_format="%Y-%m-%d %H:%M:%S", resolution=1),
        Column(name="zip", kind="category", values=["01000", "=1+1"]),
    ]
)
NOON = 1_709_294_400  # of 1 March 2024


def sheet_of(**fields):
    manifest = SimpleNamespace(data_schema=SCHEMA, name="m", version=1, rules=[])
    content = b"".join(XLSX.write([Result(manifest, fields, Rows(np.empty(0), "objects"))]))
    return openpyxl.load_workbook(io.BytesIO(content)).active


def test_a_reason_is_typed_as_its_own_column_is():
    reasons = np.array([[(NONE, np.nan, np.nan, NONE, False)] * 3] * 4, REASON)
    reasons[:, 0] = [
        (0, 1.5e12, 12.5, NONE, False),
        (1, NOON, NOON + 60, NONE, False),
        (2, 0, 1, NONE, False),
        (0, np.nan, 3, NONE, False),
    ]
    sheet = sheet_of(anomaly_scores=np.float32([1.33] * 4), reasons=reasons)
    assert [row[:4] for row in sheet.values][1:] == [
        (1.33, "price", 1.5e12, 12.5),
        (1.33, "sent", datetime(2024, 3, 1, 12), datetime(2024, 3, 1, 12, 1)),
        (1.33, "zip", "01000", "=1+1"),
        (1.33, "price", None, 3),
    ]
    assert (sheet["C2"].number_format, sheet["D4"].data_type) == ('"$"#,##0.00', "s")
    assert sheet.column_dimensions["C"].width > len("$1,500,000,000,000.00")
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:M5")


def test_an_interval_is_two_numbers_or_dates():
    confidence = np.array([[[np.nan] * 2] * 3, [[1.5, 4], [NOON, NOON + 60], [0.75, 0.75]]])
    _, blank, filled = sheet_of(errors=np.zeros(2), confidence=confidence).values
    assert blank[1:] == (None,) * 5
    assert filled[1:] == (1.5, 4, datetime(2024, 3, 1, 12), datetime(2024, 3, 1, 12, 1), 0.75)


def test_shares_are_shown_with_no_exponent():
    assert sheet_of(memberships=np.float32([[1e-25, 1]]))["A2"].number_format == "0.000"
