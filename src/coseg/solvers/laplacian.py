"""Sparse symmetric matrices as weighted graphs, and the levels of a multigrid hierarchy."""

from typing import Any, NamedTuple

from coseg.core.jit import kernel
from coseg.core.types import Array, FloatArray


class Laplacian(NamedTuple):
    """The matrix of the energy `sum(weights * (x[i] - x[j])**2) + sum(row_sums * x**2)`.

    The edges form the strict upper triangle in CSR format: node i is adjacent to the nodes
    `indices[indptr[i] : indptr[i + 1]]`. Weights may be negative if the matrix remains positive definite.
    """

    indptr: Array
    indices: Array
    weights: Array
    row_sums: Array

    def compute_diagonal(self) -> Array:
        return _compute_diagonal(*self)

    def to_sparse(self) -> Any:
        """Return the full matrix as a SciPy CSR array."""
        from scipy import sparse

        upper = sparse.csr_array((self.weights, self.indices, self.indptr), shape=self.row_sums.shape * 2)
        return (sparse.diags_array(self.compute_diagonal()) - upper - upper.T).tocsr()


class MultigridLevel(NamedTuple):
    """A coarse matrix, and the prolongation `fine[i] = sum(basis[i] * coarse[coarse_indices[i]])`."""

    matrix: Laplacian
    coarse_indices: Array
    """Negative entries are skipped."""
    basis: FloatArray


@kernel
def _compute_diagonal(indptr: Array, indices: Array, weights: Array, row_sums: Array) -> Array:
    diagonal = row_sums.copy()
    for i in range(len(row_sums)):
        for edge in range(indptr[i], indptr[i + 1]):
            diagonal[i] += weights[edge]
            diagonal[indices[edge]] += weights[edge]
    return diagonal
