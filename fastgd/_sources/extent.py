"""Where each column lies, and how far it spreads."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources.faults import no_weight
from fastgd._sources.rows import Rows


class Extent(NamedTuple):
    """For each column of [terms, y], in the user's units. Rows of weight 0 do not count."""

    scaled_weight: float  # the sum of the weights, over 4 ** weight_exponent
    shift: Floats
    offset: Floats  # of the mean from the shift: one float64 cannot hold the mean of timestamps
    std: Floats
    range: Floats
    weight_exponent: int = 0

    @property
    def root_weight(self) -> float:
        """The root of the sum of the weights, which is in range even where that sum is not."""
        return math.ldexp(math.sqrt(self.scaled_weight), self.weight_exponent)

    @property
    def mean(self) -> Floats:
        return self.shift + self.offset


def is_sound(weight: Any, mean_square: Any, variance: Any) -> Any:
    """Tell whether nothing overflowed, vanished or cancelled on the way to a variance, or to each of several."""
    return (1e-100 < weight < 1e100) & (mean_square < 1e100) & (variance > 1e-3 * mean_square + 1e-100)


def measure_extent(rows: Rows) -> Extent:
    for find_basis in (rows.guess_basis, rows.safe_basis):
        basis = find_basis()
        sums = rows.column_sums(basis)
        weight, (total, squares, least, most) = sums[0, 0], sums[:, 1:]
        with np.errstate(all="ignore"):
            mean, squares = total / weight, squares / weight
            variance = squares - mean**2
            if (is_sound(weight, squares, variance) | ((least == most) & (weight + squares < 1e100))).all():
                break
    if weight == 0:
        raise no_weight()
    std = np.sqrt(np.maximum(variance, 0)) * (most > least)
    offset, std, span = kernel.times_two_to([mean, std, most - least], basis.exponent)
    return Extent(weight, basis.shift, offset, std, span, basis.weight_exponent)
