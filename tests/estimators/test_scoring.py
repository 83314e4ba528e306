"""R² is right in one pass, and where that pass would overflow, vanish or cancel."""

from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from fastgd import LinearRegression, PolynomialRegression
from fastgd._estimators import scoring

rng = np.random.default_rng(0)
X = rng.normal(1, 3, (300, 5))
Y = X @ rng.normal(size=(5, 2)) + rng.normal(5, 2, (300, 2))
y, weights = Y[:, 0], rng.integers(0, 8, 300).astype(float)
HOLDERS = {"dense": np.asarray, "sparse": sparse.csr_array, "Dask": lambda X: da.from_array(X, (70, -1))}
every_holder = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)


def exact_r2(y, predicted, weights):
    y, predicted, weights = (np.array([*map(Fraction, values)]) for values in (y, predicted, weights))
    return float(1 - weights @ (y - predicted) ** 2 / (weights @ (y - weights @ y / weights.sum()) ** 2))


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("model", [LinearRegression(), PolynomialRegression()], ids=["linear", "polynomial"])
@pytest.mark.parametrize("given", [None, weights], ids=["unweighted", "weighted"])
def test_ordinary_data_takes_one_pass(watch, model, given):
    one_pass, targets = watch(scoring, "_in_one_pass"), Y + np.array([0, 1e4])
    predicted, used = model.fit(X, targets).predict(X), np.ones(300) if given is None else given
    expected = np.mean([exact_r2(targets[:, k], predicted[:, k], used) for k in range(2)])
    assert model.score(X, targets, given) == pytest.approx(expected, rel=1e-11)
    assert one_pass == [True]


def test_many_tasks_give_the_same_bits_on_any_threads():
    tall, targets = np.tile(X, (1000, 1)), np.tile(y, 1000)
    model = LinearRegression().fit(X, y)
    (score,) = {model.set_params(n_jobs=n_jobs).score(tall, targets) for n_jobs in (1, 3)}
    assert score == pytest.approx(exact_r2(y, model.predict(X), np.ones(300)), rel=1e-12)


@every_holder
@pytest.mark.parametrize("model", [LinearRegression(), PolynomialRegression()], ids=["linear", "polynomial"])
@pytest.mark.parametrize("unit", [2.0**1020, 2.0**400, 2.0**-400, 2.0**-1070])
def test_the_weights_unit_does_not_matter(hold, model, unit):
    expected = exact_r2(y, model.fit(X, y).predict(X), weights)
    assert model.score(hold(X), y, weights * unit) == pytest.approx(expected, rel=1e-12)


@every_holder
@pytest.mark.parametrize("unit", [2.0**1000, 2.0**-1000])
@pytest.mark.parametrize("weight_unit", [1, 2.0**1020, 2.0**-1020])
def test_the_targets_unit_does_not_matter(hold, unit, weight_unit):
    expected = exact_r2(y, LinearRegression().fit(X, y).predict(X), weights)
    found = LinearRegression().fit(X, y * unit).score(hold(X), y * unit, weights * weight_unit)
    assert found == pytest.approx(expected, rel=1e-12)


@every_holder
@pytest.mark.parametrize("first_weight", [0, 1e-30])
def test_a_far_first_row_of_little_weight(hold, first_weight):
    model, far, light = LinearRegression().fit(X, y), np.append(1e12, y[1:]), np.append(first_weight, weights[1:])
    assert model.score(hold(X), far, light) == pytest.approx(exact_r2(far, model.predict(X), light), rel=1e-12)


@every_holder
def test_predictions_too_far_off_to_square_score_minus_infinity(hold):
    assert LinearRegression().fit(X, y * 1e200).score(hold(X), y) == -np.inf


@every_holder
@pytest.mark.parametrize("unit", [1, 2.0**1020])
def test_a_constant_y_scores_one_or_zero(hold, unit):
    model = LinearRegression().fit(X, np.full(300, 0.1))
    assert [model.score(hold(X), np.full(300, level), weights * unit) for level in (0.1, 0.2)] == [1, 0]


@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        (0, np.nan, "X contains NaN.*row 299"),
        (1, np.inf, "y contains infinity.*row 299"),
        (2, -1e-9, "Negative.*row 299"),
        (2, np.inf, "sample_weight contains infinity at row 299"),
    ],
)
def test_bad_values_are_located(argument, value, message):
    arguments = [X.copy(), y.copy(), np.append(weights[:-1], 0)]
    arguments[argument][-1] = value
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit(X, y).score(*arguments)
