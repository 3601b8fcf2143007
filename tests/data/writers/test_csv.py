"""A CSV reply opened in a spreadsheet runs nothing, and its numbers stay numbers."""

import csv
import io
from types import SimpleNamespace

import numpy as np
import pytest

from latentry.api.targets import Target
from latentry.data.readers.body import read_body
from latentry.data.result import Result
from latentry.data.schema import Column, Rows, TableSchema
from latentry.data.writers import CSV

FORMULAS = [
    "=1+1",
    "+1+1",
    "-1+1",
    "@SUM(A1)",
    "\t=1",
    "\r=1",
    " =1",
    "\n=1",
    "=\n1",
    "＝1+1",
    "-2+3+cmd|' /C x'!A0",
]
HARMLESS = ["-5", "-1.5e-3", "+44", "-12,5", "-12,5 €", "-$3", "-7%", "-1 234", "-", "a=b", "$-3"]


def written(columns, fields, kept=None, targets=()):
    """A CSV reply of two equal chunks."""
    manifest = SimpleNamespace(data_schema=TableSchema(columns=columns), targets=targets)
    result = Result(manifest, fields, Rows(np.empty(0), "objects", kept=kept or {}))
    return b"".join(CSV.write([result, result]))


def cells(content):
    """The cells of a CSV file, by line."""
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


@pytest.mark.parametrize("text", FORMULAS + HARMLESS)
def test_text_that_would_run_gets_an_apostrophe_wherever_it_stands(text):
    safe = f"'{text}" if text in FORMULAS else text
    zero, column = np.zeros((1, 1)), Column(name=text, kind="category", values=[text])
    for content in (
        written([column], {"outputs": zero}),
        written([], {"predictions": zero}, targets=[Target(column=text, classes=[text])]),
        written([], {}, {text: [text]}),
        written([], {}, {text: [text.encode()]}),
    ):
        assert cells(content) == [[safe]] * 3


@pytest.mark.parametrize(
    ("number_format", "text"),
    [
        ({}, "-12.5"),
        ({"decimal": ","}, "-12,5"),
        ({"unit": "%"}, "-12.5%"),
        ({"unit": "€", "decimal": ","}, "-12,5€"),
    ],
)
def test_negative_numbers_stay_numbers_and_read_back(number_format, text):
    columns = [Column(name="-change", kind="number", **number_format), Column(name="b", kind="number")]
    content = written(columns, {"outputs": np.array([[-12.5, -1]])}, {"id": [-3]})
    assert cells(content)[1] == ["-3", text, "-1"]
    assert read_body(content, "text/csv", TableSchema(columns=columns)).values.tolist() == [[-12.5, -1]] * 2
