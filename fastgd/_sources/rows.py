"""Rows in memory, and the passes over them that take O(np)."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources import faults
from fastgd._sources.basis import Basis, exponent_of
from fastgd._sources.table import FLOAT64, Array, Lazy, Table
from fastgd._sources.threads import add_up, split

type Block = tuple[list[Array], list[Array], Array | None]

BLOCK_VALUES = 2**18  # converted at a time: more would take fewer calls, and more memory
SAMPLE_ROWS = 32  # from which the basis is guessed; a poor guess costs a second pass
SMALL_PANEL = 2560  # values, so that the panel stays in the first cache
SHORT_PANEL = 32  # rows; fewer would spend more on setting up than on them
TALL_PANEL = 256  # rows, so that each column is read in a run that memory serves well
TARGET_VALUES = 8192  # of y, in a panel that leaves X where it lies
MANY_TARGETS = 12  # from here on, predicting them as a product of matrices pays for rearranging theta


class Rows:
    """X, with y and weights if there are any. Every pass reads them where they lie, a block at a time."""

    __slots__ = ("X", "n_jobs", "n_rows", "n_targets", "weights", "y")

    def __init__(self, X: Table, y: Table | None, weights: Array | None, n_jobs: int | None) -> None:
        self.X, self.y, self.weights, self.n_jobs = X, y, weights, n_jobs
        self.n_rows = X.n_rows
        self.n_targets = 0 if y is None else y.n_columns

    def with_y(self, y: Table | None) -> Self:
        rows = copy.copy(self)
        rows.y, rows.n_targets = y, 0 if y is None else y.n_columns
        return rows

    def only_y(self) -> Rows:
        return Rows(Table([np.empty((self.n_rows, 0))], self.n_rows, 0, [FLOAT64]), self.y, self.weights, self.n_jobs)

    def with_weightless_at(self, values: Floats) -> Rows:
        """Return rows in which those of weight 0 hold the given [X, y], and so cannot overflow, whatever they held."""
        weights, p = self.weights, self.X.n_columns
        if weights is None or weights.all():
            return self

        def masked(table: Table, fill: Floats) -> Table:
            part = Lazy(lambda rows: np.where(weights[rows, None] > 0, table.dense(rows), fill))
            return Table([part], self.n_rows, table.n_columns, [FLOAT64])

        return Rows(masked(self.X, values[:p]), self.y and masked(self.y, values[p:]), weights, self.n_jobs)

    def block(self, rows: slice) -> Block:
        return self.block_with(self.X.take(rows), rows)

    def block_with(self, columns: list[Array], rows: slice) -> Block:
        """Return a block that has the given columns in the place of X."""
        y, weights = self.y, self.weights
        return columns, [] if y is None else y.take(rows), None if weights is None else weights[rows]

    @property
    def in_place(self) -> bool:
        """Whether the kernel reads everything where it lies."""
        y, weights = [] if self.y is None else self.y.parts, [] if self.weights is None else [self.weights]
        return kernel.reads_in_place(self.X.parts + y + weights)

    def whole(self) -> Block:
        """Return all the rows as one block, in less time than slicing takes."""
        X, y = self.X.parts, [] if self.y is None else self.y.parts
        return (X, y, self.weights) if kernel.reads_in_place(X + y) else self.block(slice(None))

    def steps(self, task: slice, multiple: int = TALL_PANEL) -> Iterator[slice]:
        """Cut a task into blocks that are small enough to convert."""
        height = max(BLOCK_VALUES // self.width(None) // multiple, 1) * multiple
        for start in range(task.start, task.stop, height):
            yield slice(start, min(start + height, task.stop))

    def reads(self, task: slice, multiple: int = TALL_PANEL) -> Iterable[slice]:
        """Cut a task into the blocks that go to the kernel: one if nothing is converted, else whole panels."""
        return (task,) if self.in_place else self.steps(task, multiple)

    def width(self, basis: Basis | None) -> int:
        """Return the number of columns in [1, terms, y]."""
        higher = 0 if basis is None or basis.recipes is None else len(basis.recipes)
        return 1 + self.X.n_columns + higher + self.n_targets

    def guess_basis(self, recipes: Array | None = None) -> Basis:
        """Return a basis from a few rows spread through the data."""
        return self._survey(slice(0, None, self.n_rows // (SAMPLE_ROWS + 1) + 1), recipes)

    def _survey(self, sample: slice, recipes: Array | None) -> Basis:
        count = len(range(self.n_rows)[sample])
        return Basis(*kernel.survey(self.X.n_columns, self.n_targets, self.block(sample), count), recipes)

    def safe_basis(self, recipes: Array | None = None) -> Basis:
        """Return a basis from all the rows, for data that misled the guess."""
        self.require_finite()
        heaviest = 0 if self.weights is None else int(np.argmax(self.weights))
        basis = self._survey(slice(heaviest, heaviest + 1), recipes)
        least, most = self.column_sums(Basis.plain(len(basis.shift)))[2:, 1:]
        return basis._replace(exponent=exponent_of(np.where(most > least, most / 2 - least / 2, basis.shift)))

    def require_finite(self) -> None:
        """Raise for the first value that is not finite. Such values show in the sums, so this is called only then."""
        for rows in self.steps(slice(0, self.n_rows)):
            faults.require_finite("X", self.X, rows)
            if self.y is not None:
                faults.require_finite("y", self.y, rows)
            if self.weights is not None:
                faults.require_weights(self.weights, rows)

    def _panel(self, basis: Basis | None) -> Any:
        width = self.width(basis)
        height = max(SMALL_PANEL // width, TALL_PANEL // 2 if self.X.by_columns else SHORT_PANEL)
        height = min(height, self.n_rows)
        return kernel.Panel(self.X.n_columns, self.n_targets, height, basis)

    def _line_panel(self, basis: Basis | None) -> Any:
        """Return a panel for the residual and gradient loops, which read X where it lies if they can."""
        height = 0 if basis else kernel.height_in_place(self.X.parts)
        height = min(height, max(TARGET_VALUES // (1 + self.n_targets), TALL_PANEL), self.n_rows)
        return kernel.Panel(0, self.n_targets, height) if height else self._panel(basis)

    def _product_panel(self, basis: Basis | None) -> Any:
        """Return one for many predictions, which read only rows of float64 where they lie."""
        X = self.X
        in_place = not (basis or X.by_columns) and X.dtypes[0] == FLOAT64 and kernel.height_in_place(X.parts)
        return kernel.Panel(0 if in_place else X.n_columns, 0, kernel.PRODUCT_ROWS, basis)

    def _pass(self, wanted: int, theta: Floats, basis: Basis | None, other: Array | None = None) -> Floats:
        """Return the sums of `kernel.run_pass`."""
        run: Callable[..., Floats]
        if wanted == kernel.RESIDUALS and self.y is None and min(len(theta), self.n_rows) >= MANY_TARGETS:
            run = functools.partial(kernel.predict_many, functools.partial(self._product_panel, basis))
        else:
            run = functools.partial(kernel.run_pass, wanted, functools.partial(self._line_panel, basis))
        if self.in_place:
            return run(self.whole(), theta, other, self.n_jobs)
        return self._in_steps(lambda step, its: run(self.block(step), theta, its, 1), wanted, other)

    def _in_steps(self, run: Callable[[slice, Array | None], Floats], wanted: int, other: Array | None) -> Floats:
        """Add up a pass over blocks that must be converted. Each writes only its own residuals."""

        def take(step: slice) -> Floats:
            return run(step, other[step] if other is not None and wanted == kernel.RESIDUALS else other)

        return add_up(take, list(self.steps(slice(0, self.n_rows))) or [slice(0, 0)], self.n_jobs)

    def residuals(self, theta: Floats, basis: Basis | None = None, dtype: np.dtype = FLOAT64) -> Array:
        """Return X_b @ theta.T - y, or the predictions if there is no y. theta may begin with an intercept."""
        out = np.empty((self.n_rows, len(theta)), dtype)
        if not np.isfinite(self._pass(kernel.RESIDUALS, theta, basis, out)).all():
            self.require_finite()
        return out

    def gradient(self, theta: Floats, basis: Basis | None = None, *, loss_only: bool = False) -> tuple[Floats, Floats]:
        """Return sum(w * r ** 2) and X_b.T @ (w * r) for each target, where r is the residual."""
        sums = self._pass(wanted := kernel.LOSS if loss_only else kernel.LOSS_AND_GRADIENT, theta, basis)
        if not math.isfinite(sums[0, 0]) or (len(theta) > 1 and not np.isfinite(sums[:, 0]).all()):
            self.require_finite()
            if self._has_weightless:
                sums = self._weighed(basis)._pass(wanted, theta, basis)
        return sums[:, 0], sums[:, -theta.shape[1] :]

    @property
    def _has_weightless(self) -> bool:
        return self.weights is not None and not self.weights.all()

    def _weighed(self, basis: Basis | None) -> Rows:
        """Return rows with the same weighted sums, in which none of weight 0 can overflow and so make them NaN."""
        return self.with_weightless_at(basis.shift if basis else np.zeros(self.width(None) - 1))

    def errors(self, theta: Floats, basis: Basis | None, centres: Floats) -> Floats:
        """Return, for each target, the weighted sums of the squared residual, 1, y - centre, and its square."""
        return self._pass(kernel.ERRORS, theta, basis, np.array(centres))

    def column_sums(self, basis: Basis) -> Floats:
        """Return the weighted sum, weighted sum of squares, minimum and maximum of each column of [1, terms, y]."""
        sums = self._column_sums(basis)
        if np.isnan(sums[:2]).any() and self._has_weightless:
            self.require_finite()
            sums = self._weighed(basis)._column_sums(basis)
        return sums

    def _column_sums(self, basis: Basis) -> Floats:
        def work(task: slice) -> Floats:
            panel, sums = self._panel(basis), no_column_sums(self.width(basis))
            for step in self.reads(task):
                kernel.add_extent(panel, self.block(step), sums)
            return sums

        width = self.width(basis)
        return add_up(work, split(self.n_rows, width, width), self.n_jobs, join_column_sums)


class Proxy(Rows):
    """Another matrix in the place of X. Where a pass over it is not finite, the fault is sought in the user's rows."""

    __slots__ = ("_original",)

    def __init__(self, X: Table, original: Rows) -> None:
        super().__init__(X, None, None, original.n_jobs)
        self._original = original

    def require_finite(self) -> None:
        self._original.require_finite()


def no_column_sums(width: int) -> Floats:
    return np.repeat([[0], [0], [np.inf], [-np.inf]], width, axis=1)


def join_column_sums(a: Floats, b: Floats) -> Floats:
    joined = a + b
    joined[2], joined[3] = np.minimum(a[2], b[2]), np.maximum(a[3], b[3])
    return joined
