"""The two estimators that stand in for scikit-learn's."""

import copy
import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import linear_model

from fastgd._estimators.fitted import FITTED
from fastgd._estimators.least_squares import LeastSquares
from fastgd._estimators.shortcuts import fit_tiny
from fastgd._solvers.search import Limits


class _StandIn(LeastSquares):
    copy_X: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if sample_weight is None and fit_tiny(self, X, y):
            return self
        if isinstance(problem := self._read_parameters(), str):
            return self._fit_in_parent(X, y, sample_weight)
        return self._fit(problem, X, y, sample_weight)

    fit.__doc__ = LeastSquares.fit.__doc__

    def _fit_in_parent(self, X: Any, y: Any, sample_weight: Any) -> Self:
        twin = copy.copy(self)._commit({})  # so that a failure leaves this one whole
        twin.copy_X = True  # inputs are never written to
        super(LeastSquares, twin).fit(X, y, sample_weight)  # type: ignore[misc]
        fitted = {name: value for name, value in vars(twin).items() if name in FITTED}
        return self._commit({"solver_": "scikit-learn"} | fitted)


class LinearRegression(_StandIn, linear_model.LinearRegression):
    """Ordinary least squares: scikit-learn's `LinearRegression`, faster and exact.

    Parameters
    ----------
    fit_intercept : bool, default True
    copy_X : bool, default True
        Either way, X is neither copied nor written to.
    tol : float or None, default None
        None drops a direction only if it is no larger than X's rounding. A number passes the fit to scikit-learn.
    n_jobs : int or None, default None
        Threads. None is all the cores that affinity and OMP_NUM_THREADS allow. The result does not depend on it.
    positive : bool, default False
        True keeps the slopes non-negative, and passes the fit to scikit-learn.

    Attributes
    ----------
    coef_ : (p,) or (targets, p)
        The slopes; the shortest ones, if columns are collinear.
    intercept_, interception_ : float or (targets,)
    rank_, singular_
        Of the centred X.
    solver_ : str
        The route: "cholesky", "dual", "sparse_cg", a descent's method, or "scikit-learn" if the fit was passed on.
    n_features_in_, feature_names_in_
    n_iter_, converged_, loss_history_, theta_path_
        After `fit_gd`.

    Examples
    --------
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.intercept_.item(), model.coef_.item()
    (1.0, 2.0)
    """

    __module__ = "fastgd"
    _parameter_constraints: ClassVar = {
        **linear_model.LinearRegression._parameter_constraints,
        "tol": [*linear_model.LinearRegression._parameter_constraints["tol"], None],
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _parent_parameter(self) -> str | None:
        return "positive=True" if self.positive else None if self.tol is None else f"tol={self.tol}"


class Ridge(_StandIn, linear_model.Ridge):
    """Least squares plus alpha * sum(slopes ** 2): scikit-learn's `Ridge`, faster and exact.

    Parameters
    ----------
    alpha : float or (targets,), default 1.0
    fit_intercept : bool, default True
    copy_X : bool, default True
        Either way, X is neither copied nor written to.
    max_iter : int or None, default None
        The most steps of an iterative solver.
    tol : float, default 1e-4
        For a named solver. The default routes are direct, or iterate to 1e-10, or to `tol` if that is smaller.
    solver : str, default "auto"
        Any other name passes the fit to scikit-learn.
    positive : bool, default False
        True keeps the slopes non-negative, and passes the fit to scikit-learn.
    random_state : int, RandomState or None
        For scikit-learn's "sag" and "saga".

    Its attributes are those of `LinearRegression`.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    __module__ = "fastgd"
    _keeps_target_axis = False

    def _alpha(self) -> Any:
        return read_alpha(self.alpha)

    def _limits(self) -> Limits:
        return Limits(self.max_iter, self.tol)

    def _parent_parameter(self) -> str | None:
        return "positive=True" if self.positive else None if self.solver == "auto" else f"solver={self.solver!r}"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False  # the kernel reads main memory
        return tags


def read_alpha(alpha: Any) -> Any:
    """Return one float, or an array with one for each target."""
    if type(alpha) is float and 0 <= alpha < math.inf:
        return alpha
    values = np.array(alpha, dtype=np.float64).ravel()
    if not ((values >= 0) & np.isfinite(values)).all():
        raise ValueError(f"alpha must be finite, and zero or more, not {alpha!r}.")
    return values.item() if len(values) == 1 else values
