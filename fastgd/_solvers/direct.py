"""Solve the normal equation exactly, with the shortest slopes where many do equally well."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgd._native.wide import Floats, Wide
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import factorise, is_regular, refined
from fastgd._solvers.lost import lost_in_moments, lost_notices
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.relations import Relations
from fastgd._solvers.shortest import shortest_centred
from fastgd._solvers.units import theta_of
from fastgd._sources.faults import no_weight
from fastgd._sources.moments import Moments, moved, rounding_floor

CANCELLING = 1e5  # times y, in the size of a polynomial's centred terms: from here another optimum predicts better
UNEVALUABLE = 1e12  # the same, from where no optimum predicts well
PENALTY_EXPONENT = 300  # the root of a scaled penalty stays under two to this power

TERMS_CANCEL = "The polynomial's terms cancel so far that its predictions lose most of their digits. Lower the degree."


class _Optimum(NamedTuple):
    theta: Floats
    centred: Wide  # on [1, terms]; fits the rows as theta does, and does not cancel when it is evaluated
    rank: int
    notices: tuple[str, ...] = ()


def solve(moments: Moments, problem: Problem, n_jobs: int | None = 1, factor: Any = None) -> Solution:
    """Return the optimum. `factor` is the Cholesky factor of the moments' sums, if there is one at hand."""
    if not moments.n_rows:
        raise no_weight()
    alpha, fit_intercept = problem
    rank: int | None
    if not isinstance(alpha, float):
        moments, rank = _with_room_for(alpha.max(), moments), None
        shape = moments.n_targets, 1 + moments.terms.count
        theta, centred = np.empty(shape), Wide.zeros(*shape)
        for value in np.unique(alpha):
            found, chosen = _solve_one(moments, value, fit_intercept, n_jobs, None), alpha == value
            theta[chosen], centred[chosen], notices = found.theta[chosen], found.centred[chosen], found.notices
    elif alpha:
        moments, rank = _with_room_for(alpha, moments), None
        theta, centred, _, notices = _solve_one(moments, alpha, fit_intercept, n_jobs, None)
    else:
        theta, centred, rank, notices = _solve_one(moments, 0, fit_intercept, n_jobs, factor)
    if not fit_intercept:
        theta[:, 0] = 0
    if not (moments.terms.is_linear or _cancellation(centred, moments) <= UNEVALUABLE):
        notices += (TERMS_CANCEL,)
    return Solution(theta, "cholesky", rank, moments, centred, notices=notices)


def _solve_one(moments: Moments, alpha: float, fit_intercept: bool, n_jobs: int | None, factor: Any) -> _Optimum:
    if factor and not fit_intercept:
        if found := _bend_through_origin(moments, factor):
            return found
        factor = None
    equations = Equations(moments, alpha, fit_intercept)
    gram, size = equations.gram, len(equations.floor)
    factor = factor or factorise(gram, size, n_jobs)
    # Beside an intercept, a column of zeros is a constant one, and its shortest slope is the zero it gets.
    is_whole = factor.rank == size or (fit_intercept and moments.terms.is_linear)
    if is_whole and is_regular(factor, equations.floor) and not equations.has_cancelled:
        centred = equations.centred(refined(factor, gram[size:]))
        return _Optimum(theta_of(centred, moments), centred, factor.rank - fit_intercept)
    if moments.terms.is_linear:
        return _solve_dependent_columns(equations, alpha, fit_intercept, factor)
    return _solve_dependent_terms(moments, alpha, fit_intercept)


def _bend_through_origin(moments: Moments, factor: Any) -> _Optimum | None:
    """Return the fit without an intercept from the factor of that with one, which saves a second factor.

    The fit moves in the direction that costs least until it meets the origin. A constant column moves it for free.
    """
    size, basis = 1 + moments.terms.count, moments.basis
    if not (moments.terms.is_linear and is_regular(factor, rounding_floor(moments))):
        return None
    origin = Wide(np.append(1, -np.ldexp(basis.shift, -basis.exponent))[None])
    is_free = (moments.sums.high.diagonal()[:size] == 0) & (origin.high[0, :size] != 0)
    if is_free.sum() > 1:
        return None
    unbent = refined(factor, moments.sums[size:])
    direction = Wide(is_free[None]) if is_free.any() else refined(factor, origin)
    miss = unbent @ origin[:, :size].T - origin[:, size:].T
    centred = unbent - direction * (miss / (direction @ origin[:, :size].T))
    return _Optimum(theta_of(centred, moments), centred, factor.rank - (not is_free.any()))


def _solve_dependent_columns(equations: Equations, alpha: float, fit_intercept: bool, factor: Any) -> _Optimum:
    moments, elimination = equations.moments, equations.eliminate(factor)
    lost = lost_in_moments(moments, elimination.dropped) if fit_intercept else np.empty(0, np.intp)
    centred, basic = equations.centred(elimination.basic()), elimination.coefficients
    if alpha:  # a penalty this slight settles a dependence less exactly than the shortest slopes do
        equations = Equations(moments, 0, fit_intercept)
        unknowns, elimination = centred[:, equations.unknowns], equations.eliminate()
        basic = unknowns[:, elimination.kept] + unknowns[:, elimination.dropped] @ elimination.dependence
    rank = len(elimination.kept) - fit_intercept
    if len(lost):  # with few rows, the other columns could explain even rounding
        elimination.dependence[np.isin(elimination.dropped, 1 + lost), 1:] = 0
    if rank and len(elimination.dropped):
        centred = shortest_centred(equations, elimination, basic)
    return _Optimum(theta_of(centred, moments), centred, rank, lost_notices(moments.feature_names, lost))


def _solve_dependent_terms(moments: Moments, alpha: float, fit_intercept: bool) -> _Optimum:
    relations = Relations(moments)
    kept, dropped, _, dependence, *_ = relations.elimination
    raw, basic = relations.optimum(alpha, fit_intercept)
    centred = relations.units.centre_raw(raw)
    # Set from the others, so that the fit stays exact whatever the way from the raw terms has lost.
    centred[:, kept] = basic[:, kept] - centred[:, dropped] @ dependence
    return _Optimum(
        relations.units.theta(raw),
        centred if _cancellation(centred, moments) <= CANCELLING else basic,
        len(kept) - (fit_intercept or not relations.spans_ones),
        lost_notices(moments.feature_names, lost_in_moments(moments, dropped)) if fit_intercept else (),
    )


def _cancellation(centred: Wide, moments: Moments) -> float:
    """Return the size of a fit's centred terms, over that of y."""
    size, norms = 1 + moments.terms.count, np.sqrt(abs(moments.sums.high.diagonal()))
    return (abs(centred.high) @ norms[:size] / (norms[size:] + norms[0])).max()


def _with_room_for(alpha: float, moments: Moments) -> Moments:
    """Rescale tiny columns, whose scaled penalty would overflow."""
    basis, variables = moments.basis, moments.terms.variables
    least = (math.frexp(alpha)[1] // 2 - basis.weight_exponent - PENALTY_EXPONENT) // moments.terms.degree
    if basis.exponent[:variables].min() >= least:
        return moments
    exponent = basis.exponent.copy()
    exponent[:variables] = np.maximum(exponent[:variables], least)
    return moved(moments, basis._replace(exponent=exponent))
