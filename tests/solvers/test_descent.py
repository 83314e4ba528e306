"""fit_gd: with a step size it follows the textbook, and without one it reaches the optimum."""

import tracemalloc

import numpy as np
import pytest
from exact import assert_exact, exact_theta, theta_error
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastgd
from fastgd import LinearRegression, Ridge, reference

METHODS = ["batch", "coordinate", "conjugate"]
SPREADS = {"std": np.std, "range": np.ptp}
every_method = pytest.mark.parametrize("method", METHODS)


def tame(n=60, p=3):
    rng = np.random.default_rng(0)
    X = rng.normal(0.3, 1, (n, p))
    return X, 2 + X @ rng.normal(size=p) + rng.normal(size=n)


def used_cars():
    """Kilometres, year, litres and the share of tread left, against the price."""
    rng = np.random.default_rng(1)
    year = rng.integers(2000, 2025, 300)
    X = np.column_stack([(2026 - year) * rng.uniform(5e3, 2e4, 300), year, rng.uniform(1, 4, 300), rng.random(300)])
    return X, X @ [-0.04, 600, 3000, 900] - 1.19e6 + rng.normal(0, 1500, 300)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def objective(theta, X, y, weights=1.0, alpha=0.0):
    weights = np.broadcast_to(weights, len(y))
    return (weights @ (with_ones(X) @ theta - y) ** 2 + alpha * theta[1:] @ theta[1:]) / weights.sum()


def reference_path(X_b, y, start, eta, steps, method):
    path = [np.array(start, float)]
    reference.gradient_descent(
        X_b, y, start, eta, steps, 0, method=method, callback=lambda theta, _: path.append(theta)
    )
    return np.array(path)


@every_method
@pytest.mark.parametrize("scaling", ["auto", "std", "range"])
@pytest.mark.parametrize("alpha", [0, 40])
def test_without_eta_raw_data_reaches_the_optimum(build, method, scaling, alpha):
    (X, y), weights = used_cars(), np.arange(300) % 4
    model = Ridge(alpha).fit_gd(X, y, method=method, scaling=scaling, sample_weight=weights, keep_path=True)
    assert theta_error(model._theta, exact_theta(X, y, weights, alpha), X, y) < 1e-8
    assert model.converged_
    assert model.solver_ == method
    assert model.theta_path_.shape == (model.n_iter_ + 1, 5)
    assert_array_equal(model.theta_path_[[0, -1]], [np.zeros(5), model._theta])
    assert_allclose(model.loss_history_, [objective(t, X, y, weights, alpha) for t in model.theta_path_], rtol=1e-8)
    assert (np.diff(model.loss_history_) <= 1e-12 * model.loss_history_[1:]).all()


@every_method
@pytest.mark.parametrize("scaling", ["std", "range", None])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_steps_themselves_do_the_work(method, scaling, fit_intercept):
    """A last step by the direct solve would hide a descent that went nowhere, so look at the one before."""
    X, y = tame()
    model = LinearRegression(fit_intercept=fit_intercept).fit_gd(X, y, method=method, scaling=scaling, keep_path=True)
    steps = model.theta_path_[: 5 if method == "conjugate" else -1]  # conjugate steps need one for each unknown
    assert theta_error(steps[-1], exact_theta(X, y, fit_intercept=fit_intercept), X, y) < 1e-8
    assert theta_error(steps[1], steps[-1], X, y) > 1e-3


@every_method
def test_collinear_columns_end_at_the_shortest_slopes_from_any_start(method):
    X, y = tame()
    X = np.column_stack([X, 4 * X[:, 0], np.full(60, 7.0)])
    model = LinearRegression().fit_gd(X, y, method=method, initial_theta=np.arange(6))
    assert_allclose(model._theta, exact_theta(X, y), atol=1e-9)


@every_method
@pytest.mark.parametrize("unit", [1e-3, 1e-12])
def test_a_penalty_that_swamps_a_column_does_not_stall_the_descent(method, unit):
    X, y = tame(50)
    X, y = X * [1, 1e-3, unit], y + 1e8
    model = Ridge(1e4).fit_gd(X, y, method=method)
    assert theta_error(model._theta, exact_theta(X, y, alpha=1e4), X, y) < 1e-8


@pytest.mark.parametrize("method", ["batch", "coordinate"])
@pytest.mark.parametrize("shape", [(60, 3), (15, 140), (600, 500)], ids=["tall", "wide", "few steps, many columns"])
def test_with_eta_the_path_is_the_textbooks(method, shape):
    X, y = tame(*shape)
    start = np.linspace(-1, 1, 1 + shape[1])
    path = reference_path(with_ones(X), y, start, 0.01, 4, method)
    model = LinearRegression().fit_gd(X, y, 0.01, 4, epsilon=0, method=method, initial_theta=start, keep_path=True)
    assert_allclose(model.theta_path_, path, atol=1e-12)
    assert_allclose(model.loss_history_, [objective(theta, X, y) for theta in path], rtol=1e-12)
    assert not model.converged_


