"""Users' saved models must keep working. If this fails, fix the code and leave the fixtures."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from format_fixtures import ESTIMATORS, FILE_JOBS, outputs

from dkalign.store.saving import FORMAT_VERSION

HERE = Path(__file__).parent


def test_every_kind_of_model_has_a_fixture():
    stored = {path.stem for path in HERE.glob(f"format-{FORMAT_VERSION}/*.zip")}
    assert stored == {*ESTIMATORS, *FILE_JOBS}


@pytest.mark.slow
@pytest.mark.parametrize("archive", sorted(HERE.glob("format-*/*.zip")), ids=lambda path: path.stem)
def test_a_released_model_gives_what_it_gave(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    found = outputs(tmp_path)
    with np.load(tmp_path / "expected.npz") as stored:
        assert stored.files
        for name, expected in stored.items():
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found[name], expected, atol=1e-5 * abs(expected).max())
            else:
                np.testing.assert_array_equal(found[name], expected)
