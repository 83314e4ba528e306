"""Polynomial terms: which there are, and how they change when the variables are shifted."""

import functools
import itertools
import math
import numbers
import os
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fastgd._native.wide import Wide

BYTES_PER_PRODUCT = 64  # the sums, in 106 bits, and the working copies that a solve makes


class Terms:
    """The columns [1, terms], in the order of scikit-learn's PolynomialFeatures."""

    def __init__(self, variables: int, degree: int, interaction_only: bool) -> None:
        self.variables, self.degree, self.interaction_only = variables, degree, interaction_only
        self.count = _count(variables, degree, interaction_only)
        self.recipes: NDArray[np.intp] | None = None
        if self.count > variables:
            require_memory(self.count, f"Degree {degree} on {variables} columns makes {self.count:,} terms")
            higher = list(self._columns)[1 + variables :]
            self.recipes = np.array([(self._columns[term[:-1]], 1 + term[-1]) for term in higher], np.intp)

    @property
    def is_linear(self) -> bool:
        return self.recipes is None

    @functools.cached_property
    def _columns(self) -> dict[tuple[int, ...], int]:
        """The column of each term, which is named by its variables: (0, 0, 2) is x0² x2."""
        choose = itertools.combinations if self.interaction_only else itertools.combinations_with_replacement
        terms = (term for degree in range(self.degree + 1) for term in choose(range(self.variables), degree))
        return {term: column for column, term in enumerate(terms)}

    @functools.cached_property
    def _levels(self) -> list[tuple[slice, NDArray[np.intp], NDArray[np.intp]]]:
        """For each degree from 2: its columns, and the two factors of each."""
        if self.recipes is None:
            return []
        sizes = list(Counter(map(len, self._columns)).values())
        edges = itertools.pairwise(itertools.accumulate(sizes))
        skip = 1 + self.variables
        return [(slice(a, b), *self.recipes[a - skip : b - skip].T) for a, b in edges if a >= skip]

    @functools.cached_property
    def _quotients(self) -> NDArray[np.intp]:
        """At [column of a variable, column of a term], the column of the term over the variable; else -1."""
        table = np.full((1 + self.variables, 1 + self.count), -1, np.intp)
        for term, column in self._columns.items():
            for place, variable in enumerate(term):
                table[1 + variable, column] = self._columns[term[:place] + term[place + 1 :]]
        return table

    def derivatives(self) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]]:
        """Yield for each variable: the columns that hold it, its power in each, and those columns over it."""
        for quotients in self._quotients[1:]:
            columns = remaining = np.flatnonzero(quotients >= 0)
            powers = np.zeros(len(columns), np.intp)
            for _ in range(self.degree):
                remaining = np.where(remaining >= 0, quotients[remaining], -1)
                powers += remaining >= 0
            yield columns, powers, quotients[columns]

    def names(self, variables: Sequence[str]) -> list[str]:
        powers = (Counter(term).items() for term in self._columns if term)
        return [" ".join(variables[v] + (f"^{power}" if power > 1 else "") for v, power in term) for term in powers]

    def exponents(self, exponent: NDArray[np.intc]) -> NDArray[np.intc]:
        """Return the powers of two that scale [1, terms, y], given those that scale [X, y]."""
        out = np.zeros(1 + self.count + len(exponent) - self.variables, np.intc)
        out[1 : 1 + self.variables] = exponent[: self.variables]
        out[1 + self.count :] = exponent[self.variables :]
        for columns, left, right in self._levels:
            out[columns] = out[left] + out[right]
        return out

    def substitution(self, step: Wide) -> Wide:
        """Return the matrix that turns [1, terms, y] of u into those of u + step: the binomial expansion.

        `step` has an entry for each variable, and then one for each target, if there are any.
        """
        size = 1 + self.count
        change = Wide.identity(size + len(step) - self.variables)
        change[1 : 1 + self.variables, 0] = step[: self.variables]
        change[size:, 0] = step[self.variables :]
        for columns, left, right in self._levels:
            quotients = self._quotients[right]
            times_variable = change[left[:, None], quotients] * (quotients >= 0)
            change[columns, :size] = change[left, :size] * step[right - 1, None] + times_variable
        return change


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
