"""The time to predict one document, and one row of a data frame, against scikit-learn pipelines.

    python examples/benchmarks/one_row.py [--rows 2000]

Each figure is the median of 300 calls of `predict` on a different row, in milliseconds.
"""

import argparse
import time

import numpy as np
import pandas as pd
from harness import show
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from dkalign import AlignedClassifier, read_domains

CALLS = 300


def milliseconds(model, inputs):
    times = []
    for each in inputs:
        start = time.perf_counter()
        model.predict(each)
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times))


def compare(title, frame, labels, pipeline, inputs):
    half = len(frame) // 2
    with read_domains(frame[:half].assign(label=labels[:half]), frame[half:]) as domains:
        model = domains.fit(AlignedClassifier())
    ours, theirs = milliseconds(model, inputs), milliseconds(pipeline, inputs)
    show(title, {"dkalign_ms": ours, "scikit_learn_ms": theirs, "ratio": ours / theirs})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2000)
    count, random = parser.parse_args().rows, np.random.default_rng(0)
    labels = random.integers(2, size=count)

    texts = [" ".join(f"w{word}" for word in random.integers(100 * k, 2000, 60)) for k in labels]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)
    documents = [[text] for text in texts[-CALLS:]]
    compare("one document", pd.DataFrame({"text": texts}), labels, pipeline, documents)

    table = pd.DataFrame(random.normal(size=(count, 10)) + labels[:, None]).add_prefix("x")
    table["site"] = random.choice(["north", "south", "west"], count)
    steps = make_column_transformer((OneHotEncoder(), ["site"]), remainder=StandardScaler())
    pipeline = make_pipeline(steps, LogisticRegression()).fit(table, labels)
    rows = [table[at : at + 1] for at in range(min(CALLS, count))]
    compare("one row", table, labels, pipeline, rows)


if __name__ == "__main__":
    main()
