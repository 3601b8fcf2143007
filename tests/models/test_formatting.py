"""How reports and descriptions write numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentry.models import formatting


@given(st.floats(0, 1))
def test_a_share_reads_as_none_or_all_only_if_it_is(share):
    assert (formatting.percent(share).replace(".0%", "%") in ("0%", "100%")) == (share in (0, 1))


@given(st.floats(-1e12, 1e12))
def test_a_figure_keeps_three_digits(number):
    assert float(formatting.sigfig(number).replace(",", "")) == pytest.approx(number, rel=0.0051, abs=1e-300)
