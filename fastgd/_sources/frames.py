"""Read data frames where their columns lie. Only a small one is copied whole."""

import decimal
import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastgd._sources.arrays import CAST_WITH_LOSS, read_array
from fastgd._sources.table import (
    FLOAT32,
    FLOAT64,
    SMALL_WIDE,
    Array,
    Lazy,
    NotNumericError,
    Reader,
    SparseFrame,
    Table,
    name_column,
)

# A small frame is copied in one call, since a visit to each column costs as much as copying this many of its rows.
PANDAS_ROWS, POLARS_ROWS = 2**15, 2**13
SMALL_FRAME = 2**19  # values at most
POLARS_SERIAL = 2**14  # values; Polars writes rows on one thread, and for so few that beats waking the others
POLARS_COLUMN = 128  # values that each column adds to the cost of writing rows
BEYOND_NUMPY = (nw.Decimal, nw.Int128, nw.UInt128)
ROUND_AS_FLOAT64 = frozenset(map(np.dtype, "d?" + np.typecodes["AllInteger"]))

type Column = tuple[Array | Lazy, np.dtype]  # the values, and the dtype that says how they were rounded
type ColumnReader = Callable[[Any], Column | None]  # gives None for a column that holds no numbers


def choose_reader(data: Any) -> Reader:
    """Return the reader for this class of frame or series. Anything else is left to NumPy."""
    kinds = nw.dependencies
    if pd := kinds.get_pandas():
        if isinstance(data, pd.DataFrame):
            return _pandas_frame
        if isinstance(data, pd.Series):
            return functools.partial(_vector, _pandas_column)
    if pl := kinds.get_polars():
        if isinstance(data, pl.DataFrame):
            return _polars_frame
        if isinstance(data, pl.Series):
            return functools.partial(_vector, _polars_column)
        if isinstance(data, pl.LazyFrame):
            return _refuse_lazy_frame
    if pa := kinds.get_pyarrow():
        if isinstance(data, pa.Table | pa.RecordBatch):
            return _arrow_frame
        if isinstance(data, pa.ChunkedArray | pa.Array):
            return functools.partial(_vector, _arrow_column)
    if kinds.is_narwhals_dataframe(data) or kinds.is_narwhals_series(data):
        return _unwrapped
    if kinds.is_into_series(data):
        return _other_series
    return _other_frame if kinds.is_into_dataframe(data) else read_array


def _unwrapped(data: Any, label: str) -> Table:
    return choose_reader(native := data.to_native())(native, label)


def _other_series(data: Any, label: str) -> Table:
    return _vector(_narwhals_column, nw.from_native(data, series_only=True), label)


def _other_frame(data: Any, label: str) -> Table:
    frame = nw.from_native(data, eager_only=True)
    return _columns(_narwhals_column, frame.iter_columns(), frame.columns, len(frame), label)


def _refuse_lazy_frame(frame: Any, label: str) -> Table:
    raise ValueError(f"{label} is a LazyFrame. Call .collect() on it, or pass its batches to partial_fit.")


def _vector(read: ColumnReader, series: Any, label: str) -> Table:
    name = getattr(series, "name", None)
    if (found := read(series)) is None:
        raise _not_numeric(series, label if name in (None, "") else f"{label} {name_column([name], 0)}")
    return Table([found[0]], len(series), 1, [found[1]], [name], True)


def _columns(read: ColumnReader, columns: Iterable[Any], names: list[Any], n_rows: int, label: str) -> Table:
    parts, dtypes = [], []
    for j, column in enumerate(columns):
        if (found := read(column)) is None:
            raise _not_numeric(column, f"{label} {name_column(names, j)}")
        parts.append(found[0])
        dtypes.append(found[1])
    if len(parts) == 1 and isinstance(parts[0], np.ndarray):  # as a matrix, it can take the short paths
        parts = [parts[0][:, None]]
    return Table(parts, n_rows, len(parts), dtypes, names)


def _not_numeric(column: Any, where: str) -> NotNumericError:
    kind = column.dtype if hasattr(column, "dtype") else column.type
    return NotNumericError(
        f"{where} holds text, dates or other values that are not real numbers ({kind}). "
        "Encode it as numbers, or drop it."
    )


def _is_small(rows: int, columns: int, most_rows: int) -> bool:
    """A wide frame counts as small for longer: its copy is no larger than its moments would be."""
    if rows <= 2 * columns:
        return rows * columns <= SMALL_WIDE
    return rows <= most_rows and rows * columns <= SMALL_FRAME


def _round_alike(dtypes: set[Any]) -> bool:
    """Tell whether one array can hold columns of these dtypes, and still say how each was rounded."""
    return dtypes <= ROUND_AS_FLOAT64 or dtypes == {FLOAT32}


def _pandas_frame(frame: Any, label: str) -> Table:
    names = frame.columns.tolist()
    rows, columns = len(frame), len(names)
    if (whole := _as_one_array(frame, rows, columns)) is not None:
        return Table([whole], rows, columns, [whole.dtype], names)
    series = [column for _, column in frame.items()]
    table = _columns(_pandas_column, series, names, rows, label)
    return SparseFrame(table.parts, rows, columns, table.dtypes, names, frame=frame) if _omits_zeros(series) else table


def _as_one_array(frame: Any, rows: int, columns: int) -> Array | None:
    """Return a pandas frame of plain dtypes as an array, if that takes no large copy and hides no column's rounding."""
    if columns == 1 and rows <= SMALL_FRAME:  # the array then has the column's own dtype, and `dtypes` is slow
        array = frame.to_numpy()
        return array if array.dtype.kind in "fiub" else None
    dtypes = set(frame.dtypes.tolist())
    if not _round_alike(dtypes):
        return None
    is_small = _is_small(rows, columns, PANDAS_ROWS)
    if len(dtypes) > 1:
        return frame.to_numpy(FLOAT64) if is_small else None
    return frame.values if is_small or _is_one_block(frame) else None


def _is_one_block(frame: Any) -> bool:
    """Tell whether `values` would be a view. pandas does not say, but one row shows it."""
    top = frame.iloc[:1]
    return np.may_share_memory(top.values, top.values)


def _omits_zeros(series: list[Any]) -> bool:
    """Tell whether all the columns are sparse about zero, and round alike, as a matrix's must."""
    fills = (getattr(column.dtype, "fill_value", None) for column in series)
    if not series or not all(_is_number(type(fill)) and fill == 0 for fill in fills):
        return False
    return _round_alike({column.dtype.subtype for column in series})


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
        levels, codes = np.concatenate([categories[0][:], [np.nan]]), values.codes  # a missing value has code -1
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


def _arrow_frame(frame: Any, label: str) -> Table:
    return _columns(_arrow_column, frame.columns, frame.column_names, len(frame), label)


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
    rows, columns = frame.shape
    if _is_small(rows, columns, POLARS_ROWS):
        kinds = set(map(type, frame.dtypes))
        if _round_alike(set(map(_polars_dtypes().get, kinds))):
            whole = frame.to_numpy(order="c" if (rows + POLARS_COLUMN) * columns <= POLARS_SERIAL else "fortran")
            return Table([whole], rows, columns, [whole.dtype], frame.columns)
    return _columns(_polars_column, frame.get_columns(), frame.columns, rows, label)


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
