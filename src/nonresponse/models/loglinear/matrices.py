"""Sparse matrices of indicators, and their cross-products."""

import numpy as np
from scipy import sparse

from nonresponse.core.compiled import Array, Ints


def indicators(positions: Ints, width: int, values: Array | None = None) -> sparse.csr_array:
    """A matrix with ones, or `values`, in the columns that each row of `positions` lists. Repeats add."""
    starts = np.arange(len(positions) + 1) * positions.shape[1]
    data = np.ones(positions.size) if values is None else np.broadcast_to(values, positions.shape).flatten()
    return sparse.csr_array((data, positions.astype(np.int64).ravel(), starts), (len(positions), width))


def sparse_gram(matrix: sparse.csr_array, weight: Array | None = None) -> Array:
    """M' diag(weight) M, by whichever product is quicker."""
    weight = np.ones(matrix.shape[0]) if weight is None else weight
    if matrix.nnz < 0.1 * matrix.shape[0] * matrix.shape[1]:
        return (matrix.T @ (sparse.diags_array(weight) @ matrix)).toarray()
    out, step = np.zeros((matrix.shape[1],) * 2), 2**22 // max(matrix.shape[1], 1)
    for start in range(0, len(weight), step):
        block = matrix[start : start + step].toarray()
        out += (block.T * weight[start : start + step]) @ block
    return out
