"""The passes over a SciPy sparse matrix, in time that follows its stored entries."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources import faults
from fastgd._sources.basis import Basis
from fastgd._sources.compressed import Compressed, dense_columns
from fastgd._sources.rows import SAMPLE_ROWS, Block, Rows, join_column_sums, no_column_sums
from fastgd._sources.table import FLOAT64, Array, Lazy, Table
from fastgd._sources.threads import add_up, share, split

CSC_ROWS = 2**19  # in one task, which must find its rows in every column, and holds a residual for each
FAR = 1e3  # spreads from zero, at which a column's shift would cancel if it were taken out after the sums


class _Reading(NamedTuple):
    """A basis as the passes apply it. A shift would fill its column, so it is taken from the sums afterwards."""

    basis: Basis | None
    factor: Floats  # for each column of [X, y]
    shift: Floats
    entrywise: Floats | None  # the shifts of full columns that lie so far out that each entry must be shifted instead
    weight_exponent: int

    def as_stored(self, theta: Floats, p: int) -> list[Floats]:
        """Return the intercepts and slopes that act on X as it is stored: the columns of an array for each pair."""
        slopes = theta[:, -p:] * self.factor[:p]
        intercepts = (theta[:, 0] if theta.shape[1] > p else 0) - np.einsum("tj,j->t", slopes, self.shift[:p])
        stored = [np.empty((1 + p, min(2, len(theta) - k))) for k in range(0, len(theta), 2)]
        for k, intercept in enumerate(intercepts):
            stored[k // 2][0, k % 2], stored[k // 2][1:, k % 2] = intercept, slopes[k]
        return stored


class SparseRows(Rows):
    """Polynomial terms are dense, so for them the parent class makes one block of rows dense at a time."""

    __slots__ = ("_is_full", "_last_reading", "matrix")

    def __init__(self, matrix: Any, y: Table | None, weights: Array | None, n_jobs: int | None) -> None:
        self.matrix = Compressed(matrix)
        self._is_full: Array | bool = False  # which columns have an entry in every row, once column_sums has seen
        self._last_reading: _Reading | None = None
        super().__init__(
            Table([Lazy(self.matrix.dense)], matrix.shape[0], matrix.shape[1], [matrix.dtype]), y, weights, n_jobs
        )

    def _tasks(self, basis: Basis | None, repeats: int = 1) -> list[slice]:
        if basis is not None and basis.recipes is not None:
            return super()._tasks(basis, repeats)
        row_cost = repeats * (20 + 4 * self.matrix.row_entries)
        if self.matrix.is_csr:
            return split(self.n_rows, row_cost, 2 * self.X.n_columns)
        return split(self.n_rows, row_cost, 30 * self.X.n_columns, CSC_ROWS)

    def _weights(self, rows: slice, exponent: int) -> Floats | None:
        if self.weights is None:
            return None
        faults.require_weights(self.weights, rows)
        return np.ldexp(self.weights[rows], -2 * exponent, dtype=FLOAT64)

    def block_beside(self, columns: Floats, rows: slice) -> Block:
        """Return a block that has the given columns in the place of X."""
        y, weights = self.y, self.weights
        return [columns], [] if y is None else y.take(rows), None if weights is None else weights[rows]

    def guess_basis(self, recipes: Array | None = None) -> Basis:
        """A shift fills its column, so only those over half full get one. A sample that shows too many has misled."""
        p, sample = self.X.n_columns, slice(0, min(SAMPLE_ROWS, self.n_rows))
        if recipes is not None:
            return self._survey(sample, recipes)
        stored = self.matrix.by_rows(sample)
        is_full = np.ones(p + self.n_targets, bool)
        is_full[:p] = 2 * np.bincount(stored[1], minlength=p) > sample.stop
        full = dense_columns(stored, is_full[:p])
        shift, exponent, *_ = Basis.plain(len(is_full))
        shift[is_full], exponent[is_full], weight_exponent = kernel.survey(
            full.shape[1], self.n_targets, self.block_beside(full, sample), sample.stop
        )
        has_misled = np.count_nonzero(shift[:p]) > 2 * self.matrix.row_entries + 8
        return self.safe_basis() if has_misled else Basis(shift, exponent, weight_exponent)

    def safe_basis(self, recipes: Array | None = None) -> Basis:
        basis = super().safe_basis(recipes)
        if recipes is None:
            basis.shift[: self.X.n_columns] *= self._is_full
        return basis

    def require_finite(self) -> None:
        for rows in self.matrix.steps(slice(0, self.n_rows)):
            starts, indices, values = self.matrix.by_rows(rows)
            if not (finite := np.isfinite(values)).all():
                entry = int(np.argmin(finite))
                row = rows.start + int(np.searchsorted(starts, starts[0] + entry, side="right")) - 1
                raise faults.not_finite("X", self.X, values[entry], row, indices[entry])
        self.only_y().require_finite()

    def _reading(self, basis: Basis | None) -> _Reading:
        """Work out once, for all the passes of an iteration, how to read the stored entries in a basis."""
        if self._last_reading is None or self._last_reading.basis is not basis:
            p, known = self.X.n_columns, basis or Basis.plain(self.width(None) - 1)
            factor, shift = np.ldexp(1.0, -known.exponent), known.shift.copy()
            far = shift[:p] * (self._is_full & (abs(shift[:p]) * factor[:p] > FAR))
            if is_entrywise := far.any() and self.matrix.is_canonical:
                shift[:p] -= far
            self._last_reading = _Reading(basis, factor, shift, far if is_entrywise else None, known.weight_exponent)
        return self._last_reading

    def _multiply(
        self, rows: slice, thetas: list[Floats], reading: _Reading, sums: int = 0
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield, for each pair of targets, the residuals, and so many of the kernel's sums of them."""
        p, weights = self.X.n_columns, self._weights(rows, reading.weight_exponent) if sums else None
        y = None if self.y is None else self.y.dense(rows)
        for pair, theta in enumerate(thetas):
            out, total = np.zeros((rows.stop - rows.start, theta.shape[1])), np.zeros((sums, theta.shape[1]))
            if y is not None:
                with np.errstate(all="ignore"):  # the callers look for what is not finite
                    for k, column in enumerate(out.T, 2 * pair):
                        column[:] = (reading.shift[p + k] - y[:, k]) * reading.factor[p + k]
            self.matrix.multiply(rows, kernel.Product(theta, out, reading.entrywise, weights, total if sums else None))
            yield out, total

    def residuals(self, theta: Floats, basis: Basis | None = None, dtype: np.dtype = FLOAT64) -> Array:
        if basis is not None and basis.recipes is not None:
            return super().residuals(theta, basis, dtype)
        reading, out = self._reading(basis), np.empty((self.n_rows, len(theta)), dtype)
        thetas = reading.as_stored(theta, self.X.n_columns)

        def work(task: slice) -> None:
            for pair, (residuals, _) in enumerate(self._multiply(task, thetas, reading)):
                if not np.isfinite(residuals).all():
                    self.require_finite()
                out[task, 2 * pair : 2 * pair + 2] = residuals

        share(work, self._tasks(None, len(thetas)), self.n_jobs)
        return out

    def gradient(self, theta: Floats, basis: Basis | None = None, *, loss_only: bool = False) -> tuple[Floats, Floats]:
        if basis is not None and basis.recipes is not None:
            return super().gradient(theta, basis, loss_only=loss_only)
        p, reading = self.X.n_columns, self._reading(basis)
        thetas = reading.as_stored(theta, p)

        def work(task: slice) -> Floats:
            parts = [sums for _, sums in self._multiply(task, thetas, reading, 2 if loss_only else 2 + p)]
            return np.hstack(parts) if len(parts) > 1 else parts[0]

        sums = np.ascontiguousarray(add_up(work, self._tasks(None, len(thetas)), self.n_jobs).T)
        if not np.isfinite(sums[:, 0]).all():
            self.require_finite()
        if not loss_only:
            sums[:, 2:] = (sums[:, 2:] - sums[:, 1:2] * reading.shift[:p]) * reading.factor[:p]
        return sums[:, 0], sums[:, -theta.shape[1] :]

    def column_sums(self, basis: Basis) -> Floats:
        if basis.recipes is not None:
            return super().column_sums(basis)
        p = self.X.n_columns
        factor = np.ldexp(1.0, -basis.exponent[:p])
        zero = -basis.shift[:p] * factor

        def work(task: slice) -> Floats:
            sums = np.column_stack([*no_column_sums(p), np.zeros((p, 2)), factor, zero])
            self.matrix.add_extent(task, self._weights(task, basis.weight_exponent), sums)
            return sums.T[:6]

        stored = add_up(work, self._tasks(None), self.n_jobs, join_column_sums)
        others = self.only_y().column_sums(basis.select(slice(p, None)))
        self._is_full = stored[5] >= (self.n_rows if self.weights is None else np.count_nonzero(self.weights))
        with np.errstate(all="ignore"):
            weight = others[0, 0] - stored[4]
            zeros = np.where(self._is_full, no_column_sums(1), [weight * zero, weight * zero**2, zero, zero])
            return np.hstack([others[:, :1], join_column_sums(stored[:4], zeros), others[:, 1:]])
