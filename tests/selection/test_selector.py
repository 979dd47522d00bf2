"""The selector's file, and the script that fits it."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from coefficients import terms
from coefficients.choosing import Choices
from coefficients.estimating import Quantile

from dkalign.selection import selector


def test_the_file_has_the_scripts_terms():
    written = tomllib.loads(Path(selector.__file__).with_name("coefficients.toml").read_text())
    declared = {name: each for name, each in vars(terms).items() if name.isupper()}
    assert {name.upper().replace(" ", "_"): tuple(e) for name, e in written.items()} == declared


def made_records(count, **columns):
    sets = np.array(["a", "b", "c"])[np.arange(count) * 3 // count]
    return pd.DataFrame({"set": sets, "kind": "given", "regression": False, **columns})


def test_a_fit_follows_the_telling_signal_and_never_sees_the_left_out_set():
    telling, idle = np.random.default_rng(0).random((2, 600))
    records = made_records(600, task=np.arange(600) // 2, telling=telling, idle=idle, worth=telling)
    spoilt = records.assign(worth=records.worth.mask(records.set == "a", idle))
    found, same = (Choices(each, ["telling", "idle"], 0).fitted("a") for each in (records, spoilt))
    assert found["telling"] > 10 * abs(found["idle"]) and same == pytest.approx(found)


def test_a_quantile_is_found():
    x, noise = np.random.default_rng(0).random((2, 3000))
    truth = (2 * x + noise)[:, None]
    found = Quantile(made_records(3000, x=x), ["1", "x"], truth, 0.9).fitted()
    assert found == pytest.approx({"1": 0.9, "x": 2}, abs=0.05)
