"""Read data frames column by column, without a copy of the whole."""

import decimal
import numbers
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastgd._sources.arrays import CAST_WITH_LOSS
from fastgd._sources.table import (
    FLOAT32,
    FLOAT64,
    SMALL_WIDE,
    Array,
    Lazy,
    NotNumericError,
    SparseFrame,
    Table,
    name_column,
)

SMALL_FRAME = 2**16  # values; copying this many is quicker than visiting the columns one by one
BEYOND_NUMPY = (nw.Decimal, nw.Int128, nw.UInt128)

Column = tuple[Array | Lazy, np.dtype]  # the values, and the dtype that says how they were rounded


def read_frame(data: Any, label: str) -> Table | None:
    """Return a table for a frame or a series, and None for anything else."""
    kinds = nw.dependencies
    read: Callable[[Any], Column | None]
    if kinds.is_narwhals_dataframe(data) or kinds.is_narwhals_series(data):
        data = data.to_native()
    if kinds.is_pandas_dataframe(data):
        names = data.columns.tolist()
        if (whole := _as_one_array(data)) is not None:
            return Table([whole], len(whole), len(names), [whole.dtype], names)
        series, read = [column for _, column in data.items()], _pandas_column
    elif kinds.is_pandas_series(data):
        names, series, read = [data.name], [data], _pandas_column
    elif (pa := kinds.get_pyarrow()) and isinstance(data, pa.Table | pa.RecordBatch):
        names, series, read = data.column_names, data.columns, _arrow_column
    elif pa and isinstance(data, pa.ChunkedArray | pa.Array):
        names, series, read = [None], [data], _arrow_column
    elif kinds.is_polars_dataframe(data) and _is_small_and_plain(data):
        return Table([data.to_numpy()], data.height, data.width, [FLOAT64], data.columns)
    elif kinds.is_polars_dataframe(data):
        names, series, read = data.columns, data.get_columns(), _polars_column
    elif kinds.is_polars_series(data):
        names, series, read = [data.name], [data], _polars_column
    elif kinds.is_into_series(data):
        series = [nw.from_native(data, series_only=True)]
        names, read = [series[0].name], _narwhals_column
    elif kinds.is_into_dataframe(data):
        frame = nw.from_native(data, eager_only=True)
        names, series, read = frame.columns, list(frame.iter_columns()), _narwhals_column
    elif kinds.is_polars_lazyframe(data):
        raise ValueError(f"{label} is a LazyFrame. Call .collect() on it, or pass its batches to partial_fit.")
    else:
        return None

    parts, dtypes, is_vector = [], [], not hasattr(type(data), "columns")
    for j, column in enumerate(series):
        if (found := read(column)) is None:
            where = label if is_vector and names[0] in (None, "") else f"{label} {name_column(names, j)}"
            kind = column.type if read is _arrow_column else column.dtype
            raise NotNumericError(
                f"{where} holds text, dates or other values that are not real numbers ({kind}). "
                "Encode it as numbers, or drop it."
            )
        parts.append(found[0])
        dtypes.append(found[1])
    if read is _pandas_column and not is_vector and _omits_zeros(series):
        return SparseFrame(parts, len(data), len(parts), dtypes, names, frame=data)
    return Table(parts, len(data), len(parts), dtypes, names, is_vector)


def _omits_zeros(series: list[Any]) -> bool:
    """Tell whether all the columns are sparse about zero, and round alike, as a matrix's must."""
    fills = (getattr(column.dtype, "fill_value", None) for column in series)
    if not series or not all(_is_number(type(fill)) and fill == 0 for fill in fills):
        return False
    kinds = {column.dtype.subtype for column in series}
    return kinds == {FLOAT32} or _round_as_float64(kinds)


def _round_as_float64(dtypes: set[np.dtype]) -> bool:
    return all(dtype.kind in "iub" or dtype == FLOAT64 for dtype in dtypes)


