import numpy as np
import scipy.sparse as sp

from dkalign.core.blends import Composed, blend
from dkalign.core.projection import InputBasis, Projection
from dkalign.core.repeats import row_hashes

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(9, 4))


def test_a_blend_is_the_weighted_sum_with_shared_parts_computed_once():
    basis, calls = InputBasis(4), []
    first, second = (
        Projection(basis, RANDOM.normal(size=(4, 2)), RANDOM.normal(size=2)) for _ in "ab"
    )

    def doubled(rows):
        calls.append(1)
        return 2 * rows

    inner = blend([(Composed(doubled, first), 0.5), (second, 3.0)], 1.0)
    whole = blend([(inner, np.array([2, -1])), (Composed(doubled, second), 1.0)], 7.0)
    expected = (first(2 * ROWS) / 2 + 3 * second(ROWS) + 1) * [2, -1] + second(2 * ROWS) + 7
    np.testing.assert_allclose(whole(ROWS), expected)
    assert len(calls) == 1 and len(whole.terms[0][0].second.terms) == 1


def test_row_hashes_tell_rows_apart_however_they_are_stored():
    rows = np.array([[1, 0, 2], [2, 0, 1], [0, 0, 0], [1, -0.0, 2], [-1, 0, -2], [0, 1, 2]])
    hashes = row_hashes(rows)
    assert hashes[0] == hashes[3] and len(set(hashes)) == 5
    np.testing.assert_array_equal(row_hashes(sp.csr_array(rows)), hashes)
    np.testing.assert_array_equal(row_hashes(rows.astype("f4")), hashes)
