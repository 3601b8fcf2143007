"""The size of Arrow arrays whose rows share values."""

import pyarrow as pa
import pyarrow.parquet

from latentry.data.files.arrow_sizes import expanded_size


def test_shared_values_are_counted_at_any_depth():
    words = pa.DictionaryArray.from_arrays([0] * 100, ["a" * 1000])
    lists = pa.ListArray.from_arrays([0, 40, 100], words)
    ends = pa.RunEndEncodedArray.from_arrays([100], pa.array(["a" * 1000]))
    for cells in (words, lists, pa.StructArray.from_arrays([lists], ["words"]), ends):
        assert 100_000 <= expanded_size(cells) < 101_000
    assert 60_000 <= expanded_size(lists[1:]) < 61_000
