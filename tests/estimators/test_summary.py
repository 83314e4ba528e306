import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import PolynomialFeatures

from fastgd import GDRegressor, LinearRegression, Moments, PolynomialRegression, Ridge

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]
REAL = {  # the target, the columns to leave out, and how to read the file
    "boston.csv": ("MEDV", [], {}),
    "winequality-red.csv": ("quality", [], {"sep": ";"}),
    "bike_hour.csv": ("cnt", ["dteday", "casual", "registered"], {}),
    "housing.csv": ("median_house_value", ["ocean_proximity"], {}),
    "kc_house_data.csv": ("price", ["id", "date", "sqft_basement"], {}),
    "co2.csv": ("co2", [], {}),
    "ex1data1.txt": (1, [], {"header": None}),
    "ex1data2.txt": (2, [], {"header": None}),
}

rng = np.random.default_rng(0)
X = rng.normal(2, 1, (80, 3))
y = 1 + X @ [1, 0.1, -0.5] + rng.normal(size=80)
weights = rng.uniform(0.2, 5, 80)
ONE_HOT = np.eye(3)[np.arange(80) % 3]


def peer(X, y, weights=None, fit_intercept=True):
    design = np.column_stack([np.ones(len(X)), X]) if fit_intercept else np.asarray(X, float)
    return (sm.OLS(y, design) if weights is None else sm.WLS(y, design, weights)).fit()


def assert_matches(summary, result, rtol=1e-9, rows=slice(None)):
    low, high = result.conf_int(1 - summary.level).T
    columns = {"coef": result.params, "stderr": result.bse, "t": result.tvalues, "low": low, "high": high}
    for name, expected in columns.items():
        assert_allclose(getattr(summary, name)[rows], expected[rows], rtol=rtol, err_msg=name)
    assert_allclose(summary.p_value[rows], result.pvalues[rows], rtol=1000 * rtol, atol=1e-290)
    assert_allclose(summary.f_p_value, result.f_pvalue, rtol=1000 * rtol, atol=1e-290)
    assert_allclose(
        [summary.r2, summary.adjusted_r2, summary.residual_sd, summary.f],
        [result.rsquared, result.rsquared_adj, np.sqrt(result.scale), result.fvalue],
        rtol=rtol,
    )
    assert (summary.n, summary.df_resid) == (result.nobs, result.df_resid)


@pytest.mark.parametrize("name", REAL)
def test_real_data_as_in_statsmodels(data, name):
    target, unused, options = REAL[name]
    frame = pd.read_csv(data / name, **options).drop(columns=unused).dropna()
    y = frame.pop(target).to_numpy()
    for weights in (None, np.random.default_rng(1).uniform(0.1, 4, len(y))):
        for fit_intercept in (True, False):
            summary = LinearRegression(fit_intercept=fit_intercept).fit(frame, y, weights).summary()
            assert_matches(summary, peer(frame, y, weights, fit_intercept), 1e-6)  # the peer's own accuracy


