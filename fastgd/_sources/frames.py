"""Read data frames where their columns lie. Only a small one is copied whole."""

import decimal
import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastgd._sources.arrays import CAST_WITH_LOSS
from fastgd._sources.rows import BLOCK_VALUES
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

# A small frame is copied in one call, since a visit to each column costs as much as copying this many of its rows.
PANDAS_ROWS, POLARS_ROWS = 2**15, 2**11
POLARS_SERIAL = 2**14  # values; Polars writes rows on one thread, and for so few that beats waking the others
BEYOND_NUMPY = (nw.Decimal, nw.Int128, nw.UInt128)

Column = tuple[Array | Lazy, np.dtype]  # the values, and the dtype that says how they were rounded


def read_frame(data: Any, label: str) -> Table | None:
    """Return a table for a frame or a series, and None for anything else."""
    kinds = nw.dependencies
    if pd := kinds.get_pandas():
        if isinstance(data, pd.DataFrame):
            return _pandas_frame(data, label)
        if isinstance(data, pd.Series):
            return _vector(data, data.name, _pandas_column, label)
    if pl := kinds.get_polars():
        if isinstance(data, pl.DataFrame):
            return _polars_frame(data, label)
        if isinstance(data, pl.Series):
            return _vector(data, data.name, _polars_column, label)
        if isinstance(data, pl.LazyFrame):
            raise ValueError(f"{label} is a LazyFrame. Call .collect() on it, or pass its batches to partial_fit.")
    if pa := kinds.get_pyarrow():
        if isinstance(data, pa.Table | pa.RecordBatch):
            return _columns(data.columns, data.column_names, len(data), _arrow_column, label)
        if isinstance(data, pa.ChunkedArray | pa.Array):
            return _vector(data, None, _arrow_column, label)
    if kinds.is_narwhals_dataframe(data) or kinds.is_narwhals_series(data):
        return read_frame(data.to_native(), label)
    if kinds.is_into_series(data):
        series = nw.from_native(data, series_only=True)
        return _vector(series, series.name, _narwhals_column, label)
    if kinds.is_into_dataframe(data):
        frame = nw.from_native(data, eager_only=True)
        return _columns(frame.iter_columns(), frame.columns, len(frame), _narwhals_column, label)
    return None


def _vector(series: Any, name: Any, read: Callable[[Any], Column | None], label: str) -> Table:
    if (found := read(series)) is None:
        raise _not_numeric(series, label if name in (None, "") else f"{label} {name_column([name], 0)}")
    return Table([found[0]], len(series), 1, [found[1]], [name], True)


def _columns(
    columns: Iterable[Any], names: list[Any], n_rows: int, read: Callable[[Any], Column | None], label: str
) -> Table:
    parts, dtypes = [], []
    for j, column in enumerate(columns):
        if (found := read(column)) is None:
            raise _not_numeric(column, f"{label} {name_column(names, j)}")
        parts.append(found[0])
        dtypes.append(found[1])
    return Table(parts, n_rows, len(parts), dtypes, names)


def _not_numeric(column: Any, where: str) -> NotNumericError:
    kind = column.dtype if hasattr(column, "dtype") else column.type
    return NotNumericError(
        f"{where} holds text, dates or other values that are not real numbers ({kind}). "
        "Encode it as numbers, or drop it."
    )


def _is_small(shape: tuple[int, int], most_rows: int) -> bool:
    """A wide frame counts as small for longer: its copy is no larger than its moments would be."""
    rows, columns = shape
    if rows <= 2 * columns:
        return rows * columns <= SMALL_WIDE
    return rows <= most_rows and rows * columns <= BLOCK_VALUES


def _pandas_frame(frame: Any, label: str) -> Table:
    names = frame.columns.tolist()
    if (whole := _as_one_array(frame)) is not None:
        return Table([whole], len(whole), len(names), [whole.dtype], names)
    series = [column for _, column in frame.items()]
    table = _columns(series, names, len(frame), _pandas_column, label)
    if _omits_zeros(series):
        return SparseFrame(table.parts, table.n_rows, table.n_columns, table.dtypes, names, frame=frame)
    return table


def _as_one_array(frame: Any) -> Array | None:
    """Return a pandas frame of plain dtypes as an array, if that takes no large copy and hides no column's rounding."""
    shape = frame.shape
    is_small = _is_small(shape, PANDAS_ROWS)
    if is_small and shape[1] == 1:  # the array then has the column's own dtype, and `dtypes` is slow
        array = frame.to_numpy()
        return array if array.dtype.kind in "fiub" else None
    dtypes = set(frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return None
    if len(dtypes) != 1:
        return frame.to_numpy(FLOAT64) if is_small and _round_alike(dtypes) else None
    if not is_small:
        top = frame.iloc[:1]
        if not np.may_share_memory(top.to_numpy(), top.to_numpy()):
            return None
    return frame.to_numpy()


def _omits_zeros(series: list[Any]) -> bool:
    """Tell whether all the columns are sparse about zero, and round alike, as a matrix's must."""
    fills = (getattr(column.dtype, "fill_value", None) for column in series)
    if not series or not all(_is_number(type(fill)) and fill == 0 for fill in fills):
        return False
    return _round_alike({column.dtype.subtype for column in series})


def _round_alike(dtypes: set[Any]) -> bool:
    """Tell whether one array can hold columns of these dtypes, and still say how each was rounded."""
    return dtypes == {FLOAT32} or all(dtype.kind in "iub" or dtype == FLOAT64 for dtype in dtypes)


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


@functools.cache
def _polars_dtypes() -> dict[type, np.dtype]:
    """Return NumPy's dtype for each of the Polars types that convert, alone or together, to plain numbers."""
    names = "Float64", "Float32", "Int64", "Int32", "Int16", "Int8", "UInt32", "UInt16", "UInt8"
    return {getattr(nw.dependencies.get_polars(), name): np.dtype(name.lower()) for name in names}


def _polars_frame(frame: Any, label: str) -> Table:
    rows, columns = shape = frame.shape
    if _is_small(shape, POLARS_ROWS):
        dtypes = set(map(_polars_dtypes().get, set(map(type, frame.dtypes))))
        if None not in dtypes and _round_alike(dtypes):
            whole = frame.to_numpy(order="c" if rows * columns <= POLARS_SERIAL else "fortran")
            return Table([whole], rows, columns, [whole.dtype], frame.columns)
    return _columns(frame.get_columns(), frame.columns, rows, _polars_column, label)


def _polars_column(series: Any) -> Column | None:
    """Take a view of a plain column directly, in a fifth of the time that Narwhals needs."""
    if type(series.dtype) in _polars_dtypes() and series.n_chunks() == 1 and not series.has_nulls():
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
