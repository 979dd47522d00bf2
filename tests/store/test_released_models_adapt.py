"""Released models predict as they did, and adapt. If this fails, leave the fixtures alone."""

import shutil

import numpy as np
import pytest
from adapting_fixtures import ALIGNERS, MODELS, domain, responses

from dkalign import load

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")


@pytest.mark.slow
@pytest.mark.parametrize(
    "archive", sorted(MODELS.glob("*/adapting/*.zip")), ids=lambda p: f"{p.parts[-3]}-{p.stem}"
)
def test_it_predicts_the_same_and_adapts(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    kind = archive.stem
    load(tmp_path / "model.zarr").save(tmp_path / "again.zarr")
    (rows, truth), expected = domain(kind, 2), np.load(tmp_path / "expected.npz")
    for name in ("again.zarr", "model.zarr"):
        model = load(tmp_path / name)
        np.testing.assert_allclose(responses(model, rows[:12]), expected["before"], atol=1e-5)
    if "after" not in expected:
        return
    found = model.adapt(domain(kind, 3)[0]).predict(rows)
    if kind.endswith("regression"):
        assert np.abs(found - expected["after"]).mean() < 0.05 * truth.std()
    else:
        assert np.mean(found == expected["after"]) >= (1 if kind in ALIGNERS else 0.97)
    model.save(tmp_path / "adapted.zarr")
    np.testing.assert_array_equal(load(tmp_path / "adapted.zarr").predict(rows), found)
