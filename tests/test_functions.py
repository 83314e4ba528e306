"""What the five functions and `scale` add to the mathematics: checks, errors and warnings."""

import contextlib
import inspect
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd import LinearRegression, reference
from fastgd._solvers import textbook

AT_THETA = ["residual", "loss", "gradient"]
CALLS = {
    **{name: lambda X, y, name=name: getattr(fastgd, name)(np.zeros(3), X, y) for name in AT_THETA},
    "normal_equation": fastgd.normal_equation,
    "gradient_descent": lambda X, y: fastgd.gradient_descent(X, y, np.zeros(3), 0.1),
    **{name: getattr(LinearRegression(), name) for name in ("fit", "fit_normal", "fit_gd")},
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
both_copies = pytest.mark.parametrize("functions", [reference, fastgd], ids=["reference", "kernel"])


def problem(n=40):
    rng = np.random.default_rng(0)
    X_b = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    return X_b, X_b @ [1, 2, -3] + rng.normal(size=n)


@pytest.mark.parametrize("name", [*AT_THETA, "normal_equation", "gradient_descent"])
def test_signatures_are_the_references(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (fastgd, reference))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@both_copies
def test_values_worked_by_hand(functions):
    theta, X_b, y = np.array([1.0, 2]), np.array([[1.0, 0], [1, 1], [1, 3], [1, 4]]), np.array([0.0, 3, 9, 8])
    assert_array_equal(functions.residual(theta, X_b, y), [1, 0, -2, 1])
    assert functions.loss(theta, X_b, y) == 1.5
    assert_array_equal(functions.gradient(theta, X_b, y), [0, -1])
    assert_allclose(functions.gradient_descent(X_b, y, theta, 0.1, 1, 0), [1, 2.1])
    assert_allclose(functions.normal_equation(X_b, y), [0.6, 2.2])


@both_copies
def test_a_column_y_never_broadcasts(functions):
    (X_b, y), theta = problem(), np.ones(3)
    for name in AT_THETA:
        function = getattr(functions, name)
        assert_array_equal(function(theta, X_b, y[:, None]), function(theta, X_b, y), strict=True)
    assert_array_equal(functions.normal_equation(X_b, y[:, None]), functions.normal_equation(X_b, y), strict=True)
    assert_array_equal(*(functions.gradient_descent(X_b, target, theta, 0.1) for target in (y[:, None], y)))


@both_copies
def test_the_step_that_meets_epsilon_is_kept(functions):
    (X_b, y), start, steps = problem(), np.zeros(3), []
    theta = functions.gradient_descent(X_b, y, start, 0.1, 1e4, 1e-4, callback=lambda *step: steps.append(step))
    changes = abs(np.diff([loss for _, loss in steps]))
    assert changes[-1] < 1e-4 <= changes[:-1].min()
    assert_array_equal(theta, steps[-1][0])
    assert not start.any()


@both_copies
@pytest.mark.parametrize("n_iters", [0, 1, 7.0, 5000])
def test_epsilon_zero_takes_every_step_in_silence(functions, n_iters):
    steps = []
    functions.gradient_descent(*problem(), np.zeros(3), 0.1, n_iters, 0, callback=lambda *step: steps.append(step))
    assert len(steps) == n_iters


def test_a_callback_cannot_disturb_the_descent():
    X_b, y = problem()
    theta = fastgd.gradient_descent(X_b, y, np.zeros(3), 0.1, callback=lambda theta, _: theta.fill(np.nan))
    assert_allclose(theta, fastgd.gradient_descent(X_b, y, np.zeros(3), 0.1), rtol=1e-13)


def test_without_an_intercept_the_shortest_theta_covers_constant_columns():
    theta = fastgd.normal_equation([[1, 2, 0, 0], [1, 2, 1, 0], [1, 2, 2, 0]], [5, 8, 11])
    assert_allclose(theta, [1, 2, 3, 0], atol=1e-15)


@every_call
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y[:-1]), "X has 40 rows and y has 39"),
        (lambda X, y: (X[:-1], y), "X has 39 rows and y has 40"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X[:, :0], y), "no columns"),
        (lambda X, y: (X[:, 0], y), r"1D array.*reshape\(-1, 1\)"),
        (lambda X, y: (X[:, :, None], y), r"shape \(40, 3, 1\)"),
        (lambda X, y: (X, 1.0), "y has shape"),
        (lambda X, y: (X, None), "y is None|y must be one column"),
        (lambda X, y: ([[1, 2, 3], [1, 2]], [1, 2]), "same length"),
        (lambda X, y: ([[1, 2, 3], [1, 2, "many"]], [1, 2]), "text at row 1, column 2"),
        (lambda X, y: (X[:2], ["low", "high"]), "y holds text at row 0"),
        (lambda X, y: ([[1, 2, 3], [1, None, 3]], [1, 2]), "row 1, column 1"),
        (lambda X, y: (np.ma.masked_equal(X, X[7, 2]), y), "row 7, column 2"),
        (lambda X, y: (X * 1j, y), "Complex"),
        (lambda X, y: (X.astype(int).astype("datetime64[D]"), y), "dates"),
    ],
)
def test_bad_data_is_explained(call, spoil, message):
    with pytest.raises(ValueError, match=message):
        call(*spoil(*problem()))


