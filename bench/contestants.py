"""Each public call, as fastgd and as each peer would make it.

A contestant takes a case and returns the call to time, or None if it has no such call. For a fit, that call returns the
slopes, so that answers can be compared.
"""

import functools
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from inputs import Case
from scipy import sparse
from sklearn import linear_model
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import fastgd

type Call = Callable[[], Any]
type Contestant = Callable[[Case], Call | None]

MOST_COLUMNS = 3000  # for the peers that always form p × p products; beyond, they run for minutes
BATCH_ROWS = 100_000


def our_model(case: Case) -> Any:
    if case.degree > 1:
        return fastgd.PolynomialRegression(case.degree, alpha=case.alpha)
    return fastgd.Ridge(case.alpha) if case.alpha else fastgd.LinearRegression()


def _terms(case: Case, X: Any) -> Any:
    return X if case.degree == 1 else PolynomialFeatures(case.degree, include_bias=False).fit_transform(X)


def _is_sparse(case: Case) -> bool:
    return sparse.issparse(case.X)


def _intelex(case: Case) -> Any:
    from sklearnex import linear_model as accelerated

    if case.values.shape[1] <= MOST_COLUMNS:
        return accelerated.Ridge(case.alpha) if case.alpha else accelerated.LinearRegression()


def _glum(case: Case) -> Any:
    from glum import GeneralizedLinearRegressor

    weight = len(case.y) if case.weights is None else case.weights.sum()
    if case.y.ndim == 1 and case.values.shape[1] <= MOST_COLUMNS:
        return GeneralizedLinearRegressor(family="normal", alpha=case.alpha / weight)


class _PolarsDs:
    def __init__(self, alpha: float) -> None:
        from polars_ds.linear_models import LR

        self.model = LR(has_bias=True, lambda_=alpha)
        self.predict = self.model.predict

    def fit(self, X: Any, y: Any, sample_weight: None) -> _PolarsDs:
        self.coef_ = self.model.fit(X, y).coeffs()
        return self


def _polars_ds(case: Case) -> Any:
    fits = case.y.ndim == 1 and case.weights is None and case.values.shape[1] <= MOST_COLUMNS
    return _PolarsDs(case.alpha) if fits and not _is_sparse(case) else None


def _scikit_learn(case: Case) -> Any:
    if case.alpha:
        return linear_model.Ridge(case.alpha)
    return linear_model.LinearRegression(tol=1e-9) if _is_sparse(case) else linear_model.LinearRegression()


def _ridge(case: Case) -> Any:
    return linear_model.Ridge(case.alpha or 1e-9, solver="sparse_cg" if _is_sparse(case) else "cholesky", tol=1e-9)


MODELS: dict[str, Callable[[Case], Any]] = {
    "scikit-learn": _scikit_learn,
    "scikit-learn Ridge": _ridge,
    "intelex": _intelex,
    "glum": _glum,
    "polars-ds": _polars_ds,
}


def _peer_fit(make: Callable[[Case], Any], case: Case) -> Call | None:
    model = make(case)
    return model and (lambda: model.fit(_terms(case, case.X), case.y, sample_weight=case.weights).coef_)


def _our_fit(method: str, case: Case) -> Call:
    fit = getattr(our_model(case), method)
    return lambda: fit(case.X, case.y, sample_weight=case.weights).coef_


def _lstsq(case: Case) -> Call | None:
    def fit() -> np.ndarray:
        X, y = np.column_stack([np.ones(len(case.y)), _terms(case, case.X)]), case.y
        if case.weights is not None:
            root = np.sqrt(case.weights)
            X, y = X * root[:, None], (y.T * root).T
        return np.linalg.lstsq(X, y)[0][1:].T

    return None if case.alpha or _is_sparse(case) else fit


def _polyfit(case: Case) -> Call | None:
    fits = case.values.shape[1] == 1 and case.y.ndim == 1 and case.weights is None and not case.alpha
    return (lambda: np.polyfit(case.values[:, 0], case.y, case.degree)[-2::-1]) if fits else None


def _after_fit(method: str, make: Callable[[Case], Any], case: Case, rows: int | None = None) -> Call | None:
    model = make(case)
    if not hasattr(model, method):
        return None
    if case.degree > 1 and make is not our_model:
        if isinstance(model, _PolarsDs):
            return None
        model = make_pipeline(PolynomialFeatures(case.degree, include_bias=False), model).fit(case.X, case.y)
    else:
        model.fit(case.X, case.y, sample_weight=case.weights)
    X = case.X if rows is None else case.X[:rows]
    return functools.partial(getattr(model, method), *((X, case.y) if method == "score" else (X,)))


