"""The singular values of the centred, weighted X, in the user's units."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.problem import Geometry
from fastgd._sources.moments import Moments, flattened


def _root(gram: Wide) -> Floats:
    """Return R with R.T @ R = gram. Found in 106 bits, it keeps the small singular values that gram.high has lost."""
    roots = np.zeros((len(gram), len(gram)))
    kernel.sweep(gram.copy().pairs, kernel.WIDE_NOISE * gram.high.diagonal(), roots)
    return roots


def singular_values(moments: Moments, fit_intercept: bool) -> Floats:
    if not (fit_intercept and moments.terms.is_linear):
        moments = flattened(moments)
    p, sums, basis = moments.terms.count, moments.sums, moments.basis
    gram, totals = sums[1 : 1 + p, 1 : 1 + p], sums[:1, 1 : 1 + p]
    if fit_intercept:
        gram = gram - totals.T * (totals / sums[0, 0])
    root = np.ldexp(_root(gram), basis.exponent[:p] + basis.weight_exponent)
    return np.linalg.svd(root, compute_uv=False)[: moments.n_rows]


def dual_singular_values(geometry: Geometry, fit_intercept: bool) -> Floats:
    rows, weights = _root(geometry.products).T, geometry.weights
    if fit_intercept:
        rows = rows - np.average(rows, axis=0, weights=weights)
    return np.ldexp(np.linalg.svd(rows * np.sqrt(weights)[:, None], compute_uv=False), geometry.exponent)
