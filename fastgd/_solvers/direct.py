"""Solve the normal equation exactly, with the shortest slopes where many do equally well."""

import math
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Wide
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import Elimination, factorise, is_regular, refined, solve_definite
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.units import Units, theta_of
from fastgd._sources.faults import no_weight
from fastgd._sources.moments import Moments, moved
from fastgd._sources.table import name_column

PENALTY_EXPONENT = 300  # the root of a scaled penalty stays under two to this power


def solve(moments: Moments, problem: Problem, n_jobs: int | None = 1, factor: Any = None) -> Solution:
    """Return the optimum. `factor` is the Cholesky factor of the moments' sums, if there is one at hand."""
    if not moments.n_rows:
        raise no_weight()
    alpha, fit_intercept = problem
    if isinstance(alpha, float) and not alpha:
        centred, rank, notices = _solve_one(moments, 0, fit_intercept, n_jobs, factor if fit_intercept else None)
    else:
        moments, rank = _with_room_for(float(np.max(alpha)), moments), None
        centred = Wide.zeros(moments.n_targets, 1 + moments.terms.count)
        for value in [alpha] if isinstance(alpha, float) else np.unique(alpha):
            every, _, notices = _solve_one(moments, value, fit_intercept, n_jobs, None)
            centred[alpha == value] = every[alpha == value]
    theta = theta_of(centred, moments)
    if not fit_intercept:
        theta[:, 0] = 0
    return Solution(theta, "cholesky", rank, moments, centred, notices=notices)


def _solve_one(
    moments: Moments, alpha: float, fit_intercept: bool, n_jobs: int | None, factor: Any
) -> tuple[Wide, int, tuple[str, ...]]:
    equations = Equations(moments, alpha, fit_intercept)
    gram, size = equations.gram, len(equations.floor)
    factor = factor or factorise(gram, size, n_jobs)
    # Beside an intercept, a column of zeros is a constant one, and its shortest slope is the zero it gets.
    if is_regular(factor, equations.floor) and (factor.rank == size or (fit_intercept and moments.terms.is_linear)):
        return equations.centred(refined(factor, range(size, len(gram)))), factor.rank - fit_intercept, ()

    elimination = equations.eliminate(factor)
    unknowns = Wide.zeros(moments.n_targets, size)
    unknowns[:, elimination.kept] = elimination.coefficients
    notices = _lost_columns(equations, elimination) if fit_intercept else ()
    if alpha:  # a penalty this slight settles a dependence less exactly than the shortest slopes do
        centred, equations = equations.centred(unknowns), Equations(moments, 0, fit_intercept)
        unknowns, elimination = centred[:, equations.unknowns], equations.eliminate()
    kept, dropped, dependence = elimination.kept, elimination.dropped, elimination.dependence
    if len(dropped) and len(kept) > fit_intercept:
        basic = unknowns[:, kept] + unknowns[:, dropped] @ dependence
        unknowns[:, dropped] = _shortest(equations, elimination, basic)[:, dropped]
        unknowns[:, kept] = basic - unknowns[:, dropped] @ dependence
    return equations.centred(unknowns), len(kept) - fit_intercept, notices


def _shortest(equations: Equations, elimination: Elimination, basic: Wide) -> Wide:
    """Return the unknowns at the optimum whose slopes are shortest in the user's units.

    Every optimum has kept + dropped @ dependence = basic. Those conditions are rewritten on the user's slopes, and
    reduced, since columns in very different units make them nearly parallel there.
    """
    units, kept = Units(equations.moments), elimination.kept
    size = len(units.term_exponents)
    place = np.arange(size)[equations.unknowns]
    conditions = Wide.zeros(size, len(kept))
    conditions[place[kept], np.arange(len(kept))] = 1
    conditions[place[elimination.dropped]] = elimination.dependence
    values = basic + conditions[:1] * units.y_shift[:, None]

    exponents = units.term_exponents[1:] - (units.term_exponents[1:].max() + units.term_exponents[1:].min()) // 2
    free_intercept = int(len(place) == size)  # then the first condition only sets the intercept
    system = Wide.beside(units.uncentring.of_values(conditions)[1:].T.scaled(exponents), values.T)[free_intercept:]
    kernel.row_reduce(system.pairs, size - 1)
    on_slopes, values = system[:, : size - 1], system[:, size - 1 :]
    raw = Wide.zeros(len(values.T), size)
    raw[:, 1:] = (solve_definite(on_slopes @ on_slopes.T, values.T) @ on_slopes).scaled(exponents)
    return units.centre_raw(raw)[:, equations.unknowns]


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
