"""`denoise` with `explain`."""

import pytest

from latentry.api.errors import InvalidOption, UnsupportedOperation
from support import samples
from support.samples import RIDE

ROWS = [RIDE, RIDE | {"km": None, "end": None, "zone": None}, RIDE | {"total": 900}]


@pytest.mark.parametrize("only_missing", [False, True])
def test_exactly_the_changed_cells_have_a_confidence(rides, only_missing):
    reply = rides.denoise(ROWS, explain=True, only_missing=only_missing)
    assert reply.changed == [[], ["end", "km", "zone"], [] if only_missing else ["total"]]
    assert list(map(list, reply.confidence)) == reply.changed
    assert reply.outputs == rides.denoise(ROWS, only_missing=only_missing).outputs


def test_a_fill_beside_a_faulty_cell_has_the_same_interval_whether_or_not_that_is_repaired(rides):
    row = RIDE | {"fare": -7, "km": None}
    kept, repaired = (rides.denoise([row], explain=True, only_missing=own) for own in (True, False))
    assert repaired.changed == [["km", "fare"]]
    assert kept.confidence[0]["km"] == repaired.confidence[0]["km"]


def test_a_category_has_a_probability_and_others_an_interval_in_the_files_form(rides):
    reply = rides.denoise(ROWS[1], explain=True)
    (row,), (confidence,) = reply.outputs, reply.confidence
    assert 0.3 < confidence["zone"] <= 1
    assert confidence["km"][0] <= row["km"] <= confidence["km"][1]
    assert RIDE["start"] <= confidence["end"][0] <= row["end"] <= confidence["end"][1] < "2024-03-20 11:00"


def test_a_whole_numbers_interval_is_whole(shared_store):
    (confidence,) = (
        shared_store.load("customers").denoise(samples.CUSTOMER | {"age": None}, explain=True).confidence
    )
    assert list(map(type, confidence["age"])) == [int, int]


def test_it_is_refused_with_smooth_and_by_a_model_without_the_graph(rides, shared_store):
    with pytest.raises(InvalidOption, match=r"'explain' .* 'smooth'"):
        rides.denoise(RIDE, explain=True, smooth=True)
    with pytest.raises(UnsupportedOperation, match=r"cannot 'explain'.*the default method"):
        shared_store.load("readings").denoise(samples.readings(1), explain=True)
