"""How columns are shifted and scaled before they are multiplied."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgd._native import kernel
from fastgd._native.wide import Floats


class Basis(NamedTuple):
    """Column j of [X, y] is read as (x - shift[j]) / 2 ** exponent[j], and a weight as w / 4 ** weight_exponent.

    The shift keeps offsets from swamping the sums. Powers of two keep squares in range, and round nothing.
    """

    shift: Floats
    exponent: NDArray[np.intc]
    weight_exponent: int = 0
    recipes: NDArray[np.intp] | None = None  # of the polynomial terms, which are formed after the shift
    origin: int = 0  # a column, counted from 1, to subtract from all the others
    is_rough: bool = False  # whether products are taken in float32, for a caller that corrects its answer

    @classmethod
    def plain(cls, columns: int, recipes: NDArray[np.intp] | None = None) -> Basis:
        return cls(np.zeros(columns), np.zeros(columns, np.intc), 0, recipes)

    def select(self, columns: slice | NDArray[np.bool_]) -> Basis:
        return self._replace(shift=self.shift[columns], exponent=self.exponent[columns])


def exponent_of(size: Floats | float) -> NDArray[np.intc]:
    """Return the power of two that brings each size to about 1."""
    return kernel.exponents_of(size)
