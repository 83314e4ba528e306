"""Check the user's X, y and weights, and open them as rows."""

import functools
import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._sources.arrays import read_array
from fastgd._sources.rows import Rows
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import FLOAT64, Array, SparseFrame, Table

_PLAIN = (FLOAT64,)


@functools.cache
def _frame_reader() -> Callable[[Any, str], Table | None]:
    from fastgd._sources.frames import read_frame  # here, since Narwhals is slow to import and arrays need none

    return read_frame


def read_table(data: Any, label: str) -> Table:
    if not isinstance(data, (np.ndarray, list, tuple)):
        if is_sparse(data):
            raise TypeError(f"Sparse data was passed for {label}, but dense data is required. Use .toarray().")
        if (table := _frame_reader()(data, label)) is not None:
            return table
    return read_array(data, label)


def read_rows(
    X: Any, y: Any = None, weights: Any = None, n_jobs: int | None = None, *, may_be_empty: bool = False
) -> Rows:
    """Check all that needs no pass over the values. The passes themselves notice NaN, infinity and negative weights."""
    if weights is None and (p := kernel.plain_columns(X, y)):  # the usual case, in a third of the time
        return Rows(Table([X], len(X), p, _PLAIN), Table([y], len(y), 1, _PLAIN, None, True), None, n_jobs)
    y = None if y is None else read_table(y, "y")
    if type(X) is not np.ndarray and is_sparse(X):
        if X.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: X is {X.dtype}. Pass real numbers.")
        if X.ndim != 2:
            raise _not_2d(X.shape[0])
        rows: Rows = SparseRows(X, y, None, n_jobs)
    elif type(table := read_table(X, "X")) is SparseFrame:
        rows = SparseRows(table.matrix(), y, None, n_jobs)
        rows.X.names = table.names
    else:
        rows = Rows(table, y, None, n_jobs)
    X, n = rows.X, rows.n_rows
    if n == 0 and not may_be_empty:
        raise ValueError(
            "X has no rows: found array with 0 sample(s) while a minimum of 1 is required. Pass some data."
        )
    if X.is_vector:
        raise _not_2d(n)
    for label, table in (("X", X), ("y", y)):
        if table is not None and table.n_columns == 0:
            raise ValueError(
                f"{label} has no columns: found array with 0 feature(s) (shape=({n}, 0)) "
                "while a minimum of 1 is required."
            )
    if y is not None and y.n_rows != n:
        raise UnequalLengthsError(
            f"Found input variables with inconsistent numbers of samples: [{n}, {y.n_rows}]. "
            f"X has {n} rows and y has {y.n_rows}; give one target for each row."
        )
    if weights is not None:
        rows.weights = _read_weights(weights, n)
    return rows


class UnequalLengthsError(ValueError):
    """X and its y or weights differ in length."""


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # no sparse matrix exists before SciPy is imported
    return sparse is not None and sparse.issparse(data)


def _not_2d(length: int) -> ValueError:
    return ValueError(
        f"Expected 2D array, got 1D array instead: X has shape ({length},). Reshape your data with X.reshape(-1, 1) "
        "if it is one feature, or X.reshape(1, -1) if it is one sample."
    )


def _read_weights(weights: Any, n_rows: int) -> Array:
    if isinstance(weights, numbers.Real):
        return np.broadcast_to(float(weights), n_rows)
    table = read_table(weights, "sample_weight")
    if not table.is_vector:
        raise ValueError(f"Sample weights must be 1D array or scalar, got 2D array. Give {n_rows}, one for each row.")
    if table.n_rows != n_rows:
        raise UnequalLengthsError(
            f"sample_weight.shape == ({table.n_rows},), expected ({n_rows},)! Give one for each row."
        )
    return table.parts[0][:]
