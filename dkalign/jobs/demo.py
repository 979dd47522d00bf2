"""The whole job, from CSV files to predictions, on scikit-learn's handwritten digits."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from dkalign.jobs.fit import fit
from dkalign.jobs.predict import predict
from dkalign.linalg.arrays import Array


def write_digits(folder: Path) -> Array:
    """Write source.csv and target.csv, and return the target's labels, which its file lacks.

    The source is the first half of the digits. The target is the second half as a poor scanner
    would give it: blurred, faded, and with a shadow that deepens to the right.
    """
    from scipy.ndimage import gaussian_filter
    from sklearn.datasets import load_digits

    digits = load_digits()
    images, half = digits.images / 16, len(digits.images) // 2
    scanned = 0.5 * gaussian_filter(images[half:], (0, 0.6, 0.6)) + np.linspace(0, 0.5, 8)
    pixels = ",".join(f"pixel_{index}" for index in range(64))
    source = np.column_stack([digits.target[:half], images[:half].reshape(-1, 64)])
    for name, header, rows in (
        ("source.csv", f"label,{pixels}", source),
        ("target.csv", pixels, scanned.reshape(-1, 64)),
    ):
        np.savetxt(folder / name, rows, "%.4g", ",", header=header, comments="")
    return digits.target[half:]


def accuracy_of(method: str, folder: Path, truth: Array) -> float:
    """Fit on the files that `write_digits` left in `folder`, predict the target, and score it."""
    names = ("source.csv", "target.csv", f"{method}.zarr", f"{method}.csv")
    source, target, model, predictions = (str(folder / name) for name in names)
    # Pixels share a scale, and z-scoring each domain would itself be an adaptation.
    fit(source, target, model, method=method, normalize="none")
    predict(model, target, predictions)
    with open(predictions, newline="") as file:
        predicted = [int(row["prediction"]) for row in csv.DictReader(file)]
    return float(np.mean(truth == predicted))
