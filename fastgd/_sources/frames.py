"""Read data frames column by column, without a copy of the whole."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastgd._sources.table import FLOAT32, FLOAT64, Array, Lazy, NotNumericError, Table, name_column

SMALL_FRAME = 2**16  # values; copying this many is quicker than visiting the columns one by one
NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}

Column = tuple[Array | Lazy, np.dtype]


def read_frame(data: Any, label: str) -> Table | None:
    """Return a table for a frame or a series, and None for anything else."""
    is_vector = nw.dependencies.is_into_series(data)
    if nw.dependencies.is_pandas_dataframe(data):
        names = data.columns.tolist()
        if (whole := _as_one_array(data)) is not None:
            return Table([whole], len(whole), len(names), [whole.dtype], names)
        series, read = [column for _, column in data.items()], _pandas_column
    elif nw.dependencies.is_pandas_series(data):
        names, series, read = [data.name], [data], _pandas_column
    elif is_vector:
        series = [nw.from_native(data, series_only=True)]
        names, read = [series[0].name], _narwhals_column
    elif nw.dependencies.is_into_dataframe(data):
        frame = nw.from_native(data, eager_only=True)
        names, series, read = frame.columns, list(frame.iter_columns()), _narwhals_column
    elif nw.dependencies.is_polars_lazyframe(data):
        raise ValueError(f"{label} is a LazyFrame. Call .collect() on it, or pass its batches to partial_fit.")
    else:
        return None

    parts, dtypes = [], []
    for j, column in enumerate(series):
        if (found := read(column)) is None:
            raise NotNumericError(
                f"{label} {name_column(names, j)} holds text, dates or other non-numeric values ({column.dtype}). "
                "Encode it as numbers, or drop it."
            )
        parts.append(found[0])
        dtypes.append(found[1])
    return Table(parts, len(data), len(parts), dtypes, names, is_vector)


def _as_one_array(frame: Any) -> Array | None:
    """Return a pandas frame of one plain dtype as an array, if that takes no large copy."""
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) != 1 or not isinstance(dtype := dtypes.pop(), np.dtype) or dtype.kind not in "fiub":
        return None
    if frame.size > SMALL_FRAME:
        top = frame.iloc[:1]
        if not np.may_share_memory(top.to_numpy(), top.to_numpy()):
            return None
    return frame.to_numpy()


def _pandas_column(series: Any) -> Column | None:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return series.to_numpy(), dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    if dtype.kind not in "fiub" and pd.api.types.infer_dtype(series) not in NUMERIC_OBJECTS:
        return None
    values = series.array
    plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", FLOAT64))
    lazy = Lazy(lambda rows: values[rows].to_numpy(np.float64, na_value=np.nan))
    return lazy, plain if plain.kind in "fiub" else FLOAT64


def _narwhals_column(series: Any) -> Column | None:
    if not (series.dtype.is_numeric() or series.dtype == nw.Boolean):
        return None
    native = series.to_native()
    plain = series.dtype not in (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128) and not series.null_count()
    if plain and (native.n_chunks() if nw.dependencies.is_polars_series(native) else native.num_chunks) == 1:
        array = series.to_numpy()
        return array, array.dtype
    dtype = FLOAT32 if series.dtype == nw.Float32 else np.dtype(bool) if series.dtype == nw.Boolean else FLOAT64
    return Lazy(lambda rows: series[rows].cast(nw.Float64).to_numpy()), dtype
