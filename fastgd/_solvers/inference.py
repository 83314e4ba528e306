"""What classical inference needs from the moments of an unpenalised fit of one target."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._native.wide import Floats, Wide
from fastgd._solvers.direct import solve
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import Elimination
from fastgd._solvers.problem import Problem
from fastgd._solvers.relations import Relations
from fastgd._solvers.units import Units, residual_squares
from fastgd._sources.moments import Moments


class Analysis(NamedTuple):
    theta: Floats  # NaN where the data cannot tell
    stderr: Floats
    residual_sd: float
    explained: float  # R²
    unexplained: float  # 1 - R², without the cancelling
    rank: int  # counting the intercept
    has_constant: bool  # as the intercept, or among the columns; R² is then about the mean


class _Sensitivity(NamedTuple):
    effects: Wide  # of each kept unknown on the raw coefficients
    inverse: Wide  # of those unknowns' Gram matrix
    unknown: Any  # whether each raw coefficient can change while the fit stays the same


def analyse(moments: Moments, fit_intercept: bool) -> Analysis:
    solution, units = solve(moments, Problem(0.0, fit_intercept)), Units(moments)
    assert solution.centred is not None
    effects, inverse, unknown = (_of_columns if moments.terms.is_linear else _of_terms)(moments, units, fit_intercept)
    rank, sums = len(inverse), moments.sums

    has_constant = fit_intercept or solve(moments, Problem(0.0, True)).rank == rank - 1
    about = sums[0, -1] / sums[0, 0] if has_constant else Wide(-units.y_shift[0])
    total = sums[-1, -1] - about * (sums[0, -1] * 2 - about * sums[0, 0])
    squares = residual_squares(solution.centred, moments)[0]
    scale = np.sqrt(squares.high / (moments.n_rows - rank)) if moments.n_rows > rank else np.nan

    variances = (Wide(np.ones((1, rank))) @ ((effects.T @ inverse).T * effects)).high[0]
    stderr = np.ldexp(scale * np.sqrt(abs(variances)), units.y_exponents[0] - units.term_exponents)
    return Analysis(
        np.where(unknown, np.nan, solution.theta[0]),
        np.where(unknown, np.nan, stderr),
        float(np.ldexp(scale, units.y_exponents[0] + moments.basis.weight_exponent)),
        float(np.maximum(((total - squares) / total).high, 0)),  # rounding below zero would void F's p-value
        float((squares / total).high),
        rank,
        bool(has_constant),
    )


def _of_columns(moments: Moments, units: Units, fit_intercept: bool) -> _Sensitivity:
    equations = Equations(moments, 0, fit_intercept)
    elimination = equations.eliminate()
    null = equations.centred(elimination.null_space(), as_directions=True)
    size = abs(null.high) @ abs(units.centred_terms().high)
    unknown = abs(units.centring.of_coefficients(null).high) > max(1e-10, 16 * moments.eps.max()) * size
    return _Sensitivity(_effects(equations, elimination, units), elimination.inverse(), unknown.any(axis=0))


def _of_terms(moments: Moments, units: Units, fit_intercept: bool) -> _Sensitivity:
    relations = Relations(moments)
    equations = relations.equations(fit_intercept)
    elimination = equations.eliminate()
    effects, free = relations.equivalents(_effects(equations, elimination, units), fit_intercept)
    return _Sensitivity(effects, elimination.inverse(), free.high.any(axis=0))


def _effects(equations: Equations, elimination: Elimination, units: Units) -> Wide:
    directions = equations.centred(Wide.identity(len(equations.floor))[elimination.kept], as_directions=True)
    return units.centring.of_coefficients(directions)
