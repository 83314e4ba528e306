"""How long a fixed step may be, which J's curvature decides."""

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.objective import X_OVERFLOWS, Objective, allow_overflow
from fastgd._solvers.options import Options

SMALL_HESSIAN = 200  # columns; up to here, all the eigenvalues cost less than iterating for one
FEWEST_PASSES = 20  # that the iteration takes; with no more columns than that, a pass for each finds the Hessian


class DivergenceError(ValueError):
    """The step size is so large that J grows without end. The message says what `eta` must be below.

    Attributes
    ----------
    loss_history : ndarray
        J at the start and after each step, up to the first that raised it.
    eta : float
    method : str
        Those of the descent.

    Examples
    --------
    >>> import fastgd
    >>> try:
    ...     fastgd.gradient_descent([[1], [2]], [1, 2], [0], eta=1)
    ... except fastgd.DivergenceError as error:
    ...     print(error.loss_history)
    [ 2.5 40. ]
    """

    __module__ = "fastgd"

    loss_history: Floats
    eta: float | None
    method: str


def safe_rates(objective: Objective, shape: tuple[int, ...], method: str) -> Floats | float:
    """Return the step sizes of a descent that picks its own, on points of this shape."""
    if method == "coordinate":
        diagonal = _diagonal(objective)
        return 1 / np.where(diagonal > 0, diagonal, np.inf)  # each move lands on the bottom of its parabola
    return 1.5 / (_steepest_curvature(objective, shape) or np.inf)  # 2 is the limit; this halves the steepest direction


@allow_overflow
def require_stable(objective: Objective, shape: tuple[int, ...], options: Options, history: Floats) -> None:
    """Raise the reason why the last step of `history` raised J, unless that was only rounding."""
    eta, method = options.eta, options.method
    probe = np.sqrt(1.0 + np.arange(np.prod(shape))).reshape(shape)  # a direction along which no columns cancel
    if not abs(objective.curve(probe)).max() < 1e300:
        raise ValueError(X_OVERFLOWS)
    curvature = _diagonal(objective).max() if method == "coordinate" else _steepest_curvature(objective, shape)
    if eta is not None and eta * curvature <= 2:
        return
    error = DivergenceError(
        f"The descent diverged: J rose at step {len(history) - 1} with eta={eta:g}. On these columns eta "
        f"must be below {2 / curvature:.5g}. Lower it, scale the columns, or call fit_gd without eta."
    )
    error.loss_history, error.eta, error.method = history, eta, method
    raise error


def _diagonal(objective: Objective) -> Floats:
    if objective.root is not None:
        return np.einsum("jk,jk->j", objective.root, objective.root)
    assert objective.hessian is not None
    return objective.hessian.diagonal(axis1=1, axis2=2)


def _steepest_curvature(objective: Objective, shape: tuple[int, ...]) -> float:
    def curve(direction: Floats) -> Floats:
        return objective.curve(direction.reshape(shape)).ravel()

    hessian, size = objective.hessian, shape[0] * shape[1]
    if hessian is None and size <= FEWEST_PASSES:
        hessian = np.array([curve(axis) for axis in np.eye(size)])
    if hessian is not None and shape[1] <= SMALL_HESSIAN:
        return float(np.linalg.eigvalsh(hessian).max())
    from scipy.sparse.linalg import LinearOperator, eigsh

    operator, start = LinearOperator((size, size), curve, dtype=float), np.random.default_rng(0).normal(size=size)
    return float(eigsh(operator, 1, v0=start, tol=1e-7)[0][0]) if curve(start).any() else 0.0
