"""Fit generated data with the reference, the kernel and the normal equation, and compare the answers and times."""

import time
from collections.abc import Callable

import numpy as np

import fastgd
from fastgd import reference

ROWS = 200_000
TRUE_THETA = np.array([4.0, 3.0, -2.0, 0.5])
ETA = 0.05


def main() -> None:
    rng = np.random.default_rng(0)
    X_b = np.column_stack([np.ones(ROWS), rng.normal(size=(ROWS, len(TRUE_THETA) - 1))])
    y = X_b @ TRUE_THETA + rng.normal(size=ROWS)
    start = np.zeros(len(TRUE_THETA))
    # The reference comes last, because NumPy's threads go on spinning for a moment after it.
    fits: dict[str, Callable[[], np.ndarray]] = {
        "normal equation": lambda: fastgd.normal_equation(X_b, y),
        "kernel descent": lambda: fastgd.gradient_descent(X_b, y, start, ETA),
        "reference descent": lambda: reference.gradient_descent(X_b, y, start, ETA),
    }
    fastgd.show_config()
    print(f"\n{ROWS:,} noisy rows, made from theta = {TRUE_THETA}\n")
    for name, fit in fits.items():
        began = time.perf_counter()
        theta = fit()
        milliseconds = 1000 * (time.perf_counter() - began)
        print(f"{name:<18}{''.join(f'{value:11.6f}' for value in theta)}{milliseconds:10.1f} ms")


if __name__ == "__main__":
    main()
