"""Polynomial terms: which there are, and how they change when the variables are shifted."""

import functools
import itertools
import math
import numbers
import os
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastgd._native.shear import Shear
from fastgd._native.wide import Wide

BYTES_PER_PRODUCT = 64  # the sums, in 106 bits, and the working copies that a solve makes

type Indices = NDArray[np.intp]


class Terms:
    """The columns [1, terms], in the order of scikit-learn's PolynomialFeatures."""

    def __init__(self, variables: int, degree: int, interaction_only: bool) -> None:
        self.variables, self.degree, self.interaction_only = variables, degree, interaction_only
        self.count = _count(variables, degree, interaction_only)
        self.recipes: Indices | None = None  # the two earlier columns whose product is each term of degree 2 and up
        if self.count > variables:
            require_memory(self.count, f"Degree {degree} on {variables} columns makes {self.count:,} terms")
            higher = list(self._columns)[1 + variables :]
            self.recipes = np.array([(self._columns[term[:-1]], 1 + term[-1]) for term in higher], np.intp)
        self.is_linear = self.recipes is None
        self._moves_with: dict[int, Indices] = {}

    @functools.cached_property
    def _columns(self) -> dict[tuple[int, ...], int]:
        """The column of each term, which is named by its variables: (0, 0, 2) is x0² x2."""
        choose = itertools.combinations if self.interaction_only else itertools.combinations_with_replacement
        terms = (term for degree in range(self.degree + 1) for term in choose(range(self.variables), degree))
        return {term: column for column, term in enumerate(terms)}

    @functools.cached_property
    def derivatives(self) -> list[Indices]:
        """For each variable, three rows: the columns that hold it, its power in each, and those columns over it."""
        found: list[list[tuple[int, int, int]]] = [[] for _ in range(self.variables)]
        for term, column in self._columns.items():
            for variable, power in Counter(term).items():
                place = term.index(variable)
                found[variable].append((column, power, self._columns[term[:place] + term[place + 1 :]]))
        return [np.array(entries, np.intp).T.copy() for entries in found]

    @functools.cached_property
    def multiples(self) -> Indices:
        """For each variable, the column of its product with each column, or -1 where that is no term."""
        multiples = np.full((self.variables, 1 + self.count), -1, np.intp)
        for variable, (columns, _, quotients) in enumerate(self.derivatives):
            multiples[variable, quotients] = columns
        return multiples

    @functools.cached_property
    def _powers(self) -> Indices:
        """For each variable, its power in each column."""
        powers = np.zeros((self.variables, 1 + self.count), np.intp)
        for variable, (columns, its_powers, _) in enumerate(self.derivatives):
            powers[variable, columns] = its_powers
        return powers

    def order(self, variables: Indices) -> Indices:
        """Return the columns in the order that they would have if the variables came in this one."""
        return np.lexsort(np.vstack([-self._powers[variables[::-1]], self._powers.sum(axis=0)]))

    def names(self, variables: Sequence[str]) -> list[str]:
        powers = (Counter(term).items() for term in self._columns if term)
        return [" ".join(variables[v] + (f"^{power}" if power > 1 else "") for v, power in term) for term in powers]

    def exponents(self, exponent: NDArray[np.intc]) -> NDArray[np.intc]:
        """Return the powers of two that scale [1, terms, y], given those that scale [X, y]."""
        out = np.zeros(1 + self.count + len(exponent) - self.variables, np.intc)
        out[1 : 1 + self.variables] = exponent[: self.variables]
        out[1 + self.count :] = exponent[self.variables :]
        if not self.is_linear:
            out[: 1 + self.count] = exponent[: self.variables] @ self._powers
        return out

    @functools.cached_property
    def moves(self) -> Indices:
        """How [1, terms] follow a shift of the variables, as a `Shear`'s moves: the binomial expansion, as Pascal's."""
        if self.is_linear:  # every fit asks, and listing thousands of derivatives would take milliseconds
            variables = np.arange(self.variables, dtype=np.intp)
            return np.column_stack([1 + variables, np.zeros_like(variables), variables])
        moves = [
            (column, quotient, variable)
            for variable, derivative in enumerate(self.derivatives)
            for least in range(derivative[1].max(), 0, -1)
            for column, power, quotient in derivative.T.tolist()
            if power >= least
        ]
        return np.array(moves, np.intp)

    def moves_with(self, targets: int) -> Indices:
        """Return the same for [1, terms, y]."""
        if targets not in self._moves_with:
            of_y = np.array([(1 + self.count + k, 0, self.variables + k) for k in range(targets)], np.intp)
            self._moves_with[targets] = np.concatenate([self.moves, of_y.reshape(-1, 3)])
        return self._moves_with[targets]

    def shift(self, step: Wide) -> Shear:
        """Return the change from [1, terms, y] of u to those of u + step.

        `step` has an entry for each variable, and then one for each target, if there are any.
        """
        return Shear(self.moves_with(len(step) - self.variables), step)


@functools.lru_cache(maxsize=16, typed=True)
def terms_of(variables: int, degree: int = 1, interaction_only: bool = False) -> Terms:
    if isinstance(degree, bool) or not isinstance(degree, numbers.Integral) or degree < 1:
        raise ValueError(f"degree must be a whole number from 1 up, not {degree!r}.")
    degree = min(int(degree), variables) if interaction_only else int(degree)
    return Terms(variables, degree, bool(interaction_only) and degree > 1)


def _count(variables: int, degree: int, interaction_only: bool) -> int:
    if interaction_only:
        return sum(math.comb(variables, k) for k in range(1, degree + 1))
    return math.comb(variables + degree, degree) - 1


def require_memory(columns: int, cause: str) -> None:
    """Refuse moments that this machine could never hold."""
    most = math.isqrt(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // BYTES_PER_PRODUCT)
    if columns > most:
        raise ValueError(
            f"{cause}, and this machine's memory holds the moments of at most {most:,}. "
            "Use fewer columns or a lower degree."
        )
