"""The choices that steer a descent, checked and with their defaults filled in."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgd._native.wide import Floats

TEXTBOOK_EPSILON = 1e-8
METHODS = ("auto", "batch", "coordinate", "conjugate")
SCALINGS = ("auto", "std", "range")


@dataclass(slots=True)
class Options:
    eta: float | None
    n_iters: float
    epsilon: float | None
    method: str
    scaling: str | None
    initial_theta: Any = None
    keep_path: bool = False
    verbose: bool = False
    callback: Callable[[Floats, float], object] | None = None

    def __post_init__(self) -> None:
        textbook = self.eta is not None
        if self.eta is not None and not (_is_real(self.eta) and 0 < self.eta < math.inf):
            raise ValueError(f"eta must be a positive, finite number, not {self.eta!r}. Try 0.01.")
        if not (_is_real(self.n_iters) and 0 <= self.n_iters < math.inf):
            raise ValueError(f"n_iters must be a finite number of steps, zero or more, not {self.n_iters!r}.")
        if self.epsilon is not None and not (_is_real(self.epsilon) and self.epsilon >= 0):
            raise ValueError(f"epsilon must be zero or more, not {self.epsilon!r}.")
        if self.method not in METHODS:
            raise ValueError(f"method must be 'batch', 'coordinate', 'conjugate' or 'auto', not {self.method!r}.")
        if self.scaling not in (*SCALINGS, None):
            raise ValueError(f"scaling must be 'std', 'range', None or 'auto', not {self.scaling!r}.")
        if textbook and self.method == "conjugate":
            raise ValueError("method='conjugate' picks its own steps. Leave eta out, or use 'batch' or 'coordinate'.")
        self.n_iters = int(self.n_iters)
        if self.method == "auto":
            self.method = "batch" if textbook else "conjugate"
        if self.scaling == "auto":
            self.scaling = None if textbook else "std"
        if self.epsilon is None and textbook:
            self.epsilon = TEXTBOOK_EPSILON


def _is_real(value: Any) -> bool:
    return type(value) in (float, int) or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def read_theta(theta: Any, label: str, length: int, hint: str, targets: int = 1) -> Floats:
    """Return a (targets, length) array, from one of that shape or from one vector for all targets."""
    try:
        values = np.asarray(theta)
        if values.dtype != np.float64:
            values = values.astype(np.float64, casting="unsafe" if values.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{label} must hold real numbers only. ({error})") from error
    if values.shape not in ((length,), (targets, length), (length, 1)):
        raise ValueError(f"{label} has shape {values.shape}, but must have length {length}: {hint}.")
    values = values.reshape(-1, length)
    if not math.isfinite(np.vdot(values, values)) and not np.isfinite(values).all():
        raise ValueError(
            f"{label} has NaN or infinity at entry {np.argwhere(~np.isfinite(values))[0, 1]}. Use numbers."
        )
    return np.ascontiguousarray(values) if len(values) == targets else np.repeat(values, targets, axis=0)
