"""A broken column is named first and lowers the estimate, and an intact batch names none."""

import numpy as np
import pandas as pd
import pytest
from streaming import Stream

import dkalign
from dkalign.diagnostics.faults import in_other_units, went_constant

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")


def patients(seed, count=400):
    """With a wide column that decides who is whose neighbour, grades, zeros and a category."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.normal(50, 10, count).round(),
            "platelets": random.normal(250_000, 50_000, count).round(),
            "grade": random.choice([1, 4, 2, 3], count, p=[0.45, 0.45, 0.05, 0.05]),
            "dose": random.lognormal(3, 0.5, count) * (random.random(count) < 0.3),
            "ward": random.choice(["east", "west"], count),
        }
    )
    odds = (table.age - 50) / 4 + table.grade - 3 + table.dose / 10 + 2 * (table.ward == "east")
    return table.assign(label=odds + random.logistic(size=count) > 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Saved and loaded, so that it holds no row."""
    source, target, path = patients(0), patients(1), tmp_path_factory.mktemp("model") / "m"
    y = source.pop("label")
    dkalign.AlignedClassifier().fit(source, y, target.drop(columns="label")).save(path)
    return dkalign.load(path)


def logged(model, folder, batch, **options):
    stream = Stream(folder)
    dkalign.stream(model, {"day": batch}, stream.out, target_label="label", **options)
    return stream.log()[0]


@pytest.fixture(scope="module")
def intact(model, tmp_path_factory):
    return logged(model, tmp_path_factory.mktemp("intact"), patients(2))


@pytest.mark.slow
def test_an_intact_batch_names_no_column(model, intact):
    assert intact["columns"] == {}
    assert not any(model.drift(patients(seed)).columns for seed in range(3, 8))


@pytest.mark.parametrize(
    ("name", "factor"),
    [("age", 0), ("age", np.nan), ("age", 12), ("age", 0.4), ("grade", 2.5), ("dose", 1000)],
)
def test_a_broken_column_comes_first_and_lowers_the_estimate(model, intact, tmp_path, name, factor):
    batch = patients(2)
    entry = logged(model, tmp_path, batch.assign(**{name: batch[name] * factor}))
    assert list(entry["columns"]) == [name]
    assert entry["expected_accuracy"] < intact["expected_accuracy"]


@pytest.mark.slow
def test_adapting_does_not_hide_a_column_that_went_constant(model, intact, tmp_path):
    entry = logged(model, tmp_path, patients(2).assign(age=0), adapt=True)
    assert entry["adapted"] and entry["values"]["age"][1] == "0"
    assert entry["expected_accuracy"] < intact["expected_accuracy"] - 0.03


def test_the_order_is_by_effect_and_not_by_the_size_of_the_change(model):
    batch = patients(2)
    found = model.drift(batch.assign(platelets=batch.platelets + 100_000, age=batch.age + 10))
    assert list(found.columns) == ["age", "platelets"]
    found = model.drift(batch.assign(ward="west"))
    assert list(found.columns) == ["ward"] and found.values["ward"][1] == "0% east, 100% west"


def test_other_shares_of_the_same_grades_are_no_fault_and_gaps_hide_none():
    random = np.random.default_rng(0)
    old, new = (random.choice([1.0, 9], (300, 1), p=[p, 1 - p]) for p in (0.7, 0.3))
    assert not went_constant(old, new).any() and not [*in_other_units(old, new)]
    old, new = random.normal(20, 2, (2, 300, 1)) * np.array([1, 2.54])[:, None, None]
    old[30:] = new[30:] = 20.5
    ((at, _, rows),) = in_other_units(old, new)
    assert at == 0 and np.flatnonzero(rows).tolist() == [*range(30)]
