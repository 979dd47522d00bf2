import numpy as np
import pytest
from scipy.linalg import inv, sqrtm

from dkalign.linalg.transport import Gaussian, transport


def gaussian(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(200, 5)) @ random.normal(size=(5, 5)) + random.normal(0, 3, 5)
    return rows, Gaussian(rows.mean(axis=0), np.cov(rows.T))


(ROWS, OWN), (_, REFERENCE) = gaussian(0), gaussian(1)
S, T = OWN.covariance, REFERENCE.covariance
TEXTBOOK = {
    "optimal": sqrtm(T) @ inv(sqrtm(sqrtm(T) @ S @ sqrtm(T))) @ sqrtm(T),
    "whitening": inv(sqrtm(S)) @ sqrtm(T),
}


@pytest.mark.parametrize("structure", TEXTBOOK)
def test_a_whole_covariance_is_matched_by_the_textbook_map(structure):
    origin, factor, destination = transport(OWN, REFERENCE, structure)
    np.testing.assert_allclose(factor, TEXTBOOK[structure], atol=1e-8)
    moved = (ROWS - origin) @ factor + destination
    np.testing.assert_allclose(np.cov(moved.T), T, atol=1e-8)
    np.testing.assert_allclose(moved.mean(axis=0), REFERENCE.mean, atol=1e-8)


@pytest.mark.parametrize("structure", TEXTBOOK)
def test_scaling_is_either_map_between_diagonal_covariances(structure):
    diagonals = [Gaussian(each.mean, each.covariance.diagonal()) for each in (OWN, REFERENCE)]
    matrices = [Gaussian(each.mean, np.diag(each.covariance)) for each in diagonals]
    expected = transport(*matrices, structure, 0.4).factor
    np.testing.assert_allclose(
        np.diag(transport(*diagonals, "diagonal", 0.4).factor), expected, atol=1e-9
    )


def test_strength_takes_each_row_that_share_of_its_way():
    def moved(strength):
        origin, factor, destination = transport(OWN, REFERENCE, "optimal", strength)
        return (ROWS - origin) @ factor + destination

    np.testing.assert_allclose(moved(0.3), 0.7 * ROWS + 0.3 * moved(1), atol=1e-9)
