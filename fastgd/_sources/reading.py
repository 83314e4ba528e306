"""Check the user's X, y and weights, and open them as rows."""

import numbers
import sys
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._sources.arrays import not_real, read_array
from fastgd._sources.rows import Rows
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import Array, Reader, SparseFrame, Table

_READERS: dict[type, Reader] = {}  # for each class seen so far, since choosing takes longer than a small fit


class UnequalLengthsError(ValueError):
    """X and its y or weights differ in length."""


def read_table(data: Any, label: str) -> Table:
    return _reader_of(data)(data, label)


def _reader_of(data: Any) -> Reader:
    if (kind := data.__class__) not in _READERS:
        sparse = sys.modules.get("scipy.sparse")  # no sparse matrix exists before SciPy is imported
        if sparse and sparse.issparse(data):
            _READERS[kind] = _refuse_sparse
        elif isinstance(data, np.ndarray | list | tuple):
            _READERS[kind] = read_array
        else:
            from fastgd._sources.frames import choose_reader  # here, since Narwhals is slow to import

            _READERS[kind] = choose_reader(data)
    return _READERS[kind]


def _refuse_sparse(data: Any, label: str) -> Table:
    raise TypeError(f"Sparse data was passed for {label}, but dense data is required. Use .toarray().")


def read_rows(
    X: Any, y: Any = None, weights: Any = None, n_jobs: int | None = None, *, may_be_empty: bool = False
) -> Rows:
    """Check all that needs no pass over the values. The passes themselves notice NaN, infinity and negative weights."""
    if weights is None and (p := kernel.plain_columns(X, y, True)):  # the usual case, in a third of the time
        return Rows(Table([X], len(X), p, (X.dtype,)), Table([y], len(y), 1, (y.dtype,), None, True), None, n_jobs)
    y = None if y is None else read_table(y, "y")
    if (read := _reader_of(X)) is _refuse_sparse:
        rows: Rows = SparseRows(_checked_sparse(X), y, None, n_jobs)
    elif type(table := read(X, "X")) is SparseFrame:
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
    if not X.n_columns or (y is not None and not y.n_columns):
        raise ValueError(
            f"{'y' if X.n_columns else 'X'} has no columns: found array with 0 feature(s) (shape=({n}, 0)) "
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


def _checked_sparse(X: Any) -> Any:
    if X.dtype.kind == "c":
        raise not_real("X", X.dtype)
    if X.ndim != 2:
        raise _not_2d(X.shape[0])
    return X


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
