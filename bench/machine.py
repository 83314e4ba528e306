"""What this machine can do at best, and a stopwatch."""

import functools
import importlib.metadata
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from inputs import Case
from scipy import sparse

NEAR_THE_LIMIT = 0.75
TINY = 1e-4  # seconds; where a peer takes less, matching it is the target
MANY_FLOPS = 1e9  # from here it is worth measuring gemm's rate afresh, since that drifts too
PACKAGES = "numpy scipy scikit-learn scikit-learn-intelex glum polars-ds statsmodels dask dask-ml"


def settle() -> None:
    """Wait for the threads of the last contestant's BLAS, which spin for a moment after a call."""
    for _ in range(100):
        began = time.process_time()
        time.sleep(0.01)
        if time.process_time() - began < 0.002:
            return


def best_time(call: Callable[[], Any], budget: float = 0.2, rounds: int = 3) -> float:
    times, deadline = [], time.perf_counter() + budget
    while len(times) < rounds or time.perf_counter() < deadline:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def calls_per_reading(call: Callable[[], Any]) -> int:
    """Return enough calls that the stopwatch's own 0.1 µs is under a hundredth of their time."""
    return math.ceil(1e-5 / best_time(call, 0.001))


@functools.cache
def _past_the_cache() -> np.ndarray:
    return np.ones((2**10, 2**15))


def bytes_per_second() -> float:
    """Measured afresh each time, since on a shared machine it can halve within seconds.

    BLAS reads several long rows at once, which memory serves faster than the one stream of a dot product.
    """
    values = _past_the_cache()
    return values.nbytes / best_time(lambda: values @ values[0], 0.1)


def flops_per_second() -> float:
    a, b, out = np.ones((3, 2000, 2000))
    return 2 * 2000**3 / best_time(lambda: np.matmul(a, b, out=out), 1)


_first_flops_per_second = functools.cache(flops_per_second)


def limit(call: str, case: Case) -> float:
    """Return the time to read X once or, for a dense fit, that of its n p min(n, p) flops if that is longer."""
    reading, (n, p) = case.bytes / bytes_per_second(), case.values.shape
    if call in ("residual", "loss", "gradient", "predict", "score") or sparse.issparse(case.values):
        return reading
    if call in ("predict one row", "import"):
        return 0
    flops = n * p * min(n, p)
    return max(reading, flops / (flops_per_second() if flops > MANY_FLOPS else _first_flops_per_second()))


def describe() -> str:
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES.split())
    return f"Reads {bytes_per_second() / 1e9:.0f} GB/s; gemm {flops_per_second() / 1e9:.0f} GFLOP/s. {versions}."
