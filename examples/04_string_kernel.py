"""Any kernel will do: align DNA-like strings from two laboratories with a spectrum kernel."""

from collections import Counter

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from dkalign import KOT, AlignedClassifier

MOTIFS = ["GATTACA", "CCGGCGC"]


def spectrum_kernel(first, second, k=3):
    """The cosine between counts of substrings of length k, for every pair of two lists."""
    counts = [Counter(text[i : i + k] for i in range(len(text) - k + 1)) for text in first + second]
    vectors = normalize(DictVectorizer().fit_transform(counts))
    return (vectors[: len(first)] @ vectors[len(first) :].T).toarray()


def sequences(count, primer, seed):
    """Random strings that repeat their class's motif, behind the laboratory's own primer."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    filler = ("".join(random.choice(list("ACGT"), 40)) for _ in labels)
    return [
        primer + MOTIFS[label] * 2 + text for label, text in zip(labels, filler, strict=True)
    ], labels


X, y = sequences(300, "TTAC" * 5, seed=0)
Xt, truth = sequences(300, "GGCC" * 5, seed=1)

unadapted = SVC(kernel="precomputed").fit(spectrum_kernel(X, X), y)
print(f"Without alignment: {unadapted.score(spectrum_kernel(Xt, X), truth):.1%}")
for solver in ("exact", "landmarks"):
    model = AlignedClassifier(KOT(5, kernel=spectrum_kernel, solver=solver)).fit(X, y, Xt)
    print(f"KOT, {solver} solver: {model.score(Xt, truth):.1%}")