def _is_small(frame: Any) -> bool:
    """A wide frame counts as small for longer: its copy is no larger than its moments would be."""
    rows, columns = frame.shape
    return rows * columns <= (SMALL_WIDE if rows <= 2 * columns else SMALL_FRAME)


def _is_small_and_plain(frame: Any) -> bool:
    """Tell whether a Polars frame is best converted in one call."""
    import polars as pl

    return _is_small(frame) and set(frame.dtypes) <= {pl.Float64(), pl.Int64()}


def _as_one_array(frame: Any) -> Array | None:
    """Return a pandas frame of plain dtypes as an array, if that takes no large copy and hides no column's rounding."""
    dtypes = set(frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return None
    if len(dtypes) != 1:
        return frame.to_numpy(FLOAT64) if _is_small(frame) and _round_as_float64(dtypes) else None
    if not _is_small(frame):
        top = frame.iloc[:1]
        if not np.may_share_memory(top.to_numpy(), top.to_numpy()):
            return None
    return frame.to_numpy()


def _is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Real | decimal.Decimal | np.bool_) and not issubclass(kind, CAST_WITH_LOSS)


def _pandas_column(series: Any) -> Column | None:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return series.to_numpy(), dtype

    import pandas as pd

    values = series.array
    if isinstance(dtype, pd.ArrowDtype):
        return _arrow_column(values.__arrow_array__())
    if isinstance(dtype, pd.CategoricalDtype):
        if (categories := _pandas_column(dtype.categories)) is None:
            return None
        levels, codes = np.append(categories[0][:], np.nan), values.codes  # a missing value has code -1
        return Lazy(lambda rows: levels[codes[rows]]), categories[1]
    if dtype.kind in "fiub":
        plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", FLOAT64))
        if hasattr(dtype, "numpy_dtype") and not series.hasnans:
            return values.to_numpy(plain), plain  # a view of the values beside the mask
    elif dtype.kind == "O" and all(map(_is_number, set(map(type, series.dropna())))):
        plain = FLOAT64
    else:
        return None
    return Lazy(lambda rows: values[rows].to_numpy(np.float64, na_value=np.nan)), plain


def _arrow_column(column: Any) -> Column | None:
    import pyarrow as pa

    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        dtype = FLOAT64
    elif pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        dtype = pa.array([], kind).to_numpy(zero_copy_only=False).dtype
        if kind == column.type and dtype.kind != "b" and column.num_chunks == 1 and not column.null_count:
            return column.chunk(0).to_numpy(), dtype
    else:
        return None

    def convert(rows: slice) -> Array:
        chosen = range(len(column))[rows]
        if chosen.step == 1:
            block = column[rows]
        else:  # Arrow would join all the chunks to take these few rows
            block = pa.chunked_array([piece for row in chosen for piece in column.slice(row, 1).chunks], column.type)
        return block.cast(kind).to_numpy().astype(np.float64, copy=False)

    return Lazy(convert), dtype


def _polars_column(series: Any) -> Column | None:
    """Take a view of a plain column directly, in a fifth of the time that Narwhals needs."""
    if series.dtype.is_float() and series.n_chunks() == 1 and not series.has_nulls():
        array = series.to_numpy()
        return array, array.dtype
    return _narwhals_column(nw.from_native(series, series_only=True))


def _narwhals_column(series: Any) -> Column | None:
    kind, native = series.dtype, series.to_native()
    if not (kind.is_numeric() or kind == nw.Boolean):
        return None
    in_pieces = nw.dependencies.is_polars_series(native) and native.n_chunks() > 1
    if isinstance(kind, BEYOND_NUMPY):
        dtype = FLOAT64
    elif in_pieces or kind == nw.Boolean or series.null_count():
        dtype = series[:0].to_numpy().dtype
    else:
        array = series.to_numpy()
        return array, array.dtype
    return Lazy(lambda rows: series[slice(*rows.indices(len(series)))].cast(nw.Float64).to_numpy()), dtype
