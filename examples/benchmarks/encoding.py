"""`dkalign convert --encoder` against sentence-transformers on the same cores.

    DKALIGN_DATA=... python examples/benchmarks/encoding.py [--documents 10000]

The documents are real sentences, each made unique by a number. Both sides start from a CSV file
and end with embeddings on disk. Importing and loading the model is left out of both times. dkalign
also runs on a tenth of the documents, to show how its memory grows.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measure, show, timed

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def with_dkalign(path):
    from dkalign.jobs.convert import convert

    figures = {}
    (first := path.with_name("first.csv")).write_text("text\nLoad the model.\n")
    convert(str(first), str(first.with_suffix(".zarr")), encoder=ENCODER, overwrite=True)
    with timed(figures):
        convert(str(path), str(path.with_suffix(".zarr")), encoder=ENCODER)
    return figures


def with_sentence_transformers(path):
    from sentence_transformers import SentenceTransformer

    figures, model = {}, SentenceTransformer(ENCODER)
    model.encode(["Load the model."])
    with timed(figures):
        np.save(path.with_suffix(".npy"), model.encode(list(pd.read_csv(path).text)))
    return figures


def main():
    import zarr

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--documents", type=int, default=10_000)
    count = parser.parse_args().documents
    files = sorted(Path(os.environ["DKALIGN_DATA"], "natural", "sentences").iterdir())
    sentences = pd.concat(map(pd.read_csv, files)).text.sample(count, replace=True, random_state=0)
    table = pd.DataFrame({"text": [f"{text} {number}" for number, text in enumerate(sentences)]})
    with tempfile.TemporaryDirectory() as name:
        whole, part = Path(name, "whole.csv"), Path(name, "part.csv")
        table.to_csv(whole, index=False)
        table[: count // 10].to_csv(part, index=False)
        show(f"{count // 10:,} documents, dkalign", tenth := measure(with_dkalign, part))
        show(f"{count:,} documents, dkalign", ours := measure(with_dkalign, whole))
        theirs = measure(with_sentence_transformers, whole)
        show(f"{count:,} documents, sentence-transformers", theirs)
        stored = zarr.open(whole.with_suffix(".zarr"), mode="r")["embeddings"][...]
        cosines = np.sum(stored * np.load(whole.with_suffix(".npy")), axis=1)
    ratios = {
        "speed_against_sentence_transformers": theirs["seconds"] / ours["seconds"],
        "memory_against_a_tenth": ours["peak_mb"] / tenth["peak_mb"],
        "least_cosine": f"{cosines.min():.6f}",
    }
    show("dkalign", ratios)


if __name__ == "__main__":
    main()
