"""Default models that the first release saved. If this fails, fix the code, not the fixtures."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from released_defaults import KINDS, domain, responses

from dkalign import load

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_it_predicts_the_same_and_adapts(kind, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / f"{kind}.zip", tmp_path)
    model, (rows, truth) = load(tmp_path / "model.zarr"), domain(kind, 2)
    expected = np.load(tmp_path / "expected.npz")
    np.testing.assert_allclose(responses(model, rows), expected["before"], rtol=1e-6, atol=1e-6)

    found = model.adapt(domain(kind, 3)[0]).predict(rows)
    if kind == "regression":
        assert np.abs(found - expected["after"]).mean() < 0.05 * truth.std()
    else:
        assert np.mean(found == expected["after"]) > 0.95
    model.save(tmp_path / "adapted.zarr")
    again = load(tmp_path / "adapted.zarr")
    np.testing.assert_array_equal(again.predict(rows), found)
    assert again.adapt(domain(kind, 4)[0], half_life=50).score(rows, truth) > 0.9
    assert again.transform(rows).shape[0] == len(truth)
