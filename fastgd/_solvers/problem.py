"""What every solver is asked, and what it answers."""

from dataclasses import dataclass
from typing import NamedTuple

from fastgd._native.wide import Floats, Wide
from fastgd._sources.moments import Moments


class Problem(NamedTuple):
    """Minimise sum(w * residual ** 2) + alpha * sum(slopes ** 2)."""

    alpha: float | Floats  # one for all targets, or one for each
    fit_intercept: bool

    def check(self, targets: int) -> None:
        if not isinstance(self.alpha, float) and len(self.alpha) != targets:
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {len(self.alpha)} != {targets}"
            )


AS_GIVEN = Problem(alpha=0.0, fit_intercept=False)  # that of the five functions


class Trace(NamedTuple):
    """The course of a descent."""

    losses: Floats  # at the start, and after each step
    path: Floats | None  # (steps + 1, targets, 1 + slopes)
    converged: bool
    method: str
    eta: float | None


class Geometry(NamedTuple):
    """What the dual route knows of X: enough for its singular values."""

    products: Wide  # of the rows, less the origin's; to be multiplied by 4 ** exponent
    exponent: int
    weights: Floats


@dataclass(slots=True)
class Solution:
    theta: Floats  # (targets, 1 + slopes), in the user's units; the intercept comes first, and may be 0
    solver: str
    rank: int | None = None  # of the centred X, where the solve found it
    moments: Moments | None = None
    centred: Wide | None = None  # coefficients on the moments' own [1, terms] that fit the rows as theta does
    geometry: Geometry | None = None
    singular: Floats | None = None  # only from a route that keeps nothing to find them from later
    n_iter: int | None = None
    trace: Trace | None = None
    notices: tuple[str, ...] = ()  # about the data
    shortfall: str | None = None  # why the answer is not the optimum
