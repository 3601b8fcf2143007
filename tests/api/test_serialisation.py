"""The `.npy` reader against numpy's own, on valid and on damaged files."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from latentry.api.errors import BadRequest
from latentry.api.serialisation import npy_header, read_npy
from support.samples import npy

real_dtypes = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.unsigned_integer_dtypes()


@given(
    arrays.arrays(real_dtypes, arrays.array_shapes(max_dims=4, max_side=3)), st.booleans(), st.integers(1, 3)
)
def test_it_reads_what_numpy_writes(array, fortran, version):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asfortranarray(array) if fortran else array, (version, 0))
    np.testing.assert_array_equal(read_npy(file.getvalue()), array, strict=True)


@given(st.integers(0, 175), st.binary(max_size=3), st.integers(0, 200))
@pytest.mark.filterwarnings("ignore")  # numpy's own, about old headers
def test_a_damaged_file_is_refused_or_read_as_numpy_reads_it(at, junk, dropped):
    body = npy(np.arange(6.0).reshape(2, 3))
    body = body[:at] + junk + body[at + dropped :]
    try:
        array = read_npy(body)
    except BadRequest as error:
        assert error.http_status in (400, 422)
    else:
        np.testing.assert_array_equal(array, np.load(io.BytesIO(body)))


@pytest.mark.parametrize("shape", [(10**12, 784), (1, 3), (-2, -3), (0, 6), ()])
def test_a_header_that_lies_is_refused(shape):
    with pytest.raises(BadRequest, match="shape"):
        read_npy(npy_header(np.dtype("f8"), shape) + bytes(48))


def test_an_object_array_is_never_unpickled():
    with pytest.raises(BadRequest, match="not numbers"):
        read_npy(npy(np.array([[{"a": 1}]], object)))
