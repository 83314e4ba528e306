"""Where each column lies, and how far it spreads."""

from typing import NamedTuple

import numpy as np

from fastgd._native.wide import Floats
from fastgd._sources.faults import no_weight
from fastgd._sources.rows import Rows


class Extent(NamedTuple):
    """For each column of [terms, y], in the user's units. Rows of weight 0 do not count."""

    weight: float
    shift: Floats
    offset: Floats  # of the mean from the shift: one float64 cannot hold the mean of timestamps
    std: Floats
    range: Floats

    @property
    def mean(self) -> Floats:
        return self.shift + self.offset


def measure_extent(rows: Rows) -> Extent:
    for find_basis in (rows.guess_basis, rows.safe_basis):
        basis = find_basis()
        sums = rows.column_sums(basis)
        weight, (total, squares, least, most) = sums[0, 0], sums[:, 1:]
        with np.errstate(all="ignore"):
            mean, squares = total / weight, squares / weight
            variance = squares - mean**2
            if ((squares < 1e100) & ((variance > 1e-3 * squares + 1e-100) | (least == most))).all():
                break  # nothing overflowed, vanished or cancelled
    if weight == 0:
        raise no_weight()
    std = np.sqrt(np.maximum(variance, 0)) * (most > least)
    offset, std, span = np.ldexp([mean, std, most - least], basis.exponent)
    return Extent(np.ldexp(weight, 2 * basis.weight_exponent), basis.shift, offset, std, span)