@pytest.mark.parametrize("method", ["batch", "coordinate"])
@pytest.mark.parametrize("scaling", SPREADS)
def test_with_eta_and_scaling_the_textbook_runs_on_scaled_columns(method, scaling):
    X, y = used_cars()
    path = reference_path(with_ones(fastgd.scale(X, scaling)), y, np.zeros(5), 0.1, 30, method)
    path[:, 1:] /= SPREADS[scaling](X, axis=0)
    path[:, 0] -= path[:, 1:] @ X.mean(axis=0)
    model = LinearRegression().fit_gd(X, y, 0.1, 30, epsilon=0, method=method, scaling=scaling, keep_path=True)
    assert_allclose(model.theta_path_, path, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("offset", [0, 500, 1e9], ids=["centred", "centred after the pass", "centred in the pass"])
def test_scaled_steps_on_wide_rows_are_the_textbooks(offset):
    X, y = tame(15, 140)
    X = X * np.geomspace(1, 0.5, 140) + offset
    scaled = with_ones(fastgd.scale(X, "std"))
    path = reference_path(scaled, y, np.zeros(141), 0.02, 10, "batch")
    model = LinearRegression().fit_gd(X, y, 0.02, 10, epsilon=0, scaling="std")
    assert_allclose(model.coef_, path[-1, 1:] / (X - offset).std(axis=0), atol=1e-6 if offset > 1e3 else 1e-11)
    assert_allclose(model.loss_history_, [reference.loss(theta, scaled, y) for theta in path], rtol=1e-6)


@pytest.mark.parametrize("shape", [(60, 3), (15, 140)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_with_eta_weights_and_a_penalty_enter_the_gradient(shape, fit_intercept):
    (X, y), weights, theta = tame(*shape), np.arange(shape[0]) % 3, np.zeros(1 + shape[1])
    for _ in range(20):
        pull = with_ones(X).T @ (weights * (with_ones(X) @ theta - y)) + 5 * np.r_[0, theta[1:]]
        theta -= 0.01 * 2 / weights.sum() * pull
        theta[0] *= fit_intercept
    model = Ridge(5, fit_intercept=fit_intercept).fit_gd(X, y, 0.01, 20, epsilon=0, sample_weight=weights)
    assert_allclose(model._theta, theta, atol=1e-13)
    assert model.loss_history_[-1] == pytest.approx(objective(theta, X, y, weights, 5), rel=1e-12)


@pytest.mark.parametrize("options", [*({"method": m} for m in METHODS), {"eta": 0.05, "n_iters": 9, "epsilon": 0}])
def test_several_targets_descend_as_each_would_alone(options):
    X, y = tame()
    Y, alphas = np.column_stack([y, 1e6 * y**2, np.zeros(60)]), [0, 3, 1]
    together = Ridge(alphas).fit_gd(X, Y, keep_path=True, **options)
    alone = [Ridge(alpha).fit_gd(X, target, **options) for alpha, target in zip(alphas, Y.T, strict=True)]
    assert_allclose(together._theta, [model._theta for model in alone], rtol=1e-8)
    assert together.loss_history_[-1] == pytest.approx(sum(model.loss_history_[-1] for model in alone))
    assert together.theta_path_.shape == (together.n_iter_ + 1, 3, 4)


@every_method
def test_a_start_at_the_optimum_stays_there(method):
    X, y = used_cars()
    optimum = exact_theta(X, y)
    model = LinearRegression().fit_gd(X, y, method=method, initial_theta=optimum, keep_path=True)
    assert_allclose(model.theta_path_, np.broadcast_to(optimum, model.theta_path_.shape), rtol=1e-9)
    assert model.converged_


@pytest.mark.parametrize("unit", [1e307, 2.0**-1040])
@pytest.mark.parametrize("shape", [(60, 3), (15, 140)])
def test_weights_whose_sum_is_out_of_range(shape, unit):
    (X, y), weights = tame(*shape), 2.0 + np.arange(shape[0]) % 3
    found, expected = (
        LinearRegression().fit_gd(X, y, 0.01, 9, epsilon=0, scaling="std", sample_weight=w)
        for w in (unit * weights, weights)
    )
    assert_allclose(found._theta, expected._theta, atol=1e-12)
    assert_allclose(found.loss_history_, expected.loss_history_, rtol=1e-12)


def test_a_descent_resumes_from_its_own_theta():
    X, y = tame()
    half = LinearRegression().fit_gd(X, y, 0.01, 10, epsilon=0)
    resumed = LinearRegression().fit_gd(X, y, 0.01, 10, epsilon=0, initial_theta=half._theta)
    assert_allclose(resumed._theta, LinearRegression().fit_gd(X, y, 0.01, 20, epsilon=0)._theta, rtol=1e-13)


@every_method
@pytest.mark.parametrize("n_iters", [0, 1, 300])
def test_epsilon_zero_takes_every_step_in_silence(method, n_iters):
    model = LinearRegression().fit_gd(*used_cars(), n_iters=n_iters, epsilon=0, method=method, keep_path=True)
    assert model.n_iter_ + 1 == len(model.loss_history_) == len(model.theta_path_) == n_iters + 1


@every_method
def test_epsilon_stops_a_descent_that_picks_its_own_steps(method):
    model = LinearRegression().fit_gd(*tame(200, 20), epsilon=1e-5, method=method)
    changes = -np.diff(model.loss_history_)
    assert changes[-1] < 1e-5 <= changes[:-1].min()
    assert model.converged_


@pytest.mark.parametrize("y", [np.zeros(60), np.full(60, 0.1), tame()[0] @ [1, 2, 3]], ids=["zero", "flat", "exact"])
def test_a_perfect_fit_ends_in_silence_with_a_loss_of_about_zero(y):
    model = assert_exact(LinearRegression(), tame()[0], y, methods=["fit_gd"])
    assert model.converged_
    assert 0 <= model.loss_history_[-1] < 1e-20


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"eta": 1e-12}, "Raise n_iters, raise eta, scale the columns"),
        ({"eta": 1e-12, "epsilon": 1e6}, "Lower epsilon"),
        ({"method": "batch", "n_iters": 2}, "Raise n_iters, or use method='conjugate'"),
        ({"method": "batch", "scaling": None}, "Raise n_iters"),
        ({"n_iters": 1}, "after 1 step"),
    ],
)
def test_stopping_well_short_warns_with_advice(options, advice):
    with pytest.warns(ConvergenceWarning, match=advice) as caught:
        model = LinearRegression().fit_gd(*used_cars(), **options)
    assert not model.converged_
    assert caught[0].filename == __file__


