"""scikit-learn's protocol around the solvers: parameters, fitted attributes and pickles."""

from fastgd._estimators.gd import GDRegressor
from fastgd._estimators.linear import LinearRegression, Ridge
from fastgd._estimators.polynomial import PolynomialRegression

__all__ = ["GDRegressor", "LinearRegression", "PolynomialRegression", "Ridge"]
