"""Find full one-hot sets: runs of indicator columns that add up to one in every row, and so to the intercept."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources.extent import Extent
from fastgd._sources.rows import Rows
from fastgd._sources.table import Array

SLACK = 1e-10  # in a sum of means: above its rounding, and below the share of one row


def find_sets(rows: Rows, extent: Extent) -> Array:
    """Return each column's set, counted from 1, or 0 if it has none. The means suggest them, and one pass confirms."""
    p = rows.X.n_columns
    mean = extent.mean[:p]
    (indicators,) = ((extent.range[:p] == 1) & (mean > 0) & (mean < 1)).nonzero()
    shares = np.cumulative_sum(mean[indicators], include_initial=True)
    ends = np.searchsorted(shares, shares + (1 - SLACK)).clip(max=len(indicators))
    sets, count, end = np.zeros(p, np.intp), 0, 0
    for start in np.flatnonzero(abs(shares[ends] - shares - 1) < SLACK).tolist():
        if start >= end:
            count, end = count + 1, int(ends[start])
            sets[indicators[start:end]] = count
    return sets if count and _add_up_to_one(rows, sets, count) else np.zeros_like(sets)


def _add_up_to_one(rows: Rows, sets: Array, count: int) -> bool:
    """Test all the sets at once, each times a whole number of its own, so that float64 makes no rounding."""
    multiples = np.append(0.0, np.random.default_rng(0).integers(1, 2**30, count))
    theta = np.append(-multiples.sum(), multiples[sets])
    return not rows.with_y(None).gradient(theta[None], loss_only=True)[0].any()


class FlatDirections:
    """Raising all the slopes of a set alike changes no fit, if the columns are centred.

    A point ends in the slopes, each times its column's `spread`. The slopes are shortest if each set's add up to zero.
    """

    def __init__(self, sets: Array, spread: Floats) -> None:
        (members,) = sets.nonzero()
        (firsts,) = np.diff(sets[members], prepend=0).nonzero()
        self._runs = np.column_stack([members[firsts], members[np.roll(firsts, -1) - 1] + 1])
        self._sets, self._spread = sets, spread
        self._to_shortest = self._levelling(1 / spread)

    def shortest(self, points: Floats) -> Floats:
        """Return the points, moved along these directions to the shortest slopes."""
        return self._moved(points, self._to_shortest)

    def removed(self, points: Floats) -> Floats:
        """Return the points without their parts in these directions."""
        return self._moved(points, self._levelling(self._spread))

    def _levelling(self, weights: Floats) -> tuple[Floats, Floats] | None:
        """Return the weights and the way that make each set's coordinates, times the weights, add up to zero."""
        if not len(self._runs):
            return None
        way, weights = (np.where(self._sets > 0, values, 0) for values in (self._spread, weights))
        gains = np.bincount(self._sets, way * weights)
        gains[0] = 1
        return weights, way / gains[self._sets]

    def _moved(self, points: Floats, levelling: tuple[Floats, Floats] | None) -> Floats:
        if levelling:
            kernel.level_runs(points := points.copy(), self._runs, *levelling)
        return points
