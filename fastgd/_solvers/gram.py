"""Regress the last columns of a Gram matrix on the first."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._sources.dependent import on_grid
from fastgd._sources.table import Array

REGULAR = 1e-11  # the least scaled eigenvalue at which a float64 factor still gains digits quickly
DIGITS = 24  # to which coefficients are refined: raw intercepts and polynomial coefficients cancel some of them
ALL_DIGITS = 31  # to tell whether a column depends on others exactly
FEW_DEPENDENT = 1 / 8  # of the columns; refining more than these takes longer than sweeping them all
FEW_ON_GRID = 1 / 3  # the same for columns whose coefficients are round, and so need no refining
NEAR_GRID = 1e-9  # how far from round a float64 coefficient may lie and still be worth a try


def factorise(gram: Wide, size: int, n_jobs: int | None) -> Any:
    return kernel.Cholesky(gram.pairs, size, REGULAR, n_jobs)


def is_regular(factor: Any, floor: Floats) -> bool:
    """Tell whether the columns, other than those of zeros, are far enough from dependence for the factor to serve."""
    return factor.smallest > REGULAR and factor.clears(floor)


def refined(factor: Any, rights: Wide, digits: int = DIGITS) -> Wide:
    """Return the regression of some rows of the factor's Gram matrix, or of others like them."""
    rounds = math.ceil(digits / (15.5 + math.log10(min(factor.smallest, 1))))
    return Wide(factor.solve(np.ascontiguousarray(rights.pairs), rounds))


class Elimination(NamedTuple):
    """A regression that leaves out each direction under the rounding floor."""

    kept: Array
    dropped: Array
    coefficients: Wide  # of each target on the kept columns
    dependence: Wide  # each dropped column as a combination of the kept ones
    errors: Floats  # how far off each entry of that may be
    swept: Wide | None  # the matrix after `sweep`, if that was the way

    def inverse(self) -> Wide:
        """Return the inverse of the kept columns' Gram matrix."""
        assert self.swept is not None
        return -self.swept[np.ix_(self.kept, self.kept)]

    def basic(self) -> Wide:
        """Return each target's coefficients on all the columns, with zeros for those that were dropped."""
        basic = Wide.zeros(len(self.coefficients), len(self.kept) + len(self.dropped))
        basic[:, self.kept] = self.coefficients
        return basic

    def null_space(self) -> Wide:
        """Return one combination of the columns that vanishes for each column that was dropped."""
        null = Wide.zeros(len(self.dropped), len(self.kept) + len(self.dropped))
        null[np.arange(len(null)), self.dropped] = 1
        null[:, self.kept] = -self.dependence
        return null


def sweep(gram: Wide, floor: Floats, order: Array | None = None) -> Elimination:
    """Eliminate the first len(floor) columns in 106 bits: the slow and sure way."""
    swept = gram.pairs.copy()
    is_kept = kernel.sweep(swept, floor, None, order)
    (kept,), (dropped,), left = is_kept.nonzero(), (~is_kept).nonzero(), swept.real.diagonal()
    on_kept = swept.take(kept, axis=1)
    dependence = on_kept[dropped]
    errors = kernel.clear_noise(dependence, gram.pairs, floor, kept, dropped, left[dropped], left[kept])
    return Elimination(kept, dropped, Wide(on_kept[len(floor) :]), Wide(dependence), errors, Wide(swept))


def eliminate_few(gram: Wide, floor: Floats, factor: Any) -> Elimination | None:
    """Return the same from a float64 factor, if that passed over a few columns and they prove to be only rounding."""
    size, squares, is_kept = len(floor), gram.high.diagonal(), factor.kept()
    (kept,), (dropped,) = is_kept.nonzero(), (~is_kept).nonzero()
    least = max(REGULAR, 16 * (floor[kept] / squares[kept]).max(initial=0))
    if len(factor.passed_over()) > FEW_ON_GRID * size or factor.smallest < least:
        return None
    dependence, is_exact = _guess_dependence(gram, factor, kept, dropped)
    most_refined = FEW_DEPENDENT * size if factor.smallest > math.sqrt(REGULAR) else 0  # a weak factor blurs them
    if (~is_exact).sum() > most_refined:
        return None
    dependence[~is_exact] = refined(factor, gram[dropped[~is_exact]], ALL_DIGITS)
    dependence = Wide(dependence.pairs.take(kept, axis=1))
    explained = (dependence * gram[dropped[:, None], kept]) @ Wide(np.ones((len(kept), 1)))
    left = (gram[dropped, dropped] - explained[:, 0]).high
    if (left > floor[dropped] + (dependence.high**2 * floor[kept]).sum(axis=1)).any():
        return None
    inverse_diagonal = 1 / (factor.smallest * squares[kept])
    errors = kernel.clear_noise(dependence.pairs, gram.pairs, floor, kept, dropped, left, inverse_diagonal)
    return Elimination(kept, dropped, refined(factor, gram[size:])[:, kept], dependence, errors, None)


def _guess_dependence(gram: Wide, factor: Any, kept: Array, dropped: Array) -> tuple[Wide, Array]:
    """Return round coefficients for each dropped column, and whether they are exact, as for sets of indicators."""
    rights, norms = gram[dropped], np.sqrt(abs(gram.high.diagonal()))
    rough = factor.solve(rights.pairs, 1).real
    guess = on_grid(rough)
    guess[(abs(rough - guess) > NEAR_GRID).any(axis=1)] = 0  # zeros cost nothing to try
    misses = (rights - Wide(guess) @ gram[: rough.shape[1]]).high[:, kept]
    return Wide(guess), np.all(abs(misses) <= kernel.WIDE_NOISE * norms[dropped, None] * norms[kept], axis=1)


def solve_definite(matrix: Wide, right: Wide) -> Wide:
    """Return right @ inverse(matrix), for a symmetric positive definite matrix."""
    size, floor = len(matrix), kernel.WIDE_NOISE * matrix.high.diagonal()
    if is_regular(factor := factorise(matrix, size, 1), floor):
        return refined(factor, right)
    gram, solution = Wide.zeros(size + len(right), size + len(right)), Wide.zeros(len(right), size)
    gram[:size, :size], gram[size:, :size] = matrix, right  # a sweep reads only the lower triangle
    elimination = sweep(gram, floor)
    solution[:, elimination.kept] = elimination.coefficients
    return solution
