"""The report and `evaluate` on a table with dates, rules and blanks."""

import json

import numpy as np
import pandas as pd
import pytest

from latentry.cli.main import run
from latentry.data.readers.training_set import load_dataset
from latentry.models import Store
from latentry.reports.evaluation import evaluate
from latentry.training import train
from support.reports import checked_report

ORDERING, SUM = "shipped is not before ordered", 'total = net + "<b>fee</b>"'


def orders(count, seed, start="2024-01-01"):
    """Express orders ship in about a day and alone have a courier. The others take about six."""
    random = np.random.default_rng(seed)
    ordered = pd.Timestamp(start) + pd.to_timedelta(random.integers(60 * 86400, size=count), "s")
    is_express = random.random(count) < 0.5
    hours = np.where(is_express, 24, 144) + random.integers(-8, 8, count)
    net, fee = random.gamma(4, 20, count).round(2), random.gamma(4, 4, count).round(2)
    return pd.DataFrame(
        {
            "ordered": ordered,
            "shipped": ordered + pd.to_timedelta(hours, "h"),
            "delivery": np.where(is_express, "express", "standard"),
            "courier": np.where(is_express, "Arrow", None),
            "net": net,
            "<b>fee</b>": fee,
            "total": (net + fee).round(2),
        }
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A store with the default model of 600 orders."""
    store = Store(tmp_path_factory.mktemp("orders"))
    train(orders(600, 0), "orders", store=store, epochs=15)
    return store


@pytest.fixture(scope="module")
def faulty():
    """200 fresh orders, of which 30 have their dates swapped and 3 others a wrong total."""
    rows = orders(200, 1)
    rows.loc[:29, ["ordered", "shipped"]] = rows.loc[:29, ["shipped", "ordered"]].to_numpy(copy=True)
    rows.loc[197:, "total"] += 50
    return rows


def test_the_report_lists_the_rules_and_counts_what_breaks_them(store, faulty):
    page = checked_report(store, "orders", faulty)
    table = {row["Rule"].text: row for row in page.sections["rules"].block("The rules").table()}
    assert list(table) == [rule.text for rule in store.manifest("orders").rules]
    assert [cell.text for cell in table[ORDERING].values()][1:] == ["100%", "30", "0"]
    assert table[SUM]["Rows that break it"].text == "3"
    assert "Of 200 rows, 33 (16%) break any" in page.found and "obey every rule" in page.good
    assert f"15% of them break “{ORDERING}”" in page.doubts
    oddest = page.sections["anomalies"].block("The oddest rows").table()
    faults = [row["At fault"].text.partition(", by the rule ") for row in oddest]
    assert {rule for *_, rule in faults} <= {f"“{rule}”" for rule in (ORDERING, SUM)}
    assert all("; it expected " in fault for fault, *_ in faults)


def test_evaluate_counts_them_too(store, faulty, tmp_path, capsys):
    faulty.to_csv(tmp_path / "faulty.csv", index=False)
    line = ["evaluate", "orders", str(tmp_path / "faulty.csv"), "--store", store.objects.location]
    assert run([*line, "--json"]) == 0
    rules = json.loads(capsys.readouterr().out)["rules"]
    assert (rules["rows"], rules["broken_rows"], rules["broken_samples"]) == (200, 33, 0)
    assert {rule["text"]: rule["broken_rows"] for rule in rules["each"]}[SUM] == 3
    assert run(line) == 0
    assert f"100.00% 30 0 {ORDERING}" in " ".join(capsys.readouterr().out.split())


def test_later_rows_get_the_figures_of_rows_of_the_time(store):
    engine = store.load("orders").engine
    now, later = (
        evaluate(store, engine, load_dataset(orders(400, 1, start), schema=engine.schema))
        for start in ("2024-01-01", "2024-12-30")
    )
    assert later["filling"]["number_error"] == pytest.approx(now["filling"]["number_error"], abs=0.05)
    assert later["filling"]["number_error"] < 0.7 * later["filling"]["baseline"]["number_error"]
    for measure in ("detection_auc", "column_gap", "correlation_gap"):
        assert later["samples"][measure] == pytest.approx(now["samples"][measure], abs=0.02)


def test_samples_that_a_classifier_can_tell_are_not_said_to_keep_the_relations(store):
    rows = orders(400, 1)
    rows["shipped"] += pd.Timedelta(days=2)  # which changes no correlation
    page = checked_report(store, "orders", rows)
    assert "A classifier can tell" in page.doubts and "the time from “ordered” to “shipped”" in page.doubts
    assert "how the columns go together" not in page.good + page.doubts
