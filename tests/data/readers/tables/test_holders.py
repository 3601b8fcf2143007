"""Training learns which rows share a holder of an identifier, wherever the identifier itself is left out."""

import numpy as np
import pandas as pd
import pytest

from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset

PEOPLE = np.arange(60) % 20
TABLE = pd.DataFrame({"email": [f"p{at}@example.com" for at in PEOPLE], "cost": np.sqrt(np.arange(60))})


def same_groups(one, other):
    return ((one[:, None] == one) == (other[:, None] == other)).all()


@pytest.mark.parametrize("ignore", [[], ["email"]])
def test_an_identifier_that_repeats_gives_holders_in_a_first_run_and_in_a_retrain(ignore):
    first = load_dataset(TABLE, ReadOptions(ignore=ignore))
    later = load_dataset(TABLE, ReadOptions(ignore=ignore), first.schema, grow=True)
    for dataset in (first, later):
        assert dataset.holders.shape == (60, 1) and same_groups(dataset.holders[:, 0], PEOPLE)


def test_a_withheld_column_gives_holders():
    schema = load_dataset(TABLE, ReadOptions(kind={"email": "category"})).schema
    dataset = load_dataset(TABLE, schema=schema.model_copy(update={"withheld": {"email": "an identifier"}}))
    assert same_groups(dataset.holders[:, 0], PEOPLE)


def test_capitals_make_no_other_holder_and_blanks_are_nobody_in_particular():
    emails = [TABLE.email[0].upper(), "", "N/A", "", "N/A", *TABLE.email[5:]]
    holders = load_dataset(TABLE.assign(email=emails)).holders[:, 0]
    assert same_groups(holders, np.r_[0, -1, -2, -3, -4, PEOPLE[5:]])


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ([f"p{at}@example.com" for at in range(60)], {}),
        (["shop@example.com"] * 60, {}),
        (["red", "green"] * 30, {"ignore": ["other"]}),
        (TABLE.email, {"kind": {"other": "category"}}),
    ],
    ids=["never repeats", "has one value", "is no identifier", "is learned"],
)
def test_there_are_no_holders_for_a_column_that(cells, options):
    assert load_dataset(TABLE[["cost"]].assign(other=cells), ReadOptions(**options)).holders is None
