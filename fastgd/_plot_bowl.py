"""J as a function of one or two entries of theta, with the others held at the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastgd import reference
from fastgd._native.wide import Floats
from fastgd._solvers.direct import solve
from fastgd._solvers.objective import extent_of
from fastgd._solvers.problem import Problem
from fastgd._solvers.units import residual_squares
from fastgd._sources.moments import Moments, flattened, moved

LARGEST = 1e140  # squares and ratios of such sizes still fit in float64
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@dataclass
class Bowl:
    """J = minimum + |root @ (theta - optimum)|². In this form nothing cancels, however narrow the valley is."""

    optimum: Floats
    minimum: float
    root: Floats  # upper triangular
    labels: list[str]
    y_variance: float

    @staticmethod
    def of(moments: Moments, problem: Problem, chosen: Sequence[int]) -> Bowl:
        raw = flattened(moments)
        extent = extent_of(raw, None)
        names, sizes = [*parameter_names(moments), "y"], np.append(1, np.hypot(extent.mean, extent.std))
        for j in *chosen, -1:
            if sizes[j] and not 1 / LARGEST < sizes[j] < LARGEST:
                raise ValueError(f"{names[j]} is about {sizes[j]:.1g}, too extreme to draw J for. Rescale it.")
        theta, minimum = lowest_point(moments, problem)
        penalty = np.diag(np.sqrt(problem.alpha) / extent.root_weight * np.not_equal(chosen, 0))
        root = np.linalg.qr(np.vstack([_gram_root(raw, chosen), penalty]))[1]
        labels = [f"θ{str(j).translate(SUBSCRIPTS)} ({names[j]})" for j in chosen]
        return Bowl(theta[0, list(chosen)], minimum, root, labels, extent.std[-1] ** 2)

    def standardised(self, moments: Moments, chosen: Sequence[int]) -> Bowl:
        """Return this bowl of plain least squares, for the columns (x - mean) / std."""
        extent = extent_of(moments, None)
        std = np.append(1, np.where(extent.std > 0, extent.std, 1))[list(chosen)]
        root = _gram_root(moved(moments, moments.basis._replace(shift=extent.mean)), chosen) / std
        optimum = np.where(np.equal(chosen, 0), extent.mean[-1], self.optimum * std)
        labels = [f"{label}, scaled" if j else label for j, label in zip(chosen, self.labels, strict=True)]
        return Bowl(optimum, self.minimum, root, labels, self.y_variance)

    @property
    def steepness(self) -> Floats:
        """For each parameter, the root of what J gains when it alone moves from the optimum by 1."""
        return np.asarray(np.hypot.reduce(abs(self.root), axis=0))

    def rise(self, offsets: Floats) -> Floats:
        """Return J - minimum at optimum + offsets, whose last axis runs over the parameters."""
        return ((offsets @ self.root.T) ** 2).sum(axis=-1)

    def descend(self, share: float, steps: int) -> tuple[float, Floats]:
        """Return the eta that is this share of the largest stable one, and the path of its batch descent from zero."""
        steepest = np.linalg.norm(self.root, 2)
        X_b = np.sqrt(len(self.root)) * self.root / steepest  # rows whose J is this bowl, with a largest eta of 1
        path = [np.zeros(len(self.root))]
        reference.gradient_descent(
            X_b, X_b @ self.optimum, path[0], share, steps, 0, callback=lambda theta, _: path.append(theta)
        )
        return float(share / steepest / steepest), np.array(path)


def lowest_point(moments: Moments, problem: Problem) -> tuple[Floats, float]:
    """Return the optimum, with a row for each target, and its J."""
    solution = solve(moments, problem)
    assert solution.centred is not None and solution.moments is not None
    sums, basis = solution.moments.sums, solution.moments.basis
    squares = residual_squares(solution.centred, solution.moments).high / sums.high[0, 0]
    share = np.reshape(problem.alpha, (-1, 1)) / np.ldexp(sums.high[0, 0], 2 * basis.weight_exponent)
    penalty = np.sum((np.sqrt(share) * solution.theta[:, 1:]) ** 2)
    return solution.theta, float(np.ldexp(squares, 2 * basis.exponent[moments.n_features :]).sum() + penalty)


def parameter_names(moments: Moments) -> list[str]:
    return ["intercept", *moments.terms.names(column_names(moments.feature_names, moments.n_features, "x"))]


def column_names(names: Sequence[object] | None, count: int, letter: str) -> list[str]:
    """Return the names as text. Columns without one count from 1, as their entries of theta do."""
    return [
        name if isinstance(name, str) and name else letter if count == 1 else f"{letter}{j}"
        for j, name in enumerate([None] * count if names is None else names, 1)
    ]


def _gram_root(moments: Moments, chosen: Sequence[int]) -> Floats:
    """Return the Cholesky factor of the mean products of some of [1, X], about the moments' shift."""
    gram = moments.sums[np.ix_(chosen, chosen)] / moments.sums[0, 0]
    root = np.zeros((len(chosen), len(chosen)))
    for k in range(len(chosen)):
        if (pivot := gram.high[k, k]) > 0:
            root[k, k:] = gram.high[k, k:] / np.sqrt(pivot)
            gram = gram - gram[:, k, None] * (gram[k] / gram[k, k])
    return np.ldexp(root, np.insert(moments.basis.exponent, 0, 0)[list(chosen)])
