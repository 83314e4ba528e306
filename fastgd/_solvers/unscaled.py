"""The iterative route where the optimum may not be unique: steps in the user's units end at the shortest slopes."""

from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.objective import Coordinates
from fastgd._solvers.problem import Solution
from fastgd._solvers.search import NONE_TIED, Search
from fastgd._solvers.tied import release
from fastgd._sources.table import Array

PROBE_TOLERANCE = 1e-12  # for the probes on outlying columns, whose small remains are divided by
VANISHED = 1e-7  # the length that such a probe may keep if its columns take part in no flat direction
LOOSE = 1e-8  # what it keeps on a column that does, or a thousandth of the most on any if that is less
STIFF = 1e7  # a column's curvature over the least met; that is how much it magnifies rounding along flat directions
DRIFT = 3e-8  # of the standardised slopes, by which two stiff runs may differ
PATIENCE = 10  # times the steps of the first run, after which the second has stalled

STOPPED = (
    "The iterative solver stopped after {} steps, short of the optimum, because the columns are nearly dependent, "
    "their units are far apart, or max_iter is low. Scale the columns, add a penalty with Ridge, raise max_iter, or "
    "call fit_normal."
)
NOT_SHORTEST = (
    "Some columns of X depend on others, in units far from theirs. The slopes fit, but the iterative solver could not "
    "find the shortest that do, which a penalty prefers too. Scale the columns, or call fit_normal."
)


class _Run(NamedTuple):
    coordinates: Coordinates
    point: Floats
    responses: Floats
    probe: Floats  # one row, or none
    steps: int
    is_done: bool

    @property
    def has_vanished(self) -> bool:
        return bool((self.probe**2).sum() < VANISHED**2)

    def solution(self, shortfall: str | None = None) -> Solution:
        return Solution(self.coordinates.to_theta(self.point), "sparse_cg", n_iter=self.steps, shortfall=shortfall)


def in_users_units(search: Search) -> Solution:
    """Return the optimum with the shortest slopes, for one alpha.

    Outlying columns would stall these steps, so they are standardised. That is harmless if a probe on them vanishes
    without a penalty. Where it does not, they take part in a flat direction, and the small ones go back to the
    user's units. The large ones are tied: they bear a usual column's penalty, and are released afterwards.
    """
    standard, unit, p = search.standard.spread, search.unit, len(search.ranges)
    is_outlying = (is_large := search.is_large) | search.is_small
    probe = np.random.default_rng(0).uniform(0.5, 1, (int(is_outlying.any()), p)) * is_outlying
    first = _run(search, np.where(is_outlying, standard, unit), probe, NONE_TIED, search.most_steps)
    if not first.is_done or first.has_vanished:
        return first.solution(None if first.is_done else STOPPED.format(first.steps))
    left = abs(first.probe[0, -p:]) * is_outlying
    is_loose = left > min(LOOSE, 1e-3 * left.max())
    (tied,) = (is_loose & is_large).nonzero()
    if len(tied) <= search.most_tied:
        spread = np.where(is_large | (is_outlying & ~is_loose), standard, unit)
        run = _run(search, spread, probe * ~is_loose, tied, min(search.most_steps, PATIENCE * first.steps))
        shares = (unit / standard[tied]) ** 2
        if run.is_done and run.has_vanished and release(run.point, run.responses, tied - p, shares):
            return run.solution()
    return first.solution(NOT_SHORTEST)


def _run(search: Search, spread: Floats, probe: Floats, tied: Array, most_steps: int) -> _Run:
    """Step from zero on columns of this spread. The tied ones bear a usual penalty, and the probe bears none.

    The gradient cannot show how far rounding has moved the slopes along flat directions. Where that could matter, a
    second run from part of the way, which rounds differently and goes further, must end at the same place.
    """
    targets, coordinates = search.rows.n_targets, search.coordinates(spread)
    tie, penalised = (search.root_penalty / search.unit) ** 2, targets + len(tied)
    objective, start = search.pose(coordinates, tied, tie, probe[probe.any(axis=1)], 0)
    tolerance = np.append(search.tolerance_with(tied) * search.share, np.full(len(start) - targets, PROBE_TOLERANCE))

    def descend(point: Floats, tolerance: Floats) -> tuple[kernel.Conjugate, int]:
        slope, count = objective.measure(point)[1], 0
        slope[np.arange(targets, penalised), tied - len(spread)] -= 2 * tie
        steps = kernel.Conjugate(point, slope, tolerance, search.metric(spread), 0)
        while not steps.done and count < most_steps and steps.step(objective.curve(steps.direction)) is not None:
            count += 1
        return steps, count

    steps, count = descend(point := start.copy(), tolerance)
    run = _Run(coordinates, point[:targets], point[targets:penalised], point[penalised:], count, steps.done)
    steepest = np.max(search.standard.spread / spread, where=search.varies, initial=0) ** 2
    if not (run.is_done and run.has_vanished and steepest > STIFF * steps.flattest[:targets].min()):
        return run
    descend(again := start + (point - start) / 3, tolerance / 100)
    sizes = search.extent.std[: len(spread)] / spread
    slopes, drift = (abs(way[:targets, -len(sizes) :] * sizes).max(axis=1) for way in (point, again - point))
    return run._replace(is_done=bool((drift <= DRIFT * np.maximum(slopes, search.y_spread)).all()))
