"""Mend the float64 sums of the columns that others nearly explain.

Such a column has its information in what the others leave over. So that residual is formed from the rows, in 106 bits,
and its products replace the column's. The rest keep their float64 sums, whose errors then no longer reach the small
directions. Two common cases need only a quick float64 pass: exact relations, and a y without noise.
"""

from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs, Wide
from fastgd._sources.basis import Basis
from fastgd._sources.products import exact_products
from fastgd._sources.rows import Rows
from fastgd._sources.threads import share

NEGLIGIBLE = 1e-12  # of a column's squares: under the threshold of every factor
FAR = 100  # spreads between a column and zero
REREAD, CACHED = 4, 2**15  # sums that are read so many times are worth copying, so many at a time, into the cache
GRID = 2.0**24  # the coefficients of an exact relation among whole numbers are sought in steps of one over this


def on_grid(coefficients: Floats) -> Floats:
    return np.rint(coefficients * GRID) / GRID


def resum_dependent(rows: Rows, sums: Pairs, basis: Basis, factor: Any, *, y_is_explained: bool) -> bool:
    """Replace the sums of the columns that the factor passed over, and those of y, which they may help explain.

    Return whether those columns add next to nothing to the others, so that any factor would pass over them.
    """
    width, size, count = len(sums), len(sums) - rows.n_targets, len(passed_over := factor.passed_over())
    dependent = [*passed_over, *range(size, width)]
    explained = np.zeros((len(dependent), width))
    explained[:, :size] = factor.solve(sums[dependent], 1).real
    norms = np.sqrt(sums.diagonal().real)
    # Any mixture is valid: zeros are free, and round ones keep a relation exact.
    slight = 1e-10 * norms[dependent, None]
    explained[abs(explained) * norms < slight] = 0
    rounded = on_grid(explained)
    is_round = (abs(rounded - explained) * norms <= slight).all(axis=1)
    explained[is_round] = rounded[is_round]
    mixtures = -explained
    mixtures[np.arange(len(dependent)), dependent] = 1

    relations = on_grid(mixtures[:count])
    is_left = (np.vecdot(relations, sums.real[passed_over]) > NEGLIGIBLE * norms[passed_over] ** 2).any()
    if is_left or (y_is_explained and _lies_far_out(basis)) or (count and not _vanish(relations, rows, sums, basis)):
        band = exact_products(rows, basis, mixtures).sums
        _restore(sums, dependent, mixtures, band, rows.n_jobs)
        return bool((band.real.diagonal(width)[:count] < NEGLIGIBLE * norms[passed_over] ** 2).all())
    if y_is_explained:
        _resum_targets(rows, sums, basis, explained[count:, :size].copy())
    if count:
        _restore(sums, passed_over, relations, np.zeros((count, width + count), np.complex128), rows.n_jobs)
    return True


def _lies_far_out(basis: Basis) -> bool:
    """Tell whether the way back to the user's units cancels, so that a perfect fit needs more digits to stay so."""
    return basis.recipes is not None or bool(abs(np.ldexp(basis.shift, -basis.exponent)).max() > FAR)


def _resum_targets(rows: Rows, sums: Pairs, basis: Basis, theta: Floats) -> None:
    """With no faint direction in X, float64 residuals serve: they are those of a y that was rounded once more."""
    size, targets = theta.shape[1], np.arange(theta.shape[1], len(sums))
    squares, products = Rows.gradient(rows, theta, basis)  # the sparse pass would shift only after it had summed
    with_x = (Wide(theta) @ Wide(sums[:size]))[:, :size] - products
    sums[targets, targets] = (((with_x - products) @ Wide(theta.T)).diagonal() + squares).pairs
    sums[size:, :size], sums[:size, size:] = with_x.pairs, with_x.pairs.T


def _restore(sums: Pairs, columns: list[int], mixtures: Floats, band: Pairs, n_jobs: int | None) -> None:
    """Set the columns' sums from `band`: their mixtures' products with all the columns, and then with each other."""
    corner = band[:, len(sums) :].copy()
    kernel.mirror(corner)
    _replace(sums, columns, band[:, : len(sums)], corner)
    restoring = Wide(-mixtures)
    restoring[np.arange(len(columns)), columns] = 1
    restored = Wide.zeros(*mixtures.shape)

    def restore(strip: slice) -> None:
        restored[:, strip] = restoring @ Wide(sums[:, strip])

    width = len(sums) if np.count_nonzero(mixtures) < REREAD * len(sums) else max(CACHED // len(sums), 32)
    share(restore, [slice(left, left + width) for left in range(0, len(sums), width)], n_jobs)
    _replace(sums, columns, restored.pairs, (restoring @ restored.T).pairs)


def _vanish(mixtures: Floats, rows: Rows, sums: Pairs, basis: Basis) -> bool:
    """Tell whether the mixtures are zero in every row, as for full sets of indicators. Their products are then known.

    Float64 sums whole numbers exactly, so the sums show such relations. One quick pass confirms them.
    """
    if (Wide(mixtures) @ Wide(sums)).high[mixtures != 0].any():
        return False
    theta = mixtures[:, : len(sums) - rows.n_targets].copy()
    return not rows.with_y(None).gradient(theta, basis.select(slice(rows.X.n_columns)), loss_only=True)[0].any()


def _replace(sums: Pairs, columns: list[int], band: Pairs, corner: Pairs) -> None:
    sums[columns], sums[:, columns] = band, band.T
    sums[np.array(columns)[:, None], columns] = corner