@every_call
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize(("n", "row"), [(40, 0), (40, 39), (150_000, 149_998)])
def test_values_that_are_not_finite_are_located(call, value, word, n, row):
    X_b, y = problem(n)
    spoiled_X, spoiled_y = X_b.copy(), y.copy()
    spoiled_X[row, 2] = spoiled_y[row] = value
    with pytest.raises(ValueError, match=f"X contains {word}.* at row {row}, column 2"):
        call(spoiled_X, y)
    with pytest.raises(ValueError, match=f"y contains {word}.* at row {row}"):
        call(X_b, spoiled_y)


@pytest.mark.parametrize(
    ("theta", "message"),
    [
        ([1, 2], "must have length 3"),
        ([1, 2, 3, 4], "must have length 3"),
        (np.ones((3, 3)), "must have length 3"),
        (1.0, "must have length 3"),
        ([1, np.nan, 3], "entry 1"),
        (["a", "b", "c"], "real numbers"),
        ([1j, 0, 0], "real numbers"),
    ],
)
def test_a_bad_theta_is_explained(theta, message):
    for name in AT_THETA:
        with pytest.raises(ValueError, match=f"theta.*{message}"):
            getattr(fastgd, name)(theta, *problem())
    with pytest.raises(ValueError, match=f"initial_theta.*{message}"):
        fastgd.gradient_descent(*problem(), theta, 0.1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("eta", [0, -0.1, np.nan, np.inf, "0.1", None, True]),
        ("n_iters", [-1, np.nan, np.inf, "10", None]),
        ("epsilon", [-1e-8, np.nan, "0"]),
        ("method", ["conjugate", "auto", None]),
    ],
)
def test_a_bad_option_is_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"{name} must be"):
            fastgd.gradient_descent(*problem(), np.zeros(3), **{"eta": 0.1, name: value})


def test_several_targets_are_refused():
    X_b, _ = problem()
    with pytest.raises(ValueError, match="y must be one column"):
        fastgd.normal_equation(X_b, X_b)


@pytest.mark.parametrize("method", ["batch", "coordinate"])
@pytest.mark.parametrize("excess", [1.05, 100, 1e200])
def test_divergence_gives_the_bound_on_eta(method, excess):
    X_b, y = problem()
    X_b *= [1, 4, 1]
    hessian = 2 / len(y) * X_b.T @ X_b
    bound = 2 / (np.linalg.eigvalsh(hessian) if method == "batch" else hessian.diagonal()).max()
    with pytest.raises(fastgd.DivergenceError) as caught:
        fastgd.gradient_descent(X_b, y, np.zeros(3), excess * bound, method=method)
    error = pickle.loads(pickle.dumps(caught.value))  # as it would cross from a worker process
    stated = float(re.search(r"must be below (\S+)\. ", str(error))[1])
    assert isinstance(error, ValueError)
    assert stated == pytest.approx(bound, rel=5e-5)  # five digits
    assert error.loss_history[0] == pytest.approx(np.mean(y**2))
    assert not error.loss_history[-1] <= error.loss_history[-2]
    theta = fastgd.gradient_descent(X_b, y, np.zeros(3), 0.99 * stated, method=method)
    assert_allclose(theta, fastgd.normal_equation(X_b, y), atol=1e-2)


