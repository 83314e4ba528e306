"""Read NumPy arrays, and anything that NumPy can turn into one."""

from typing import Any

import numpy as np

from fastgd._sources.table import FLOAT64, Array, Lazy, NotNumericError, Table


def read_array(data: Any, label: str) -> Table:
    """Return a table of one or two dimensions, without a copy if `data` is an array already."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{label} is not rectangular. Give every row the same length. ({error})") from error
    if not 1 <= array.ndim <= 2:
        raise ValueError(
            f"Found array with dim {array.ndim}: {label} has shape {array.shape}. "
            "Reshape your data to have one row for each sample."
        )
    part: Array | Lazy = array
    dtype = array.dtype
    if dtype.kind == "O":
        part, dtype = Lazy(lambda rows: _objects_as_floats(array, rows, label)), FLOAT64
    elif dtype.kind not in "fiub":
        raise _wrong_kind(array, label)
    elif type(data) is not np.ndarray and np.ma.is_masked(data):
        part = Lazy(lambda rows: np.asarray(data[rows].astype(np.float64).filled(np.nan)))
    return Table([part], len(array), array.shape[1] if array.ndim == 2 else 1, [dtype], None, array.ndim == 1)


def _wrong_kind(array: Array, label: str) -> ValueError:
    if array.dtype.kind == "c":
        return ValueError(f"Complex data not supported: {label} is {array.dtype}. Pass real numbers.")
    if array.dtype.kind in "UST":
        return _first_non_number(array, range(len(array)), label) or NotNumericError(
            f"{label} holds numbers as text (strings). Convert it with {label}.astype(float)."
        )
    what = "dates or times" if array.dtype.kind in "mM" else "records"
    return NotNumericError(f"{label} holds {what} ({array.dtype}). Convert them to numbers.")


def _objects_as_floats(array: Array, rows: slice, label: str) -> Array:
    try:
        return array[rows].astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise _first_non_number(array, range(len(array))[rows], label) or error from None


def _first_non_number(array: Array, rows: range, label: str) -> ValueError | None:
    for row in rows:
        for column, value in enumerate(array[row : row + 1].ravel().tolist()):
            try:
                float(value)
            except (TypeError, ValueError, OverflowError) as error:
                what = "text" if isinstance(value, str | bytes) else "a missing or non-numeric value"
                return NotNumericError(
                    f"{label} holds {what} at row {row}, column {column}: {error}. Encode it as a number, or drop it."
                )
    return None
