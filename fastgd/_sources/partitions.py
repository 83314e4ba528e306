"""Dask arrays and frames. Each partition is summed where it lies, and only the sums travel."""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgd._native.wide import Floats
from fastgd._sources.basis import Basis
from fastgd._sources.moments import Moments, summarise
from fastgd._sources.reading import UnequalLengthsError, read_rows, read_table
from fastgd._sources.rows import Rows, join_column_sums, no_column_sums
from fastgd._sources.terms import Terms, terms_of

FAN_IN = 8  # results that one task merges: more makes fewer tasks, but holds more at once


def is_lazy(data: Any) -> bool:
    dask = sys.modules.get("dask")  # no collection exists before Dask is imported
    return dask is not None and dask.is_dask_collection(data)


def open_source(X: Any, y: Any, weights: Any, n_jobs: int | None) -> "Rows | Partitions":
    if type(X) is not np.ndarray and is_lazy(X):
        return Partitions(X, y, weights, n_jobs)
    if type(y) is not np.ndarray or weights is not None:
        y, weights = (data.compute() if is_lazy(data) else data for data in (y, weights))
    return read_rows(X, y, weights, n_jobs)


class Partitions:
    """A Dask X, with a y and weights that may be chunked in any way, or not be lazy at all."""

    def __init__(self, X: Any, y: Any, weights: Any, n_jobs: int | None) -> None:
        self.data = [_whole_rows(data) for data in (X, y, weights)]
        self.n_jobs = n_jobs or 1  # the scheduler already has a task on each core
        self.X = read_rows(_empty_like(self.data[0]), may_be_empty=True).X

    def moments(self, terms: Terms, *, with_range: bool = False) -> tuple[Moments, Floats | None]:
        """Return the moments and, if asked, the range of each raw term, from one computation of each partition."""
        layout = terms.variables, terms.degree, terms.interaction_only
        moments, sums = self.reduce(functools.partial(_summarise, layout, with_range), _merge)
        return moments, None if sums is None else term_range(sums, terms)

    def reduce(self, measure: Callable[[Rows], Any], merge: Callable[[Any, Any], Any]) -> Any:
        """Measure each partition's rows, and merge the results as a tree."""
        import dask

        def compute(by_position: bool) -> Any:
            measure_one = dask.delayed(functools.partial(_measure, measure, self.n_jobs), name="fastgd-measure")
            level = [measure_one(k, *parts) for k, parts in enumerate(zip(*self._aligned(by_position), strict=True))]
            merge_all = dask.delayed(functools.partial(functools.reduce, merge), name="fastgd-merge")
            while len(level) > 1:
                level = [merge_all(level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
            return level[0].compute()

        try:
            return compute(by_position=False)
        except UnequalLengthsError:
            return compute(by_position=True)  # the partitions were as many, but did not hold the same rows

    def map_rows(self, function: Callable[[Any], Any], trailing: tuple[int, ...], dtype: np.dtype) -> Any:
        """Return a lazy array of function(partition), which has the given shape after its first axis."""
        import dask.array as da

        X = self.data[0]
        lengths = _lengths(X) or [np.nan] * X.npartitions
        apply = sys.modules["dask"].delayed(function)
        shapes = [(length, *trailing) for length in lengths]
        meta = np.empty((0, *trailing), dtype)
        parts = [da.from_delayed(apply(part), shape, meta=meta) for part, shape in zip(_parts(X), shapes, strict=True)]
        return da.concatenate(parts)

    def _aligned(self, by_position: bool) -> list[list[Any]]:
        X = _parts(self.data[0])
        return [X, *(self._align(data, X, by_position) for data in self.data[1:])]

    def _align(self, data: Any, X_parts: list[Any], by_position: bool) -> list[Any]:
        """Cut y or the weights into the same rows as X."""
        import dask
        import dask.array as da

        if data is None or np.isscalar(data):
            return [data] * len(X_parts)
        if not is_lazy(data):
            data = da.from_array(_as_array(data), chunks=-1, name=False)
        wanted, found = _lengths(self.data[0]), _lengths(data)
        if wanted and found:
            _require_equal(sum(wanted), sum(found))
            return _parts(data.rechunk({0: tuple(wanted)}))
        if data.npartitions == len(X_parts) and not by_position:
            return _parts(data)
        # Lengths are known only once the partitions exist, so the cuts are made in the same graph.
        whole = dask.delayed(_concatenate)(_parts(data))
        lengths = [dask.delayed(_length)(part) for part in X_parts]
        starts = [0]
        for length in lengths[:-1]:
            starts.append(dask.delayed(operator.add)(starts[-1], length))
        last = len(lengths) - 1
        return [dask.delayed(_cut)(whole, *cut, k == last) for k, cut in enumerate(zip(starts, lengths, strict=True))]


def term_range(column_sums: Floats, terms: Terms) -> Floats:
    return (column_sums[3] - column_sums[2])[1 : 1 + terms.count]


def raw_column_sums(rows: Rows, terms: Terms) -> Floats:
    basis = Basis.plain(terms.variables + rows.n_targets, terms.recipes)
    return rows.column_sums(basis) if rows.n_rows else no_column_sums(rows.width(basis))


def _measure(measure: Callable[[Rows], Any], n_jobs: int, index: int, X: Any, y: Any, weights: Any) -> Any:
    try:
        return measure(read_rows(X, y, weights, n_jobs, may_be_empty=True))
    except ValueError as error:
        raise type(error)(f"In partition {index}: {error}") from None


def _summarise(layout: tuple[int, int, bool], with_range: bool, rows: Rows) -> tuple[Moments, Floats | None]:
    terms = terms_of(*layout)
    return summarise(rows, terms)[0], raw_column_sums(rows, terms) if with_range else None


def _merge(a: tuple[Moments, Any], b: tuple[Moments, Any]) -> tuple[Moments, Any]:
    return a[0] + b[0], None if a[1] is None else join_column_sums(a[1], b[1])


def _is_array(data: Any) -> bool:
    return hasattr(data, "chunks") and hasattr(data, "rechunk")


def _whole_rows(data: Any) -> Any:
    return data.rechunk({1: -1}) if is_lazy(data) and _is_array(data) and data.ndim == 2 else data


def _empty_like(X: Any) -> Any:
    return np.empty((0, *X.shape[1:]), X.dtype) if _is_array(X) else X._meta


def _parts(data: Any) -> list[Any]:
    # Unoptimised, so that X and y keep the tasks they share, and those run once.
    return list(np.ravel(parts) if isinstance(parts := data.to_delayed(optimize_graph=False), np.ndarray) else parts)


def _lengths(data: Any) -> Sequence[int] | None:
    return data.chunks[0] if _is_array(data) and not np.isnan(data.shape[0]) else None


def _length(part: Any) -> int:
    return part.shape[0]


def _as_array(data: Any) -> Any:
    table = read_table(data, "y")
    return table.parts[0][:] if len(table.parts) == 1 and table.is_vector else table.dense(slice(None))


def _concatenate(parts: list[Any]) -> Any:
    return np.concatenate([_as_array(part) for part in parts])


def _cut(whole: Any, start: int, length: int, is_last: bool) -> Any:
    if is_last or start + length > len(whole):
        _require_equal(start + length, len(whole))
    return whole[start : start + length]


def _require_equal(rows: int, values: int) -> None:
    if rows != values:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{rows}, {values}]. "
            "Give one target and one weight for each row of X."
        )
