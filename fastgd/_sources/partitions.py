"""Dask arrays and frames. Each partition is summed where it lies, and only the sums travel."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgd._sources.alignment import Graph, is_lazy, is_lazy_array, known_lengths
from fastgd._sources.reading import UnequalLengthsError, read_rows, read_table
from fastgd._sources.rows import Rows
from fastgd._sources.table import Table

FAN_IN = 8  # results that one task merges: more makes fewer tasks, but holds more at once


def open_source(X: Any, y: Any, weights: Any, n_jobs: int | None) -> Source:
    if type(X) is not np.ndarray and is_lazy(X):
        return Partitions(X, y, weights)
    if y is not None and type(y) is not np.ndarray and is_lazy(y):
        y = y.compute()
    if weights is not None and is_lazy(weights):
        weights = weights.compute()
    return read_rows(X, y, weights, n_jobs)


class Partitions:
    """A Dask X, with a y and weights that may be chunked in any way, or not be lazy at all."""

    n_jobs = 1  # for the solve too, which may run on one of the scheduler's workers

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.data = X, y, weights
        self.X = read_rows(_without_rows(X, "X"), may_be_empty=True).X
        self.columns = _Columns(self.X.n_columns, self.X.names)
        if is_lazy(y):
            read_rows(_without_rows(X, "X"), _without_rows(y, "y"), may_be_empty=True)
        if is_lazy(weights):
            read_rows(_without_rows(X, "X"), None, _without_rows(weights, "sample_weight"), may_be_empty=True)

    def y_columns(self) -> Table:
        """Return a table that has y's columns, without computing any of its rows."""
        y = self.data[1]
        return read_table(_without_rows(y, "y") if is_lazy(y) else y, "y")

    def reduce(self, measure: Callable[[Rows], Any], merge: Callable[[Any, Any], Any]) -> Any:
        """Measure each partition that has rows, and merge the results as a tree."""

        def compute(trust_partitions: bool) -> Any:
            graph = Graph("sums")
            measure_one = functools.partial(_measure, measure, self.columns)
            aligned = graph.align(*self.data, trust_partitions=trust_partitions)
            level = [graph.add(measure_one, index, *parts) for index, parts in enumerate(aligned)]
            merge_all = functools.partial(_merge_all, merge)
            while len(level) > 1:
                level = [graph.add(merge_all, level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
            if (total := graph.compute(level[0])) is None:
                read_rows(_without_rows(self.data[0], "X"))  # raises, in the words used for rows in memory
            return total

        with contextlib.suppress(UnequalLengthsError):
            return compute(trust_partitions=True)
        return compute(trust_partitions=False)  # the partitions were as many, but did not hold the same rows

    def map_rows(self, function: Callable[[Rows], Any], trailing: tuple[int, ...], dtype: np.dtype) -> Any:
        """Return a lazy array of function(partition), which has the given shape after its first axis."""
        import dask.array as da

        X, graph = self.data[0], Graph("predict")
        apply = functools.partial(_in_partition, function, self.columns)
        parts = graph.partitions(X)
        graph.tasks = {(graph.name, k, *[0] * len(trailing)): (apply, k, part) for k, part in enumerate(parts)}
        chunks = known_lengths(X) or (np.nan,) * len(parts), *((size,) for size in trailing)
        return da.Array(graph.layers(), graph.name, chunks, meta=np.empty((0, *trailing), dtype))


type Source = Rows | Partitions


class _Columns(NamedTuple):
    """What Dask says of X's columns. It does not hold the partitions to that."""

    n_columns: int
    names: Sequence[Any] | None

    def __str__(self) -> str:
        return f"{self.n_columns} columns" if self.names is None else f"the columns {self.names}"


def _without_rows(data: Any, label: str) -> Any:
    if not is_lazy_array(data):
        return data._meta
    if np.isnan(data.shape[1:]).any():
        raise ValueError(f"The number of columns of {label} is unknown. Call {label}.compute_chunk_sizes() first.")
    return np.empty((0, *data.shape[1:]) if data.ndim else (), data.dtype)


def _measure(measure: Callable[[Rows], Any], columns: _Columns, index: int, X: Any, y: Any, weights: Any) -> Any:
    return _in_partition(lambda rows: measure(rows) if rows.n_rows else None, columns, index, X, y, weights)


def _in_partition(
    work: Callable[[Rows], Any], columns: _Columns, index: int, X: Any, y: Any = None, weights: Any = None
) -> Any:
    try:
        rows = read_rows(X, y, weights, 1, may_be_empty=True)  # one thread: the scheduler has a task on each core
        if rows.n_rows and (found := _Columns(rows.X.n_columns, rows.X.names)) != columns:
            raise ValueError(
                f"X has {found}, where Dask declares {columns}. Give all partitions those, in the same order."
            )
        return work(rows)
    except ValueError as error:
        error.args = (f"In partition {index}: {error}",)
        raise


def _merge_all(merge: Callable[[Any, Any], Any], results: list[Any]) -> Any:
    present = [result for result in results if result is not None]
    return functools.reduce(merge, present) if present else None
