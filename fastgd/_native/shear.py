"""Changes of basis that add multiples of columns to other columns: shifts, for the most part."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgd._native import kernel
from fastgd._native.wide import Wide


class Shear(NamedTuple):
    """The matrix T that makes, in order, the moves row[to] += factors[which] * row[source]. It is never formed."""

    moves: NDArray[np.intp]  # each (to, source, which)
    factors: Wide

    def _apply(self, matrix: Wide, transposed: bool) -> Wide:
        result = matrix.copy()
        kernel.add_rows(result.pairs, self.moves, np.ascontiguousarray(self.factors.pairs), transposed)
        return result

    def of_values(self, values: Wide) -> Wide:
        """Return T @ values: the new columns' values, from the old."""
        return self._apply(values, False)

    def of_gram(self, gram: Wide) -> Wide:
        """Return T @ gram @ T.T."""
        result = gram.copy()
        kernel.shear_gram(result.pairs, self.moves, np.ascontiguousarray(self.factors.pairs))
        return result

    def of_coefficients(self, coefficients: Wide) -> Wide:
        """Return coefficients @ T: those on the old columns that do what these do on the new."""
        return self._apply(coefficients.T, True).T

    def magnitudes(self) -> Shear:
        """Return the shear that adds up the sizes of this one's terms, and so bounds what it does to errors."""
        return Shear(self.moves, Wide(abs(self.factors.high)))
