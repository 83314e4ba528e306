"""Solve the normal equation exactly, with the shortest slopes where many do equally well."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgd._native.wide import Wide
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import Elimination, factorise, is_regular, refined
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.shortest import shortest_unknowns, solve_on_kept
from fastgd._solvers.units import theta_of
from fastgd._sources.faults import no_weight
from fastgd._sources.moments import Moments, moved
from fastgd._sources.table import name_column

CANCELLING = 1e5  # times the size of another optimum, at which the shortest loses too many digits in predictions
UNEVALUABLE = 1e12  # times y, in the size of a polynomial's centred terms
PENALTY_EXPONENT = 300  # the root of a scaled penalty stays under two to this power


class _Optimum(NamedTuple):
    shortest: Wide  # on [1, terms]
    steady: Wide  # fits the rows as well, and does not cancel when it is evaluated
    rank: int
    notices: tuple[str, ...] = ()


def solve(moments: Moments, problem: Problem, n_jobs: int | None = 1, factor: Any = None) -> Solution:
    """Return the optimum. `factor` is the Cholesky factor of the moments' sums, if there is one at hand."""
    if not moments.n_rows:
        raise no_weight()
    alpha, fit_intercept = problem
    rank: int | None
    if isinstance(alpha, float) and not alpha:
        found = _solve_one(moments, 0, fit_intercept, n_jobs, factor if fit_intercept else None)
        shortest, steady, rank = found.shortest, found.steady, found.rank
    else:
        moments, rank = _with_room_for(float(np.max(alpha)), moments), None
        shortest, steady = (Wide.zeros(moments.n_targets, 1 + moments.terms.count) for _ in range(2))
        for value in [alpha] if isinstance(alpha, float) else np.unique(alpha):
            found, chosen = _solve_one(moments, value, fit_intercept, n_jobs, None), alpha == value
            shortest[chosen], steady[chosen] = found.shortest[chosen], found.steady[chosen]
    theta = theta_of(shortest, moments)
    if not fit_intercept:
        theta[:, 0] = 0
    notices = found.notices + (() if moments.terms.is_linear else _cancelling_terms(steady, moments))
    return Solution(theta, "cholesky", rank, moments, steady, notices=notices)


def _solve_one(moments: Moments, alpha: float, fit_intercept: bool, n_jobs: int | None, factor: Any) -> _Optimum:
    equations = Equations(moments, alpha, fit_intercept)
    gram, size = equations.gram, len(equations.floor)
    factor = factor or factorise(gram, size, n_jobs)
    # Beside an intercept, a column of zeros is a constant one, and its shortest slope is the zero it gets.
    if is_regular(factor, equations.floor) and (factor.rank == size or (fit_intercept and moments.terms.is_linear)):
        centred = equations.centred(refined(factor, range(size, len(gram))))
        return _Optimum(centred, centred, factor.rank - fit_intercept)

    elimination = equations.eliminate(factor)
    unknowns = Wide.zeros(moments.n_targets, size)
    unknowns[:, elimination.kept] = elimination.coefficients
    notices = _lost_columns(equations, elimination) if fit_intercept else ()
    if alpha:  # a penalty this slight settles a dependence less exactly than the shortest slopes do
        centred, equations = equations.centred(unknowns), Equations(moments, 0, fit_intercept)
        unknowns, elimination = centred[:, equations.unknowns], equations.eliminate()
    kept, dropped, dependence = elimination.kept, elimination.dropped, elimination.dependence
    steady = unknowns
    if len(dropped) and len(kept) > fit_intercept:
        basic = Wide.zeros(moments.n_targets, size)
        if alpha and fit_intercept and not moments.terms.is_linear:
            basic[:, kept] = solve_on_kept(equations, elimination, alpha)
        else:
            basic[:, kept] = unknowns[:, kept] + unknowns[:, dropped] @ dependence
        unknowns = shortest_unknowns(equations, elimination, basic[:, kept])
        steady = basic if abs(unknowns.high).max() > CANCELLING * abs(basic.high).max() else unknowns
    return _Optimum(equations.centred(unknowns), equations.centred(steady), len(kept) - fit_intercept, notices)


def _cancelling_terms(centred: Wide, moments: Moments) -> tuple[str, ...]:
    size, norms = 1 + moments.terms.count, np.sqrt(abs(moments.sums.high.diagonal()))
    if ((abs(centred.high) * norms[:size]).sum(axis=1) <= UNEVALUABLE * (norms[size:] + norms[0])).all():
        return ()
    return ("The polynomial's terms cancel so far that its predictions lose most of their digits. Lower the degree.",)


def _with_room_for(alpha: float, moments: Moments) -> Moments:
    """Rescale tiny columns, whose scaled penalty would overflow."""
    basis, variables = moments.basis, moments.terms.variables
    least = (math.frexp(alpha)[1] // 2 - basis.weight_exponent - PENALTY_EXPONENT) // moments.terms.degree
    if basis.exponent[:variables].min() >= least:
        return moments
    exponent = basis.exponent.copy()
    exponent[:variables] = np.maximum(exponent[:variables], least)
    return moved(moments, basis._replace(exponent=exponent))


def _lost_columns(equations: Equations, elimination: Elimination) -> tuple[str, ...]:
    moments, gram = equations.moments, equations.moments.sums.high
    columns = elimination.dropped[elimination.dropped <= moments.terms.variables]
    squares = gram.diagonal()[columns]
    variation = squares - gram[0, columns] ** 2 / gram[0, 0]
    lost = columns[(variation > 1e-12 * squares) & (variation <= equations.floor[columns])] - 1
    return tuple(
        f"X {name_column(moments.feature_names, column)} varies no more than its dtype rounds, so it was treated as "
        "constant. If the variation is real, subtract an offset from the column before it is stored."
        for column in lost
    )