def test_a_descent_that_stops_short_warns_at_the_callers_line():
    with pytest.warns(UserWarning, match="after 5 steps.*Raise n_iters") as caught:
        fastgd.gradient_descent(*problem(), np.zeros(3), 0.01, 5)
    assert caught[0].filename == __file__


def uneven_problem(n, p):
    """Offset columns: one steep direction, which the last move follows, hides the others. The eta is stable."""
    rng = np.random.default_rng(n)
    X_b = rng.normal(3, 1, (n, p))
    return X_b, X_b @ rng.normal(size=p) + rng.normal(size=n), 0.5 / np.mean(X_b**2) / p


def true_gap(theta, X_b, y):
    return reference.loss(theta, X_b, y) - reference.loss(np.linalg.lstsq(X_b, y)[0], X_b, y)


@pytest.mark.parametrize("method", ["batch", "coordinate"])
@pytest.mark.parametrize("n_iters", [0, 1, 2, 7])
@pytest.mark.parametrize("shape", [(50, 6), (300, 100), (20, 50), (20, 140), (5500, 100)])
def test_a_brief_descent_is_the_references_and_never_overstates_its_gap(shape, n_iters, method):
    X_b, y, eta = uneven_problem(*shape)
    start = np.zeros(shape[1])
    with pytest.warns(UserWarning, match=f"after {n_iters} steps") as caught:
        theta = fastgd.gradient_descent(X_b, y, start, eta / 4, n_iters, method=method)
    expected = reference.gradient_descent(X_b, y, start, eta / 4, n_iters, method=method)
    assert_allclose(theta, expected, atol=1e-12)
    is_bound, stated = re.search(r"still (at least )?(\S+) above", str(caught[0].message)).groups()
    gap = true_gap(expected, X_b, y)
    assert (1e-3 * y.var() if is_bound else gap) * 0.995 < float(stated) < 1.005 * gap  # three digits
    assert not start.any()


@pytest.mark.parametrize("method", ["batch", "coordinate"])
@pytest.mark.parametrize(
    ("eta", "noise", "is_brief"), [(0.5, 1, True), (0.4, 1, True), (0.4, 0, True), (0.1, 1, False)]
)
def test_a_few_steps_on_a_small_X_need_no_walk(build, watch, method, eta, noise, is_brief):
    rng, walks = np.random.default_rng(0), watch(textbook, "Walk")
    X_b = np.linalg.qr(rng.normal(size=(100, 3)))[0] * 10
    arguments = X_b, X_b @ [1, 2, 3] + noise * rng.normal(size=100), np.zeros(3), eta
    found, expected = (module.gradient_descent(*arguments, method=method) for module in (fastgd, reference))
    assert_allclose(found, expected, rtol=1e-14)
    assert bool(walks) != is_brief


@pytest.mark.parametrize("n_iters", [1, 30])
@pytest.mark.parametrize("twin", [None, 0, 1e-7], ids=["independent", "collinear", "nearly collinear"])
@pytest.mark.parametrize("shape", [(50, 6), (300, 100), (3000, 100), (20, 50)])
def test_the_warning_starts_at_a_thousandth_of_the_variance(shape, twin, n_iters):
    X_b, y, eta = uneven_problem(*shape)
    if twin is not None:
        X_b[:, 0] = X_b[:, 1] + twin * X_b[:, 0]
    optimum, away = np.linalg.lstsq(X_b, y)[0], np.linalg.svd(X_b)[2][3]
    away *= np.sqrt(1e-3 * y.var() / np.mean((X_b @ away) ** 2))
    fastgd.gradient_descent(X_b, y, optimum + 0.95 * away, 1e-3 * eta, n_iters, 1e-300)
    with pytest.warns(UserWarning, match="above its minimum"):
        fastgd.gradient_descent(X_b, y, optimum + 1.05 * away, 1e-3 * eta, n_iters, 1e-300)


