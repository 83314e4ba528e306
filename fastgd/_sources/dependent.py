"""Mend the float64 sums of the columns that others nearly explain.

Such a column has its information in what the others leave over. So that residual is formed from the rows, in 106 bits,
and its products replace the column's. The rest keep their float64 sums, whose errors then no longer reach the small
directions.
"""

from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs, Wide
from fastgd._sources.basis import Basis
from fastgd._sources.products import exact_products
from fastgd._sources.rows import Rows

GRID = 2.0**24  # the coefficients of an exact relation among whole numbers are sought in steps of one over this


def resum_dependent(rows: Rows, sums: Pairs, basis: Basis, factor: Any, *, y_is_explained: bool) -> None:
    """Replace the sums of the columns that the factor passed over, and those of y, which they may help explain."""
    width, size = len(sums), len(sums) - rows.n_targets
    dependent = [*factor.passed_over(), *range(size, width)]
    explained = np.zeros((len(dependent), width))
    explained[:, :size] = factor.solve(sums[dependent], 1).real
    norms = np.sqrt(sums.diagonal().real)
    explained[abs(explained) * norms < 1e-10 * norms[dependent, None]] = 0  # any mixture is valid, and zeros are free
    mixtures = -explained
    mixtures[np.arange(len(dependent)), dependent] = 1

    relations = np.rint(mixtures[: len(dependent) - rows.n_targets] * GRID) / GRID
    if not y_is_explained and _vanish(relations, rows, sums, basis):
        mixtures, dependent = relations, dependent[: len(relations)]
        band = np.zeros((len(dependent), width + len(dependent)), np.complex128)
    else:
        band = exact_products(rows, basis, mixtures).sums
    corner = band[:, width:].copy()
    kernel.mirror(corner)
    _replace(sums, dependent, band[:, :width], corner)

    restoring = Wide(-mixtures)
    restoring[np.arange(len(dependent)), dependent] = 1
    restored = restoring @ Wide(sums)
    _replace(sums, dependent, restored.pairs, (restoring @ restored.T).pairs)


def _vanish(mixtures: Floats, rows: Rows, sums: Pairs, basis: Basis) -> bool:
    """Tell whether the mixtures are zero in every row, as for full sets of indicators. Their products are then known.

    Float64 sums whole numbers exactly, so the sums show such relations. One quick pass confirms them all together,
    each counted a different number of times so that no two can cancel.
    """
    if (Wide(mixtures) @ Wide(sums)).high[mixtures != 0].any():
        return False
    theta = (np.arange(1, 1 + len(mixtures))[:, None] * mixtures).sum(axis=0)[None, : len(sums) - rows.n_targets]
    return not rows.with_y(None).gradient(theta, basis.select(slice(rows.X.n_columns)), loss_only=True)[0].any()


def _replace(sums: Pairs, columns: list[int], band: Pairs, corner: Pairs) -> None:
    sums[columns], sums[:, columns] = band, band.T
    sums[np.ix_(columns, columns)] = corner
