"""Read NumPy arrays, and anything that NumPy can turn into one."""

from typing import Any

import numpy as np

from fastgd._sources.table import FLOAT64, Array, Lazy, NotNumericError, Table

CAST_WITH_LOSS = (np.complexfloating, np.datetime64, np.timedelta64)  # among objects, NumPy would make floats of these


def read_array(data: Any, label: str) -> Table:
    """Return a table of one or two dimensions, without a copy if `data` is an array already."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{label} is not rectangular. Give every row the same length. ({error})") from error
    if not 1 <= array.ndim <= 2:
        single = "" if array.ndim else f", since it is a single {type(data).__name__}"
        raise ValueError(
            f"Found array with dim {array.ndim}: {label} has shape {array.shape}{single}. "
            "Reshape your data to have one row for each sample."
        )
    part: Array | Lazy = array
    dtype = array.dtype
    if dtype.kind == "O":
        part, dtype = Lazy(lambda rows: _objects_as_floats(array, rows, label)), FLOAT64
    elif dtype.kind not in "fiub":
        raise _wrong_kind(array, label)
    if type(data) is not np.ndarray and isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        values, mask = part, np.asarray(data.mask)
        part = Lazy(lambda rows: np.where(mask[rows], np.nan, values[rows]))
    return Table([part], len(array), array.shape[1] if array.ndim == 2 else 1, [dtype], None, array.ndim == 1)


def not_real(label: str, dtype: np.dtype) -> ValueError:
    return ValueError(f"Complex data not supported: {label} is {dtype}. Pass real numbers.")


def _wrong_kind(array: Array, label: str) -> ValueError:
    if array.dtype.kind == "c":
        return not_real(label, array.dtype)
    if array.dtype.kind in "UST":
        return _first_non_number(array, range(len(array)), label) or NotNumericError(
            f"{label} holds numbers as text (strings). Convert it with {label}.astype(float)."
        )
    what = "dates or times" if array.dtype.kind in "mM" else "records"
    return NotNumericError(f"{label} holds {what} ({array.dtype}). Convert them to numbers.")


def _objects_as_floats(array: Array, rows: slice, label: str) -> Array:
    block, chosen = array[rows], range(len(array))[rows]
    suspect = any(issubclass(kind, CAST_WITH_LOSS) for kind in set(map(type, block.flat)))
    if suspect and (fault := _first_non_number(array, chosen, label)):
        raise fault
    try:
        return block.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise _first_non_number(array, chosen, label) or error from None


def _first_non_number(array: Array, rows: range, label: str) -> ValueError | None:
    for row in rows:
        for column, value in enumerate(array[row : row + 1].ravel().tolist()):
            try:
                if isinstance(value, CAST_WITH_LOSS):
                    raise TypeError(f"{value!r} is not a real number")
                if value is not None:  # read as NaN, which the passes report
                    float(value)
            except (TypeError, ValueError, OverflowError) as error:
                what = "text" if isinstance(value, str | bytes) else "a missing or non-numeric value"
                return NotNumericError(
                    f"{label} holds {what} at row {row}, column {column}: {error}. Encode it as a number, or drop it."
                )
    return None
