"""Columns of numbers, wherever the user keeps them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgd._native.wide import Floats

type Array = NDArray[Any]
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
SMALL_WIDE = 2**22  # values of a table with more columns than rows, which is quicker copied than read by columns
_EPS, _COARSE_EPS = 2.0**-52, {"e": 2.0**-10, "f": 2.0**-23}  # of float64, and of float16 and float32


class NotNumericError(ValueError, TypeError):
    """A value is no number. scikit-learn raises either kind for this, so callers may catch either."""


@dataclass(slots=True)
class Lazy:
    """Columns that the kernel cannot read in place, and that are converted a block of rows at a time."""

    convert: Callable[[slice], Array]

    def __getitem__(self, rows: slice) -> Array:
        return self.convert(rows)


@dataclass(slots=True)
class Table:
    """One 2-D part, or one 1-D part for each column."""

    parts: list[Any]  # each an array, or Lazy
    n_rows: int
    n_columns: int
    dtypes: Sequence[np.dtype]  # one for each part
    names: Sequence[Any] | None = None
    is_vector: bool = False

    def take(self, rows: slice) -> list[Array]:
        return [part[rows] for part in self.parts]

    def dense(self, rows: slice) -> Floats:
        """Return some rows as one float64 array, which may be a view."""
        parts = self.take(rows)
        return np.asarray(parts[0], np.float64) if parts[0].ndim == 2 else np.array(parts, np.float64).T

    def select(self, columns: slice) -> Table:
        count = len(range(self.n_columns)[columns])
        if len(self.parts) > 1:
            return Table(self.parts[columns], self.n_rows, count, self.dtypes[columns])
        part = self.parts[0]
        narrowed = part[:, columns] if isinstance(part, np.ndarray) else Lazy(lambda rows: part[rows][:, columns])
        return Table([narrowed], self.n_rows, count, self.dtypes)

    def transposed(self, rows: Array | None) -> Table:
        """Return the chosen rows, or all, as columns."""
        chosen, part = slice(None) if rows is None else rows, self.parts[0]
        flipped: Array | Lazy
        if isinstance(part, np.ndarray) and part.ndim == 2 and rows is None:
            flipped = part.T
        elif self.n_rows * self.n_columns <= SMALL_WIDE:
            flipped = self.dense(slice(None))[chosen].T
        else:
            flipped = Lazy(lambda columns: self.select(columns).dense(slice(None))[chosen].T)
        return Table([flipped], self.n_columns, self.n_rows if rows is None else len(rows), [self.dtype])

    @property
    def by_columns(self) -> bool:
        """Whether each column lies by itself in memory."""
        part = self.parts[0]
        return len(self.parts) > 1 or (isinstance(part, np.ndarray) and part.strides[0] == part.itemsize)

    @property
    def dtype(self) -> np.dtype:
        """The type that results take: float32 only if the columns together are."""
        common = self.dtypes[0] if len(self.dtypes) == 1 else np.result_type(*set(self.dtypes))
        return FLOAT32 if common.char == "f" else FLOAT64

    @property
    def eps(self) -> Floats:
        """The relative spacing of each column's own dtype, but no finer than float64's, in which all are read."""
        if len(self.dtypes) == 1:
            return uniform_eps(self.dtypes[0].char, self.n_columns)
        return np.array([_COARSE_EPS.get(dtype.char, _EPS) for dtype in self.dtypes])


class Blanked(Table):
    """A table in which some columns read as zeros."""

    def __init__(self, table: Table, is_blank: Array) -> None:
        part = Lazy(lambda rows: np.where(is_blank, 0, table.dense(rows)))
        super().__init__([part], table.n_rows, table.n_columns, table.dtypes)
        self._table, self._is_blank = table, is_blank

    def transposed(self, rows: Array | None) -> Table:
        flipped = self._table.transposed(rows)
        part = Lazy(lambda columns: np.where(self._is_blank[columns, None], 0, flipped.dense(columns)))
        return Table([part], flipped.n_rows, flipped.n_columns, flipped.dtypes)


type Reader = Callable[[Any, str], Table]  # takes the data, and its name for errors


@dataclass(slots=True)
class SparseFrame(Table):
    """A pandas frame that stores only its non-zero values, and so is better read as a sparse matrix."""

    frame: Any = None

    def matrix(self) -> Any:
        return self.frame.sparse.to_coo().tocsr()


@functools.lru_cache(maxsize=64)
def uniform_eps(code: str, count: int) -> Floats:
    eps = np.full(count, _COARSE_EPS.get(code, _EPS))
    eps.flags.writeable = False
    return eps


def name_column(names: Sequence[Any] | None, column: int) -> str:
    return f"column {column}" if names is None else f"column {column} ({names[column]!r})"
