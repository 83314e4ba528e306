"""The table of a fit's standard errors and tests."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from fastgd._native.wide import Floats
from fastgd._solvers.inference import analyse
from fastgd._solvers.problem import Problem
from fastgd._sources.moments import Moments

COLUMNS = ("coef", "stderr", "t", "p_value", "low", "high")


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Classical inference for a least-squares fit. It prints as a table.

    Attributes
    ----------
    names, coef, stderr, t, p_value, low, high : arrays
        One entry for the intercept, if it was fitted, and then one for each term. NaN marks a coefficient that the data
        cannot tell apart from others. `low` and `high` bound an interval of coverage `level`.
    r2, adjusted_r2 : float
        About y's mean; about zero if the model has neither an intercept nor a constant among its columns.
    residual_sd, f, f_p_value : float
    n, df_resid : int
        The rows of positive weight, and those less the rank.
    """

    names: Any
    coef: Floats
    stderr: Floats
    t: Floats
    p_value: Floats
    low: Floats
    high: Floats
    r2: float
    adjusted_r2: float
    residual_sd: float
    f: float
    f_p_value: float
    n: int
    df_resid: int
    level: float

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame, with a row for each name."""
        import pandas as pd

        return pd.DataFrame({column: getattr(self, column) for column in COLUMNS}, index=self.names)

    def __repr__(self) -> str:
        width = max(map(len, self.names))
        headings = (*COLUMNS[:4], f"{100 * self.level:g}% low", f"{100 * self.level:g}% high")
        lines = [" " * width + "".join(f"{heading:>14}" for heading in headings)]
        for name, *values in zip(self.names, *(getattr(self, column) for column in COLUMNS), strict=True):
            lines.append(f"{name:<{width}}" + "".join(f"{value:>14.6g}" for value in values))
        lines.append(f"\nn = {self.n}, df_resid = {self.df_resid}, residual_sd = {self.residual_sd:.6g}")
        lines.append(f"R2 = {self.r2:.6g}, adjusted {self.adjusted_r2:.6g}; F = {self.f:.6g}, p = {self.f_p_value:.3g}")
        return "\n".join(lines)


def summarise_fit(moments: Moments, problem: Problem, feature_names: Sequence[str], level: float) -> Summary:
    if np.any(problem.alpha):
        raise ValueError("summary is for unpenalised fits, since a penalty voids classical errors. Fit with alpha=0.")
    if moments.n_targets != 1:
        raise ValueError(f"summary is for one target, and this model has {moments.n_targets}. Fit each by itself.")
    if isinstance(feature_names, str) or len(feature_names) != moments.n_features:
        raise ValueError(f"feature_names must list {moments.n_features} names, one for each column of X.")
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    shown = slice(0 if problem.fit_intercept else 1, None)
    names = np.array(["intercept", *moments.terms.names([str(name) for name in feature_names])], dtype=object)
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has infinite t and F
        found = analyse(moments, problem.fit_intercept)
        coef, stderr = found.theta[shown], found.stderr[shown]
        df_resid, df_model = moments.n_rows - found.rank, found.rank - found.has_constant
        df = np.float64(df_resid or np.nan)
        t, margin = coef / stderr, special.stdtrit(df, (1 + level) / 2) * stderr
        f = found.explained * df / (np.float64(df_model or np.nan) * found.unexplained)
        return Summary(
            names=names[shown],
            coef=coef,
            stderr=stderr,
            t=t,
            p_value=2 * special.stdtr(df, -abs(t)),
            low=coef - margin,
            high=coef + margin,
            r2=found.explained,
            adjusted_r2=float(1 - found.unexplained * (moments.n_rows - found.has_constant) / df),
            residual_sd=found.residual_sd,
            f=float(f),
            f_p_value=float(special.fdtrc(df_model, df, f)),
            n=moments.n_rows,
            df_resid=df_resid,
            level=level,
        )
