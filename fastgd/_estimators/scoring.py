"""What R² needs from a set of rows, in a form that merges."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgd._estimators.fitted import brief_slices
from fastgd._native.wide import Floats
from fastgd._sources.basis import Basis, exponent_of
from fastgd._sources.extent import is_sound, measure_extent
from fastgd._sources.rows import Rows


class Errors(NamedTuple):
    """One target's figures. They are roots, since squares and sums may leave float64's range."""

    rows: int
    root_weight: float = 0
    shift: float = 0  # y's mean is shift + offset
    offset: float = 0
    std: float = 0
    residual: float = 0  # root mean square

    @property
    def r2(self) -> float:
        if not self.std:
            return float(self.residual == 0)
        unexplained = self.residual / self.std
        return 1 - unexplained * unexplained

    def joined(self, other: Errors) -> Errors:
        rows, root_weight = self.rows + other.rows, math.hypot(self.root_weight, other.root_weight)
        if not (self.root_weight and other.root_weight):
            return (self if self.root_weight else other)._replace(rows=rows)
        mine, theirs = self.root_weight / root_weight, other.root_weight / root_weight
        gap = (other.shift - self.shift) + (other.offset - self.offset)
        std = math.hypot(mine * self.std, theirs * other.std, mine * theirs * gap)
        residual = math.hypot(mine * self.residual, theirs * other.residual)
        return Errors(rows, root_weight, self.shift, self.offset + theirs**2 * gap, std, residual)


def join_errors(a: list[Errors], b: list[Errors]) -> list[Errors]:
    return list(map(Errors.joined, a, b, strict=True))


def measure_errors(theta: Floats, basis: Basis | None, rows: Rows) -> list[Errors]:
    """Return each target's errors, for the predictions theta @ [1, terms], with X read in the basis if there is one."""
    if rows.n_targets != len(theta):
        raise ValueError(f"y has {rows.n_targets} targets, but the model predicts {len(theta)}.")
    return _in_one_pass(theta, basis, rows) or _in_any_range(theta, basis, rows)


def _in_one_pass(theta: Floats, basis: Basis | None, rows: Rows) -> list[Errors] | None:
    """Take y's sums about its first row, and return None if that or the values' range spoils them."""
    assert rows.y is not None
    errors, centres = [], rows.y.dense(slice(1))[0]
    sums = rows.errors(theta, basis and _with_y(basis, np.zeros(len(theta), np.intc), 0), centres)
    for centre, (loss, weight, total, squares) in zip(centres.tolist(), sums.tolist(), strict=True):
        if not (weight and math.isfinite(loss)):
            return None
        mean, squares = total / weight, squares / weight
        if not is_sound(weight, squares, variance := squares - mean * mean):
            return None
        errors.append(Errors(rows.n_rows, weight**0.5, centre, mean, variance**0.5, (loss / weight) ** 0.5))
    return errors


def _in_any_range(theta: Floats, basis: Basis | None, rows: Rows) -> list[Errors]:
    """Measure y first, so that it and the weights can be brought into range."""
    if rows.weights is not None and not rows.weights.any():
        return [Errors(rows.n_rows)] * len(theta)
    y = measure_extent(rows.only_y())
    exponent = exponent_of(np.hypot(y.mean, y.std))
    exponent *= abs(exponent) > 200
    if basis or exponent.any() or y.weight_exponent:
        basis = _with_y(basis or Basis.plain(rows.X.n_columns), exponent, y.weight_exponent)
    with np.errstate(over="ignore"):  # predictions that far from y score minus infinity
        scaled = np.empty(theta.shape)
        for targets in brief_slices(*theta.shape):
            np.ldexp(theta[targets], -exponent[targets, None], out=scaled[targets])
        loss = rows.gradient(scaled, basis, loss_only=True)[0]
        residual = np.ldexp(np.sqrt(loss / y.scaled_weight), exponent)
    figures = np.column_stack([y.shift, y.offset, y.std, residual]).tolist()
    return [Errors(rows.n_rows, y.root_weight, *target) for target in figures]


def _with_y(x: Basis, exponent: NDArray[np.intc], weight_exponent: int) -> Basis:
    shift = np.concatenate([x.shift, np.zeros(len(exponent))])
    return Basis(shift, np.concatenate([x.exponent, exponent]), weight_exponent, x.recipes)
