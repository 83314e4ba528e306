"""Generated problems, of the kinds that users have."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

Rng = np.random.Generator


@dataclass
class Case:
    """One input. `X` is held as a user might hold it; `values` is the same as a plain array or matrix."""

    X: Any
    y: np.ndarray
    values: Any
    weights: np.ndarray | None = None
    alpha: float = 0.0
    degree: int = 1
    eta: float = 0.01

    @functools.cached_property
    def bytes(self) -> int:
        X = self.values
        return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes


def plain(rng: Rng, n: int, p: int) -> np.ndarray:
    return rng.standard_normal((n, p))


def correlated(rng: Rng, n: int, p: int) -> np.ndarray:
    return 0.3 * plain(rng, n, p) + plain(rng, n, 3) @ plain(rng, 3, p)


def skewed(rng: Rng, n: int, p: int) -> np.ndarray:
    return np.exp(plain(rng, n, p))


def offset(rng: Rng, n: int, p: int) -> np.ndarray:
    """Raw measurements: each column in its own units, and far from zero."""
    return (plain(rng, n, p) + rng.uniform(0, 100, p)) * 10 ** rng.uniform(-1, 3, p)


def ill_conditioned(rng: Rng, n: int, p: int) -> np.ndarray:
    return plain(rng, n, p) @ (np.geomspace(1, 1e-8, p)[:, None] * np.linalg.qr(plain(rng, p, p))[0])


def collinear(rng: Rng, n: int, p: int) -> np.ndarray:
    X = plain(rng, n, p)
    X[:, -1] = X[:, 0] + X[:, 1]
    return X


def one_hot(rng: Rng, n: int, p: int) -> np.ndarray:
    """Full sets of up to 40 uneven levels in four fifths of the columns, beside real ones."""
    X = plain(rng, n, p)
    for levels in np.array_split(np.arange(4 * p // 5), p // 50 + 1):
        if len(levels):
            odds = rng.uniform(0.2, 1, len(levels))
            X[:, levels] = rng.choice(levels, (n, 1), p=odds / odds.sum()) == levels
    return X


def scattered(rng: Rng, n: int, p: int) -> Any:
    """Sparse, with ten entries a row, or one column in a hundred if that is fewer."""
    count = n * min(10, max(1, p // 100))
    places = rng.integers(0, [[n], [p]], (2, count), np.int32)
    return sparse.csr_array((rng.standard_normal(count), tuple(places)), (n, p))


HOLDERS: dict[str, Callable[[Any], Any]] = {
    "C order": lambda X: X,
    "Fortran order": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]),
    "Polars": pl.from_numpy,
    "CSC": sparse.csc_array,
}


def make_case(
    n: int,
    p: int,
    columns: Callable[[Rng, int, int], Any] = plain,
    holder: str = "C order",
    *,
    noise: float = 1,
    targets: int = 1,
    weighted: bool = False,
    seed: int = 0,
    **settings: Any,
) -> Case:
    rng = np.random.default_rng([seed, n, p])
    values = columns(rng, n, p)
    spread = np.ones(p) if sparse.issparse(values) else values[:1000].std(axis=0)
    slopes = rng.standard_normal((p, targets)) / np.where(spread > 0, spread, 1)[:, None]
    y = values @ slopes + 4 + noise * rng.standard_normal((n, targets))
    X = HOLDERS[holder](values)
    if holder == "float32":
        values, y = X, y.astype(np.float32)
    weights = rng.uniform(0.5, 2, n) if weighted else None
    return Case(X, y[:, 0].copy() if targets == 1 else y, values, weights, **settings)


def with_ones(case: Case) -> Case:
    case.values[:, 0] = 1
    return case


def line() -> Case:
    """A hundred noisy points about a line, on which eta 0.01 takes 3,235 steps."""
    rng = np.random.RandomState(666)
    x = rng.random(100)
    X_b = np.column_stack([np.ones(100), x])
    return Case(X_b, 3 * x + 4 + rng.normal(size=100), X_b)
