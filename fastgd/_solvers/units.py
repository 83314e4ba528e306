"""Between coefficients on the moments' shifted and scaled terms ("centred"), and theta in the user's units."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._sources.moments import Moments


class Units:
    """In between lie "raw" coefficients: on unshifted terms that are still scaled by their powers of two."""

    def __init__(self, moments: Moments) -> None:
        terms, basis = moments.terms, moments.basis
        shift, exponents = np.ldexp(basis.shift, -basis.exponent), terms.exponents(basis.exponent)
        self.x_shift, self.y_shift = shift[: terms.variables], shift[terms.variables :]
        self.term_exponents, self.y_exponents = exponents[: 1 + terms.count], exponents[1 + terms.count :]
        self.centring = terms.shift(Wide(-self.x_shift))  # from the raw terms to the centred
        self.uncentring = terms.shift(Wide(self.x_shift))

    def raw(self, centred: Wide) -> Wide:
        raw = self.centring.of_coefficients(centred)
        raw[:, 0] = raw[:, 0] + self.y_shift
        return raw

    @np.errstate(over="ignore")  # `stored_theta` explains it
    def theta(self, raw: Wide) -> Floats:
        return np.ldexp(raw.high, self.y_exponents[:, None] - self.term_exponents, order="C")

    def centre_raw(self, raw: Wide) -> Wide:
        centred = self.uncentring.of_coefficients(raw)
        centred[:, 0] = centred[:, 0] - self.y_shift
        return centred

    def centre(self, theta: Floats) -> Wide:
        return self.centre_raw(Wide(np.ldexp(theta, self.term_exponents - self.y_exponents[:, None])))

    def centred_terms(self) -> Wide:
        """Return each centred term as a row of raw coefficients."""
        return self.centring.of_values(Wide.identity(len(self.term_exponents)))


def theta_of(centred: Wide, moments: Moments) -> Floats:
    return kernel.unshift(centred.pairs, moments.basis, moments.terms.moves)


def residual_squares(centred: Wide, moments: Moments) -> Wide:
    """Return each target's weighted sum of squared residuals, in the moments' own scale."""
    mixture = Wide.beside(centred, -Wide.identity(len(centred)))
    squares = ((mixture @ moments.sums) @ mixture.T).diagonal().copy()
    squares[squares.high < 0] = 0
    return squares