@pytest.mark.parametrize("name", NIST)
def test_certified_values_to_12_digits(data, name):
    certified = json.loads((data / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(data / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    X, y, degree = table[:, 1:], table[:, 0], certified["degree"] or 1
    model = PolynomialRegression(degree) if degree > 1 else LinearRegression()
    summary = model.set_params(fit_intercept=certified["intercept"]).fit(X, y).summary()
    for quantity in ("coef", "stderr", "residual_sd", "r2"):
        expected = np.array(certified[quantity], float)
        assert np.shape(getattr(summary, quantity)) == expected.shape
        bound = 1e-12 * np.where(expected == 0, y.std(), abs(expected))
        assert (abs(getattr(summary, quantity) - expected) <= bound).all(), quantity


@pytest.mark.parametrize(
    "fit",
    [
        lambda: LinearRegression().fit_normal(X, y, weights),
        lambda: LinearRegression().fit_gd(X, y, sample_weight=weights),
        lambda: LinearRegression().fit(X[:9], y[:9], weights[:9]).partial_fit(X[9:], y[9:], weights[9:]),
        lambda: LinearRegression().fit_moments(Moments.of(X, y, weights)),
        lambda: LinearRegression().fit(sparse.csr_array(X), y[:, None], weights),
        lambda: Ridge(0).fit(X, y, weights),
        lambda: GDRegressor().fit(X, y, weights),
    ],
)
def test_every_route_that_keeps_moments(fit):
    assert_matches(fit().summary(level=0.8), peer(X, y, weights))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("interaction_only", [True, False])
def test_polynomial_terms(fit_intercept, interaction_only):
    terms = PolynomialFeatures(3, include_bias=False, interaction_only=interaction_only).fit(X)
    model = PolynomialRegression(3, interaction_only=interaction_only, fit_intercept=fit_intercept)
    summary = model.fit(X, y, weights).summary(["a", "b", "c"])
    assert_matches(summary, peer(terms.transform(X), y, weights, fit_intercept), 1e-8)
    assert summary.names.tolist() == ["intercept"] * fit_intercept + terms.get_feature_names_out(list("abc")).tolist()


@pytest.mark.parametrize("constant", [np.full((80, 1), 3.0), ONE_HOT], ids=["column", "one-hot set"])
def test_a_constant_among_the_columns_centres_r2(constant):
    design = np.hstack([X, constant])
    summary = LinearRegression(fit_intercept=False).fit(design, y, weights).summary()
    assert_matches(summary, peer(design, y, weights, False))


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize(
    ("extra", "unknown"),
    [(ONE_HOT, [0, 4, 5, 6]), (2 * X[:, 2:], [3, 4]), (np.zeros((80, 1)), [4]), (np.full((80, 1), 7.0), [0, 4])],
    ids=["one-hot set", "multiple", "zeros", "constant"],
)
def test_coefficients_that_are_not_estimable_are_nan(extra, unknown):
    design = np.hstack([X, extra])
    summary = LinearRegression().fit(design, y).summary()
    table = summary.to_frame().to_numpy()
    assert np.isnan(table[unknown]).all()
    with np.errstate(invalid="ignore"):
        assert_matches(summary, peer(design, y), rows=np.delete(np.arange(len(table)), unknown))


def test_rows_without_weight_do_not_count():
    summary = LinearRegression().fit(X, y, weights * (np.arange(80) < 50)).summary()
    assert_matches(summary, peer(X[:50], y[:50], weights[:50]))


@pytest.mark.parametrize(
    ("x_unit", "y_unit", "w_unit"), [(2.0**500, 1, 1), (2.0**-500, 2.0**-520, 1), (1, 1, 4.0**300)]
)
def test_extreme_units(x_unit, y_unit, w_unit):
    plain = LinearRegression().fit(X, y, weights).summary()
    scaled = LinearRegression().fit(X * x_unit, y * y_unit, weights * w_unit).summary()
    assert_allclose([*scaled.t, scaled.r2, scaled.f], [*plain.t, plain.r2, plain.f], rtol=1e-12)
    assert_allclose(scaled.residual_sd, plain.residual_sd * y_unit * w_unit**0.5, rtol=1e-12)


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6, 1e-8])
def test_a_close_fit_of_many_rows_keeps_its_residual(noise):
    rng = np.random.default_rng(2)
    X, errors = rng.integers(-1000, 1000, (100_000, 3)) / 1024, rng.normal(0, noise, 100_000)
    line = X @ [1, 2, 3]
    summary = LinearRegression().fit(X, line + errors).summary()
    assert_allclose(summary.stderr, peer(X, (line + errors) - line).bse, rtol=1e-9)


def test_no_spare_rows():
    summary = LinearRegression().fit(X[:4], y[:4]).summary()
    assert (summary.df_resid, summary.r2) == (0, pytest.approx(1))
    assert np.isfinite(summary.coef).all()
    assert np.isnan([*summary.stderr, *summary.p_value, *summary.low, summary.f, summary.adjusted_r2]).all()


def test_a_perfect_line():
    summary = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 7]).summary()
    assert (summary.r2, summary.residual_sd, summary.f, summary.f_p_value) == (1, 0, np.inf, 0)
    assert_array_equal(summary.p_value, 0)


@pytest.mark.parametrize("value", [0, 0.1])
def test_a_constant_target_has_no_r2(value):
    summary = LinearRegression().fit(X, np.full(80, value), weights).summary()
    assert_array_equal(summary.coef, [value, 0, 0, 0])
    assert np.isnan([summary.r2, summary.f]).all()


def test_columns_that_explain_nothing():
    summary = LinearRegression().fit([[-0.1], [0.1], [-0.1], [0.1]], [0.3, 0.3, 0.7, 0.7]).summary()
    assert 0 <= summary.r2 < 1e-25
    assert summary.f_p_value == pytest.approx(1)


def test_names_and_the_table():
    model = LinearRegression().fit(pd.DataFrame(X, columns=["area", "rooms", "age"]), y)
    summary = model.summary(level=0.9)
    table, lines = summary.to_frame(), str(summary).splitlines()
    assert table.index.tolist() == ["intercept", "area", "rooms", "age"]
    assert table.columns.tolist() == ["coef", "stderr", "t", "p_value", "low", "high"]
    assert "90% low" in lines[0]
    assert_allclose([[float(word) for word in line.split()[1:]] for line in lines[1:5]], table, rtol=1e-5)
    assert model.summary(np.array(list("abc"))).names.tolist() == ["intercept", "a", "b", "c"]
    assert LinearRegression(fit_intercept=False).fit(X, y).summary().names.tolist() == ["x0", "x1", "x2"]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: LinearRegression().summary(), NotFittedError, "not fitted"),
        (lambda: Ridge().fit(X, y).summary(), ValueError, "unpenalised"),
        (lambda: Ridge().fit(X, y).set_params(alpha=0).summary(), ValueError, "unpenalised"),
        (lambda: LinearRegression().fit(X, X).summary(), ValueError, "one target"),
        (lambda: LinearRegression().fit(X, y).summary(["a"]), ValueError, "3 names"),
        (lambda: LinearRegression().fit(X, y).summary("abc"), ValueError, "3 names"),
        (lambda: LinearRegression().fit(X, y).summary(level=95), ValueError, "between 0 and 1"),
        (lambda: LinearRegression().fit(np.tile(X, 50), y).summary(), ValueError, "kept no moments"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
