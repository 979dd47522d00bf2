import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from dkalign.core.geometry.bandwidth import are_weighted_terms


def test_only_documents_are_weighted_terms():
    documents = normalize(sp.random_array((300, 2000), density=0.02, format="csr", rng=0))
    assert are_weighted_terms(sp.csr_array(documents))
    others = documents * 2, load_digits().data, np.ones((5, 300))
    assert not any(are_weighted_terms(sp.csr_array(each)) for each in others)
    assert not are_weighted_terms(documents.toarray())
