"""Errors for values that no fit can use. The passes only notice such values; these functions say where they are."""

import numpy as np

from fastgd._sources.table import Array, Table, name_column


def require_finite(label: str, table: Table, rows: slice) -> None:
    if not np.isfinite(values := table.dense(rows)).all():
        row, column = np.argwhere(~np.isfinite(values))[0].tolist()
        raise not_finite(label, table, values[row, column], rows.start + row, column)


def not_finite(label: str, table: Table, value: float, row: int, column: int) -> ValueError:
    what = "NaN (a missing value)" if np.isnan(value) else "infinity"
    named = table.names is not None and table.names[column] not in (None, "")
    where = f"row {row}" if table.is_vector and not named else f"row {row}, {name_column(table.names, column)}"
    return ValueError(f"Input {label} contains {what} at {where}. Drop that row, or fill the value in.")


def require_weights(weights: Array, rows: slice) -> None:
    if not (valid := (weights[rows] >= 0) & (weights[rows] < np.inf)).all():
        row = rows.start + int(np.argmin(valid))
        if weights[row] < 0:
            fault = f"Negative values in data passed to `sample_weight`: {weights[row]}"
        else:
            fault = f"Input sample_weight contains {'NaN' if np.isnan(weights[row]) else 'infinity'}"
        raise ValueError(f"{fault} at row {row}. Weights must be finite, and zero or more.")


def no_weight() -> ValueError:
    return ValueError("Sample weights must contain at least one non-zero number: every row has weight zero.")
