"""The time budget, with a model as slow as a pretrained backbone and a clock that only its rows move."""

from types import SimpleNamespace

import numpy as np
import pytest

from latentry.reports import context
from support.reports import checked_report
from support.stores import republish


@pytest.mark.parametrize(("row_seconds", "reached"), [(0.01, [200, 200]), (0.25, [20, 12]), (1, [8, 3])])
def test_passes_go_on_to_20_rows_only_while_the_report_has_time(
    shared_store, monkeypatch, row_seconds, reached
):
    engine, done = shared_store.load("readings").engine, []
    infer = engine.infer
    monkeypatch.setattr(engine, "infer", lambda *call: done.extend(call[-1]) or infer(*call))
    now = lambda: row_seconds * len(done)  # noqa: E731
    monkeypatch.setattr(context, "time", SimpleNamespace(perf_counter=now, process_time=now))
    budget, rows = context.TimeBudget(context.DEFAULT_SECONDS), np.ones((500, 5))
    passes = [budget.infer(engine, {"encode": ["codes"]}, rows, 2.001) for _ in reached]
    assert [len(fields["codes"]) for fields, *_ in passes] == reached


def test_a_source_that_is_too_slow_is_named_and_not_run(store_copy):
    republish(store_copy, "readings", name="huge", cost=10**15)
    republish(store_copy, "readings", name="small", source="huge@1")
    section = checked_report(store_copy, "small@1").sections["source"]
    assert "no time to compare it with huge@1" in section.text and not section.all("table")
