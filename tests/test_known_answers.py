"""Answers that are known from outside fastgd: worked examples, NIST's certified values, and exact arithmetic."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from exact import assert_exact, exact_theta, theta_error
from numpy.testing import assert_allclose

import fastgd
from fastgd import LinearRegression, PolynomialRegression, Ridge

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]
LINE_OPTIMUM = [4.023696672103896, 3.0103489381263735]
TABLES = {  # file: how to read it, the target, and the text columns to leave out
    "ex1data1.txt": ({"header": None}, 1, []),
    "ex1data2.txt": ({"header": None}, 2, []),
    "boston.csv": ({}, "MEDV", []),
    "co2.csv": ({}, "co2", []),
    "winequality-red.csv": ({"sep": ";"}, "quality", []),
    "housing.csv": ({}, "median_house_value", []),
    "bike_hour.csv": ({}, "cnt", ["dteday"]),
    "kc_house_data.csv": ({}, "price", ["date"]),
}
both_copies = pytest.mark.parametrize("functions", [fastgd.reference, fastgd], ids=["reference", "kernel"])


def read(data, name):
    options, target, text = TABLES[name]
    frame = pd.get_dummies(pd.read_csv(data / name, **options).drop(columns=text).dropna())
    return frame.drop(columns=target).to_numpy(float), frame[target].to_numpy(float)


@pytest.fixture
def line():
    legacy = np.random.RandomState(666)
    x = legacy.random_sample(100)
    return np.column_stack([np.ones(100), x]), 3 * x + 4 + legacy.normal(size=100)


@pytest.fixture
def boston(data):
    X, y = read(data, "boston.csv")
    return X[y < 50], y[y < 50]


@pytest.fixture(scope="module")
def nist(data):
    script = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "bench" / "nist.py")))
    script.problems = script.read_problems(data / "nist")
    return script


@both_copies
@pytest.mark.parametrize(
    ("eta", "expected", "steps"),
    [(0.01, [4.0269033037832385, 3.004307804295275], 3235), (0.1, [4.024690609697711, 3.0084764093720864], 401)],
)
def test_descent_on_a_line(functions, line, eta, expected, steps):
    X_b, y = line
    losses = []
    theta = functions.gradient_descent(X_b, y, np.zeros(2), eta, callback=lambda _, loss: losses.append(loss))
    model = LinearRegression().fit_gd(X_b[:, 1:], y, eta)
    assert_allclose([theta, model._theta], [expected, expected], rtol=1e-12)
    assert len(losses) == model.n_iter_ == steps


@both_copies
def test_optimum_of_a_line(functions, line):
    assert_allclose(functions.normal_equation(*line), LINE_OPTIMUM, rtol=1e-13)


@both_copies
def test_coordinate_descent_on_portland_houses(functions, data):
    X, y = read(data, "ex1data2.txt")
    X_b, y = np.column_stack([np.ones(len(y)), fastgd.scale(X, "range")]), fastgd.scale(y, "range")
    theta = functions.gradient_descent(X_b, y, [0, 0.5, 0.5], 0.05, 60, 0, method="coordinate")
    assert_allclose(theta, [0, 0.5471598183895963, 0.4443068486073548], rtol=0, atol=1e-14)


@pytest.mark.parametrize("method", ["fit", "fit_normal", "fit_gd"])
def test_optimum_of_portland_houses(build, data, method):
    model = getattr(LinearRegression(), method)(*read(data, "ex1data2.txt"))
    assert_allclose(model._theta, [89597.90954279756, 139.21067401762545, -8738.019112327822], rtol=1e-12)


@pytest.mark.parametrize("method", ["fit", "fit_normal", "fit_gd"])
def test_boston(build, boston, method):
    model = getattr(LinearRegression(), method)(*boston)
    assert model.intercept_ == model.interception_ == pytest.approx(32.229841669933236, rel=1e-10)
    assert model.score(*boston) == pytest.approx(0.7776594795880643, rel=1e-12)


def test_boston_step_size_bound(boston):
    with pytest.raises(fastgd.DivergenceError, match=r"below 3\.2047e-0?6"):
        LinearRegression().fit_gd(*boston, eta=0.01)
    assert (np.diff(LinearRegression().fit_gd(*boston, 3.2046e-6, 1000, epsilon=0).loss_history_) < 0).all()


@pytest.mark.parametrize("method", ["fit", "fit_gd"])
def test_king_county(build, data, method):
    X, y = read(data, "kc_house_data.csv")
    model = getattr(LinearRegression(), method)(X, y)
    assert model.rank_ == 18
    assert model.score(X, y) == pytest.approx(0.6998463505666737, rel=1e-12)


@pytest.mark.parametrize("name", TABLES)
def test_real_data_matches_exact_arithmetic(data, name):
    assert assert_exact(LinearRegression(), *read(data, name)).converged_


def test_every_real_file_is_tested(data, nist):
    assert {path.name for path in data.iterdir() if path.suffix in (".csv", ".txt")} == set(TABLES)
    assert set(nist.problems) == set(NIST)


@pytest.mark.parametrize("copies", [1, 16])
@pytest.mark.parametrize("degree", [4, 8])
def test_polynomial_in_calendar_dates(data, degree, copies):
    X, y = read(data, "co2.csv")
    model = assert_exact(PolynomialRegression(degree), X, y, copies=copies)
    assert model.rank_ == degree
    assert_allclose(model.predict(X), np.polynomial.Polynomial.fit(X[:, 0], y, degree)(X[:, 0]), rtol=1e-11)


@pytest.mark.parametrize("name", NIST)
def test_nist_to_13_digits(build, nist, name):
    problem = nist.problems[name]
    assert problem.digits(nist.from_x(problem)) >= 13
    assert problem.digits(nist.from_x(problem, "fit_normal")) >= 13
    assert problem.digits(nist.from_x(problem, "fit_gd")) >= 13
    if name != "Filip":  # rounding its powers to float64 changes the answer in the eighth digit
        assert problem.digits(nist.from_powers(problem, LinearRegression)) >= 13
        assert problem.digits(fastgd.normal_equation(problem.design, problem.y)) >= 13


@pytest.mark.parametrize("copies", [1, 2048])
@pytest.mark.parametrize("name", NIST)
def test_nist_matches_exact_arithmetic(nist, name, copies):
    X, y, degree, has_intercept, _ = problem = nist.problems[name]
    assert_exact(PolynomialRegression(degree, fit_intercept=has_intercept), X, y, copies=copies)
    assert_exact(LinearRegression(fit_intercept=has_intercept), problem.powers, y, copies=copies)


def test_the_oracle_reaches_nists_values(nist):
    longley = nist.problems["Longley"]
    theta = exact_theta(longley.X, longley.y)
    assert longley.digits(theta) > 14
    assert 5.9 < longley.digits(theta * (1 + 1e-6)) < 6.1
    assert 0.9e-6 < theta_error(theta * (1 + 1e-6), theta, longley.X, longley.y) < 1.1e-6


@pytest.mark.parametrize("columns", [3, 8, 20])
@pytest.mark.parametrize("alpha", [0, 0.5])
def test_the_oracle_agrees_with_the_pseudoinverse(columns, alpha):
    rng = np.random.default_rng(columns)
    X, y, w = rng.normal(size=(7, columns)), rng.normal(size=7), np.arange(7.0)
    X[:, 0] = X[:, 1]
    centred = (X - np.average(X, 0, w)) * np.sqrt(w)[:, None]
    stacked = np.vstack([centred, np.sqrt(alpha) * np.eye(columns)])
    slopes = np.linalg.pinv(stacked, 1e-10)[:, :7] @ ((y - np.average(y, 0, w)) * np.sqrt(w))
    assert_allclose(exact_theta(X, y, w, alpha), [np.average(y - X @ slopes, 0, w), *slopes], rtol=1e-10)
    assert_exact(Ridge(alpha), X, y, w)
