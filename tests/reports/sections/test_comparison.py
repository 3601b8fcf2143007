"""Reports of models that have a teacher, or that follow another version."""

import numpy as np
import pandas as pd
import pytest

from latentry.training import train
from support import samples
from support.reports import checked_report


def readings(count=600, seed=0):
    """The sample table of numbers, with named columns."""
    return pd.DataFrame(samples.readings(count, seed), columns=list("abcde"))


def test_a_retrain_says_what_changed_and_what_the_gate_said(store):
    train(readings(), "m", store=store, method="pca", latent=2)
    passed = train(readings(800, seed=1), "m", store=store)
    refused = train(readings(seed=2).eval("c = 1000 * c"), "m", store=store)
    assert passed.promoted and not refused.promoted

    page = checked_report(store, "m@2")
    assert passed.reason in page.sections["retrain"].text and "The gate passed it." in page.good
    changes = {row[""].text: row for row in page.sections["retrain"].block("What changed").table()}
    assert (changes["Training rows"]["Version 1"].text, changes["Training rows"]["Version 2"].text) == (
        "510",
        "680",
    )
    assert "Method" not in changes and "No column of the data has clearly moved" in page.found

    page = checked_report(store, "m@3")
    assert f"The gate refused it. Retrain {refused.reason}" in page.doubts
    assert page.sections["retrain"].block("The columns that moved most").texts("h4") == ["c"]

    train(readings().rename(columns={"e": "f"}), "m", store=store, method="pca", fresh=True)
    text = checked_report(store, "m@4").sections["retrain"].text
    assert (
        "cannot take these rows" in text
        and "Column “f” none number" in text
        and "Column “e” number none" in text
    )

    assert store.repository("m").remove_after(store.promotion("m"), [1])
    assert "version 1, is gone" in checked_report(store, "m@2").found


def test_a_student_stands_beside_its_teacher_while_there_is_one(store_copy):
    rows = samples.readings(400, seed=3)
    train(samples.readings(), "student", store=store_copy, method="distill", source="readings", epochs=3)
    teacher = checked_report(store_copy, "student", rows).sections["teacher"]
    same = np.equal(
        *(store_copy.load(name).cluster(rows).clusters for name in ("student", "readings"))
    ).mean()
    measure = teacher.block("Agreement").table()[0]
    assert measure["Measure"].text == "The same cluster number"
    assert float(measure["Value"].text.rstrip("%")) == pytest.approx(100 * same, abs=0.51)
    assert [row["Model"].text for row in teacher.block("Speed").table()] == ["student@1", "readings@1"]
    store_copy.delete("readings")
    assert "readings@1, which is gone" in checked_report(store_copy, "student").found
