"""The public data sets used by the examples and tests, as named source-to-target tasks.

The data is not part of the project. `DKALIGN_DATA` names the folder that holds it.

    for task in tasks("surf"): ...               # every task of a set
    for task in tasks("newsgroups", 12): ...     # an evenly spread subset
    task = load_task("coil20", "1->2")           # one task; task_names("coil20") lists them

Rows are float64, or CSR for Reuters and 20 Newsgroups, and are already preprocessed.
"""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from scipy import ndimage, sparse
from sklearn.preprocessing import StandardScaler, normalize, scale

TABLES = ("income", "heart", "electricity", "bikes", "housing")
Matrix = np.ndarray | sparse.csr_array
Domain = tuple[Matrix, np.ndarray]
Loaders = dict[str, Callable[[], tuple[Domain, Domain]]]


@dataclass(frozen=True)
class Task:
    """A labelled source and a target. `target_labels` are for scoring only."""

    name: str
    X: Matrix
    y: np.ndarray
    Xt: Matrix
    target_labels: np.ndarray
    is_regression: bool = False
    sample_domain: np.ndarray | None = None


def task_names(data_set: str, at_most: int | None = None) -> list[str]:
    """The names of a set's tasks, or of `at_most` of them at even steps."""
    names = list(DATA_SETS[data_set]())
    if at_most is None or at_most >= len(names):
        return names
    return [names[(2 * i + 1) * len(names) // (2 * at_most)] for i in range(at_most)]


def load_task(data_set: str, name: str) -> Task:
    source, target = DATA_SETS[data_set]()[name]()
    return Task(name, *source, *target)


def tasks(data_set: str, at_most: int | None = None) -> Iterator[Task]:
    for name in task_names(data_set, at_most):
        yield load_task(data_set, name)


def natural_tasks(data_set: str) -> Iterator[Task]:
    """Every ordered pair of a set of raw files, natural/<set>/<domain>.csv.gz, as data frames."""
    files = sorted((data_folder() / "natural" / data_set).iterdir())
    for pair in itertools.permutations(files, 2):
        X, Xt = map(pd.read_csv, pair)
        y, truth = (frame.pop("label").to_numpy() for frame in (X, Xt))
        name = "->".join(path.name.split(".")[0] for path in pair)
        yield Task(name, X, y, Xt, truth, data_set in ("bikes", "housing"))


def picture_tasks() -> Iterator[Task]:
    """Every ordered pair of pacs, by DINOv2's features. They are kept in the temporary folder."""
    from dkalign.jobs.convert import convert

    domains = {}
    for folder in sorted((data_folder() / "natural" / "pacs").iterdir()):
        store = Path(tempfile.gettempdir(), "dkalign-pacs", f"{folder.name}.zarr")
        if not store.exists():
            convert(str(folder), str(store), encoder="facebook/dinov2-small")
        group = zarr.open_group(store, mode="r")
        domains[folder.name] = group["X"][...], np.array(group["y"][...].tolist())
    for source, target in itertools.permutations(domains, 2):
        yield Task(f"{source}->{target}", *domains[source], *domains[target])


def raw_tasks(data_set: str) -> Iterator[Task]:
    """The rows of "surf" or "gas" with no preprocessing, or "digits" resized without cropping."""
    if data_set == "digits":
        (X, y), (Xt, yt) = map(_dense, ("digits_large/mnist_28x28", "digits_large/usps_16x16"))
        small = ndimage.zoom(X[:4000].reshape(-1, 28, 28), (1, 4 / 7, 4 / 7), order=1).reshape(
            -1, 256
        )
        yield Task("unit rows", normalize(small), y[:4000], normalize(Xt), yt)
        yield Task("pixels", small / 255, y[:4000], Xt / 2000, yt)
        return
    folder = data_folder() / {"surf": "office_caltech_surf", "gas": "gas_drift"}[data_set]
    first, *others = (f"{folder.name}/{path.stem}" for path in sorted(folder.glob("*.npz")))
    yield from (Task(other, *_dense(first), *_dense(other)) for other in others)


def with_unit_rows(task: Task) -> Task:
    return replace(task, X=normalize(task.X), Xt=normalize(task.Xt))


def with_zscores(task: Task) -> Task:
    """By the source's moments."""
    scaler = StandardScaler().fit(task.X)
    return replace(task, X=scaler.transform(task.X), Xt=scaler.transform(task.Xt))


def with_idle_columns(task: Task) -> Task:
    """A fifth more columns of loud noise, and as many that hardly vary in the source."""
    random, count = np.random.default_rng(0), max(task.X.shape[1] // 5, 2)
    size = np.median(task.X.std(axis=0)) or task.X.std()

    def widened(rows: np.ndarray, faint: float) -> np.ndarray:
        noise = random.normal(0, size, (2, len(rows), count))
        return np.c_[rows, 3 * noise[0], faint * noise[1]].astype(np.result_type(rows, "f4"))

    return replace(task, X=widened(task.X, 1e-3), Xt=widened(task.Xt, 0.3))


def in_memory(rows: object) -> Matrix:
    """What `read_domains` gave, which is lazy if it is large."""
    from dkalign.blocks.passes import collect
    from dkalign.blocks.sources import as_rows

    return collect("rows", as_rows(rows))


def data_folder() -> Path:
    if "DKALIGN_DATA" not in os.environ:
        raise SystemExit("Set DKALIGN_DATA to the folder that holds the data sets.")
    return Path(os.environ["DKALIGN_DATA"])


def _path(name: str) -> Path:
    return data_folder() / f"{name}.npz"


def _dense(name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(_path(name)) as file:
        return file["X"].astype(np.float64), file["y"].astype(np.int64)


def _dense_l2(name: str) -> Domain:
    X, y = _dense(name)
    return normalize(X), y


@cache
def _sparse_l2(name: str) -> tuple[sparse.csr_array, np.ndarray]:
    with np.load(_path(name)) as file:
        y = file["y"].astype(np.int64)
    return sparse.csr_array(normalize(sparse.load_npz(_path(name)))), y


def _both(load: Callable, source: object, target: object) -> tuple[Domain, Domain]:
    return load(source), load(target)


def _every_pair(load: Callable, domains: list[str]) -> Loaders:
    pairs = itertools.permutations(domains, 2)
    return {f"{a}->{b}": partial(_both, load, a, b) for a, b in pairs}


def _surf() -> Loaders:
    def load(domain: str) -> Domain:
        X, y = _dense(f"office_caltech_surf/{domain}")
        return scale(X / X.sum(axis=1, keepdims=True)), y

    return _every_pair(load, ["amazon", "caltech", "dslr", "webcam"])


def _decaf6() -> Loaders:
    return _every_pair(lambda d: _dense_l2(f"office_caltech_decaf6/{d}"), ["dslr", "webcam"])


def _coil20() -> Loaders:
    return _every_pair(lambda d: _dense(f"coil20/coil{d}"), ["1", "2"])


def _reviews() -> Loaders:
    return _every_pair(lambda d: _dense_l2(f"amazon_reviews/{d}"), ["books", "kitchen"])


def _reuters() -> Loaders:
    loaders: Loaders = {}
    for first, second in itertools.combinations(["orgs", "people", "places"], 2):
        one, other = (f"reuters/{first}_{second}_{half}" for half in ("src", "tar"))
        loaders[f"{first}->{second}"] = partial(_both, _sparse_l2, one, other)
        loaders[f"{second}->{first}"] = partial(_both, _sparse_l2, other, one)
    return loaders


def _newsgroups() -> Loaders:
    """Two sub-categories of each of two groups are the source, the other four the target."""

    def load(chosen: dict[str, tuple[int, ...]]) -> Domain:
        parts = []
        for group, subcategories in chosen.items():
            X, subcategory = _sparse_l2(f"newsgroups20/{group}")
            parts.append(X[np.isin(subcategory, subcategories)])
        y = np.repeat([0, 1], [part.shape[0] for part in parts])
        return sparse.vstack(parts, format="csr"), y

    halves = list(itertools.combinations((1, 2, 3, 4), 2))
    other_half = dict(zip(halves, reversed(halves), strict=True))
    loaders: Loaders = {}
    for a, b in itertools.combinations(["comp", "rec", "sci", "talk"], 2):
        for of_a, of_b in itertools.product(halves, halves):
            name = "{}{}{}-{}{}{}".format(a, *of_a, b, *of_b)
            target = {a: other_half[of_a], b: other_half[of_b]}
            loaders[name] = partial(_both, load, {a: of_a, b: of_b}, target)
    return loaders


def _landmine() -> Loaders:
    def load(fields: range) -> Domain:
        X, y = zip(*(_dense(f"landmine/task{field:02}") for field in fields), strict=True)
        return np.vstack(X), np.concatenate(y)

    sources = {str(field): range(field, field + 1) for field in range(20, 25)}
    sources["6-10"] = range(6, 11)
    return {f"{name}->1-5": partial(_both, load, s, range(1, 6)) for name, s in sources.items()}


def _uci() -> Loaders:
    """Each table is z-scored whole and cut in two on one column; both ways round are tasks."""

    def load(table: str, source_is_high: bool) -> tuple[Domain, Domain]:
        X, y = _dense(f"uci/{table}")
        if table == "mushroom":
            with np.load(_path("uci/mushroom")) as file:
                high = X[:, list(file["feature_names"]).index("stalk-shape=e")] > 0
        else:
            column = X[:, {"ionosphere": 2, "wdbc": 0}[table]]  # the first continuous one
            high = column > np.median(column)
        X, source = scale(X), high == source_is_high
        return (X[source], y[source]), (X[~source], y[~source])

    return {
        f"{table}:{way}": partial(load, table, way == "high->low")
        for table in ("ionosphere", "mushroom", "wdbc")
        for way in ("low->high", "high->low")
    }


def _digits() -> Loaders:
    def load() -> tuple[Domain, Domain]:
        with np.load(_path("digits_large/mnist_28x28")) as file:
            images, y = file["X"][:20_000].reshape(-1, 28, 28) / 255, file["y"][:20_000]
        small = ndimage.zoom(images[:, 4:24, 4:24], (1, 0.8, 0.8), order=1)
        usps, usps_labels = _dense("digits_large/usps_16x16")
        mnist = normalize(small.reshape(-1, 256)), y.astype(np.int64)
        return mnist, (normalize(usps / 2000), usps_labels)

    return {"mnist->usps": load}


def _gas() -> Loaders:
    """The first batch is the source and each later one a target, z-scored on its own."""

    def load(batch: int) -> Domain:
        X, y = _dense(f"gas_drift/batch{batch:02}")
        return scale(X), y

    return {f"1->{batch}": partial(_both, load, 1, batch) for batch in range(2, 6)}


DATA_SETS: dict[str, Callable[[], Loaders]] = {
    "surf": _surf,
    "decaf6": _decaf6,
    "coil20": _coil20,
    "reuters": _reuters,
    "newsgroups": _newsgroups,
    "landmine": _landmine,
    "uci": _uci,
    "digits": _digits,
    "reviews": _reviews,
    "gas": _gas,
}
