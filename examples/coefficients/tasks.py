"""Many tasks from each data set: its own shifts, and others whose cause is known.

A `Trial` is one source with several targets, so that the learners are trained once for them all.
"""

import itertools
import zlib
from dataclasses import dataclass, replace

import field_data
import lab_data
import numpy as np
import real_data
import scipy.sparse as sp
from real_data import Task
from sklearn import datasets
from sklearn.preprocessing import normalize

from dkalign import read_domains

_SOURCE_ROWS, _TARGET_ROWS, _PAIRS = 3000, 1500, 8
_TEXTS = ("reviews", "sentences", "languages")
SETS = (
    *(*lab_data.SENSORS, *lab_data.CELLS, "sc_lines", *real_data.DATA_SETS, *real_data.TABLES),
    *("sentences", "languages", "pacs", *lab_data.SPECTRA, "generated"),
    *field_data.SETS,
)


@dataclass(frozen=True)
class Trial:
    """Tasks of one source, each named for its kind. A fit sees the first one's target."""

    data_set: str
    tasks: list[Task]
    sample_domain: np.ndarray | None = None


def trials(data_set):
    random = np.random.default_rng(zlib.crc32(data_set.encode()))
    if data_set in field_data.SETS:
        yield from _with_own_shares(data_set, random)
        return
    given = [_capped(task) for task in _given(data_set) if len(np.unique(task.y)) > 1]
    for at, task in enumerate(given):
        yield Trial(data_set, [*_as_given(task, at, random)])
        if task.is_regression and data_set != "generated":
            yield Trial(data_set, [*_as_given(_as_classes(task), at, random, "as classes")])
    for at, task in enumerate(_other_preparations(data_set)):
        yield Trial(data_set, [*_as_given(_capped(task), at, random, "prepared")])
    sources = list({_identity(data_set, t): t for t in given}.values())
    for task in sources[: 20 if data_set == "generated" else 3]:
        if len(task.y) >= 70:
            yield Trial(data_set, [*_unshifted(task, random)])
        if not sp.issparse(task.X) and len(task.y) >= 200:
            yield from (Trial(data_set, [t]) for t in _divided(task, random))
    if len(sources) > 2 and len({t.X.shape[1] for t in sources}) == 1 and data_set in _SEVERAL:
        for at in range(min(len(sources), 4)):
            yield _from_the_others(data_set, sources, at, random)


def _identity(data_set, task):
    """Of a task's source. Sensors' domains may all have the same labels in the same order."""
    return task.X.shape, (task.X if data_set in lab_data.SENSORS else task.y).tobytes()


def _with_own_shares(data_set, random):
    """With the sources named and not. The first source also gives the made shifts."""
    tasks = list(field_data.tasks(data_set))
    for at, task in enumerate(tasks):
        yield Trial(data_set, [*_as_given(task, at, random, "several sources")], task.sample_domain)
        yield Trial(data_set, [*_as_given(_capped(task), at, random)])
    yield Trial(data_set, [*_unshifted(_capped(tasks[0]), random)])


_SEVERAL = (
    *(*lab_data.SENSORS, *lab_data.CELLS, "surf", "landmine", "pacs"),
    *("heart", "electricity", "bikes", *lab_data.SPECTRA),
)


def _given(data_set):
    if data_set == "generated":
        return _generated()
    if data_set == "pacs":
        return real_data.picture_tasks()
    if data_set in real_data.DATA_SETS:
        tasks = real_data.tasks(data_set, _PAIRS)
        return [*tasks, *(_featurised(data_set) if data_set in _TEXTS else ())]
    return (
        _featurised(data_set)
        if data_set in (*real_data.TABLES, *_TEXTS)
        else lab_data.tasks(data_set)
    )


def _featurised(data_set):
    for task in real_data.natural_tasks(data_set):
        with read_domains(task.X.assign(label=task.y), task.Xt, regression=task.is_regression) as d:
            yield replace(task, X=real_data.in_memory(d.X), Xt=real_data.in_memory(d.Xt))


def _capped(task):
    random = np.random.default_rng(0)
    source = random.permutation(len(task.y))[:_SOURCE_ROWS]
    target = random.permutation(len(task.target_labels))[:_TARGET_ROWS]
    return _part(replace(task, X=task.X[source], y=task.y[source]), target, task.name)


def _as_classes(task):
    """Low, middling and high outputs."""
    edges = np.quantile(np.r_[task.y, task.target_labels], [1 / 3, 2 / 3])
    y, truth = (np.digitize(each, edges) for each in (task.y, task.target_labels))
    return replace(task, y=y, target_labels=truth, is_regression=False)


