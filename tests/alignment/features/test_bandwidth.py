import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from dkalign.alignment.features.bandwidth import default_kernel
from dkalign.linalg.moments import column_moments


def kernel_for(rows):
    return default_kernel(rows, 0, column_moments(rows)).name


def test_only_documents_get_the_linear_kernel():
    documents = normalize(sp.random_array((300, 2000), density=0.02, format="csr", rng=0))
    assert kernel_for(sp.csr_array(documents)) == "linear"
    assert kernel_for(sp.csr_array(documents * 2)) == "rbf"
    assert kernel_for(documents.toarray()) == "rbf"
    assert kernel_for(sp.csr_array(load_digits().data)) == "rbf"
    assert kernel_for(sp.csr_array(np.ones((5, 300)))) == "rbf"