@pytest.mark.parametrize(("eta", "takes_hessian"), [(0.4, False), (0.02, True)])
@pytest.mark.parametrize("store", [np.asarray, pd.DataFrame])
def test_steps_move_from_the_rows_to_the_hessian_only_if_many_are_to_come(watch, store, eta, takes_hessian):
    rng, ours, theirs = np.random.default_rng(0), [], []
    X_b, y, start = rng.normal(size=(3000, 400)), rng.normal(size=3000), np.zeros(400)
    held = watch(textbook.AsGiven, "hold_hessian")
    theta = fastgd.gradient_descent(store(X_b), y, start, eta, 1e4, 1e-5, callback=lambda _, J: ours.append(J))
    expected = reference.gradient_descent(X_b, y, start, eta, 1e4, 1e-5, callback=lambda _, J: theirs.append(J))
    assert_allclose(theta, expected, atol=1e-13)
    assert_allclose(ours, theirs, rtol=1e-12)
    assert bool(held) == takes_hessian


@pytest.mark.parametrize("rows", [slice(None), slice(1, 2)], ids=["every row", "one row"])
def test_a_gap_that_the_steps_never_touch_is_found_without_the_hessian_at_hand(rows):
    rng = np.random.default_rng(0)
    X_b, hidden = rng.normal(size=(3000, 400)), np.zeros(3000)
    hidden[rows] = rng.normal(size=3000)[rows]
    X_b[:, 0], y = 1e-6 * hidden, X_b[:, 1] + hidden / hidden.std()
    with pytest.warns(UserWarning, match="Lower epsilon") as caught:
        theta = fastgd.gradient_descent(X_b, y, np.zeros(400), 0.4, 1e4, 1e-3)
    assert f"still {true_gap(theta, X_b, y):.3g} above" in str(caught[0].message)


def test_coordinate_steps_on_a_wide_X_of_several_blocks():
    X_b, y, eta = uneven_problem(300, 1000)
    arguments = X_b, y, np.zeros(1000), eta, 2, 0
    found, expected = (module.gradient_descent(*arguments, method="coordinate") for module in (fastgd, reference))
    assert_allclose(found, expected, atol=1e-12)


def test_a_gap_along_nearly_dependent_columns_is_found():
    X_b, y = problem()
    X_b[:, 2] = X_b[:, 1] + 1e-9 * X_b[:, 2]
    with pytest.warns(UserWarning, match="Lower epsilon") as caught:
        theta = fastgd.gradient_descent(X_b, y, np.zeros(3), 0.1)
    assert f"still {true_gap(theta, X_b, y):.3g} above" in str(caught[0].message)


@pytest.mark.parametrize("method", ["batch", "coordinate"])
@pytest.mark.parametrize("shape", [(50, 1), (50, 6), (1, 2), (6, 50)])
class TestDescentAtTheEdges:
    @pytest.mark.parametrize("n_iters", [1, 100])
    def test_too_large_an_eta(self, shape, method, n_iters):
        X_b, y, _ = uneven_problem(*shape)
        hessian = 2 / len(y) * X_b.T @ X_b
        bound = 2 / (np.linalg.eigvalsh(hessian) if method == "batch" else hessian.diagonal()).max()
        with pytest.raises(fastgd.DivergenceError, match=f"below {bound:.5g}"):
            fastgd.gradient_descent(X_b, y, np.zeros(shape[1]), 30 * bound, n_iters, method=method)

    @pytest.mark.parametrize("n_iters", [1, 100])
    def test_squares_of_X_that_overflow(self, shape, method, n_iters):
        X_b, y, eta = uneven_problem(*shape)
        with pytest.raises(ValueError, match="squares of X overflow"):
            fastgd.gradient_descent(
                1e200 * X_b[:, :1] * (-1) ** np.arange(shape[1]), y, np.zeros(shape[1]), eta, n_iters, method=method
            )

    @pytest.mark.filterwarnings("ignore:.*encountered:RuntimeWarning:(fastgd.reference|numpy)")
    @pytest.mark.parametrize("size", [1e153, 1e154, 1e160, 1e300])
    @pytest.mark.parametrize(("y_power", "start_power"), [(1, 0), (0, 1)])
    def test_steps_go_on_where_J_overflows(self, shape, method, size, y_power, start_power):
        X_b, y, eta = uneven_problem(*shape)
        given = X_b, y * size**y_power, np.full(shape[1], size**start_power), eta, 200, 0
        losses = []
        found = fastgd.gradient_descent(*given, method=method, callback=lambda _, J: losses.append(J))
        assert_allclose(found, reference.gradient_descent(*given, method=method), atol=1e-12 * size)
        assert not np.isnan(losses).any()
        assert np.isinf(losses[-1]) == np.isinf(reference.loss(found, *given[:2]))

    def test_a_gradient_that_overflows(self, shape, method):
        X_b, y, eta = uneven_problem(*shape)
        with pytest.raises(ValueError, match="gradient overflows"):
            fastgd.gradient_descent(1e10 * X_b, y, np.full(shape[1], 1e300), 1e-20 * eta, method=method)

    @pytest.mark.parametrize("store", [np.asfortranarray, np.float32, np.int16, np.ndarray.tolist, pd.DataFrame])
    def test_any_storage(self, build, shape, method, store):
        X_b, y, eta = uneven_problem(*shape)
        X_b, y, start = X_b.round(), y.round(), np.zeros(shape[1])
        for n_iters in (1, 40):
            found = fastgd.gradient_descent(store(X_b), store(y), start, eta, n_iters, 0, method=method)
            assert_allclose(
                found, reference.gradient_descent(X_b, y, start, eta, n_iters, 0, method=method), atol=1e-12
            )


