"""More columns than rows: solve an n × n system in the products of the rows.

With an intercept, one row serves as the origin. The slopes are then a combination `a` of the rows less the origin, and
(K + alpha * C) a = y - y[origin], where K holds their products and C the covariance of their errors.
"""

import math

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.gram import Elimination, bordered, refined, regular_factor, solve_definite
from fastgd._solvers.problem import Geometry, Problem, Solution
from fastgd._sources.basis import Basis, exponent_of
from fastgd._sources.precision import AMPLIFICATION, Products, first_pass, refine
from fastgd._sources.rows import Rows, no_weight
from fastgd._sources.table import Array
from fastgd._sources.threads import share

UNIT_RATIO = 1e9  # of the largest column's spread to the smallest's; beyond it, the products lose the small ones
ROW_RATIO = 30  # of the longest row to the shortest; beyond it, float64's rounding of the one swamps the other


class _Flipped(Rows):
    """X's columns as rows."""

    __slots__ = ("upright",)

    def __init__(self, rows: Rows, chosen: Array | None) -> None:
        super().__init__(rows.X.transposed(chosen), None, None, rows.n_jobs)
        self.upright = rows

    def require_finite(self) -> None:
        self.upright.require_finite()


def solve_dual(rows: Rows, problem: Problem, *, may_decline: bool) -> Solution | None:
    """Return the optimum, or None if the columns' units are too far apart for the dual and it may decline."""
    assert rows.y is not None
    y = rows.y.dense(slice(None))
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights.astype(np.float64)
    if not (np.isfinite(y).all() and (weights >= 0).all() and np.isfinite(weights).all()):
        rows.require_finite()
    if not weights.any():
        raise no_weight()
    weighed = np.flatnonzero(weights)
    if len(weighed) < rows.n_rows:
        rows.require_finite()  # the rows of weight 0 are not read again
    flipped = _Flipped(rows, weighed if len(weighed) < rows.n_rows else None)
    y, weights, alphas = y[weighed], weights[weighed], np.broadcast_to(problem.alpha, rows.n_targets)
    origin = int(np.argmax(weights)) if problem.fit_intercept else None
    products = _row_products(flipped, origin, alphas.max() / weights.max())
    basis, exponent = products.basis, int(products.basis.exponent[0])

    used = np.flatnonzero(np.arange(len(y)) != origin)
    inner = Wide(products.sums[1 + used].take(1 + used, axis=1))
    targets = (Wide(y[used]) - (0 if origin is None else y[origin])).T
    row_squares = inner.high.diagonal()
    if origin is not None:
        origin_row = rows.X.dense(slice(weighed[origin], weighed[origin] + 1))
        row_squares = row_squares + np.sum(np.ldexp(origin_row, -exponent) ** 2)
    noise = kernel.WIDE_NOISE * inner.high.diagonal()
    floor = noise + (4 * rows.X.eps.max()) ** 2 * row_squares
    errors = _Errors(weights[used], None if origin is None else weights[origin])

    combination, rank, needs_wide = Wide.zeros(rows.n_targets, len(y)), None, _is_uneven(products)
    for alpha in np.unique(alphas):
        chosen = np.flatnonzero(alphas == alpha)
        gram = bordered(inner, targets[chosen])
        errors.add_to(gram, math.ldexp(alpha, -2 * exponent))
        factor = regular_factor(gram, floor, rows.n_jobs)
        needs_wide |= not factor or factor.amplification > AMPLIFICATION
        if factor and factor.rank == len(used):
            solved, rank = refined(factor, range(len(used), len(gram))), len(used)
        elif (mixed := _has_mixed_units(rows)) and may_decline:
            return None
        else:
            solved, rank = _solve_singular(gram, noise if mixed else floor, errors)
        combination[np.ix_(chosen, used)] = solved

    theta = np.zeros((rows.n_targets, 1 + rows.X.n_columns))
    if needs_wide:
        theta[:, 1:] = np.ldexp(_combine_exactly(flipped, combination, basis), -exponent)
    elif origin is None or row_squares.max() > ROW_RATIO**2 * inner.high.diagonal().max():
        theta[:, 1:] = np.ldexp(flipped.residuals(combination.high.copy(), basis).T, -exponent)
    else:
        theta[:, 1:] = _combine_in_place(flipped, np.ldexp(combination.high, -exponent), origin, origin_row, exponent)
    if origin is not None:
        residuals = (targets - combination[:, used] @ inner).high
        theta[:, 0] = y[origin] - (theta[:, 1:] * origin_row).sum(axis=1) + (residuals * weights[used]).sum(axis=1) / weights.sum()
    geometry = Geometry(Wide(products.sums[1:, 1:]), exponent, weights)
    return Solution(theta, "dual", None if alphas.any() else rank, geometry=geometry)


