"""Sparse normal equations, built from small dense blocks."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu


class NormalEquations:
    """The least sum of |J x - target|² over blocks, each of which touches a few of `size` unknowns."""

    def __init__(self, size: int) -> None:
        self.right = np.zeros(size)
        self.entries: list[list[np.ndarray]] = []

    def add(self, jacobian: np.ndarray, target: np.ndarray, unknowns: np.ndarray) -> None:
        """`jacobian[block, row, column]`, `target[block, row]`, and `unknowns[block, column]` by number."""
        parts = np.broadcast_arrays(jacobian.mT @ jacobian, unknowns[:, :, None], unknowns[:, None])
        self.entries.append([part.ravel() for part in parts])
        np.add.at(self.right, unknowns, (target[:, None] @ jacobian)[:, 0])

    def solve(self, precision: np.ndarray, mean: np.ndarray | float = 0.0) -> np.ndarray:
        """The unknowns, under a Gaussian prior with this mean and inverse variance for each."""
        values, rows, columns = map(np.concatenate, zip(*self.entries, strict=True))
        matrix = sparse.csc_array((values, (rows, columns)), (len(precision),) * 2)
        matrix += sparse.diags_array(precision)
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return factors.solve(self.right + precision * mean)
