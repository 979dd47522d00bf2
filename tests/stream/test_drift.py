from itertools import product

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import sqrtm
from scipy.signal import lfilter

from dkalign import KOT, AlignedClassifier, AlignedRegressor, InputError, load
from dkalign.linalg.twosample import shuffled_splits, split_distances
from dkalign.pipeline.drift import measure_drift


def gaussian(rng, count, shift=0.0):
    return rng.normal(size=(count, 12)) + shift


def skewed(rng, count, shift=0.0):
    return rng.lognormal(3 * shift, 1.5, (count, 6)).astype(np.float32) * np.float32(1e6)


def discrete(rng, count, shift=0.0):
    return (rng.random((count, 5)) < 0.2 + 0.6 * shift).astype(float)


def words(rng, count, shift=0.0):
    columns = (rng.zipf(1.3, (count, 40)) + int(100 * shift)) % 3000
    rows = np.repeat(np.arange(count), 40)
    return sp.csr_array((np.ones(columns.size), (rows, columns.ravel())), (count, 3000))


def fitted(draw, rng, rows=600, **parameters):
    model = AlignedClassifier(KOT(3, solver="landmarks", n_landmarks=64), **parameters)
    return model.fit(draw(rng, 200), np.arange(200) % 2, draw(rng, rows))


def test_distances_match_the_textbook_formula():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4))
    masks = shuffled_splits(60, 20, 3, rng)
    assert masks[0, 40:].all() and (masks.sum(axis=1) == 20).all()
    for mask, distance in zip(masks, split_distances(features, masks, 4), strict=True):
        sides = features[mask], features[~mask]
        first, second = (np.cov(side.T, bias=True) for side in sides)
        spread = np.trace(first + second - 2 * sqrtm(first @ second).real)
        assert distance**2 == pytest.approx(
            np.sum((sides[0].mean(0) - sides[1].mean(0)) ** 2) + spread
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "normalize"),
    [(gaussian, None), (skewed, "zscore"), (discrete, None), (words, "l2"), (words, "zscore")],
)
def test_few_false_flags_and_a_shift_in_its_first_batch(draw, normalize):
    rng = np.random.default_rng(0)
    model = fitted(draw, rng, normalize=normalize)
    sizes = [1, 3, 20, 200, 2000] * 12
    assert np.mean([model.drift(draw(rng, size)).flagged for size in sizes]) <= 0.05
    assert all(model.drift(draw(rng, size, 1.0)).flagged for size in (20, 200, 2000))


@pytest.mark.parametrize(("width", "known"), [(4, 2000), (12, 1000), (50, 2000)])
def test_rows_that_follow_each_other_closely(width, known):
    """At an autocorrelation of 0.9, nineteen rows tell as much as one independent row."""

    def series(rng, count):
        steps = rng.normal(scale=np.sqrt(1 - 0.9**2), size=(100 + count, width))
        return lfilter([1], [1, -0.9], steps, axis=0)[100:]

    rng, flags = np.random.default_rng(0), []
    for model in (fitted(series, rng, known).state_ for _ in range(5)):
        for batch in (series(rng, size) for size in (200, 1000) * 6):
            flags.append([measure_drift(model, batch + shift).flagged for shift in (0, 1)])
    falsely, rightly = np.mean(flags, axis=0)
    assert falsely <= 0.05 and rightly >= 0.9


@pytest.mark.slow
def test_few_false_flags_while_adapting_and_a_shift_is_absorbed():
    rng = np.random.default_rng(1)
    model = fitted(gaussian, rng, keep_rows=500, normalize="zscore")

    def flags(count, shift):
        for _ in range(count):
            batch = gaussian(rng, 100, shift)
            yield model.drift(batch).flagged
            model.adapt(batch, half_life=200)

    assert np.mean([*flags(40, 0)]) <= 0.05
    shifted = [*flags(20, 1)]
    assert shifted[0] and not any(shifted[-3:])


def test_a_shift_grows_the_distance_and_lowers_the_coverage():
    rng = np.random.default_rng(0)
    model, batch = fitted(gaussian, rng, rows=3000), gaussian(rng, 200)
    found = [model.drift(batch + shift) for shift in (0, 0.5, 1, 1e9)]
    assert np.all(np.diff([each.distance for each in found]) > 0)
    assert np.all(np.diff([each.coverage for each in found]) < 0)
    assert [each.flagged for each in found] == [False, True, True, True]
    assert model.drift(batch[:1] + 100).flagged
    assert model.drift(batch * 1e307).coverage == 0


@pytest.mark.parametrize("draw", [gaussian, discrete, words])
def test_the_fitted_target_is_not_drift(draw):
    model = fitted(draw, np.random.default_rng(0), normalize="l2")
    target = model.state_.memory.target.rows
    assert not any(model.drift(target[:count]).flagged for count in (30, 200, 600))


def test_chunks_and_saving_change_nothing(tmp_path):
    rng = np.random.default_rng(0)
    model = AlignedRegressor(KOT(3, solver="exact")).fit(
        gaussian(rng, 100), rng.random(100), gaussian(rng, 100)
    )
    state, batch = model.state_, gaussian(rng, 50_000)
    model.save(tmp_path / "model.zarr")
    expected = model.drift(batch)
    assert model.drift(da.from_array(batch, chunks=(7001, 5))) == expected
    assert load(tmp_path / "model.zarr").drift(batch) == expected
    assert model.state_ is state


def test_objects_are_compared_by_the_models_kernel():
    def shared_letters(some, others):
        counts = [len({*a} & {*b}) for a, b in product(some, others)]
        return np.reshape(counts, (len(some), len(others)))

    rng = np.random.default_rng(0)

    def strings(count, letters="abcdefgh"):
        return ["".join(rng.choice([*letters], 4)) for _ in range(count)]

    model = AlignedClassifier(KOT(3, kernel=shared_letters))
    model.fit(strings(60), np.arange(60) % 2, strings(120))
    assert not model.drift(strings(30)).flagged
    assert model.drift(strings(30, "abxyz")).flagged


@pytest.mark.parametrize(("known", "rows", "message"), [(8, 5, "at least 12"), (50, 0, "no rows")])
def test_says_why_it_cannot_measure(known, rows, message):
    rng = np.random.default_rng(0)
    model = AlignedRegressor(KOT(3)).fit(gaussian(rng, 50), rng.random(50), gaussian(rng, known))
    with pytest.raises(InputError, match=message):
        model.drift(gaussian(rng, rows))
