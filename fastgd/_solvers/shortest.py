"""Among the optima of dependent columns, the one whose slopes are shortest in the user's units."""

from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import Elimination, solve_definite
from fastgd._solvers.units import Units
from fastgd._sources.moments import unshifted_exponents
from fastgd._sources.table import Array

LIKE_UNITS = 8  # powers of two between columns, up to which their null directions stay far enough from parallel


class Conditions(NamedTuple):
    """Linear conditions on some unknowns: unknowns @ factors = values, with a row of values for each target."""

    factors: Wide
    errors: Floats  # how far off each factor may be
    values: Wide

    def _reduced(self, exponents: Array) -> tuple[Wide, Array]:
        """Return [factors, values] for unknowns / 2 ** exponents, as rows far from parallel, and their pivots."""
        rows = Wide.beside(self.factors.T, self.values.T)
        return rows, kernel.row_reduce(rows.pairs, self.errors.T.copy(), exponents)

    def shortest(self, exponents: Array) -> Wide:
        """Return the solution with the shortest unknowns / 2 ** exponents."""
        exponents = exponents - (exponents.max() + exponents.min()) // 2
        rows, size = self._reduced(exponents)[0], len(exponents)
        factors = rows[:, :size]
        return (solve_definite(factors @ factors.T, rows[:, size:].T) @ factors).scaled(exponents)

    def solutions(self, exponents: Array) -> tuple[Wide, Wide]:
        """Return, for unknowns / 2 ** exponents, one solution and the directions in which it is free to move."""
        (rows, pivots), size = self._reduced(exponents), len(exponents)
        rows, pivots = rows[pivots >= 0], pivots[pivots >= 0]
        is_free = np.ones(len(rows.T), bool)
        is_free[pivots] = False
        both = Wide.identity(len(is_free))[is_free]
        both[:, pivots] = -rows.T[is_free]
        return -both[size - len(pivots) :, :size], both[: size - len(pivots), :size]


def shortest_centred(equations: Equations, elimination: Elimination, basic: Wide) -> Wide:
    """Return coefficients on a linear basis. Every optimum has kept + dropped @ dependence = basic."""
    kept, dropped, moments = elimination.kept, elimination.dropped, equations.moments
    size, exponents = 1 + moments.n_features, moments.basis.exponent[: moments.n_features]
    place = np.arange(size)[equations.unknowns]
    if len(dropped) < len(kept) and (projected := _project(equations, elimination, basic)) is not None:
        return projected
    factors, errors = Wide.zeros(size, len(kept)), np.zeros((size, len(kept)))
    factors[place[kept], np.arange(len(kept))] = 1
    factors[place[dropped]], errors[place[dropped]] = elimination.dependence, elimination.errors
    centred = Wide.zeros(len(basic), size)
    if len(place) == size:  # the first condition only sets the intercept
        centred[:, 1:] = Conditions(factors[1:, 1:], errors[1:, 1:], basic[:, 1:]).shortest(exponents)
        centred[:, :1] = basic[:, :1] - centred @ factors[:, :1]
        return centred
    units = Units(moments)  # the coefficient of the ones follows from the slopes
    values = basic + factors[:1] * units.y_shift[:, None]
    factors, errors = units.uncentring.of_values(factors), units.uncentring.magnitudes().of_values(Wide(errors)).high
    centred[:, 1:] = Conditions(factors[1:], errors[1:], values).shortest(exponents)
    return units.centre_raw(centred)


def _project(equations: Equations, elimination: Elimination, basic: Wide) -> Wide | None:
    """Take the null directions out of an optimum. That costs less than the conditions where those are the more.

    It serves only if the columns that take part in a dependence are of about one size, as indicators are. Without an
    intercept, their distance from zero counts too.
    """
    null = equations.centred(elimination.null_space(), as_directions=True)
    basis, taking_part = equations.moments.basis, np.flatnonzero(null.high[:, 1:].any(axis=0))
    exponents, size = basis.exponent[: equations.moments.n_features], len(equations.floor)
    largest = (exponents if size > len(exponents) else unshifted_exponents(basis))[taking_part].max()
    if largest - exponents[taking_part].min() > LIKE_UNITS:
        return None
    unknowns = Wide.zeros(len(basic), size)
    unknowns[:, elimination.kept] = basic
    centred = equations.centred(unknowns)
    in_units = null[:, 1:].scaled(2 * (largest - exponents))
    return centred - solve_definite(in_units @ null[:, 1:].T, centred[:, 1:] @ in_units.T) @ null
