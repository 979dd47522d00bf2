from functools import partial

import numpy as np
import pytest

from dkalign.linalg.krylov import apply_function, block_width, by_next_pairs, top_eigenpairs


def planted(values, seed=0):
    vectors = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values),) * 2))[0]
    return (vectors * values) @ vectors.T, vectors


def start(size, count):
    return np.random.default_rng(1).standard_normal((size, block_width(count)))


@pytest.mark.parametrize("tol", [1e-2, 1e-9])
def test_residuals_are_true_and_under_tol_across_restarts(tol):
    values = 1 / np.arange(1, 401) ** 0.3
    matrix, _ = planted(values)
    pairs, images = top_eigenpairs(matrix.__matmul__, start(400, 8), 8, tol)
    np.testing.assert_allclose(images, matrix @ pairs.vectors, atol=1e-12)
    residuals = np.linalg.norm(images - pairs.vectors * pairs.values, axis=0) / pairs.values
    np.testing.assert_allclose(pairs.residuals, residuals, atol=1e-12)
    assert pairs.converged and residuals.max() <= tol
    np.testing.assert_allclose(pairs.values, values[:8], rtol=tol)


def test_pairs_stop_at_the_rank():
    matrix, _ = planted(np.r_[3.0, 2, 1e-3, np.zeros(97)])
    pairs, _ = top_eigenpairs(matrix.__matmul__, start(100, 10), 10, 1e-8)
    np.testing.assert_allclose(pairs.values, [3, 2, 1e-3])


def test_rough_following_pairs_save_passes():
    values = 1 / np.arange(1, 401) ** 0.3
    matrix, vectors = planted(values)
    rough = vectors + 0.005 * np.random.default_rng(2).standard_normal(vectors.shape)
    plain, _ = top_eigenpairs(matrix.__matmul__, rough[:, :18], 8, 1e-6)
    following = partial(by_next_pairs, values[18:118], rough[:, 18:118])
    helped, _ = top_eigenpairs(matrix.__matmul__, rough[:, :18], 8, 1e-6, precondition=following)
    np.testing.assert_allclose(helped.values, values[:8], rtol=1e-9)
    assert helped.passes < plain.passes


def test_lanczos_applies_an_inverse_root():
    values = 1 / np.arange(1, 301)
    matrix, vectors = planted(values)
    block = start(300, 1)[:, :4]
    applied = apply_function(matrix.__matmul__, lambda v: (v + 0.05) ** -0.5, block, 1e-9, 300)
    np.testing.assert_allclose(
        applied.result, (vectors / np.sqrt(values + 0.05)) @ vectors.T @ block, atol=1e-7
    )
    assert applied.converged and applied.passes < 40


def test_lanczos_says_when_it_ran_out_of_room():
    matrix, _ = planted(1 / np.arange(1, 301))
    applied = apply_function(matrix.__matmul__, np.sqrt, start(300, 1)[:, :4], 1e-9, 12)
    assert not applied.converged


def test_lanczos_stays_orthogonal_until_it_has_spanned_everything():
    values = np.linspace(0.01, 1, 120)
    matrix, vectors = planted(values)
    block = start(120, 1)[:, :3]
    applied = apply_function(matrix.__matmul__, np.sqrt, block, 0, 1000)
    np.testing.assert_allclose(
        applied.result, (vectors * values**0.5) @ vectors.T @ block, atol=1e-10
    )
    assert applied.passes == 40
