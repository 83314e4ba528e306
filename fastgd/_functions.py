"""The five functions of `fastgd.reference` on the kernel, and feature scaling."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.options import Options, read_theta
from fastgd._solvers.routes import follow_textbook, optimum_as_given
from fastgd._solvers.storage import stored_theta
from fastgd._sources.extent import measure_extent
from fastgd._sources.reading import read_rows, read_table
from fastgd._sources.rows import Rows
from fastgd._sources.table import FLOAT64, Table
from fastgd._sources.threads import share

SCALED_AT_ONCE = 2**21  # values, in one call to the kernel; more are worth threads, and would keep Ctrl-C waiting


def residual(theta: ArrayLike, X_b: ArrayLike, y: ArrayLike) -> Floats:
    """Return X_b @ theta - y, of shape (n,).

    `X_b` is (n, p), with its column of ones if the model has an intercept; `theta` is (p,); `y` is (n,) or (n, 1).

    >>> residual([1, 2], [[1, 0], [1, 1]], [1, 2])
    array([0., 1.])
    """
    if (short := kernel.short_pass(theta, X_b, y, 0.0, kernel.RESIDUALS)) is not None:
        return short
    rows = _read(X_b, y)
    return rows.residuals(_theta(theta, "theta", rows))[:, 0]


def loss(theta: ArrayLike, X_b: ArrayLike, y: ArrayLike) -> float:
    """Return J = mean((X_b @ theta - y) ** 2), for `theta` (p,), `X_b` (n, p) and `y` (n,) or (n, 1).

    >>> loss([1, 2], [[1, 0], [1, 1]], [1, 2])
    0.5
    """
    if (short := kernel.short_pass(theta, X_b, y, 0.0, kernel.LOSS)) is not None:
        return short
    rows = _read(X_b, y)
    return float(rows.gradient(_theta(theta, "theta", rows), loss_only=True)[0][0]) / rows.n_rows


def gradient(theta: ArrayLike, X_b: ArrayLike, y: ArrayLike) -> Floats:
    """Return J's gradient, 2 / n * X_b.T @ (X_b @ theta - y), for `theta` (p,), `X_b` (n, p) and `y` (n,) or (n, 1).

    >>> gradient([1, 2], [[1, 0], [1, 1]], [1, 2])
    array([1., 1.])
    """
    if (short := kernel.short_pass(theta, X_b, y, 0.0, kernel.GRADIENT)) is not None:
        return short
    rows = _read(X_b, y)
    return rows.gradient(_theta(theta, "theta", rows))[1][0] * (2 / rows.n_rows)


def normal_equation(X_b: ArrayLike, y: ArrayLike) -> Floats:
    """Return the theta (p,) that minimises J, for `X_b` (n, p) and `y` (n,) or (n, 1).

    Where columns are collinear, it is the shortest such theta.

    >>> normal_equation([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    array([1., 2.])
    """
    theta, general = optimum_as_given(_read(X_b, y))
    return theta if general is None else _answer(stored_theta(general, FLOAT64)[0][0, 1:], general.shortfall)


def gradient_descent(
    X_b: ArrayLike,
    y: ArrayLike,
    initial_theta: ArrayLike,
    eta: float,
    n_iters: float = 1e4,
    epsilon: float = 1e-8,
    *,
    method: str = "batch",
    callback: Callable[[Floats, float], object] | None = None,
) -> Floats:
    """Repeat theta -= eta * gradient(theta, X_b, y) from `initial_theta` (p,), and return the last theta.

    It stops after the first step that changes J by less than `epsilon`, or after `n_iters` steps. `method="coordinate"`
    moves one entry of theta at a time, and counts a sweep as one step. `callback(theta, loss)` is called for each step.

    Raises `DivergenceError` if `eta` is too large, and warns if J ends well above its minimum, unless `epsilon` is 0.

    >>> gradient_descent([[1, 0], [1, 1], [1, 2]], [1, 3, 5], [0, 0], eta=0.1).round(2)
    array([1., 2.])
    """
    if eta is None:
        raise ValueError(
            "eta must be a positive number, not None. LinearRegression().fit_gd(X, y) picks its own steps."
        )
    if method not in ("batch", "coordinate"):
        raise ValueError(f"method must be 'batch' or 'coordinate', not {method!r}.")
    rows = _read(X_b, y)
    start = _theta(initial_theta, "initial_theta", rows)
    options = Options(eta, n_iters, epsilon, method, None, start, callback=callback)
    return _answer(*follow_textbook(rows, options))


def scale(a: ArrayLike, by: str) -> Floats:
    """Return each column of `a`, (n,) or (n, p), as (x - mean) / std for `by="std"`, or / (max - min) for "range".

    The standard deviation has ddof 0. A constant column becomes 0.

    >>> scale([1, 2, 3], "range")
    array([-0.5,  0. ,  0.5])
    """
    if by not in ("std", "range"):
        raise ValueError(f"by must be 'std' or 'range', not {by!r}.")
    table = read_table(a, "a")
    if not table.n_rows or not table.n_columns:
        raise ValueError("a has no rows or no columns. Pass some data.")
    is_short = table.n_rows * table.n_columns <= SCALED_AT_ONCE
    out = kernel.short_scale(table.dense(slice(None)), by == "range") if is_short else None
    if out is None:
        out = _scale_in_blocks(table, by)
    return out[:, 0] if table.is_vector else out


def _scale_in_blocks(table: Table, by: str) -> Floats:
    rows = Rows(table, None, None, None)
    extent = measure_extent(rows)
    spread = extent.std if by == "std" else extent.range
    spread = np.where(spread > 0, spread, np.inf)
    out = np.empty((table.n_rows, table.n_columns), order="F" if table.by_columns else "C")

    def write(step: slice) -> None:
        np.subtract(table.dense(step), extent.shift, out=out[step])
        out[step] -= extent.offset
        out[step] /= spread

    share(write, list(rows.steps(slice(0, rows.n_rows))), None)
    return out


def _read(X_b: Any, y: Any) -> Rows:
    rows = read_rows(X_b, y)
    if rows.n_targets != 1:
        raise ValueError(
            f"y must be one column, of shape (n,) or (n, 1), but it has {rows.n_targets}. Pass one target."
        )
    return rows


def _theta(theta: Any, label: str, rows: Rows) -> Floats:
    return read_theta(theta, label, rows.X.n_columns, "one entry for each column of X_b")


def _answer(theta: Floats, shortfall: str | None) -> Floats:
    if shortfall:
        warnings.warn(shortfall, stacklevel=3)
    return theta
