"""Raw text to predictions: `dkalign fit` and `predict` against single words and scikit-learn.

    python examples/benchmarks/corpus.py [generated] [reviews] [--documents N]

Half of the documents are the source and half the target. Each side starts from two CSV files and
ends with a CSV of predictions; its time includes starting processes and importing. dkalign runs
on two workers of 1.5 GB. "generated" is a million documents of random words, by default and with
`--single-words`. "reviews" needs DKALIGN_DATA: it is 100,000 documents made of real sentences,
with and without the workers, against scikit-learn's TF-IDF of words and pairs with logistic
regression, which does not adapt; each has the best of three turns.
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
CLUSTER = ["--workers", "2", "--memory-limit", "1.5GB"]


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


def with_workers(folder, *options, cluster=CLUSTER):
    def run(*arguments):
        command = [sys.executable, "-m", "dkalign", *arguments, *cluster, "--quiet", "--overwrite"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    figures = {}
    with timed(figures):
        with timed(figures, "fit_seconds"):
            run("fit", "source.csv", "target.csv", "--text", "text", *options, "-o", "model.zarr")
        run("predict", "model.zarr", "target.csv", "-o", "predictions.csv")
    return figures


def with_single_words(folder):
    return with_workers(folder, "--single-words")


def without_workers(folder):
    return with_workers(folder, cluster=[])


def with_scikit_learn(folder):
    figures = {}
    with timed(figures):
        import pandas as pd
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        source, target = (pd.read_csv(folder / f"{name}.csv") for name in ("source", "target"))
        terms = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        model = make_pipeline(terms, LogisticRegression(C=10, max_iter=300))
        target["prediction"] = model.fit(source["text"], source["label"]).predict(target["text"])
        target[["id", "prediction"]].to_csv(folder / "predictions.csv", index=False)
    return figures


def compare(write, sides, documents, turns=1):
    results = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "source.csv", "source", documents // 2)
        truth = write(folder / "target.csv", "target", documents // 2)
        for side in sides * turns:
            figures = measure(side, folder)
            predicted = np.loadtxt(folder / "predictions.csv", delimiter=",", skiprows=1)[:, 1]
            figures = {key: figures[key] for key in figures if key.endswith(("seconds", "peak_mb"))}
            results.append(figures | {"accuracy": 100 * np.mean(predicted == truth)})
            show(f"{documents:,} documents, {side.__name__.replace('_', ' ')}", results[-1])
    by_side = (results[at :: len(sides)] for at in range(len(sides)))
    return [min(own, key=lambda each: each["seconds"]) for own in by_side]


def compare_generated(documents=1_000_000):
    ours, words = compare(write_corpus, [with_workers, with_single_words], documents)
    return {
        "times_single_words": ours["seconds"] / words["seconds"],
        "points_ahead": f"{ours['accuracy'] - words['accuracy']:.2f}",
    }


def compare_reviews(documents=100_000):
    sides = [without_workers, with_workers, with_scikit_learn]
    alone, workers, peer = (e["seconds"] for e in compare(write_reviews, sides, documents, 3))
    return {"speed_up": peer / alone, "time_with_workers": workers / alone}


PARTS = {"generated": compare_generated, "reviews": compare_reviews}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--documents", type=int, nargs=1, default=[])
    arguments = parser.parse_args()
    for part in arguments.parts:
        show(part, PARTS[part](*arguments.documents))
