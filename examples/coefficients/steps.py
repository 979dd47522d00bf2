"""The steps of the fit, each of which records its tasks once and keeps them in a folder."""

import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pandas as pd

from coefficients import estimating, recording, selecting
from coefficients.tasks import SETS

STEPS = {
    "views": (recording.view_records, selecting.view_choices),
    "candidates": (recording.candidate_records, selecting.frame_choices),
    "shares": (recording.share_records, selecting.share_choices),
    "decisions": (recording.decision_records, estimating.estimates),
}


def kept(path, compute):
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def recorded(folder, step, data_set):
    """In a new process, which reads the earlier steps' coefficients afresh."""
    if (left_out := folder / f"{data_set}.toml").exists():
        os.environ["DKALIGN_COEFFICIENTS"] = str(left_out)

    def compute():
        if step == "views":
            return STEPS[step][0](data_set)
        fits = kept(folder / f"{data_set}.fits", partial(recording.trained, data_set))
        return STEPS[step][0](data_set, fits)

    kept(folder / f"{data_set}.{step}", compute)


def records(folder, step, processes=1):
    missing = [name for name in SETS if not (folder / f"{name}.{step}").exists()]
    with ProcessPoolExecutor(processes, max_tasks_per_child=1) as pool:
        list(pool.map(partial(recorded, folder, step), missing))
    return pd.concat([kept(folder / f"{name}.{step}", None) for name in SETS], ignore_index=True)
