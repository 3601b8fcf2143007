"""The fast JSON reader against a slow reference: the standard library, and a walk over every cell."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentry.api.errors import BadRequest, InvalidInput, TooLarge
from latentry.data.readers import json_body
from latentry.data.readers.json_body import UnparsedRows, read_request, read_request_in_chunks

numbers = st.integers(-(2**40), 2**40) | st.floats(allow_nan=False, allow_infinity=False)
awkward_text = st.text('[]{},"\\: a', max_size=8)
cells = numbers | st.none() | st.booleans() | awkward_text
anything = st.recursive(
    cells, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward_text, inner, max_size=2)
)
nested_numbers = st.recursive(numbers, lambda inner: st.lists(inner, max_size=2), max_leaves=12)
options = st.dictionaries(st.sampled_from(["model", "keep", "soft"]), anything, max_size=2)


@st.composite
def blocks(draw):
    """Regularly nested lists of numbers."""
    shape = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    size = draw(st.integers(1, 12)) * int(np.prod(shape))
    return np.reshape(draw(st.lists(numbers, min_size=size, max_size=size)), (-1, *shape)).tolist()


def as_rows(inputs):
    """Parsed `inputs` of any type as Python lists."""
    return (
        inputs.parse()
        if isinstance(inputs, UnparsedRows)
        else inputs.tolist()
        if isinstance(inputs, np.ndarray)
        else inputs
    )


def same(left, right):
    """Equal, with a boolean never passing for a number."""
    if isinstance(left, list):
        return isinstance(right, list) and len(left) == len(right) and all(map(same, left, right))
    return left == right and isinstance(left, bool) == isinstance(right, bool)


@given(blocks())
def test_a_block_of_numbers_becomes_an_array(rows):
    inputs = read_request(json.dumps({"inputs": rows}).encode())["inputs"]
    assert isinstance(inputs, np.ndarray) and inputs.tolist() == rows


@given(st.lists(nested_numbers | anything, max_size=4), options)
def test_no_body_is_reshaped_or_changed(rows, beside):
    fields = read_request(json.dumps({**beside, "inputs": rows}).encode())
    assert same(as_rows(fields.pop("inputs")), rows) and fields == beside


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [3]],
        [[1, 2, 3], [4], [5, 6]],
        [[1, [2]], [3, 4]],
        [[[], [1, 2]]],
        [[1, 2], [[3, 4], []]],
        [[1, 2], 3],
        [[1, [2]]],
        [[[1], 2]],
        [[[1], [2]], [[], [3]]],
        [[[1, 2], [3, 4]], [[5], [6, 7, 8]]],
        [[1] * 30, [1] * 29, [1] * 31],
        [[1] * 30, [[1, 2], *[1] * 28, []]],
    ],
)
def test_rows_that_only_flatten_to_a_block_stay_as_they_came(rows):
    assert read_request(json.dumps({"inputs": rows}).encode())["inputs"] == rows


@given(blocks() | st.lists(anything, max_size=20), options, st.booleans(), st.sampled_from([None, 1]))
def test_chunks_add_up_to_the_whole_body(rows, beside, options_first, indent):
    document = {**beside, "inputs": rows} if options_first else {"inputs": rows, **beside}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_body, "JSON_CHUNK_BYTES", 32)
        chunks = list(read_request_in_chunks(json.dumps(document, indent=indent).encode()))
    assert same([row for chunk in chunks for row in as_rows(chunk.pop("inputs"))], rows)
    assert {key: value for chunk in chunks for key, value in chunk.items()} == beside


@pytest.mark.parametrize("row", [[0.5] * 50, [[1] * 7] * 7, {"a": "},{", "b": 1}, "QUJD" * 20])
def test_a_long_body_is_cut_into_short_chunks(row):
    body = json.dumps({"inputs": [row] * (6_000_000 // len(json.dumps(row)))}).encode()
    assert len(list(read_request_in_chunks(body))) >= 3


@given(st.data())
def test_a_cut_or_damaged_body_is_read_as_the_reference_reads_it(data):
    body = bytearray(b'{"inputs": [[1.5, 2], [3, 4e2], [5, 6], [7, 8], [9, 10], [11, 12]], "model": "a"}')
    at = data.draw(st.integers(0, len(body) - 1))
    body[at : at + data.draw(st.sampled_from([1, 100]))] = data.draw(
        st.sampled_from([b"", b"[", b"]", b",", b"\xff", b'"'])
    )
    try:
        expected = json.loads(body)
    except ValueError:
        expected = None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_body, "JSON_CHUNK_BYTES", 16)
        try:
            chunks = list(read_request_in_chunks(bytes(body)))
        except BadRequest:
            assert expected is None
        else:
            assert [row for chunk in chunks for row in as_rows(chunk.get("inputs", []))] == expected.get(
                "inputs", []
            )


@pytest.mark.parametrize("literal", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_a_number_that_is_not_finite_is_named_by_its_row_and_column(literal):
    with pytest.raises(InvalidInput, match=f"Row 1, column 'b': {literal} is not"):
        read_request(b'{"inputs": [{"a": 1, "b": 2}, {"a": 1, "b": %b}]}' % literal.encode())


def test_a_syntax_error_deep_in_a_long_body_is_named_by_its_place_in_the_whole():
    body = (
        b'{"inputs": [' + b"[1, 2, 3]," * 300_000 + b"[1, x, 3]," + b"[1, 2, 3]," * 900_000 + b"[1, 2, 3]]}"
    )
    with pytest.raises(BadRequest, match=f"character {body.index(b'x') + 1},"):
        list(read_request_in_chunks(body))


def test_one_endless_row_is_refused_unparsed():
    with pytest.raises(TooLarge):
        list(read_request_in_chunks(b'{"inputs": [[' + b"0," * 3_000_000 + b"0]]}"))


def test_a_byte_order_mark_and_a_huge_integer_are_read():
    assert read_request(b'\xef\xbb\xbf{"inputs": [[100000000000000000000000, null]]}') == {
        "inputs": [[1e23, None]]
    }