class _Errors:
    """The covariance C: each row's own error, plus the origin's, which they all share."""

    def __init__(self, weights: Floats, origin_weight: float | None) -> None:
        self.own = Wide(1) / weights
        self.shared = Wide(0) if origin_weight is None else Wide(1) / origin_weight

    def add_to(self, gram: Wide, alpha: float) -> None:
        if alpha:
            size, diagonal = len(self.own), np.arange(len(self.own))
            gram[:size, :size] = gram[:size, :size] + self.shared * alpha
            gram[diagonal, diagonal] = gram[diagonal, diagonal] + self.own * alpha

    def times(self, vectors: Wide) -> Wide:
        return vectors * self.own + (vectors @ Wide(np.ones((len(self.own), 1)))) * self.shared


def _row_products(flipped: _Flipped, origin: int | None, penalty: float) -> Products:
    """Return the products of the rows, all scaled by one power of two that keeps them and the penalty in range."""
    rows = flipped.X.n_columns
    for find_basis in (flipped.guess_basis, flipped.safe_basis):
        found = find_basis()
        exponent = max(found.exponent.max(), exponent_of(found.shift).max())
        exponent = max(exponent, math.frexp(penalty)[1] // 2 - 100) if penalty else exponent
        basis = Basis(np.zeros(rows), np.full(rows, exponent, np.intc), origin=0 if origin is None else 1 + origin)
        products = first_pass(flipped, basis)
        if 1e-100 < products.sums.diagonal().real[1:].max() < 1e100:
            break
    return Products(*flipped.exact_products(basis), basis) if _is_uneven(products) else refine(flipped, products)


def _is_uneven(products: Products) -> bool:
    squares = products.sums.diagonal().real[1:]
    return bool(squares.max() > ROW_RATIO**2 * squares.min(where=squares > 0, initial=np.inf))


def _solve_singular(gram: Wide, floor: Floats, errors: _Errors) -> tuple[Wide, int]:
    """Rows that depend on others cannot all be met. The residual is what makes their targets agree at least cost."""
    size = len(floor)
    elimination, targets = Elimination(gram, floor), gram[size:, :size]
    if len(null := elimination.null_space()):
        costed = errors.times(null)
        targets = targets - solve_definite(null @ costed.T, (null @ targets.T).T) @ costed
    solved = Wide.zeros(len(targets), size)
    solved[:, elimination.kept] = targets[:, elimination.kept] @ elimination.inverse()
    return solved, len(elimination.kept)


def _has_mixed_units(rows: Rows) -> bool:
    extent = rows.with_y(None).extent()
    spreads = extent.std[extent.std > 0]
    rounding = (rows.X.eps * (abs(extent.mean) + extent.range)).max()
    return bool(len(spreads)) and spreads.min() < max(spreads.max() / UNIT_RATIO, 1e3 * rounding)


def _combine_in_place(flipped: _Flipped, combination: Floats, origin: int, origin_row: Floats, exponent: int) -> Floats:
    """Return the slopes without subtracting the origin from each row, which is quicker, and safe when it is near."""
    combination[:, origin] = -combination.sum(axis=1)
    slopes = flipped.residuals(combination).T
    rounding = 1e-15 * abs(combination).sum(axis=1, keepdims=True) * abs(origin_row)
    return np.ldexp(np.where(abs(slopes) > rounding, slopes, 0), -exponent)  # as a constant column's must be


def _combine_exactly(flipped: _Flipped, combination: Wide, basis: Basis) -> Floats:
    """Return combination @ (X - origin), scaled as the basis says."""
    slopes = np.empty((len(combination), flipped.n_rows))

    def combine(columns: slice) -> None:
        block = np.ldexp(flipped.X.dense(columns).T, -basis.exponent[0])
        slopes[:, columns] = (combination @ (Wide(block) - (block[basis.origin - 1] if basis.origin else 0))).high

    share(combine, list(flipped.steps(slice(0, flipped.n_rows))), flipped.n_jobs)
    return slopes
