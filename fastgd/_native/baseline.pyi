"""The kernel's interface. avx2 and avx512 have the same one; the .pxi files document each function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastgd._native.wide import Floats, Pairs

_Array = NDArray[Any]
_Block = tuple[Sequence[_Array], Sequence[_Array], _Array | None]

EXACT_HEIGHT: int
WIDE_NOISE: float
PREDICTIONS: int
RESIDUALS: int
LOSS: int
GRADIENT: int

wide_add: np.ufunc
wide_multiply: np.ufunc
wide_divide: np.ufunc

def accumulate(sums: Pairs, part: _Array, left: int = 0) -> None: ...
def wide_matmul(a: Pairs, b: Pairs) -> Pairs: ...
def add_rows(matrix: Pairs, moves: _Array, factors: Pairs, transposed: bool) -> None: ...
def mirror(matrix: Pairs) -> None: ...
def reads_in_place(parts: Sequence[Any]) -> bool: ...
def contiguous_lines(parts: Sequence[Any]) -> Literal["rows", "columns"] | None: ...

class Panel:
    counted: int
    carried: int
    def __init__(
        self, variables: int, targets: int, height: int, basis: Any = None, exact: bool = False, spare: int = 0
    ) -> None: ...

def write_residuals(panel: Panel, block: _Block, theta: Floats, out: _Array) -> bool: ...
def add_gradient(panel: Panel, block: _Block, theta: Floats, sums: Floats) -> None: ...
def survey(variables: int, targets: int, block: _Block, rows: int) -> tuple[Floats, NDArray[np.intc], int]: ...
def add_extent(panel: Panel, block: _Block, out: Floats) -> None: ...
def is_well_placed(sums: Pairs, centred: bool = True) -> bool: ...
def rounding_floor(sums: Pairs, basis: Any, dtype_eps: Floats) -> Floats: ...
def unshift(centred: Pairs, basis: Any) -> Floats: ...
def add_products(panel: Panel, block: _Block, first: int, out: Floats) -> None: ...
def add_exact_products(panel: Panel, block: _Block, first: int, out: Pairs, mixtures: Floats | None = None) -> None: ...
def has_valid_indices(starts: _Array, indices: _Array, width: int) -> bool: ...
def add_csr_extent(starts: _Array, indices: _Array, values: _Array, weights: Floats | None, out: Floats) -> None: ...
def multiply_csr(
    starts: _Array, indices: _Array, values: _Array, v: Floats, out: Floats, weights: Floats | None, sums: Floats | None
) -> None: ...
def scatter(starts: _Array, indices: _Array, values: Floats, place: _Array, out: Floats) -> None: ...
def add_sparse_products(
    panel: Panel,
    block: _Block,
    starts: _Array,
    indices: _Array,
    values: Floats,
    factor: Floats,
    edge: Pairs,
    half: _Array,
) -> bool: ...
def has_sorted_indices(starts: _Array, indices: _Array) -> bool: ...
def find_row(starts: _Array, indices: _Array, row: int) -> _Array: ...
def gather_rows(begin: _Array, end: _Array, indices: _Array, first: int, last: int) -> tuple[_Array, ...]: ...
def add_csc_extent(
    begin: _Array, end: _Array, indices: _Array, first: int, values: _Array, weights: Floats | None, out: Floats
) -> None: ...
def multiply_csc(
    begin: _Array,
    end: _Array,
    indices: _Array,
    first: int,
    values: _Array,
    v: Floats,
    out: Floats,
    weights: Floats | None,
    sums: Floats | None,
) -> None: ...

class Cholesky:
    rank: int
    smallest: float
    weakest: int
    amplification: float
    def __init__(
        self, gram: Pairs, size: int, threshold: float, share: Callable[..., None], barred: Iterable[int]
    ) -> None: ...
    def regress(self, columns: Sequence[int], rounds: int) -> Pairs: ...
    def kept(self) -> NDArray[np.bool_]: ...
    def passed_over(self) -> list[int]: ...
    def least_unexplained(self) -> float: ...
    def clears(self, floors: Floats, first: int = 0) -> bool: ...

def sweep(
    gram: Pairs, floor: Floats, roots: Floats | None = None, order: NDArray[np.intp] | None = None
) -> NDArray[np.bool_]: ...
def clear_noise(
    dependence: Pairs,
    gram: Pairs,
    floor: Floats,
    kept: NDArray[np.intp],
    dropped: NDArray[np.intp],
    left: Floats,
    inverse_diagonal: Floats,
) -> Floats: ...
def row_reduce(rows: Pairs, errors: Floats, exponents: NDArray[np.intc]) -> NDArray[np.intp]: ...
def rewrite_terms(forms: Pairs, errors: Floats, dropped: NDArray[np.intp], multiples: NDArray[np.intp]) -> None: ...

class Conjugate:
    direction: Floats
    done: bool
    def __init__(self, point: Floats, slope: Floats, tolerance: Floats, metric: Floats, memory: int) -> None: ...
    def step(self, bend: Floats) -> float | None: ...

class Stop:
    COUNTED: int
    LEVEL: int
    FLAT: int
    ROSE: int
    FELL: int

def take_steps(
    curvature: Floats | Callable[[Floats], Floats],
    point: Floats,
    slope: Floats,
    start_loss: float,
    rule: tuple[Floats, bool, float, float, bool],
    count: int,
    keep_path: bool,
) -> tuple[Floats, Floats | None, int, float]: ...
def short_scale(table: _Array, by_range: bool) -> Floats | None: ...
def short_spread(column: _Array) -> tuple[float, float] | None: ...
def short_pass(slopes: Any, X: Any, y: Any, intercept: Any, wanted: int) -> Any: ...
def short_fit(
    block: _Block,
    rows: int,
    variables: int,
    targets: int,
    eps: Floats,
    alpha: float,
    fit_intercept: bool,
    make_basis: Callable[..., Any],
    limits: tuple[bool, float, float],
) -> tuple[Floats, int, Pairs, int, Any] | None: ...
