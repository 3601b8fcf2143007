"""Which cells `score` blames, and what it expected there."""

import numpy as np
import pandas as pd
import pytest

from latentry.data.result import NONE
from latentry.models.engine import Engine
from latentry.models.reasons import Explainer
from support import samples
from support.samples import RIDE

SUM, LOOKUP, ORDERING = "total = fare + tip", "borough follows from zone", "end is not before start"


def reasons_of(model, **cells):
    """The reasons for a ride with these cells changed."""
    return model.score(RIDE | cells, explain=True).reasons[0]


def ranked(model, surprises, **cells):
    """The column and rule of each reason for such a ride, if its cells had these surprises."""
    names, values = model.schema.names, model.schema.encode([RIDE | cells]).values
    figures = np.array([[surprises.get(name, 0) for name in names]], np.float32)
    (reasons,) = Explainer(model.manifest).reasons(model.engine, values, np.ones(1), figures)
    texts = dict(enumerate(rule.text for rule in model.manifest.rules))
    return [(names[own["column"]], texts.get(own["rule"])) for own in reasons if own["column"] != NONE]


@pytest.mark.parametrize(
    ("surprises", "named"),
    [
        ({"km": 0.4, "tip": 0.3}, ["km"]),
        ({"km": 2.5, "tip": 1.9}, ["km"]),
        ({"km": 30, "tip": 11, "zone": 9}, ["km", "tip"]),
        ({"km": 5, "tip": 6, "zone": 7, "end": 4}, ["zone", "tip", "km"]),
    ],
)
def test_the_most_surprising_cell_is_named_and_others_only_if_they_are_notable(rides, surprises, named):
    assert ranked(rides, surprises) == [(name, None) for name in named]


def test_a_missing_value_is_named_only_if_it_is_surprising(rides):
    unsurprised = dict.fromkeys(RIDE, -1) | {"km": 0, "tip": -0.5}
    assert ranked(rides, unsurprised, km=None) == [("tip", None)]
    assert ranked(rides, {"km": 3}, km=None) == [("km", None)]
    ((reason,),) = rides.score(dict.fromkeys(RIDE), explain=True).reasons
    assert reason["value"] is None and reason["expected"] is not None


def test_the_cell_that_denoise_repairs_comes_first_and_clears_the_rest_of_its_rule(rides):
    assert ranked(rides, {"zone": 9, "km": 8}, borough="west") == [("borough", LOOKUP), ("km", None)]
    assert reasons_of(rides, borough="west")[0] == {
        "column": "borough",
        "value": "west",
        "expected": "north",
        "rule": LOOKUP,
    }


def test_both_of_two_swapped_times_are_named(rides):
    named = ranked(rides, {"start": 1}, start=RIDE["end"], end=RIDE["start"])
    assert sorted(named) == [("end", ORDERING), ("start", ORDERING)]


def test_one_rule_never_takes_all_three_places(rides):
    named = ranked(rides, {"fare": 9, "tip": 8, "total": 7, "km": 6}, total=18.5)
    assert named[0][1] == SUM and named[-1] == ("km", None)


def test_each_broken_rule_is_named_even_if_one_cell_breaks_them_all(rides):
    assert ranked(rides, {}, tip=-2.5) == [("tip", "tip is not negative"), ("tip", SUM)]
    named = ranked(rides, {"km": 50}, total=900, borough="west", start=RIDE["end"], end=RIDE["start"])
    assert {rule for _, rule in named} == {SUM, LOOKUP, ORDERING}


def test_an_unknown_category_is_named_as_it_was_sent_however_full_the_list_is(rides):
    faults = {"total": 900, "borough": "west", "start": RIDE["end"], "end": RIDE["start"]}
    assert ranked(rides, {"km": 50}, payment="barter", **faults)[-1] == ("payment", None)
    reason = reasons_of(rides, payment="Barter")[0]
    assert reason == {"column": "payment", "value": "Barter", "expected": "card", "rule": None}


def test_a_date_beyond_belief_is_named_and_a_later_one_is_not(rides):
    assert ranked(rides, {"km": 5}, start="1970-03-20 09:10") == [("start", None), ("km", None)]
    assert ranked(rides, {"km": 5}, start="2026-03-20 09:10", end="2026-03-20 09:30") == [("km", None)]
    assert reasons_of(rides, start="1970-03-20 09:10")[0]["expected"].startswith("2024-03-20 09:")


def test_the_cells_that_follow_from_a_wrong_one_do_not_give_it_away(rides):
    values = rides.schema.encode([RIDE | {"fare": 150, "total": 152.5}]).values
    surprises = np.where(np.array([rides.schema.names]) == "fare", 9, 0).astype(np.float32)
    reason = Explainer(rides.manifest).reasons(rides.engine, values, np.ones(1), surprises)[0, 0]
    assert reason["value"] == 150 and 12 < reason["expected"] < 19


def test_a_files_reasons_are_in_its_own_format(rides, tmp_path):
    rows = samples.rides(40, seed=1)
    rows.loc[3, ["start", "end"]] = ["1970-03-20 09:10", "2024-03-20 09:30"]
    for name in ("start", "end"):
        rows[name] = pd.to_datetime(rows[name]).dt.strftime("%d.%m.%Y %H:%M")
    rows.to_csv(tmp_path / "rides.csv", index=False)
    reason = rides.score(tmp_path / "rides.csv", explain=True).reasons[3][0]
    assert reason["value"] == "20.03.1970 09:10" and reason["expected"].startswith("20.03.2024 09:")


def test_a_model_that_cannot_denoise_expects_its_reconstruction(shared_store):
    model, row = shared_store.load("readings"), samples.readings(1) + np.array([0, 0, 90, 0, 0])
    graphs = {name: graph for name, graph in model.manifest.graphs.items() if name != "denoise"}
    model.engine = Engine(
        shared_store, model.manifest.model_copy(update={"graphs": graphs}), model.engine.runtime
    )
    reason = model.score(row, explain=True).reasons[0][0]
    at = model.schema.names.index(reason["column"])
    assert "denoise" not in model.engine.sessions
    assert reason["expected"] == model.reconstruct(np.where(np.arange(5) == at, np.nan, row)).outputs[0, at]


def test_an_images_map_is_brightest_where_it_is_wrong(shared_store):
    images = samples.digits(3)
    images[:, 3, 0] = 255
    maps = shared_store.load("digits").score(images, explain=True).anomaly_maps
    assert maps.shape == (3, 8, 8) and maps.reshape(3, -1).argmax(axis=1).tolist() == [24] * 3