def _fitted_calls(method: str, rows: int | None = None) -> dict[str, Contestant]:
    makers = {"fastgd": our_model} | {name: MODELS[name] for name in ("scikit-learn Ridge", "intelex", "polars-ds")}
    return {name: functools.partial(_after_fit, method, make, rows=rows) for name, make in makers.items()}


def _function(name: str, arguments: Callable[[Case], tuple[Any, ...]]) -> dict[str, Contestant]:
    def prepare(module: Any, case: Case) -> Call:
        return functools.partial(getattr(module, name), *arguments(case))

    return {"fastgd": functools.partial(prepare, fastgd), "reference": functools.partial(prepare, fastgd.reference)}


def _at_a_point(case: Case) -> tuple[Any, ...]:
    return np.linspace(-1, 1, case.X.shape[1]), case.X, case.y


def _from_zeros(case: Case) -> tuple[Any, ...]:
    return case.X, case.y, np.zeros(case.X.shape[1]), case.eta


def _sgd(case: Case) -> Call | None:
    scaler, sgd = StandardScaler(with_mean=not _is_sparse(case)), linear_model.SGDRegressor(random_state=0)
    return (lambda: make_pipeline(scaler, sgd).fit(_terms(case, case.X), case.y)) if case.y.ndim == 1 else None


def _statsmodels(case: Case) -> Call:
    import statsmodels.api as sm

    return lambda: sm.OLS(case.y, sm.add_constant(_terms(case, case.X))).fit().summary()


def _in_batches(case: Case) -> Call:
    def fit() -> np.ndarray:
        model = our_model(case)
        for start in range(0, len(case.y), BATCH_ROWS):
            model.partial_fit(case.X[start : start + BATCH_ROWS], case.y[start : start + BATCH_ROWS])
        return model.coef_

    return fit


def _on_dask(make: Callable[[Case], Any], case: Case) -> Call:
    import dask.array as da

    X = da.from_array(case.X, chunks=("auto", -1), name=False)
    y = da.from_array(case.y, chunks=X.chunks[:1], name=False)
    return lambda: make(case).fit(X, y).coef_


def _dask_ml(case: Case) -> Any:
    from dask_ml.linear_model import LinearRegression

    return LinearRegression()


def _importing(statement: str, case: Case) -> Call:
    return functools.partial(subprocess.check_call, [sys.executable, "-c", statement])


_FITS = {name: functools.partial(_peer_fit, make) for name, make in MODELS.items()}
_FITS |= {"lstsq": _lstsq, "polyfit": _polyfit}
_ONE_FIT = functools.partial(_our_fit, "fit")

CALLS: dict[str, dict[str, Contestant]] = {
    "residual": _function("residual", _at_a_point),
    "loss": _function("loss", _at_a_point),
    "gradient": _function("gradient", _at_a_point),
    "normal_equation": _function("normal_equation", lambda case: (case.X, case.y)),
    "gradient_descent": _function("gradient_descent", _from_zeros),
    "fit": {"fastgd": _ONE_FIT} | _FITS,
    "fit_normal": {"fastgd": functools.partial(_our_fit, "fit_normal")} | _FITS,
    "fit_gd": {"fastgd": functools.partial(_our_fit, "fit_gd"), "SGDRegressor": _sgd},
    "predict": _fitted_calls("predict"),
    "predict one row": _fitted_calls("predict", rows=1),
    "score": _fitted_calls("score"),
    "fit + summary": {
        "fastgd": lambda case: lambda: str(our_model(case).fit(case.X, case.y).summary()),
        "statsmodels": _statsmodels,
    },
    "partial_fit": {"fastgd": _in_batches, "one fit": _ONE_FIT},
    "fit on Dask": {
        "fastgd": functools.partial(_on_dask, our_model),
        "dask-ml": functools.partial(_on_dask, _dask_ml),
        "one fit": _ONE_FIT,
    },
    "import": {
        "fastgd": functools.partial(_importing, "import fastgd"),
        "scikit-learn": functools.partial(_importing, "import sklearn.linear_model"),
    },
}


def agrees(call: str, case: Case, answer: Any, ours: Any) -> bool:
    """Tell whether a peer's answer is near enough to fastgd's for its time to count."""
    if call == "fit_gd" and isinstance(answer, Pipeline):  # SGDRegressor is never near, but may stop early by diverging
        return bool(answer.score(_terms(case, case.X), case.y) > 0)
    if call not in ("fit", "fit_normal"):
        return True
    terms = _terms(case, case.values[:2000])
    spread = 1 if sparse.issparse(terms) else terms.std(axis=0)
    error = abs((np.reshape(answer, np.shape(ours)) - ours) * spread).max() / abs(ours * spread).max()
    return bool(error <= (1e-3 if case.values.dtype == np.float32 else 1e-6))
