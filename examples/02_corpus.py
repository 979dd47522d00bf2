"""Classify raw text whose vocabulary has moved: from CSV files to predictions, in Python.

The source is reviews of books and the target reviews of kitchenware. They share only a few words
of praise and blame, and the rest of each domain's words go along with those.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from dkalign import AlignedClassifier, load, read_batch, read_domains

FILLER = "the this was and it really quite very I my for of with"
SHARED = {"positive": "great love excellent", "negative": "poor waste awful"}
OWN = {
    "books": {"positive": "gripping moving witty vivid", "negative": "dull tedious flat wordy"},
    "kitchen": {"positive": "sturdy sharp handy sleek", "negative": "leaky flimsy rusty noisy"},
}


def reviews(domain, count, seed):
    random = np.random.default_rng(seed)
    labels = random.choice(list(SHARED), count)

    def review(label):
        words = [
            *random.choice(FILLER.split(), 6),
            *random.choice(OWN[domain][label].split(), 4),
            *random.choice(SHARED[label].split(), random.integers(2)),
        ]
        return " ".join(random.permutation(words)).capitalize() + "."

    return pd.DataFrame({"id": range(count), "review": map(review, labels), "label": labels})


def main():
    kitchen = reviews("kitchen", 600, seed=1)
    with tempfile.TemporaryDirectory() as name:
        source, target, saved = (Path(name, f) for f in ("books.csv", "kitchen.csv", "model.zarr"))
        reviews("books", 600, seed=0).to_csv(source, index=False)
        kitchen.drop(columns="label").to_csv(target, index=False)

        with read_domains(source, target, text="review") as domains:
            unadapted = domains.fit(AlignedClassifier(None))
            domains.fit(AlignedClassifier()).save(saved)

        model = load(saved)  # It knows its column and its TF-IDF weights.
        with read_batch(target, model) as batch:
            for title, each in {"without alignment": unadapted, "with alignment": model}.items():
                print(f"{title}: {each.score(batch.X, kitchen.label):.1%}")

    for text in ("Sturdy and sharp.", "It was leaky and noisy."):
        print(f"{text!r} is {model.predict([text])[0]}")


if __name__ == "__main__":
    main()
