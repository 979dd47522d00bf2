"""Columns that are named after wavelengths, in data frames and in files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dkalign import CORAL, AlignmentWarning, InputError, read_batch, read_domains

GRID = np.arange(1100, 1200, 4)
CUBICS = np.random.default_rng(0).normal(size=(40, 4))


def spectra(points, spelling="{}"):
    """Cubics, which the interpolation must get exactly."""
    values = CUBICS @ np.vander((np.asarray(points) - 1150) / 50, 4).T
    return pd.DataFrame(values, columns=[spelling.format(each) for each in points])


def fitted(target=None):
    """Its `transform` gives a target's rows as they were read."""
    return CORAL().fit(spectra(GRID), Xt=spectra(GRID) if target is None else target)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spelling", ["{:.1f}", "{},00", "{:.3e}", "{} nm", "X{}"])
def test_headers_are_compared_as_numbers(spelling):
    assert_array_equal(fitted().transform(spectra(GRID[::-1], spelling)), spectra(GRID))


def test_a_later_grid_is_interpolated():
    with pytest.warns(AlignmentWarning, match="Interpolated 25 of the model's 25 points"):
        found = fitted().transform(spectra(np.arange(1090.5, 1210, 3)))
    assert_allclose(found, spectra(GRID), atol=1e-10)


def test_a_fit_keeps_the_overlap_and_says_so():
    other = spectra(np.arange(1121, 1300, 6))
    with pytest.warns(AlignmentWarning):
        aligner = fitted(other)
        assert_allclose(aligner.transform(other), spectra(GRID[6:]), atol=1e-10)
    assert aligner.feature_names_in_.tolist() == list(map(str, GRID[6:]))
    assert aligner.summary()["features"]["interpolated"] == 19


def test_nothing_is_made_up_beyond_the_range_or_in_a_band_that_was_cut_out():
    with pytest.raises(InputError, match=r"lacks '1100'.*from 1121 to 1295"):
        fitted().transform(spectra(np.arange(1121, 1300, 6)))
    with pytest.raises(InputError, match=r"lacks '1144', '1148', '1152', '1156':"):
        fitted().transform(spectra(np.r_[1091:1140:2, 1161:1210:2]))


@pytest.mark.parametrize("first", [0, 1990], ids=["counters", "years"])
def test_other_numbered_columns_are_not_interpolated(first):
    table = spectra(GRID).set_axis([f"{first + 2 * at}" for at in range(25)], axis=1)
    with pytest.raises(InputError, match=f"has no column '{first + 20}'"):
        CORAL().fit(table, Xt=table).transform(table.drop(columns=f"{first + 20}"))


def test_files_are_matched_in_the_same_way(tmp_path):
    source, target = tmp_path / "source.csv", tmp_path / "target.csv"
    spectra(GRID).assign(protein=CUBICS[:, 0]).to_csv(source, index=False)
    spectra(np.arange(1210.5, 1090, -3)).to_csv(target, index=False)
    with (
        pytest.warns(AlignmentWarning, match="Interpolated 25"),
        read_domains(source, target, label="protein", regression=True) as domains,
    ):
        assert_allclose(domains.Xt, spectra(GRID), atol=1e-5)
        with read_batch(target, domains.fit(CORAL())) as batch:
            assert_allclose(batch.X, spectra(GRID), atol=1e-5)
