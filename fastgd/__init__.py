"""Fast, exact linear regression by gradient descent and by the normal equation.

`LinearRegression`, `Ridge`, `PolynomialRegression` and `GDRegressor` are scikit-learn estimators. `residual`, `loss`,
`gradient`, `gradient_descent` and `normal_equation` are the functions of `fastgd.reference` on a compiled kernel.
`scale` scales features, `Moments` merges rows from anywhere, and `fastgd.plot` draws fits and descents.

>>> import fastgd
>>> fastgd.LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]])
array([21.])
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastgd import _native, reference
from fastgd._functions import gradient, gradient_descent, loss, normal_equation, residual, scale
from fastgd._native.pool import thread_count
from fastgd._solvers.stability import DivergenceError
from fastgd._sources.moments import Moments

if TYPE_CHECKING:
    from fastgd._estimators import GDRegressor, LinearRegression, PolynomialRegression, Ridge

__version__ = "0.4.2"
__all__ = [
    "DivergenceError",
    "GDRegressor",
    "LinearRegression",
    "Moments",
    "PolynomialRegression",
    "Ridge",
    "gradient",
    "gradient_descent",
    "loss",
    "normal_equation",
    "reference",
    "residual",
    "scale",
    "show_config",
]


def show_config() -> None:
    """Print the vector build in use, those that this processor can run, and the default number of threads."""
    print(f"fastgd {__version__}")
    print(f"build: {_native.BUILD} (this processor runs {', '.join(_native.builds())})")
    print(f"threads: {thread_count(None)}")


def __getattr__(name: str) -> Any:
    """Load scikit-learn and matplotlib, which take a second to import, only when they are first needed."""
    if name == "plot":
        return importlib.import_module("fastgd.plot")
    if name not in __all__:
        raise AttributeError(f"module 'fastgd' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module("fastgd._estimators"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "plot"})
