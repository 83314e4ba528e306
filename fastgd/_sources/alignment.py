"""Build a Dask graph in which each partition of X meets the same rows of y and the weights."""

import functools
import itertools
import numbers
import operator
import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgd._sources.reading import read_table
from fastgd._sources.table import Array

Key = str | tuple[Any, ...]


def is_lazy(data: Any) -> bool:
    """Tell whether this is a Dask array, frame or series. None exists before its module is imported."""
    frames = sys.modules.get("dask.dataframe")
    return is_lazy_array(data) or (frames is not None and isinstance(data, frames.DataFrame | frames.Series))


def is_lazy_array(data: Any) -> bool:
    arrays = sys.modules.get("dask.array")
    return arrays is not None and isinstance(data, arrays.Array)


def known_lengths(data: Any) -> tuple[int, ...] | None:
    """Return the rows in each partition, if that needs no computing."""
    return data.chunks[0] if is_lazy_array(data) and not np.isnan(data.shape[0]) else None


class Graph:
    """Tasks on the partitions of Dask collections. One plain layer, as `dask.delayed` costs more than a sum."""

    def __init__(self, purpose: str) -> None:
        self.name = f"fastgd_{purpose}-{uuid.uuid4().hex}"
        self.tasks: dict[Key, Any] = {}
        self.inputs: list[Any] = []

    def add(self, function: Callable[..., Any], *arguments: Any) -> Key:
        """Add a call, in whose arguments a key or a list of keys stands for the results. Return the call's key."""
        return self._store((function, *arguments))

    def _store(self, value: Any) -> Key:
        key = self.name, len(self.tasks)
        self.tasks[key] = value
        return key

    def partitions(self, data: Any) -> list[Key]:
        """Return the keys of a collection's rows, with all their columns."""
        if is_lazy_array(data) and data.ndim == 2:
            data = data.rechunk({1: -1})
        # Optimising X and y apart would rename the tasks that they share, and those would run twice.
        parts = data.to_delayed(optimize_graph=False)
        parts = parts.ravel() if is_lazy_array(data) else parts
        self.inputs.append(parts[0])  # each part holds the graph of all
        return [part.key for part in parts]

    def layers(self) -> Any:
        from dask.highlevelgraph import HighLevelGraph

        return HighLevelGraph.from_collections(self.name, self.tasks, dependencies=self.inputs)

    def compute(self, key: Key) -> Any:
        """Run the graph on the user's scheduler."""
        from dask.delayed import Delayed

        return Delayed(key, self.layers(), layer=self.name).compute()

    def align(self, X: Any, y: Any, weights: Any, *, trust_partitions: bool) -> list[tuple[Any, ...]]:
        """Return (X, y, weights) for each partition of X, as arguments for `add`.

        With `trust_partitions`, collections of unknown lengths but equally many partitions are paired off as they are.
        """
        parts, lengths = self.partitions(X), known_lengths(X)
        columns: list[Sequence[Any]] = [parts]
        for data, label in ((y, "y"), (weights, "sample_weight")):
            if data is None or isinstance(data, numbers.Real):
                columns.append([data] * len(parts))
            elif is_lazy(data):
                columns.append(self._cut_lazy(data, label, parts, lengths, trust_partitions))
            elif lengths:
                values = _gather(label, [data])
                _require_equal(label, sum(lengths), len(values))
                edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
                columns.append([self._store(values[start:stop]) for start, stop in edges])
            else:
                columns.append(self._cut_as_counted(self._store(_gather(label, [data])), label, parts))
        return list(zip(*columns, strict=True))

    def _cut_lazy(
        self, data: Any, label: str, X_parts: list[Key], lengths: tuple[int, ...] | None, trust_partitions: bool
    ) -> list[Key]:
        if lengths and (own_lengths := known_lengths(data)) and any(own_lengths):  # Dask will not rechunk nothing
            _require_equal(label, sum(lengths), sum(own_lengths))
            return self.partitions(data.rechunk({0: lengths}))
        parts = self.partitions(data)
        if trust_partitions and len(parts) == len(X_parts):
            return parts
        return self._cut_as_counted(self.add(functools.partial(_gather, label), parts), label, X_parts)

    def _cut_as_counted(self, whole: Key, label: str, X_parts: list[Key]) -> list[Key]:
        """Cut by a running count of X's rows, so that no partition is computed beforehand or waits for a later one."""
        cuts = []
        start = self.add(_zero, whole)  # or the scheduler would load and count all of X before it gathered the whole
        for part in X_parts:
            stop = self.add(operator.add, start, self.add(_length, part))
            cuts.append(self.add(functools.partial(_cut, label, part == X_parts[-1]), whole, start, stop))
            start = stop
        return cuts


def _zero(_: Array) -> int:
    return 0


def _length(part: Any) -> int:
    return part.shape[0]


def _gather(label: str, parts: list[Any]) -> Array:
    arrays, tables = [], [read_table(part, label) for part in parts]
    named = {tuple(table.names): None for table in tables if table.names and table.n_rows and table.n_columns > 1}
    if len(named) > 1:
        raise ValueError(f"The partitions of {label} differ in their names: {[*named]}. Give all the same columns.")
    for table in tables:
        columns = table.take(slice(None))
        arrays.append(columns[0] if table.is_vector or columns[0].ndim == 2 else np.column_stack(columns))
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _cut(label: str, is_last: bool, whole: Array, start: int, stop: int) -> Array:
    if is_last:
        _require_equal(label, stop, len(whole))
    elif stop > len(whole):
        raise _unequal(label, f"at least {stop}", len(whole))
    return whole[start:stop]


def _require_equal(label: str, rows: int, values: int) -> None:
    if rows != values:
        raise _unequal(label, rows, values)


def _unequal(label: str, rows: int | str, values: int) -> ValueError:
    return ValueError(
        f"Found input variables with inconsistent numbers of samples: X has {rows} rows and {label} has {values}. "
        "Give one for each row."
    )
