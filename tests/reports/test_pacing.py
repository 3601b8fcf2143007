"""A model as slow as a pretrained backbone, on a clock that only its rows move."""

from types import SimpleNamespace

import numpy as np
import pytest

from latentry.reports import pacing
from support.reports import page_of
from support.stores import republish


@pytest.mark.parametrize(("pace", "reached"), [(0.01, [200, 200]), (0.25, [20, 12]), (1, [8, 3])])
def test_passes_go_on_to_20_rows_only_while_the_report_has_time(stocked, monkeypatch, pace, reached):
    engine, done = stocked.load("readings").engine, []
    infer = engine.infer
    monkeypatch.setattr(engine, "infer", lambda *call: done.extend(call[-1]) or infer(*call))
    now = lambda: pace * len(done)  # noqa: E731
    monkeypatch.setattr(pacing, "time", SimpleNamespace(perf_counter=now, process_time=now))
    pacer, rows = pacing.Pacer(pacing.SECONDS), np.ones((500, 5))
    passes = [pacer.answers(engine, {"encode": ["codes"]}, rows, np.arange(500), 2.001) for _ in reached]
    assert [len(each.fields["codes"]) for each in passes] == reached


def test_a_source_that_is_too_slow_is_named_and_not_run(own_store):
    republish(own_store, "readings", name="huge", cost=10**15)
    republish(own_store, "readings", name="small", source="huge@1")
    section = page_of(own_store, "small@1").sections["source"]
    assert "no time to compare it with huge@1" in section.text and not section.all("table")
