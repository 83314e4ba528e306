"""More columns than rows: solve an n × n system in the products of the rows.

With an intercept, one row serves as the origin. The slopes are then a combination `a` of the rows less the origin, and
(K + alpha * C) a = y - y[origin], where K holds their products and C the covariance of their errors.
"""

import math
from typing import Any, NamedTuple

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
    Z = Flipped(rows, weighed, origin, math.frexp(alphas.max())[1] // 2 - weight_exponent if is_penalised else None)
    exponent, squares = Z.exponent + weight_exponent, Z.products.high.diagonal()
    targets = (Wide(y) - (0 if origin is None else y[origin])).T

    found: _Combination | None
    if Z.factor and not is_penalised:
        found = _meet_every_row(Z, targets, len(y) - problem.fit_intercept)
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


def _meet_every_row(Z: Flipped, targets: Wide, rank: int) -> _Combination:
    """Independent rows can all be met, and the factor that came with their products serves."""

    def solve(rights: Wide) -> Wide:
        return _regress(Z, Z.factor, Wide.beside(Wide.zeros(len(rights), 1), rights))[:, 1:]

    shares = solve(targets)
    if Z.is_coarse:
        shares += solve(targets - Z.exact_products_with(shares.high))
    return _Combination(shares, rank)


def _regress(Z: Flipped, factor: Any, rights: Wide) -> Wide:
    """Coarse products are not worth refining on. One round gives float64 values, which the rows then correct."""
    return Wide(factor.solve(rights.copy().pairs, 1)) if Z.is_coarse else refined(factor, rights)


def _weigh_errors(rows: Rows, Z: Flipped, targets: Wide, errors: "_Errors", alphas: Floats) -> _Combination | None:
    others, may_decline = errors.others, rows.X.n_columns <= MOST_DECLINED
    shares, mean_residual, rank, notices = Wide.zeros(*targets.pairs.shape), np.zeros(len(targets)), len(others), []
    K, targets, floor = Wide(Z.products.pairs[others].take(others, axis=1)), targets[:, others], Z.floor[others]
    for alpha in set(alphas.tolist()):
        (chosen,) = (alphas == alpha).nonzero()
        gram = errors.added_to(bordered(K, targets[chosen]), alpha)
        factor = factorise(gram, len(others), rows.n_jobs)
        if Z.is_coarse or (is_regular(factor, floor) and factor.rank == len(others)):
            shares[chosen[:, None], others] = found = _regress(Z, factor, gram[len(others) :])
            if Z.is_coarse:
                met = Z.exact_products_with(shares[chosen].high)[:, others] + errors.residuals(found, alpha)
                shares[chosen[:, None], others] = found = found + _regress(Z, factor, targets[chosen] - met)
            mean_residual[chosen] = (errors.residuals(found, alpha).high * errors.weights).sum(axis=1)
            continue
        unit_ratio = _unit_ratio(rows)
        if (mixed := unit_ratio > MIXED_UNITS) and may_decline:
            return None
        elimination = sweep(gram, kernel.WIDE_NOISE * K.high.diagonal() if mixed else floor)
        inflation = elimination.inverse().high.diagonal() * gram.high.diagonal()[elimination.kept]
        if (inflation > 1 / FAINTEST).any() or (len(elimination.dropped) and unit_ratio > FAINTEST**-0.5):
            if may_decline:
                return None
            notices = [TOO_FAINT]
        shares[chosen[:, None], others] = found = _solve_singular(elimination, targets[chosen], errors)
        mean_residual[chosen] = ((targets[chosen] - found @ K).high * errors.weights).sum(axis=1)
        rank = len(elimination.kept)
    return _Combination(shares, rank, mean_residual, tuple(notices))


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
        (self.others,) = (np.arange(len(weights)) != origin).nonzero()
        self.weights = weights[self.others] / weights.sum()
        self.own = Wide(1) / weights[self.others]
        self.shared = Wide(0) if origin is None else Wide(1) / weights[origin]

    def added_to(self, gram: Wide, alpha: float) -> Wide:
        if alpha and len(self.own):
            size, diagonal = len(self.own), np.arange(len(self.own))
            shared = np.full(size, (self.shared * alpha).pairs)
            kernel.accumulate(gram.pairs[:size], np.broadcast_to(shared, (size, size)))
            gram[diagonal, diagonal] = gram[diagonal, diagonal] + self.own * alpha
        return gram

    def times(self, vectors: Wide) -> Wide:
        return vectors * self.own + (vectors @ Wide(np.ones((len(self.own), 1)))) * self.shared

    def residuals(self, shares: Wide, alpha: float) -> Wide:
        """Return those that an optimum with these shares leaves, if its rows are independent."""
        return self.times(shares) * alpha if alpha else shares * 0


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
