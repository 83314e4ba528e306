"""Gradient descent with its options as parameters, for pipelines and searches."""

import numbers
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions

from fastgd._estimators.least_squares import Fitting
from fastgd._estimators.linear import LinearRegression
from fastgd._solvers.options import METHODS, SCALINGS, Options


class GDRegressor(Fitting, MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Linear regression whose `fit` is `LinearRegression.fit_gd`, for use in `Pipeline` and `GridSearchCV`.

    Parameters
    ----------
    eta : float or None, default None
        The step size. None picks the steps, and runs to the optimum.
    n_iters : number, default 10_000
        The most steps to take.
    epsilon, method, scaling, initial_theta, keep_path, verbose
        As for `LinearRegression.fit_gd`.
    fit_intercept, n_jobs
        As for `LinearRegression`, whose attributes it has too.

    Examples
    --------
    >>> GDRegressor(eta=0.1).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(2)
    array([2.])
    """

    __module__ = "fastgd"
    _parameter_constraints: ClassVar = {
        "eta": [Interval(numbers.Real, 0, None, closed="neither"), None],
        "n_iters": [Interval(numbers.Real, 0, None, closed="left")],
        "epsilon": [Interval(numbers.Real, 0, None, closed="left"), None],
        "method": [StrOptions(set(METHODS))],
        "scaling": [StrOptions(set(SCALINGS)), None],
        "initial_theta": ["array-like", None],
        "keep_path": ["boolean"],
        "verbose": ["verbose"],
        "fit_intercept": ["boolean"],
        "n_jobs": LinearRegression._parameter_constraints["n_jobs"],
    }

    def __init__(
        self,
        eta: float | None = None,
        n_iters: float = 10_000,
        *,
        epsilon: float | None = None,
        method: str = "auto",
        scaling: str | None = "auto",
        initial_theta: Any = None,
        keep_path: bool = False,
        verbose: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.eta = eta
        self.n_iters = n_iters
        self.epsilon = epsilon
        self.method = method
        self.scaling = scaling
        self.initial_theta = initial_theta
        self.keep_path = keep_path
        self.verbose = verbose
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Descend on X (n, p) and y (n,) or (n, targets), with optional weights (n,), and return the model."""
        self._check_parameters()
        steps = self.eta, self.n_iters, self.epsilon, self.method, self.scaling, self.initial_theta
        return self._descend(X, y, sample_weight, Options(*steps, bool(self.keep_path), bool(self.verbose)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
