"""More columns than rows: solve an n × n system in the products of the rows.

With an intercept, one row serves as the origin. The slopes are then a combination `a` of the rows less the origin, and
(K + alpha * C) a = y - y[origin], where K holds their products and C the covariance of their errors.
"""

import math

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.gram import Elimination, bordered, factorise, is_regular, refined, solve_definite, sweep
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

TOO_FAINT = (
    "X's rows are nearly dependent in its columns' units, and it is too wide for the normal equation, so the slopes of "
    "the smallest columns may be inexact. Scale the columns, or use a larger penalty."
)


@np.errstate(over="ignore", invalid="ignore")  # `stored_theta` explains slopes that overflow
def solve_dual(rows: Rows, problem: Problem) -> Solution | None:
    """Return the optimum, or None if the normal equation must find it."""
    weighed, y, weights, weight_exponent = _weighed_rows(rows)
    alphas, may_decline = np.broadcast_to(problem.alpha, rows.n_targets), rows.X.n_columns <= MOST_DECLINED
    origin = int(np.argmax(weights)) if problem.fit_intercept else None
    Z = Flipped(rows, weighed, origin, math.frexp(alphas.max())[1] // 2 - weight_exponent if alphas.any() else None)
    exponent = Z.exponent + weight_exponent

    others = np.flatnonzero(np.arange(len(y)) != origin)
    K = Wide(Z.products.pairs[others].take(others, axis=1))
    targets = (Wide(y[others]) - (0 if origin is None else y[origin])).T
    noise = kernel.WIDE_NOISE * K.high.diagonal()
    floor = noise + (4 * rows.X.eps.min()) ** 2 * (K.high.diagonal() + Z.origin_squares)
    errors = _Errors(weights[others], None if origin is None else weights[origin])

    shares, rank, notices = Wide.zeros(rows.n_targets, len(y)), len(others), []
    for alpha in np.unique(alphas):
        chosen = np.flatnonzero(alphas == alpha)
        gram = errors.added_to(bordered(K, targets[chosen]), math.ldexp(alpha, -2 * exponent))
        factor = factorise(gram, len(others), rows.n_jobs)
        if is_regular(factor, floor) and factor.rank == len(others):
            shares[np.ix_(chosen, others)] = refined(factor, gram[len(others) :])
            continue
        unit_ratio = _unit_ratio(rows)
        if (mixed := unit_ratio > MIXED_UNITS) and may_decline:
            return None
        elimination = sweep(gram, noise if mixed else floor)
        inflation = elimination.inverse().high.diagonal() * gram.high.diagonal()[elimination.kept]
        if (inflation > 1 / FAINTEST).any() or (len(elimination.dropped) and unit_ratio > FAINTEST**-0.5):
            if may_decline:
                return None
            notices = [TOO_FAINT]
        shares[np.ix_(chosen, others)] = _solve_singular(elimination, targets[chosen], errors)
        rank = len(elimination.kept)

    terms = abs(shares.high).sum(axis=1) * Z.products.high.diagonal().max()
    cancels = bool((terms > CANCELLING * abs(targets.high).sum(axis=1)).any())
    theta = np.zeros((rows.n_targets, 1 + rows.X.n_columns))
    theta[:, 1:] = np.ldexp(Z.combine(shares, exactly=cancels), -Z.exponent)
    if origin is not None:
        mean_residual = ((targets - shares[:, others] @ K).high * weights[others]).sum(axis=1) / weights.sum()
        theta[:, 0] = y[origin] - (theta[:, 1:] * Z.origin_row).sum(axis=1) + mean_residual
    geometry = Geometry(Z.products, exponent, weights)
    return Solution(theta, "dual", None if alphas.any() else rank, geometry=geometry, notices=tuple(notices))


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

    def __init__(self, weights: Floats, origin_weight: float | None) -> None:
        self.own = Wide(1) / weights
        self.shared = Wide(0) if origin_weight is None else Wide(1) / origin_weight

    def added_to(self, gram: Wide, alpha: float) -> Wide:
        if alpha:
            size, diagonal = len(self.own), np.arange(len(self.own))
            gram[:size, :size] = gram[:size, :size] + self.shared * alpha
            gram[diagonal, diagonal] = gram[diagonal, diagonal] + self.own * alpha
        return gram

    def times(self, vectors: Wide) -> Wide:
        return vectors * self.own + (vectors @ Wide(np.ones((len(self.own), 1)))) * self.shared


def _solve_singular(elimination: Elimination, targets: Wide, errors: _Errors) -> Wide:
    """Rows that depend on others cannot all be met. The residual is what makes their targets agree at least cost."""
    if len(null := elimination.null_space()):
        costed = errors.times(null)
        targets = targets - solve_definite(null @ costed.T, (null @ targets.T).T) @ costed
    shares = Wide.zeros(*targets.pairs.shape)
    shares[:, elimination.kept] = targets[:, elimination.kept] @ elimination.inverse()
    return shares


def _unit_ratio(rows: Rows) -> float:
    extent = measure_extent(rows.with_y(None))
    least_spread = extent.std.min(where=extent.std > 0, initial=np.inf)
    return float((abs(extent.mean) + extent.std).max()) / float(least_spread)