@pytest.mark.parametrize("shape", [(60, 3), (15, 140)])
def test_the_warning_starts_at_a_thousandth_of_the_variance(shape):
    X, y = tame(*shape)
    history = LinearRegression().fit_gd(X, y, 0.005, 2000, epsilon=0).loss_history_
    gaps = (history - objective(exact_theta(X, y), X, y)) / y.var()
    LinearRegression().fit_gd(X, y, 0.005, np.argmax(gaps < 0.9e-3))
    with pytest.warns(ConvergenceWarning):
        LinearRegression().fit_gd(X, y, 0.005, np.argmax(gaps < 1.1e-3) - 1)


@pytest.mark.parametrize("shape", [(60, 3), (15, 140), (400, 250)])
def test_divergence_gives_the_bound_on_eta(shape):
    X, y = tame(*shape)
    bound = len(y) / np.linalg.norm(with_ones(X), 2) ** 2
    with pytest.raises(fastgd.DivergenceError) as caught:
        LinearRegression().fit_gd(X, y, 1.02 * bound)
    assert float(str(caught.value).split("below ")[1].split(". ")[0]) == pytest.approx(bound, rel=2e-4)
    assert LinearRegression().fit_gd(X, y, 0.98 * bound, 200, epsilon=0).loss_history_[-1] < np.mean(y**2)


def test_memory_follows_the_steps_taken():
    X, y = tame()
    tracemalloc.start()
    steps = [LinearRegression().fit_gd(X, y, eta, 1e12, keep_path=True).n_iter_ for eta in (None, 0.1)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(steps) < 1000
    assert peak < 1_000_000


def test_a_later_fit_forgets_the_descent():
    model = LinearRegression().fit_gd(*tame(), keep_path=True)
    assert not hasattr(model.fit_gd(*tame()), "theta_path_")
    assert not hasattr(model.fit(*tame()), "loss_history_")
    assert not hasattr(model, "converged_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eta": 0}, "eta must be a positive"),
        ({"method": "newton"}, "method must be"),
        ({"scaling": "minmax"}, "scaling must be"),
        ({"eta": 0.1, "method": "conjugate"}, "picks its own steps"),
        ({"initial_theta": [1, 2, 3]}, "length 4: the intercept"),
        ({"sample_weight": np.zeros(60)}, "weight zero"),
        ({"sample_weight": 30.0 - np.arange(60)}, "Negative.*row 31"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit_gd(*tame(), **options)


def test_without_an_intercept_the_start_may_leave_it_out_but_not_set_it():
    model = LinearRegression(fit_intercept=False)
    for start in ([1, 2, 3], [0, 1, 2, 3]):
        assert_array_equal(model.fit_gd(*tame(), initial_theta=start, keep_path=True).theta_path_[0], [0, 1, 2, 3])
    with pytest.raises(ValueError, match="must be 0 when fit_intercept=False"):
        model.fit_gd(*tame(), initial_theta=[1, 1, 2, 3])


@pytest.mark.parametrize(("p", "most_steps"), [(20, 43), (120, 101)])
def test_conjugate_steps_are_few_and_end_on_the_direct_answer(p, most_steps):
    X, y = tame(400, p)
    X = np.cumsum(X * np.geomspace(1, 1e-4, p), axis=1)
    model = LinearRegression().fit_gd(X, y)
    assert model.converged_
    assert 1 < model.n_iter_ <= most_steps
    assert theta_error(model._theta, LinearRegression().fit(X, y)._theta, X, y) < 1e-14
