"""Data frames as arguments and as results."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import clone

from dkalign import CORAL, AlignedRegressor, load

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 2)), columns=["a", "b"])


def test_rows_labels_and_weights_of_a_merged_dask_frame_stay_together():
    rows = TABLE.assign(id=np.arange(len(TABLE)))
    good = rows.id % 2 == 0
    answers = (
        rows[["id"]]
        .assign(y=rows.a.where(good, -rows.a), w=good * 1.0)
        .sample(frac=1, random_state=0)
    )
    joined = dd.from_pandas(rows, 8).merge(dd.from_pandas(answers, 8, sort=False), on="id")
    model = AlignedRegressor(CORAL())
    model.fit(joined[["a", "b"]], joined.y, TABLE, sample_weight=joined.w)
    assert model.score(TABLE, TABLE.a) > 0.99


def test_the_choice_of_output_is_saved(tmp_path):
    CORAL().set_output(transform="pandas").fit(TABLE, Xt=TABLE).save(tmp_path / "model")
    assert list(load(tmp_path / "model").transform(TABLE).columns) == ["coral0", "coral1"]


def test_a_clone_keeps_the_choice_of_output_and_saves_it(tmp_path):
    clone(CORAL().set_output(transform="pandas")).fit(TABLE, Xt=TABLE).save(tmp_path / "model")
    assert list(load(tmp_path / "model").transform(TABLE).columns) == ["coral0", "coral1"]
