import lightgbm
import numpy as np
import pytest

from dkalign.learners import forest
from dkalign.learners.trees import boosted

RANDOM = np.random.default_rng(0)
ROWS = np.c_[RANDOM.normal(size=(3000, 4)), RANDOM.random((3000, 19)) < 0.3]
SIGNAL = ROWS @ RANDOM.normal(size=(23, 3))
TASKS = {
    "quantity": (SIGNAL[:, 0], {"objective": "l2"}),
    "few leaves": (SIGNAL[:, 0], {"objective": "l2", "num_leaves": 3}),
    "no split": (np.ones(3000), {"objective": "l2"}),
    "two classes": (SIGNAL[:, 0] > 0, {"objective": "binary"}),
    "an absent class": (SIGNAL.argmax(axis=1), {"objective": "multiclass", "num_class": 4}),
}


def scores(text, rows):
    return sum(grove(rows) for grove in forest.Grove.of(forest.Splits.read(text)))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("table_bytes", [2**23, 2**12])
def test_scores_are_lightgbms_also_on_the_cuts(task, dtype, table_bytes, monkeypatch):
    monkeypatch.setattr(forest, "_TABLE_BYTES", table_bytes)
    y, settings = TASKS[task]
    text = boosted(ROWS, y, None, 12, settings).tobytes()
    splits, rows = forest.Splits.read(text), ROWS.copy()
    columns, cuts = (each[splits.columns >= 0] for each in splits[:2])
    rows[np.arange(len(cuts)), columns] = cuts
    rows = rows.astype(dtype)
    theirs = lightgbm.Booster(model_str=text.decode()).predict(rows, raw_score=True)
    np.testing.assert_allclose(scores(text, rows), theirs.reshape(len(rows), -1), atol=1e-12)


def test_a_row_scores_the_same_in_any_block():
    text = boosted(ROWS, SIGNAL[:, 0], None, 40, {"objective": "l2"}).tobytes()
    np.testing.assert_array_equal(scores(text, ROWS)[2500:2501], scores(text, ROWS[2500:2501]))
    assert scores(text, ROWS[:0]).shape == (0, 1)
