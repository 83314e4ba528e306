"""Regress the last columns of a Gram matrix on the first."""

import math
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._sources.precision import cholesky

REGULAR = 1e-11  # the least scaled eigenvalue at which a float64 factor still gains digits quickly
DIGITS = 24  # to which coefficients are refined: raw intercepts and polynomial coefficients cancel some of them


def regular_factor(gram: Wide, floor: Floats, n_jobs: int | None, factor: Any = None) -> Any:
    """Return a float64 factor, or None if the columns, other than those of zeros, are too near dependence for one."""
    factor = factor or cholesky(gram.pairs, len(floor), REGULAR, n_jobs)
    return factor if factor.smallest > REGULAR and factor.clears(floor) else None


def refined(factor: Any, columns: range) -> Wide:
    rounds = math.ceil(DIGITS / (15.5 + math.log10(min(factor.smallest, 1))))
    return Wide(factor.regress(columns, rounds))


class Elimination:
    """The slow and sure way: 106-bit elimination, which drops each direction that lies under the rounding floor."""

    def __init__(self, gram: Wide, floor: Floats) -> None:
        self._floor, self._size = floor, len(floor)
        self._norms = np.sqrt(abs(gram.high.diagonal()))
        self._swept = gram.copy()
        is_kept = kernel.sweep(self._swept.pairs, floor)
        self.kept, self.dropped = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)

    def coefficients(self) -> Wide:
        """Return the coefficients of each target on the kept columns."""
        return self._swept[self._size :, self.kept]

    def inverse(self) -> Wide:
        """Return the inverse of the kept columns' Gram matrix."""
        return -self._swept[np.ix_(self.kept, self.kept)]

    def dependence(self) -> Wide:
        """Return each dropped column as a combination of the kept ones.

        Entries that are only noise become zero. In the user's units they could outweigh the true ones.
        """
        mixture = self._swept[np.ix_(self.dropped, self.kept)]
        left = abs(self._swept.high.diagonal())
        norms, dropped_norms = self._norms[self.kept], self._norms[self.dropped, None]
        possible = self._floor[self.dropped] + (mixture.high**2 * self._floor[self.kept]).sum(axis=1)
        noise = np.sqrt(np.minimum(possible, 16 * left[self.dropped]))[:, None] + 1e-15 * dropped_norms
        magnified = np.minimum(noise * norms * np.sqrt(left[self.kept]), 1e-12 * dropped_norms)
        mixture[abs(mixture.high) * norms <= np.maximum(noise, magnified)] = 0
        return mixture

    def null_space(self) -> Wide:
        """Return one combination of the columns that vanishes for each column that was dropped."""
        null = Wide.zeros(len(self.dropped), self._size)
        null[np.arange(len(null)), self.dropped] = 1
        null[:, self.kept] = -self.dependence()
        return null


def bordered(matrix: Wide, right: Wide) -> Wide:
    """Return a Gram matrix whose last columns have the given products with the first."""
    size = len(matrix)
    gram = Wide.zeros(size + len(right), size + len(right))
    gram[:size, :size], gram[size:, :size], gram[:size, size:] = matrix, right, right.T
    return gram


def solve_definite(matrix: Wide, right: Wide) -> Wide:
    """Return right @ inverse(matrix), for a symmetric positive definite matrix."""
    gram, floor = bordered(matrix, right), kernel.WIDE_NOISE * matrix.high.diagonal()
    if factor := regular_factor(gram, floor, 1):
        return refined(factor, range(len(matrix), len(gram)))
    elimination, solution = Elimination(gram, floor), Wide.zeros(len(right), len(matrix))
    solution[:, elimination.kept] = elimination.coefficients()
    return solution
