"""Linear regression as a textbook writes it, in plain NumPy.

`X_b` is the design matrix, with its column of ones if the model has an intercept. `fastgd` has the same five
functions on the Cython kernel, and adds the input checks.

>>> X_b, y = np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([1.0, 3, 5])
>>> normal_equation(X_b, y).round(6)
array([1., 2.])
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def residual(theta: Floats, X_b: Floats, y: Floats) -> Floats:
    """Return how far each prediction lies above its target: (n,), for theta (p,), X_b (n, p), y (n,) or (n, 1)."""
    return X_b @ theta - np.ravel(y)


def loss(theta: Floats, X_b: Floats, y: Floats) -> float:
    """Return J, the mean squared residual, for theta (p,), X_b (n, p) and y (n,) or (n, 1)."""
    return float(np.mean(residual(theta, X_b, y) ** 2))


def gradient(theta: Floats, X_b: Floats, y: Floats) -> Floats:
    """Return the derivative of J by each entry of theta: (p,), for theta (p,), X_b (n, p), y (n,) or (n, 1)."""
    return 2 / len(X_b) * (X_b.T @ residual(theta, X_b, y))


def normal_equation(X_b: Floats, y: Floats) -> Floats:
    """Return the theta (p,) at which the gradient is zero, for X_b (n, p) and y (n,) or (n, 1)."""
    return np.linalg.solve(X_b.T @ X_b, X_b.T @ np.ravel(y)).astype(np.float64)


def gradient_descent(
    X_b: Floats,
    y: Floats,
    initial_theta: ArrayLike,
    eta: float,
    n_iters: float = 1e4,
    epsilon: float = 1e-8,
    *,
    method: str = "batch",
    callback: Callable[[Floats, float], object] | None = None,
) -> Floats:
    """Step against the gradient until J changes by less than `epsilon`, at most `n_iters` times.

    Returns the last theta (p,), for X_b (n, p), y (n,) or (n, 1) and initial_theta (p,).
    "batch" moves all of theta at once; "coordinate" moves one entry at a time, and a sweep counts as one step.
    `callback(theta, J)` is called after each step.
    """
    theta = np.array(initial_theta, dtype=np.float64)
    J = loss(theta, X_b, y)
    for _ in range(int(n_iters)):
        if method == "coordinate":
            for j in range(len(theta)):
                theta[j] -= eta * 2 / len(X_b) * (X_b[:, j] @ residual(theta, X_b, y))
        else:
            theta -= eta * gradient(theta, X_b, y)
        previous, J = J, loss(theta, X_b, y)
        if callback is not None:
            callback(theta.copy(), J)
        if abs(J - previous) < epsilon:
            break
    return theta
