"""Models in the last form of each format, with what they predicted before and after `adapt`.

Run this file with a release first on PYTHONPATH to write those of its format that are missing:
47a8c2a for format 1, and a04f48c for format 2.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from dkalign import CORAL, GMCV, KOT, KWC, AlignedClassifier, AlignedRegressor, load

MODELS = Path(__file__).parent / "store"
DEFAULTS = (
    *("unadapted", "scaled", "self-trained", "words", "labelled", "streamed"),
    *("sources", "zscore", "regression", "scaled-regression", "no-rows"),
)
ALIGNERS = {
    "kot-sources": KOT(3, solver="landmarks", n_landmarks=24),
    "kwc-exact": KWC(3, solver="exact"),
    "kot-wide": KOT(3, kernel="linear"),
    "coral-sources": CORAL(),
    "gmcv-zscore": GMCV(),
    "gmcv-classes": GMCV(clusters="classes"),
}
KINDS = (*DEFAULTS, *ALIGNERS)
SINCE_FORMAT_2 = ("people", "crowd", "new-class", "no-target")


def domain(kind, seed, count=90):
    """The source has seed 0."""
    random, y = np.random.default_rng(seed), np.arange(count) % 3
    X = (random.normal(size=(count, 4)) + 5 * np.eye(3, 4)[y]).round(2)
    if kind in ("words", "kot-wide"):
        words = 400 * y[:, None] + random.integers(12, size=(count, 6)) + 4 * bool(seed)
        cells = np.repeat(np.arange(count), 6), words.ravel()
        return sp.csr_array((np.full(6 * count, 0.4), cells), (count, 1300)), y
    labels = 100 + 3 * X[:, 0] + X[:, 1] if kind.endswith("regression") else y
    if seed and kind.startswith("scaled"):
        return 3 * X + 40, labels
    return X + bool(seed) * (1.8 * np.eye(4)[0] if kind == "self-trained" else 0.2), labels


def responses(model, rows):
    """Along the target's path, then along each source's."""
    respond = getattr(model, "predict_proba", model.predict)
    summary = model.summary()
    ids = ["target", *summary.get("source_ids", ["source"]), *summary.get("target_ids", [])[-3:]]
    return np.array([np.c_[respond(rows, domain=d), model.transform(rows, domain=d)] for d in ids])


def _fitted(kind):
    from dkalign.selection import Auto

    (X, y), (Xt, yt) = domain(kind, 0), domain(kind, 1)
    model = (AlignedRegressor if kind.endswith("regression") else AlignedClassifier)(
        ALIGNERS.get(kind, Auto(landmarks=24)),
        normalize="zscore" if kind.endswith("zscore") else None,
        keep_rows=0 if kind == "no-rows" else "auto",
    )
    if kind.endswith("sources"):
        ids = np.r_[np.where(np.arange(90) < 45, 2, 7), np.full(90, -1)]
        return model.fit(np.r_[X, Xt], np.r_[y, yt], sample_domain=ids)
    if kind in ("people", "crowd"):  # Of the crowd, most are too small for a decision of their own.
        own, theirs = np.arange(90) // 30, np.arange(90) // (45 if kind == "people" else 10)
        own, theirs = (
            own.astype(str),
            np.char.add("t", np.maximum(theirs, 2 * (kind == "crowd")).astype(str)),
        )
        X = X + np.random.default_rng(0).normal(0, 6, (3, 4))[own.astype(int)]
        return model.fit(X, y, Xt, sample_domain=np.char.add("s", own), target_domain=theirs)
    if kind == "new-class":
        return model.fit(X[y < 2], y[y < 2], Xt[yt < 2]).adapt(Xt, yt)
    if kind == "no-target":
        return model.fit(X, y)
    few = np.where(np.arange(90) < 15, yt, np.nan)
    model.fit(X, y, Xt, few if kind in ("labelled", "gmcv-classes") else None)
    return model.adapt(domain(kind, 5)[0] + 1, half_life=60) if kind == "streamed" else model


if __name__ == "__main__":
    from dkalign.store.saving import FORMAT_VERSION

    home = MODELS / f"format-{FORMAT_VERSION}" / "adapting"
    home.mkdir(exist_ok=True)
    kinds = KINDS + SINCE_FORMAT_2 * (FORMAT_VERSION > 1)
    for kind in (kind for kind in kinds if not (home / f"{kind}.zip").exists()):
        with tempfile.TemporaryDirectory() as folder:
            _fitted(kind).save(f"{folder}/model.zarr")
            model, rows = load(f"{folder}/model.zarr"), domain(kind, 2)[0]
            expected = {"before": responses(model, rows[:12])}
            if kind not in ("no-rows", "gmcv-classes"):
                expected["after"] = model.adapt(domain(kind, 3)[0]).predict(rows)
            np.savez(f"{folder}/expected.npz", **expected)
            shutil.make_archive(home / kind, "zip", folder)
            print(kind, model.summary().get("verdict", {}).get("statement", ""))
