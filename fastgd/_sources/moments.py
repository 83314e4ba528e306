"""All that least squares needs to know about a set of rows."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs, Wide
from fastgd._sources.basis import Basis, exponent_of
from fastgd._sources.partitions import Partitions, Source, open_source
from fastgd._sources.precision import sum_products
from fastgd._sources.rows import Rows, join_column_sums
from fastgd._sources.table import Array, Table
from fastgd._sources.terms import Terms, require_memory, terms_of

FORMAT = 2
SURELY_FITS = 2000  # columns


class Moments:
    """The weighted sums of products of [1, X, y], in 106 bits: enough to fit any of fastgd's models exactly.

    Their size depends on the columns alone. Moments of different rows add with `+` or `sum`, in any order, and they
    pickle, so rows in other processes or places never have to meet. They are never changed in place.

    Attributes
    ----------
    n_rows : int
        The rows that had a positive weight.
    n_features, n_targets : int
        The columns of X and of y.
    feature_names : list or None
        The names of X's columns, if it had any.
    target_names : list of str or None
        Those of y's columns, if it had several.

    Examples
    --------
    >>> from fastgd import LinearRegression, Moments
    >>> here, there = Moments.of([[0], [1]], [1, 3]), Moments.of([[2], [5]], [5, 11])
    >>> LinearRegression().fit_moments(here + there).coef_
    array([2.])
    """

    __module__ = "fastgd"
    __slots__ = ("basis", "dtype", "eps", "feature_names", "n_rows", "sums", "target_names", "terms", "y_is_vector")

    sums: Wide  # of [1, terms, y], as the basis reads them
    basis: Basis
    terms: Terms
    n_rows: int
    eps: Floats  # the rounding of each column of X
    dtype: np.dtype
    feature_names: Sequence[Any] | None
    target_names: list[str] | None
    y_is_vector: bool

    def __init__(self) -> None:
        raise TypeError("Use Moments.of(X, y) to make moments.")

    @staticmethod
    def of(X: Any, y: Any, sample_weight: Any = None, *, degree: int = 1, interaction_only: bool = False) -> Moments:
        """Return the moments of X (n, p) and y (n,) or (n, targets), which may be of any kind that `fit` takes.

        `degree` and `interaction_only` must match those of the `PolynomialRegression` that is to use them.
        """
        if y is None:
            raise ValueError("Moments need a y, but y is None.")
        source = open_source(X, y, sample_weight, None)
        terms = terms_of(source.X.n_columns, degree, interaction_only)
        return summarise(source, terms).moments

    @property
    def n_features(self) -> int:
        return self.terms.variables

    @property
    def n_targets(self) -> int:
        return len(self.basis.shift) - self.terms.variables

    def __repr__(self) -> str:
        degree = "" if self.terms.is_linear else f", degree={self.terms.degree}"
        return f"Moments(n_rows={self.n_rows}, n_features={self.n_features}, n_targets={self.n_targets}{degree})"

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        self._require_same_columns(other)
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        basis = kernel.common_basis(self, other)
        return self._replace(
            sums=self._sums_in(basis) + other._sums_in(basis),
            basis=basis,
            n_rows=self.n_rows + other.n_rows,
            eps=np.minimum(self.eps, other.eps),  # as if the rows had been joined, in the finer dtype
            dtype=np.promote_types(self.dtype, other.dtype),
            feature_names=other.feature_names if self.feature_names is None else self.feature_names,
            target_names=self.target_names or other.target_names,
        )

    def __radd__(self, zero: int) -> Moments:
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def _require_same_columns(self, other: Moments) -> None:
        for what, mine, theirs in (
            ("number of features", self.terms.variables, other.terms.variables),
            ("number of targets", self.n_targets, other.n_targets),
            ("degree", self.terms.degree, other.terms.degree),
            ("interaction_only", self.terms.interaction_only, other.terms.interaction_only),
            ("column names", self.feature_names or other.feature_names, other.feature_names or self.feature_names),
        ):
            if mine != theirs:
                raise _differing(what, mine, theirs)
        if _has_moved(self.target_names, other.target_names):
            raise _differing("target names", self.target_names, other.target_names)

    def _sums_in(self, basis: Basis) -> Wide:
        if basis is self.basis:
            return self.sums
        return Wide(kernel.moved_sums(self, basis, self.terms.moves_with(self.n_targets)))

    def _replace(self, **fields: Any) -> Moments:
        moments = object.__new__(Moments)
        for name in Moments.__slots__:
            setattr(moments, name, fields[name] if name in fields else getattr(self, name))
        return moments

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "high": self.sums.pairs.real.copy(),
            "low": self.sums.pairs.imag.copy(),
            "shift": self.basis.shift,
            "exponent": self.basis.exponent,
            "weight_exponent": self.basis.weight_exponent,
            "degree": self.terms.degree,
            "interaction_only": self.terms.interaction_only,
            "n_rows": self.n_rows,
            "eps": self.eps,
            "dtype": self.dtype.name,
            "feature_names": self.feature_names,
            "target_names": self.target_names,
            "y_is_vector": self.y_is_vector,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_format(state["format"], FORMAT)
        self.terms = terms_of(len(state["eps"]), state["degree"], state["interaction_only"])
        self.sums = Wide(np.array(state["high"], np.complex128, order="C"))
        self.sums.pairs.imag = state["low"]
        shift, exponent = np.array(state["shift"], np.float64), np.array(state["exponent"], np.intc)
        self.basis = Basis(shift, exponent, state["weight_exponent"], self.terms.recipes)
        self.eps, self.dtype = np.array(state["eps"], np.float64), np.dtype(state["dtype"])
        self.n_rows, self.y_is_vector = state["n_rows"], state["y_is_vector"]
        self.feature_names, self.target_names = state["feature_names"], state.get("target_names")  # not in format 1


def _differing(what: str, mine: object, theirs: object) -> ValueError:
    return ValueError(f"These rows differ in their {what}: {mine} and {theirs}. Give all the same columns.")


def _has_moved(names: list[str] | None, others: list[str] | None) -> bool:
    """Tell whether a target is in another place. One that has only been renamed cannot be taken for another."""
    if not (names and others):
        return False
    return any(a != b and (a in others or b in names) for a, b in zip(names, others, strict=False))


def require_format(found: int, newest: int) -> None:
    if found > newest:
        raise ValueError(f"This pickle has format {found}, and this fastgd reads up to {newest}. Upgrade fastgd.")


class Summed(NamedTuple):
    moments: Moments
    column_sums: Floats | None = None  # of the raw [1, terms, y], if they were asked for
    factor: Any = None  # the Cholesky factor of the moments, if summing them made one

    def ranges(self) -> Floats | None:
        sums = self.column_sums
        return None if sums is None else (sums[3] - sums[2])[1 : 1 + self.moments.terms.count]


def summarise(source: Source, terms: Terms, *, with_range: bool = False) -> Summed:
    """Return the moments, from one computation of each partition if the source is lazy."""
    if isinstance(source, Partitions):
        layout = terms.variables, terms.degree, terms.interaction_only
        summed = source.reduce(functools.partial(_summarise_partition, layout, with_range), _merge)
        names = summed.moments.target_names or _target_names(source.y_columns())  # a y that was cut anew has lost them
        return summed._replace(moments=summed.moments._replace(target_names=names))
    if terms.count + source.n_targets > SURELY_FITS:
        require_memory(terms.count + source.n_targets, f"X and y have {terms.count + source.n_targets:,} columns")
    products = sum_products(source, terms.recipes)
    moments = moments_from(source, terms, products.sums, products.n_rows, products.basis)
    raw = source.column_sums(Basis.plain(terms.variables + source.n_targets, terms.recipes)) if with_range else None
    return Summed(moments, raw, products.factor)


def _summarise_partition(layout: tuple[int, int, bool], with_range: bool, rows: Rows) -> Summed:
    return summarise(rows, terms_of(*layout), with_range=with_range)._replace(factor=None)


def _merge(a: Summed, b: Summed) -> Summed:
    both = None if a.column_sums is None or b.column_sums is None else join_column_sums(a.column_sums, b.column_sums)
    return Summed(a.moments + b.moments, both)


def moments_from(rows: Rows, terms: Terms, sums: Pairs, count: int, basis: Basis) -> Moments:
    X, y, moments = rows.X, rows.y, object.__new__(Moments)
    assert y is not None
    moments.sums, moments.n_rows, moments.basis, moments.terms = Wide(sums), count, basis, terms
    moments.eps, moments.dtype, moments.feature_names = X.eps, X.dtype, X.names
    moments.y_is_vector, moments.target_names = y.is_vector, _target_names(y)
    return moments


def _target_names(y: Table) -> list[str] | None:
    """One target cannot be taken for another, so its name is free to change."""
    return None if y.names is None or y.n_columns == 1 else [str(name) for name in y.names]


def moved(moments: Moments, basis: Basis) -> Moments:
    """Return the same moments in another basis."""
    return moments._replace(sums=moments._sums_in(basis), basis=basis)


def unshifted_exponents(basis: Basis) -> Array:
    """Return the powers of two that scale the columns of [X, y] about zero."""
    return np.maximum(basis.exponent, np.where(basis.shift != 0, exponent_of(basis.shift), basis.exponent))


def flattened(moments: Moments) -> Moments:
    """Return the moments of the raw terms, unshifted, as if each had been a column of X."""
    basis, terms = moments.basis, moments.terms
    exponent = unshifted_exponents(basis)
    sums = moments._sums_in(basis._replace(shift=np.zeros_like(basis.shift), exponent=exponent))
    flat = Basis(np.zeros(len(sums) - 1), terms.exponents(exponent)[1:], basis.weight_exponent)
    return moments._replace(sums=sums, basis=flat, terms=terms_of(terms.count), eps=np.zeros(terms.count))


def rounding_floor(moments: Moments) -> Floats:
    return kernel.rounding_floor(moments.sums.pairs, moments.basis, moments.eps)
