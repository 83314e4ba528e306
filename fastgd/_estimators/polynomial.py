"""Least squares on polynomial terms."""

import numbers
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import Interval

from fastgd._estimators.least_squares import LeastSquares
from fastgd._estimators.linear import LinearRegression, Ridge, read_alpha
from fastgd._estimators.predicting import Formula
from fastgd._sources.basis import Basis
from fastgd._sources.terms import Terms, terms_of


def _read_only(name: str) -> property:
    def get(model: PolynomialRegression) -> Any:
        value = model.__dict__[name] if name in model.__dict__ else model.__getattr__(name)
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        return value

    return property(get, doc="Read-only, since predictions come from the coefficients of centred terms.")


class PolynomialRegression(LeastSquares, MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Least squares on the powers and products of X's columns, which are formed a few rows at a time.

    Parameters
    ----------
    degree : int, default 2
    alpha : float or (targets,), default 0
        The penalty on the squares of `coef_`.
    interaction_only : bool, default False
        Whether to leave out the terms that have a column more than once.
    fit_intercept : bool, default True
    n_jobs : int or None, default None
        Threads, as for `LinearRegression`.

    Attributes
    ----------
    coef_ : (terms,) or (targets, terms)
        In X's own units, and in the order of scikit-learn's `PolynomialFeatures(include_bias=False)`.

    The others are those of `LinearRegression`. Use `predict` rather than `coef_` for values: far from zero, raw terms
    cancel.

    Examples
    --------
    >>> PolynomialRegression(degree=2).fit([[0], [1], [2], [3]], [1, 6, 17, 34]).coef_
    array([2., 3.])
    """

    __module__ = "fastgd"
    _parameter_constraints: ClassVar = {
        "degree": [Interval(numbers.Integral, 1, None, closed="left")],
        "alpha": Ridge._parameter_constraints["alpha"],
        "interaction_only": ["boolean"],
        "fit_intercept": ["boolean"],
        "n_jobs": LinearRegression._parameter_constraints["n_jobs"],
    }
    coef_ = _read_only("coef_")
    intercept_ = _read_only("intercept_")

    def __init__(
        self,
        degree: int = 2,
        *,
        alpha: Any = 0,
        interaction_only: bool = False,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.interaction_only = interaction_only
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def _alpha(self) -> Any:
        return read_alpha(self.alpha)

    def _terms(self, variables: int) -> Terms:
        return terms_of(variables, self.degree, self.interaction_only)

    def _formula(self) -> Formula:
        if not hasattr(self, "_centred"):
            return super()._formula()
        basis, p = self._moments.basis, self.n_features_in_
        theta = np.ldexp(self._centred, basis.exponent[p:, None])
        theta[:, 0] += basis.shift[p:]
        return Formula(theta, Basis(basis.shift[:p], basis.exponent[:p], recipes=basis.recipes))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
