"""`predict` and `score` on the kernel."""

import copy
import functools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from fastgd._estimators.fitted import Fitted, brief_slices, warn
from fastgd._estimators.scoring import join_errors, measure_errors
from fastgd._estimators.shortcuts import ShortPredicting
from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources.basis import Basis
from fastgd._sources.faults import no_weight
from fastgd._sources.partitions import Partitions, Source, open_source
from fastgd._sources.rows import Proxy, Rows
from fastgd._sources.table import FLOAT32, FLOAT64, Array, Table


class Formula(NamedTuple):
    """A prediction is theta @ [1, terms], with the terms of X read in the basis, if there is one."""

    theta: Floats
    basis: Basis | None = None

    @property
    def n_features(self) -> int:
        return len(self.basis.shift) if self.basis else self.theta.shape[1] - 1


class Predicting(ShortPredicting, Fitted):
    def _predict(self, X: Any) -> Any:
        self._require_fitted()
        state, coef = self.__dict__, np.asarray(self.coef_)
        source = open_source(X, None, None, state.get("n_jobs"))
        self._check_names(X, source.X)
        dtype = FLOAT32 if coef.dtype == FLOAT32 and source.X.dtype == FLOAT32 else FLOAT64
        if type(source) is Rows and "_centred" not in state and coef.shape[-1] == source.X.n_columns:
            if coef.ndim == 2 and 0 < source.n_rows < len(coef):
                return _predict_few_rows(coef, self.intercept_, dtype, source)
            if source.X.names and len(parts := source.X.parts) == 1:  # for a frame, as `predict` has for an array
                short = kernel.short_pass(coef, parts[0], None, self.intercept_, kernel.PREDICTIONS, source.n_jobs)
                if short is not None:
                    return short
        formula = self._formula()
        self._check_count(source.X, formula.n_features)
        predict = functools.partial(_predict_rows, formula, dtype, coef.ndim)
        return source.map_rows(predict, coef.shape[:-1], dtype) if isinstance(source, Partitions) else predict(source)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² = 1 - sum(w * (y - prediction) ** 2) / sum(w * (y - mean) ** 2), averaged over the targets."""
        if type(self).predict is not Predicting.predict:  # a subclass is scored on its own predictions
            return RegressorMixin.score(self, X, y, sample_weight)
        self._require_fitted()
        formula, source = self._formula(), self._open(X, y, sample_weight)
        self._check_names(X, source.X)
        self._check_count(source.X, formula.n_features)
        measure = functools.partial(measure_errors, *formula)
        errors = source.reduce(measure, join_errors) if isinstance(source, Partitions) else measure(source)
        if not errors[0].root_weight:
            raise no_weight()
        if errors[0].rows < 2:
            warn("R^2 score is not well-defined with less than two samples.", UndefinedMetricWarning)
            return float("nan")
        return sum(target.r2 for target in errors) / len(errors)

    def _open(self, X: Any, y: Any, sample_weight: Any) -> Source:
        if y is None:
            raise ValueError(f"This {type(self).__name__} estimator requires y to be passed, but the target y is None.")
        return open_source(X, y, sample_weight, self.__dict__.get("n_jobs"))

    def _require_fitted(self) -> None:
        if "coef_" not in self.__dict__ and "_moments" not in self.__dict__:
            check_is_fitted(self, "coef_")

    def _formula(self) -> Formula:
        return Formula(self._stacked_theta())

    def _check_count(self, table: Table, expected: int) -> None:
        if table.n_columns != expected:
            raise ValueError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting {expected} features "
                "as input."
            )

    def _check_names(self, X: Any, table: Table) -> None:
        names, fitted_names = table.names, self.__dict__.get("feature_names_in_")
        if fitted_names is None:
            agree = names is None or not any(isinstance(name, str) for name in names)
        else:
            agree = fitted_names.tolist() == names
        if not agree:
            self._object_to_names(X, names)

    def _object_to_names(self, X: Any, names: Sequence[Any] | None) -> None:
        """Warn or raise in scikit-learn's own words, which programs filter on."""
        stand_in = copy.copy(self)
        stand_in.__dict__.pop("n_features_in_", None)  # the count is checked apart
        check = functools.partial(validate_data, stand_in, getattr(X, "_meta", X), reset=False, skip_check_array=True)
        if not ("feature_names_in_" in self.__dict__ and names and all(isinstance(name, str) for name in names)):
            check()
            return
        with warnings.catch_warnings(action="ignore"):  # it cannot read the names of every kind of frame
            check()
        raise ValueError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"{self.feature_names_in_.tolist()}, not {list(names)}."
        )


def _predict_rows(formula: Formula, dtype: np.dtype, ndim: int, rows: Rows) -> Array:
    predicted = rows.residuals(*formula, dtype)
    return predicted if ndim == 2 else predicted[:, 0]


def _predict_few_rows(coef: Array, intercept: Any, dtype: np.dtype, rows: Rows) -> Array:
    """With more targets than rows, the slopes take X's part, so that the larger matrix is the one read in place."""
    slopes = Proxy(Table([coef], len(coef), coef.shape[1], [coef.dtype]), rows)
    predicted = np.empty((rows.n_rows, len(coef)), dtype)
    for step in brief_slices(rows.n_rows, max(coef.shape)):
        np.add(slopes.residuals(np.ascontiguousarray(rows.X.dense(step))).T, intercept, out=predicted[step])
    return predicted
