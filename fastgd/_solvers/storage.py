"""Coefficients that the result's dtype cannot hold."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.problem import Solution
from fastgd._sources.moments import Moments, unshifted_exponents
from fastgd._sources.table import FLOAT32, FLOAT64, Array

RANGES = {dtype: (float(np.finfo(dtype).tiny), float(np.finfo(dtype).max)) for dtype in (FLOAT32, FLOAT64)}


def stored_theta(solution: Solution, dtype: np.dtype) -> tuple[Array, tuple[str, ...]]:
    """Return theta in `dtype`, or in float64 if only that holds it, and the solution's notices.

    Past float64 only a polynomial is of any use, since it predicts from other coefficients. It gets one more notice.
    """
    theta = solution.theta
    if kernel.is_in_range(theta, *RANGES[dtype]) or not _excess(solution, dtype):
        return theta if dtype is FLOAT64 else theta.astype(dtype), solution.notices
    if not (excess := _excess(solution, FLOAT64)):
        return theta, solution.notices
    cause = f"Some coefficients are too {excess} for float64, in these units of X and y"
    if solution.moments is None or solution.moments.terms.is_linear:
        raise ValueError(f"{cause}. Rescale X or y.")
    return theta, (*solution.notices, f"{cause}, so coef_ is wrong. predict does not use it. Rescale X or y.")


def _excess(solution: Solution, dtype: np.dtype) -> str | None:
    (least, most), sizes = RANGES[dtype], abs(solution.theta)
    if not sizes.max() <= most:
        return "large"
    slopes = sizes[:, 1:]
    if solution.moments is None:  # the columns' sizes are unknown, but the largest slope surely matters
        return "small" if any(0 < largest < least for largest in slopes.max(axis=1)) else None
    return "small" if ((slopes < least) & (_telling_slopes(solution.moments) < least)).any() else None


def _telling_slopes(moments: Moments) -> Floats:
    """Return the size of slope at which each term would match each target's spread. Constants have none."""
    basis, size, variables = moments.basis, 1 + moments.terms.count, moments.n_features
    exponents = basis.exponent[variables:, None] - moments.terms.exponents(unshifted_exponents(basis))[1:size]
    varies = moments.sums.high.diagonal() > 0
    return np.where(varies[size:, None] & varies[1:size], np.ldexp(1.0, np.minimum(exponents, 0)), np.inf)
