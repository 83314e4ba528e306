"""Among the optima of dependent columns, the one whose slopes are shortest in the user's units.

Every optimum has kept + dropped @ dependence = basic, where `basic` is the fit on the kept columns alone.
"""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Wide
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import Elimination, solve_definite
from fastgd._solvers.units import Units


def shortest_unknowns(equations: Equations, elimination: Elimination, basic: Wide) -> Wide:
    units = Units(equations.moments)
    unknowns = units.centre_raw(_raw_slopes(equations, elimination, units, basic))[:, equations.unknowns]
    # Set from the others, so that the fit stays exact whatever the way through the user's units has lost.
    unknowns[:, elimination.kept] = basic - unknowns[:, elimination.dropped] @ elimination.dependence
    return unknowns


def solve_on_kept(equations: Equations, elimination: Elimination, alpha: float) -> Wide:
    """Return the basic fit under a penalty on the shortest slopes that stand for it. There must be an intercept."""
    units, kept, gram = Units(equations.moments), elimination.kept, equations.gram
    exponents = -units.term_exponents - equations.moments.basis.weight_exponent
    slopes = _raw_slopes(equations, elimination, units, Wide.identity(len(kept))).scaled(exponents)
    return solve_definite(gram[kept[:, None], kept] + (slopes * alpha) @ slopes.T, gram[len(equations.floor) :, kept])


def _raw_slopes(equations: Equations, elimination: Elimination, units: Units, basic: Wide) -> Wide:
    """Rewrite the conditions on the user's slopes, and reduce them: very different units make them nearly parallel."""
    kept, size = elimination.kept, len(units.term_exponents)
    place = np.arange(size)[equations.unknowns]
    conditions = Wide.zeros(size, len(kept))
    conditions[place[kept], np.arange(len(kept))] = 1
    conditions[place[elimination.dropped]] = elimination.dependence
    if len(place) == size:  # the first condition only sets the intercept
        conditions, values = conditions[:, 1:], basic[:, 1:]
    else:
        values = basic + conditions[:1] * units.y_shift[:, None]

    exponents = units.term_exponents[1:] - (units.term_exponents[1:].max() + units.term_exponents[1:].min()) // 2
    system = Wide.beside(units.uncentring.of_values(conditions)[1:].T.scaled(exponents), values.T)
    kernel.row_reduce(system.pairs, size - 1)
    on_slopes, values = system[:, : size - 1], system[:, size - 1 :]
    raw = Wide.zeros(len(basic), size)
    raw[:, 1:] = (solve_definite(on_slopes @ on_slopes.T, values.T) @ on_slopes).scaled(exponents)
    return raw
