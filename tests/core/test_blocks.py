import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unmix._backend import centred, column_sums, map_rows, sum_chunks, worker_chunks
from unmix._backend.chunks import minus_row


@given(
    st.integers(1, 3000),
    st.integers(1, 70),
    st.sampled_from(["f8", "f4", ">i2", "?", "g"]),
    st.sampled_from("CF"),
)
def test_subtracting_a_row_equals_broadcasting(n_rows, n_columns, dtype, order):
    rng = np.random.default_rng(n_rows)
    X, row = (100 * rng.random((n_rows, n_columns))).astype(dtype, order=order), rng.normal(size=n_columns)
    for block in (X, X[::2], X[::-1, ::-1]):
        assert np.array_equal(minus_row(block, row), block - row)
        assert np.array_equal(centred(block, row, "f4"), (block - row).astype("f4"))


@given(st.integers(1, 10**7), st.integers(1, 10**4))
def test_shares_cover_every_row_once(n_rows, n_columns):
    cuts = worker_chunks(n_rows, n_columns)
    assert [cut.start for cut in cuts] + [n_rows] == [0] + [cut.stop for cut in cuts]
    assert all(cut.start < cut.stop for cut in cuts)


def test_sums_and_maps_equal_their_plain_forms():
    rng = np.random.default_rng(0)
    X, places = rng.normal(size=(100_003, 9)), rng.permutation(100_003)
    np.testing.assert_allclose(sum_chunks(column_sums, X), X.sum(axis=0))
    assert np.array_equal(map_rows(lambda rows: rows[:, :4] * 2, X, places)[places], X[:, :4] * 2)