def _part(task, rows, kind):
    return replace(task, name=kind, Xt=task.Xt[rows], target_labels=task.target_labels[rows])


def _skewed(task, random, kind):
    """Other class shares; for a regression, mostly the upper or the lower outputs."""
    if not task.is_regression:
        return replace(lab_data.skewed(task, random.integers(2**31)), name=kind)
    y = task.target_labels * random.choice([-1, 1])
    rows = np.argsort(y + y.std() / 2 * random.normal(size=len(y)))[: max(len(y) // 2, 20)]
    return _part(task, np.sort(rows), kind)


def _one_class(task, random, kind):
    classes, counts = np.unique(task.target_labels, return_counts=True)
    chosen = random.choice(classes[counts >= min(30, counts.max())])
    return _part(task, np.flatnonzero(task.target_labels == chosen), kind)


def _as_given(task, at, random, kind="given"):
    yield replace(task, name=kind)
    yield _skewed(task, random, "skewed")
    if at % 2:
        yield _skewed(task, random, "skewed")
    elif len(task.target_labels) > 200:
        yield _part(task, np.arange(80), "small")
    if at % 4 == 1 and not task.is_regression:
        yield _one_class(task, random, "one class")


def _unshifted(task, random):
    """The source's other half as the target, as it is and as another instrument would read it."""
    half, X = len(task.y) // 2, lab_data.logs(task.X)
    task = Task("no shift", X[:half], task.y[:half], X[half:], task.y[half:], task.is_regression)
    yield task
    yield _skewed(task, random, "shares only")
    if not task.is_regression:
        yield _one_class(task, random, "shares only")
    if sp.issparse(X):
        return
    mean, deviation, width = X.mean(axis=0), X.std(axis=0), X.shape[1]
    measured = np.array([len(np.unique(column)) > 8 for column in X.T])

    def misread(kind, gain, offset):
        rows = (task.Xt - mean) * gain + mean + offset * deviation
        return replace(task, name=kind, Xt=np.where(measured, rows, task.Xt).astype(X.dtype))

    for size in (0.7, 2.0):
        gains, offsets = np.exp(random.normal(0, size / 4, width)), random.normal(0, size, width)
        yield (moved := misread("artefact", gains, offsets))
    yield _skewed(moved, random, "artefact, skewed")
    yield misread(
        "artefact", random.uniform(0.7, 1.5), random.choice([-1, 1]) * random.uniform(0.5, 2)
    )
    few = random.permutation(width) < max(width // 10, 1)
    yield misread("artefact in few", np.where(few, 10, 1), few * 10)
    if not task.is_regression:
        for size in (0.3, 0.55):
            yield (other := _other_person(task, size, random))
        yield _skewed(other, random, "person, skewed")
    yield misread("noise", 1, random.normal(0, 0.7, task.Xt.shape))
    if not task.is_regression:
        own = np.random.default_rng(width)
        mild = misread("", own.uniform(1, 1.3), own.normal(0, 0.4, width))
        yield _one_class(mild, own, "artefact, one class")


def _other_person(task, size, random):
    """Each class moves in its own way, partly towards the others, and each column has a gain."""
    classes, codes = np.unique(task.target_labels, return_inverse=True)
    rows, deviation = task.Xt - task.Xt.mean(axis=0), task.Xt.std(axis=0)
    means = np.array([rows[codes == code].mean(axis=0) for code in range(len(classes))])
    towards = (
        random.normal(0, size * min(2 / np.sqrt(len(classes)), 1), (len(classes),) * 2) @ means
    )
    moves = towards + random.normal(0, size, means.shape) * deviation
    gains, offsets = (
        np.exp(random.normal(0, size / 2, len(deviation))),
        random.normal(0, size, len(deviation)),
    )
    moved = (rows + moves[codes]) * gains + offsets * deviation + task.Xt.mean(axis=0)
    measured = np.array([len(np.unique(column)) > 8 for column in task.X.T])
    return replace(task, name="person", Xt=np.where(measured, moved, task.Xt).astype(task.X.dtype))


def _divided(task, random):
    """Real differences: the source cut in two along a column, or without one of its classes."""
    X = lab_data.logs(task.X)
    varied = np.flatnonzero(np.quantile(X, 0.2, axis=0) < np.quantile(X, 0.8, axis=0))
    for at in random.permutation(varied)[: 3 if len(varied) < 60 else 1]:
        column = X[:, at] * random.choice([-1, 1])
        order = np.argsort(
            column + column.std() * random.uniform(0, 0.6) * random.normal(size=len(X))
        )
        first, second = map(np.sort, np.array_split(order, 2))
        rows = np.delete(X, at, axis=1) if len(varied) > 3 and random.random() < 0.5 else X
        if len(np.unique(task.y[first])) > 1:
            parts = rows[first], task.y[first], rows[second], task.y[second]
            yield Task("population", *parts, task.is_regression)
    if not task.is_regression and len(classes := np.unique(task.y)) > 3:
        kept = task.y != random.choice(classes)
        yield replace(task, name="new class", X=task.X[kept], y=task.y[kept])


def _from_the_others(data_set, sources, at, random):
    others = [each for each in sources if each is not sources[at]]
    count = _SOURCE_ROWS // len(others)
    X, y = (np.concatenate([getattr(t, n)[:count] for t in others]) for n in ("X", "y"))
    ids = np.repeat(np.arange(len(others)), [len(t.y[:count]) for t in others])
    left = sources[at]
    task = _capped(Task("several sources", X, y, left.X, left.y, left.is_regression))
    task = replace(task, X=X, y=y)
    return Trial(
        data_set, [task, *(_skewed(task, random, "several, skewed") for _ in range(3))], ids
    )


def _other_preparations(data_set):
    """The same rows as other users would have them."""
    if data_set in ("surf", "gas", "digits"):
        yield from real_data.raw_tasks(data_set)
    if data_set in ("emg_myo", "bearings", "coil20", "heart", "uci", "housing"):
        for at, task in enumerate(itertools.islice(_given(data_set), 2)):
            yield real_data.with_idle_columns(task) if at else real_data.with_unit_rows(task)


def _spectra(random, instrument):
    """Mixtures of broad peaks, read by another instrument or else really of other mixtures."""
    bands, count = np.linspace(0, 1, 150), random.integers(60, 200)
    peaks = np.exp(-np.square((bands - random.random((7, 1))) / random.uniform(0.05, 0.2, (7, 1))))
    amounts = random.normal(1, 0.1, (2, count, 7))
    amounts[:, :, -1] = 0
    if not instrument:  # With a constituent that the source never held.
        amounts[1] += np.r_[random.normal(0, 0.1, 6), 0.02]
    X, Xt = amounts @ peaks + random.normal(0, random.uniform(0.001, 0.005), (2, count, 150))
    if instrument:
        gain, level, slope, bend = random.normal(0, 0.03, 4)
        Xt = (1 + gain) * Xt + level + slope * bands + bend * np.sin(9 * bands) / 3
    y, truth = amounts[:, :, 0] + random.normal(0, 0.01, (2, count))
    return Task("", X, y, Xt, truth, True)


def _generated():
    """Small tables whose shifts are made on purpose."""
    random = np.random.default_rng(0)
    for classes, width, gap in [
        (2, 4, 1.5),
        (2, 5, 3),
        (3, 6, 3),
        (3, 6, 5),
        (5, 20, 3),
        (8, 60, 5),
        (60, 60, 4),
    ]:
        y = random.integers(classes, size=1200)
        X = random.normal(size=(1200, width)) + gap * np.eye(width)[y]
        yield Task("", X[:700], y[:700], X[700:] + random.normal(0, 1, width), y[700:])
    X, y = datasets.load_digits(return_X_y=True)
    yield Task("", X[::2], y[::2], normalize(X[1::2]) * 40 + 4, y[1::2])
    for degrees in (20, 35):
        X, y = datasets.make_moons(1000, noise=0.08, random_state=degrees)
        cosine, sine, X = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), X - X.mean(0)
        yield Task("", X[:500], y[:500], X[500:] @ [[cosine, sine], [-sine, cosine]], y[500:])
    for at in range(8):
        yield _spectra(random, instrument=at % 2 == 0)
    X, y = datasets.load_diabetes(return_X_y=True)
    yield Task("", X[:300], y[:300], X[300:], y[300:], True)
    X, y = datasets.make_friedman1(1400, 6, noise=0.5, random_state=0)
    yield Task("", X[:900], y[:900], X[900:] + random.normal(0, 0.3, 6), y[900:], True)
    for moved, size in [(1, 1.5), (1, 3), (3, 2), (6, 1), (6, 2)]:  # The same law holds out there.
        X = random.normal(size=(700, 6))
        X[400:, :moved] += size
        y = X @ random.normal(size=6) + np.sin(X[:, -1]) / 3 + random.normal(0, 0.2, 700)
        yield Task("", X[:400], y[:400], X[400:], y[400:], True)
