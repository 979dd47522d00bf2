"""Raw text to predictions: `dkalign fit` and `predict` against scikit-learn in memory.

    python examples/benchmarks/corpus.py [--documents 1000000] [--kernels auto] [--peer-share 0.1]

Half of the documents are the source and half the target. Each side starts from two CSV files and
ends with a CSV of predictions; its time includes starting processes and importing. dkalign runs
on two workers of 1.5 GB, on all of the documents and on a tenth of them: "auto" is the default,
"words" the default with `--single-words`, and "linear" or "rbf" is KOT with 10 components.
scikit-learn hashes the same words, pairs and character grams, weighs them by TF-IDF and trains a
`LinearSVC`, with no adaptation. It needs about 35 GB for a million documents; `--peer-share` gives
it only a share of them, and the comparison then takes its time to grow in proportion. dkalign
needs about 13 GB of temporary files for a million.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import measure, show, timed

VOCABULARY = 200_000
CLASSES = 4
WORDS_AND_PAIRS = {"ngram_range": (1, 2), "n_features": 2**21}
GRAMS = {"analyzer": "char_wb", "ngram_range": (3, 5), "n_features": 2**19}
CLUSTER = ["--workers", "2", "--memory-limit", "1.5GB", "--quiet"]


def word_weights(domain, label):
    """Zipf's law, tilted by the class, and tilted again in the target."""

    def tilt(*key):
        return np.random.default_rng(key).standard_normal(VOCABULARY)

    ranks = np.arange(1, VOCABULARY + 1)
    tilts = 0.3 * tilt(1, label) + (0.5 * tilt(2) if domain == "target" else 0)
    weights = np.exp(tilts) / ranks
    return weights / weights.sum()


def write_corpus(path, domain, count):
    """Documents of about 100 words. Returns their labels, which the target's file leaves out."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    fixed, random = np.random.default_rng(0), np.random.default_rng([3, domain == "target"])
    letters = fixed.integers(ord("a"), ord("z") + 1, (VOCABULARY, 10), np.uint8)
    words = pa.array([bytes(row[: fixed.integers(3, 11)]).decode() for row in letters])
    cumulative = [np.cumsum(word_weights(domain, label)) for label in range(CLASSES)]
    labels = random.integers(CLASSES, size=count)
    with open(path, "wb") as file:
        for start in range(0, count, 20_000):
            part = labels[start : start + 20_000]
            lengths = random.poisson(100, len(part))
            owners, drawn = np.repeat(part, lengths), np.empty(lengths.sum(), np.int64)
            for label, shares in enumerate(cumulative):
                own = owners == label
                drawn[own] = np.searchsorted(shares[:-1], random.random(own.sum()))
            tokens = pa.ListArray.from_arrays(np.cumsum([0, *lengths]), words.take(drawn))
            table = {"id": start + np.arange(len(part)), "text": pc.binary_join(tokens, " ")}
            table |= {"label": part} if domain == "source" else {}
            csv.write_csv(pa.table(table), file, csv.WriteOptions(include_header=not start))
    return labels


def write_reviews(path, domain, count):
    """Documents of six sentences each, from real reviews of one class: books, then kitchenware."""
    import pandas as pd

    name = "books" if domain == "source" else "kitchen"
    real = pd.read_csv(Path(os.environ["DKALIGN_DATA"], "natural", "reviews", f"{name}.csv.gz"))
    real["text"] = real.text.str.split(r"(?<=[.!?])\s+")
    pools = [rows.text.to_numpy() for _, rows in real.explode("text").groupby("label")]
    random = np.random.default_rng([3, domain == "target"])
    labels = random.integers(len(pools), size=count)
    table = {"id": range(count), "text": [" ".join(random.choice(pools[k], 6)) for k in labels]}
    pd.DataFrame(table | ({"label": labels} if domain == "source" else {})).to_csv(
        path, index=False
    )
    return labels


def with_dkalign(folder, kernel):
    def run(*arguments):
        command = [sys.executable, "-m", "dkalign", *arguments, *CLUSTER, "--overwrite"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    figures = {}
    method = ["--method", "kot", "--components", "10", "--kernel", kernel]
    method = {"auto": [], "words": ["--single-words"]}.get(kernel, method)
    with timed(figures):
        with timed(figures, "fit_seconds"):
            run("fit", "source.csv", "target.csv", "--text", "text", *method, "-o", "model.zarr")
        run("predict", "model.zarr", "target.csv", "-o", "predictions.csv")
    return figures


def with_scikit_learn(folder):
    figures = {}
    with timed(figures):
        import pandas as pd
        from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
        from sklearn.pipeline import make_pipeline, make_union
        from sklearn.svm import LinearSVC

        source, target = (pd.read_csv(folder / f"{name}.csv") for name in ("source", "target"))
        families = (
            make_pipeline(
                HashingVectorizer(**terms, alternate_sign=False, norm=None, dtype=np.float32),
                TfidfTransformer(sublinear_tf=True),
            )
            for terms in (WORDS_AND_PAIRS, GRAMS)
        )
        model = make_pipeline(make_union(*families), LinearSVC())
        target["prediction"] = model.fit(source["text"], source["label"]).predict(target["text"])
        target[["id", "prediction"]].to_csv(folder / "predictions.csv", index=False)
    return figures


def compare(documents, kernels, peer):
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpus(folder / "source.csv", "source", documents // 2)
        truth = write_corpus(folder / "target.csv", "target", documents // 2)
        sides = {kernel: (with_dkalign, folder, kernel) for kernel in kernels}
        sides |= {"scikit-learn": (with_scikit_learn, folder)} if peer else {}
        for side, call in sides.items():
            figures = measure(*call)
            predicted = np.loadtxt(folder / "predictions.csv", delimiter=",", skiprows=1)[:, 1]
            results[side] = {key: figures[key] for key in figures if key.endswith("seconds")}
            results[side] |= {
                "peak_mb": figures["peak_mb"],
                "accuracy": np.mean(predicted == truth),
            }
            show(f"{documents:,} documents, {side}", results[side])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--kernels", nargs="+", default=["auto"], help="auto, words, linear or rbf")
    parser.add_argument("--peer-share", type=float, default=1.0)
    arguments = parser.parse_args()
    tenth = compare(arguments.documents // 10, arguments.kernels, peer=False)
    full = compare(arguments.documents, arguments.kernels, peer=False)
    share = arguments.peer_share
    peer = compare(round(arguments.documents * share), [], peer=True)["scikit-learn"]
    for kernel in arguments.kernels:
        ratios = {
            "time_against_a_tenth": full[kernel]["seconds"] / tenth[kernel]["seconds"],
            "memory_against_a_tenth": full[kernel]["peak_mb"] / tenth[kernel]["peak_mb"],
            "time_against_scikit_learn": full[kernel]["seconds"] / (peer["seconds"] / share),
        }
        show(kernel, ratios)


if __name__ == "__main__":
    main()
