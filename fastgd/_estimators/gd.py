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

    It minimises J = sum(w * residual ** 2) / sum(w). X is (n, p): an array, a list of rows, a pandas or Polars frame, a
    SciPy sparse matrix, or a Dask array or frame.

    Parameters
    ----------
    eta : float or None, default None
        Each step is theta -= eta * gradient. None picks the steps, and runs to the optimum.
    n_iters : number, default 10_000
        The most steps to take.
    epsilon : float or None, default None
        Stop after a step that changes J by less. None is 1e-8 with an `eta`, and no limit without. 0 takes exactly
        `n_iters` steps, and never warns.
    method : "auto", "batch", "coordinate" or "conjugate", default "auto"
        "auto" is batch with an `eta`, and conjugate without. "coordinate" moves one entry of theta at a time, and
        counts a sweep as one step. "conjugate" takes no `eta`.
    scaling : "auto", "std", "range" or None, default "auto"
        How the columns are scaled for the descent; results are in your units. "auto" is None with an `eta`, and "std"
        without.
    initial_theta : (1 + p,), (targets, 1 + p) or None, default None
        The intercept, then the slopes. None is zeros.
    keep_path : bool, default False
        Whether to keep `theta_path_`.
    verbose : bool, default False
        Whether to show a progress bar, which needs the `progress` extra.
    fit_intercept : bool, default True
    n_jobs : int or None, default None
        Threads. None is all the cores that affinity and OMP_NUM_THREADS allow. The result does not depend on it.

    Attributes
    ----------
    coef_ : (p,) or (targets, p)
    intercept_ : float or (targets,)
    n_iter_, converged_
        The steps taken, and whether the descent reached its goal.
    loss_history_ : (n_iter_ + 1,)
        J at the start and after each step.
    theta_path_ : (n_iter_ + 1, 1 + p) or (n_iter_ + 1, targets, 1 + p)
        With `keep_path`: the intercept and then the slopes, at the start and after each step.

    The others are those of `LinearRegression`. `fit` raises `DivergenceError` if `eta` is too large, and gives a
    `ConvergenceWarning` if the descent ends well short of the optimum.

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
        self._read_parameters()
        steps = self.eta, self.n_iters, self.epsilon, self.method, self.scaling, self.initial_theta
        return self._descend(X, y, sample_weight, Options(*steps, bool(self.keep_path), bool(self.verbose)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