@pytest.fixture(params=["short path", "general path"])
def either_path(request, without_short_paths):
    with without_short_paths() if request.param == "general path" else contextlib.nullcontext():
        yield


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("by", "spread"), [("std", np.std), ("range", np.ptp)])
class TestScale:
    @pytest.mark.parametrize("shape", [(30,), (30, 1), (33, 5), (100_001, 3)])
    def test_formula(self, build, by, spread, shape):
        a = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        assert_allclose(fastgd.scale(a, by), (a - a.mean(axis=0)) / spread(a, axis=0), atol=1e-11, strict=True)

    @pytest.mark.parametrize("order", "CF")
    @pytest.mark.parametrize("shape", [(2, 70), (7, 3), (8, 8), (41, 19)])
    def test_the_order_is_kept_and_the_input_left_alone(self, build, by, spread, shape, order):
        a = np.random.default_rng(0).normal(5, 2, shape).copy(order)
        a.flags.writeable = False
        scaled = fastgd.scale(a, by)
        assert_allclose(scaled, (a - a.mean(axis=0)) / spread(a, axis=0), atol=1e-12)
        assert scaled.flags[order]

    @pytest.mark.parametrize("shape", [(1000,), (1000, 2)])
    def test_a_far_first_row_costs_no_digits(self, by, spread, shape):
        a = 2.0**40 + np.random.default_rng(0).integers(0, 8, shape)
        a[0] += 1e6
        near = a - 2.0**40
        assert_allclose(fastgd.scale(a, by), (near - near.mean(axis=0)) / spread(near, axis=0), atol=1e-13)

    def test_offsets_and_units_do_not_matter(self, by, spread):
        x = np.random.default_rng(0).integers(0, 1000, 500).astype(float)
        scaled = fastgd.scale(np.column_stack([x + 2.0**52, x * 2.0**520, x * 2.0**-520]), by)
        assert_allclose(scaled.T, [(x - x.mean()) / spread(x)] * 3, atol=1e-14)

    def test_a_constant_column_becomes_zero(self, by, spread):
        a = np.column_stack([np.full(7, 0.1), np.zeros(7), np.full(7, 1e300), np.arange(7)])
        assert_allclose(fastgd.scale(a, by), np.outer(np.arange(-3, 4) / spread(a[:, 3]), [0, 0, 0, 1]), atol=1e-15)


@pytest.mark.parametrize(
    ("a", "by", "message"),
    [([1, 2], "max", "'std' or 'range'"), ([], "std", "no rows"), ([[1, 2], [3, np.nan]], "std", "row 1, column 1")],
)
def test_scale_explains_bad_input(a, by, message):
    with pytest.raises(ValueError, match=message):
        fastgd.scale(a, by)


@pytest.mark.parametrize("order", "CF")
def test_scale_does_not_drift_over_rows_that_repeat(order):
    a = np.asarray(np.tile([[0.1, 0.3], [0.7, 1.1]], (2**19, 1)), order=order)
    assert abs(abs(fastgd.scale(a, "std")[:2]) - 1).max() < 1e-13
