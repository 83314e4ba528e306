"""More columns than rows: solve an n × n system in the products of the rows.

With an intercept, one row serves as the origin. The slopes are then a combination `a` of the rows less the origin, and
(K + alpha * C) a = y - y[origin], where K holds their products and C the covariance of their errors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.gram import (
    ALL_DIGITS,
    Elimination,
    eliminate_few,
    factorise,
    is_regular,
    refined,
    solve_definite,
    sweep,
)
from fastgd._solvers.one_hot import find_sets
from fastgd._solvers.problem import Geometry, Problem, Solution
from fastgd._sources.extent import measure_extent
from fastgd._sources.faults import no_weight
from fastgd._sources.flipped import Flipped
from fastgd._sources.rows import Rows
from fastgd._sources.table import Array

# The products of rows mix the columns in the user's units, so they cannot tell a small column from rounding.
MIXED_UNITS = 1e4  # the largest column's size over the smallest one's spread, from which that may matter
FAINTEST = 1e-20  # the share of a row's squares that 106 bits still resolve to the promised accuracy
CANCELLING = 100  # how far the terms of a fitted value may exceed it before they are added in 106 bits
MOST_DECLINED = 4000  # columns; up to here, the normal equation is affordable for data that defeats the dual
NEARLY_SQUARE = 1.5  # columns for each row, up to which the normal equation in float64 beats the dual in 106 bits

TOO_FAINT = (
    "X's rows are nearly dependent in its columns' units, and it is too wide for the normal equation, so the slopes of "
    "the smallest columns may be inexact. Scale the columns, or use a larger penalty."
)


class _Combination(NamedTuple):
    shares: Wide  # of each row, for each target
    rank: int
    mean_residual: Floats | float = 0
    notices: tuple[str, ...] = ()


@np.errstate(over="ignore", invalid="ignore")  # `stored_theta` explains slopes that overflow
def solve_dual(rows: Rows, problem: Problem) -> Solution | None:
    """Return the optimum, or None if the normal equation must find it."""
    weighed, y, weights, weight_exponent = _weighed_rows(rows)
    alphas = np.zeros(rows.n_targets) + problem.alpha
    is_penalised, origin = alphas.any(), int(weights.argmax()) if problem.fit_intercept else None
    if not is_penalised and _is_wide_only_in_name(rows, len(y)):
        return None
    Z = Flipped(rows, weighed, origin, math.frexp(alphas.max())[1] // 2 - weight_exponent if is_penalised else None)
    exponent, squares = Z.exponent + weight_exponent, Z.products.high.diagonal()
    targets = (Wide(y) - (0 if origin is None else y[origin])).T

    found: _Combination | None
    if Z.factor and not is_penalised:  # independent rows can all be met
        shares = refined(Z.factor, Wide.beside(Wide.zeros(len(targets), 1), targets))[:, 1:]
        found = _Combination(shares, len(y) - problem.fit_intercept)
    else:
        found = _weigh_errors(rows, Z, targets, _Errors(weights, origin), np.ldexp(alphas, -2 * exponent))
    if found is None:
        return None
    cancels = (abs(found.shares.high).sum(axis=1) * squares.max() > CANCELLING * abs(targets.high).sum(axis=1)).any()
    theta = np.zeros((rows.n_targets, 1 + rows.X.n_columns))
    theta[:, 1:] = np.ldexp(Z.combine(found.shares, exactly=bool(cancels)), -Z.exponent)
    if origin is not None:
        theta[:, 0] = y[origin] - (theta[:, 1:] * Z.origin_row).sum(axis=1) + found.mean_residual
    geometry = Geometry(Z.products, exponent, weights)
    return Solution(theta, "dual", None if is_penalised else found.rank, geometry=geometry, notices=found.notices)


def _is_wide_only_in_name(rows: Rows, n: int) -> bool:
    """Tell whether so many columns are constant, or complete a one-hot set, that the rest are fewer than the rows.

    Those dependences are round, and cheap to settle. The ones that they force on the rows would need 106 bits.
    """
    p = rows.X.n_columns
    if p > min(NEARLY_SQUARE * n, MOST_DECLINED) or rows.X.dense(slice(0, 1)).all():  # indicators show as zeros
        return False
    extent = measure_extent(rows.with_y(None))
    return np.count_nonzero(extent.range) - find_sets(rows, extent).max() < n - 1


def _weigh_errors(rows: Rows, Z: Flipped, targets: Wide, errors: _Errors, alphas: Floats) -> _Combination | None:
    """Solve for each penalty in turn, on the rows other than the origin."""
    others, shares, mean_residual = errors.others, Wide.zeros(*targets.pairs.shape), np.zeros(len(targets))
    rank = len(others)
    notices: tuple[str, ...] = ()
    for alpha in set(alphas.tolist()):
        (chosen,) = (alphas == alpha).nonzero()
        place, wanted = (chosen[:, None], others), targets[chosen[:, None], others]
        gram = errors.added_to(Z.products, alpha)
        factor = factorise(gram, len(others), rows.n_jobs)
        if Z.is_coarse:  # not worth refining on: one round gives float64 values, which the rows then correct
            shares[place] = refined(factor, wanted, 1)
            met = Z.exact_products_with(shares[chosen].high)[:, others] + errors.residuals(shares[place], alpha)
            shares[place] += refined(factor, wanted - met, 1)
            residuals = errors.residuals(shares[place], alpha)
        elif is_regular(factor, Z.floor[others]) and factor.rank == len(others):
            shares[place] = refined(factor, wanted)
            residuals = errors.residuals(shares[place], alpha)
        elif found := _solve_singular(rows, Z, gram, factor, wanted, errors):
            shares[place], rank, notices = found.shares, found.rank, notices or found.notices
            residuals = wanted - (shares[chosen] @ Z.products)[:, others]
        else:
            return None
        mean_residual[chosen] = (residuals.high * errors.weights).sum(axis=1)
    return _Combination(shares, rank, mean_residual, notices)


def _solve_singular(
    rows: Rows, Z: Flipped, gram: Wide, factor: Any, targets: Wide, errors: _Errors
) -> _Combination | None:
    unit_ratio, may_decline, floor = _unit_ratio(rows), rows.X.n_columns <= MOST_DECLINED, Z.floor[errors.others]
    if unit_ratio > MIXED_UNITS:
        if may_decline:
            return None
        floor = kernel.WIDE_NOISE * Z.products.high.diagonal()[errors.others]
    elif elimination := eliminate_few(gram, floor, factor):
        return _Combination(refined(factor, errors.reconciled(targets, elimination), ALL_DIGITS), factor.rank)
    elimination = sweep(gram, floor)
    kept, inverse = elimination.kept, elimination.inverse()
    is_faint = (inverse.high.diagonal() * gram.high.diagonal()[kept] > 1 / FAINTEST).any()
    is_faint |= len(kept) < len(gram) and unit_ratio > FAINTEST**-0.5
    if is_faint and may_decline:
        return None
    shares = Wide.zeros(*targets.pairs.shape)
    shares[:, kept] = errors.reconciled(targets, elimination)[:, kept] @ inverse
    return _Combination(shares, len(kept), notices=(TOO_FAINT,) if is_faint else ())


def _weighed_rows(rows: Rows) -> tuple[Array, Floats, Floats, int]:
    """Return which rows have weight, their y, their weights over 4 ** exponent, and that exponent."""
    assert rows.y is not None
    y = rows.y.dense(slice(None))
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights.astype(np.float64)
    if not (np.isfinite(y).all() and ((weights > 0) & (weights < np.inf)).all()):
        rows.require_finite()  # also for the rows of weight 0, which are not read again
    if not weights.any():
        raise no_weight()
    exponent = math.frexp(weights.max())[1] // 2
    weights = np.ldexp(weights, -2 * exponent)
    (weighed,) = weights.nonzero()
    return weighed, y[weighed], weights[weighed], exponent


class _Errors:
    """The covariance C: each row's own error, plus the origin's, which they all share."""

    def __init__(self, weights: Floats, origin: int | None) -> None:
        self.others: Array = (np.arange(len(weights)) != origin).nonzero()[0]
        self.weights = weights[self.others] / weights.sum()
        self.own = Wide(1) / weights[self.others]
        self.shared = Wide(0) if origin is None else Wide(1) / weights[origin]

    def added_to(self, products: Wide, alpha: float) -> Wide:
        """Return K + alpha * C, on the rows other than the origin."""
        size, first = len(self.others), len(products) - len(self.others)
        if size and self.others[0] == first:  # the usual case, in one copy
            gram = products[first:, first:].copy()
        else:
            gram = Wide(products.pairs[self.others].take(self.others, axis=1))
        if alpha and size:
            diagonal = np.arange(size)
            shared = np.full(size, (self.shared * alpha).pairs)
            kernel.accumulate(gram.pairs, np.broadcast_to(shared, (size, size)))
            gram[diagonal, diagonal] = gram[diagonal, diagonal] + self.own * alpha
        return gram

    def times(self, vectors: Wide) -> Wide:
        return vectors * self.own + (vectors @ Wide(np.ones((len(self.own), 1)))) * self.shared

    def residuals(self, shares: Wide, alpha: float) -> Wide:
        """Return those that an optimum with these shares leaves, if its rows are independent."""
        return self.times(shares) * alpha if alpha else shares * 0

    def reconciled(self, targets: Wide, elimination: Elimination) -> Wide:
        """Rows that depend on others cannot all be met. Return targets that agree, changed at the least cost."""
        if not len(null := elimination.null_space()):
            return targets
        costed = self.times(null)
        return targets - solve_definite(null @ costed.T, (null @ targets.T).T) @ costed


def _unit_ratio(rows: Rows) -> float:
    extent = measure_extent(rows.with_y(None))
    least_spread = extent.std.min(where=extent.std > 0, initial=np.inf)
    return float((abs(extent.mean) + extent.std).max()) / float(least_spread)
