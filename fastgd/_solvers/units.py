"""Between coefficients on the moments' shifted and scaled terms ("centred"), and theta in the user's units."""

import functools

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._sources.moments import Moments


class Units:
    """In between lie "raw" coefficients: on unshifted terms that are still scaled by their powers of two."""

    def __init__(self, moments: Moments) -> None:
        self._terms, basis = moments.terms, moments.basis
        variables, size = self._terms.variables, 1 + self._terms.count
        shift = np.ldexp(basis.shift, -basis.exponent)
        self._x_shift, self.y_shift = Wide(shift[:variables]), shift[variables:]
        exponents = self._terms.exponents(basis.exponent)
        self.term_exponents, self.y_exponents = exponents[:size], exponents[size:]

    @functools.cached_property
    def to_raw(self) -> Wide:
        """centred @ to_raw is raw, but for the shift of y."""
        return self._terms.substitution(-self._x_shift)

    @functools.cached_property
    def to_centred(self) -> Wide:
        return self._terms.substitution(self._x_shift)

    def at_origin(self) -> Wide:
        """Return what [1, terms, y] read where the user's X and y are all zero."""
        terms = Wide(np.append(1, -self._x_shift.high)) if self._terms.is_linear else self.to_raw[:, 0]
        return Wide.beside(terms, Wide(-self.y_shift))

    def theta(self, centred: Wide) -> Floats:
        raw = (self.to_raw.T @ centred.T).T
        raw[:, 0] = raw[:, 0] + self.y_shift
        return np.ascontiguousarray(np.ldexp(raw.high, self.y_exponents[:, None] - self.term_exponents))

    def centre_raw(self, raw: Wide) -> Wide:
        centred = (self.to_centred.T @ raw.T).T
        centred[:, 0] = centred[:, 0] - self.y_shift
        return centred

    def centre(self, theta: Floats) -> Wide:
        return self.centre_raw(Wide(np.ldexp(theta, self.term_exponents - self.y_exponents[:, None])))


def theta_of(centred: Wide, moments: Moments) -> Floats:
    if moments.terms.is_linear:
        return kernel.unshift(np.ascontiguousarray(centred.pairs), moments.basis)
    return Units(moments).theta(centred)


def residual_squares(centred: Wide, moments: Moments) -> Wide:
    """Return each target's weighted sum of squared residuals, in the moments' own scale."""
    mixture = Wide.beside(centred, -Wide.identity(len(centred)))
    squares = ((mixture @ moments.sums) @ mixture.T).diagonal().copy()
    squares[squares.high < 0] = 0
    return squares
