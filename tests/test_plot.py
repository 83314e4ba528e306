"""What the pictures show, checked against J and the fits worked out directly."""

import io
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exact import exact_theta, polynomial_terms, rational
from matplotlib import pyplot
from mpl_toolkits.mplot3d import Axes3D
from scipy import sparse
from sklearn.exceptions import NotFittedError

import fastgd
from fastgd import GDRegressor, LinearRegression, PolynomialRegression, Ridge, plot, reference

rng = np.random.default_rng(0)
X3 = rng.normal([3, 50, -1], [1, 20, 0.1], size=(40, 3))
X1 = X3[:, :1]
Y = 4 + X3 @ [3, 0.1, -2] + rng.normal(size=40)
WEIGHTS = rng.uniform(0, 3, size=40)


@pytest.fixture(autouse=True)
def figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def points(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return np.column_stack(line.get_data_3d()) if ax.name == "3d" else line.get_xydata()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=40)


def exact_J(terms, y, chosen, weights=None, alpha=0, fit_intercept=True):
    """Return J of the chosen entries of theta, in exact arithmetic and with the others at the optimum; and that."""
    optimum = exact_theta(terms, y, weights, alpha, fit_intercept)
    terms, y, weights = rational(terms), rational(y), rational(np.ones(len(y)) if weights is None else weights)

    def J(values):
        theta = optimum.astype(np.float64)
        theta[list(chosen)] = values
        theta = rational(theta)
        squares = weights @ (theta[0] + terms @ theta[1:] - y) ** 2
        return float((squares + alpha * (theta[1:] @ theta[1:])) / weights.sum())

    return J, optimum.astype(np.float64)[list(chosen)]


def assert_contours_follow(ax, J, optimum):
    np.testing.assert_allclose(points(ax, "optimum")[0], optimum, rtol=1e-8, atol=1e-12)
    (contours,) = (each for each in ax.collections if not each.filled)
    minimum, checked = J(optimum), 0
    for level, path in zip(contours.levels[:-1], contours.get_paths(), strict=False):
        for vertex in path.vertices[:: len(path.vertices) // 5 + 1]:
            assert J(vertex) - minimum == pytest.approx(level - minimum, rel=0.01)
            checked += 1
    assert checked > 40


def assert_in_view(ax, label):
    for values, (low, high) in zip(points(ax, label).T, (ax.get_xlim(), ax.get_ylim()), strict=False):
        assert low < values.min() <= values.max() < high


@pytest.mark.parametrize("degree", [1, 3])
def test_fit_draws_the_rows_and_the_curve(degree):
    ax = plot.fit(PolynomialRegression(degree).fit(X1, Y), X1, Y[:, None])
    x, curve = points(ax, "model").T
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), np.column_stack([X1, Y]))
    assert (x[0], x[-1]) == (X1.min(), X1.max())
    np.testing.assert_allclose(curve, np.polynomial.Polynomial.fit(X1[:, 0], Y, degree)(x))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")


@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array])
def test_fit_draws_predicted_against_observed(kind):
    ax = plot.fit(LinearRegression().fit(kind(X3), Y), kind(X3), Y)
    theta = exact_theta(X3, Y).astype(float)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.column_stack([Y, theta[0] + X3 @ theta[1:]]))
    np.testing.assert_array_equal(*points(ax, "predicted = observed").T)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("observed y", "predicted y")


def test_fit_counts_every_one_of_a_million_rows_in_few_cells():
    x = np.random.default_rng(1).normal(size=(10**6, 1))
    y = 2 * x[:, 0]
    y[123] = 100
    (cells,) = plot.fit(LinearRegression().fit(x, y), x, y).collections
    assert cells.get_array().sum() == 10**6
    assert len(cells.get_offsets()) < 10_000
    assert cells.get_offsets()[:, 1].max() == pytest.approx(100, abs=3)


def test_fit_draws_a_smooth_quartic_on_raw_dates(data):
    co2 = pd.read_csv(data / "co2.csv").dropna()
    ax = plot.fit(PolynomialRegression(4).fit(co2[["date"]], co2.co2), co2[["date"]], co2.co2)
    x, curve = points(ax, "model").T
    np.testing.assert_allclose(curve, np.polynomial.Polynomial.fit(co2.date, co2.co2, 4)(x), rtol=1e-11)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_column_names_are_plain_text(frame):
    name = r"_cost $\nosuch{ in $"  # as mathematics, it cannot be drawn
    X, y = frame({name: X1[:, 0]}), pd.Series(Y, name="$y^$")
    model = LinearRegression().fit(X, y)
    fitted = plot.fit(model, X, y)
    assert (fitted.get_xlabel(), fitted.get_ylabel()) == (name, "$y^$")
    render(fitted)
    for ax in plot.cost(model, X, y), plot.cost(model, X, y, surface=True), plot.scaling(X, y)[0]:
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("θ₀ (intercept)", f"θ₁ ({name})")
        render(ax)


def test_history_draws_each_run_and_the_minimum():
    runs = [
        LinearRegression().fit_gd(X1, Y, eta=0.05),
        LinearRegression().fit_gd(X1, Y, eta=0.05, scaling="std"),
        GDRegressor(method="coordinate").fit(X1, Y),
    ]
    with pytest.raises(fastgd.DivergenceError) as caught:
        LinearRegression().fit_gd(X1, Y, eta=1)
    ax = plot.history(*runs, caught.value)
    labels = ["batch, eta=0.05", "batch, eta=0.05 (2)", "coordinate, own steps", "batch, eta=1, diverged"]
    assert legend(ax) == [*labels, "minimum"]
    for label, losses in zip(labels, [*(run.loss_history_ for run in runs), caught.value.loss_history], strict=True):
        np.testing.assert_array_equal(points(ax, label), list(enumerate(losses)))
        assert_in_view(ax, label)
    J, optimum = exact_J(X1, Y, (0, 1))
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 1], J(optimum))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale(), ax.get_yscale()) == ("step", "J", "symlog", "log")


def test_history_shows_how_far_a_stalled_descent_is_from_the_minimum():
    model = Ridge(5).fit_gd(X3, Y, eta=1e-4, n_iters=50, epsilon=0, sample_weight=WEIGHTS)
    ax = plot.history(model)
    J, optimum = exact_J(X3, Y, (0, 1), WEIGHTS, 5)
    assert ax.collections[0].get_segments()[0][0, 1] == pytest.approx(J(optimum))
    assert ax.get_ylim()[0] < J(optimum) < model.loss_history_[-1] / 2


@pytest.mark.parametrize("y", [[1, 3, 5, 7], [0, 0, 0, 0]])
def test_history_keeps_a_loss_of_zero_in_view(y):
    model = LinearRegression().fit_gd([[0], [1], [2], [3]], y)
    ax = plot.history(model)
    render(ax)
    assert ax.get_ylim()[0] <= model.loss_history_[-1] < 1e-20


CASES = {
    "line": (LinearRegression(), X1, None),
    "ridge": (Ridge(30), X1, None),
    "no intercept": (Ridge(3, fit_intercept=False), X3[:, :2], None),
    "parabola through zero": (PolynomialRegression(2, alpha=2, fit_intercept=False), X1, None),
    "cubic": (PolynomialRegression(3, alpha=1), X1, (3, 1)),
    "interaction": (PolynomialRegression(2, interaction_only=True), X3, (0, 4)),
    "slice": (GDRegressor(), X3, (2, 3)),
    "passed to scikit-learn": (Ridge(30, solver="svd"), X1, None),
    "timestamps": (LinearRegression(), 1.7e9 + 10 * X1, None),
    "mixed units": (LinearRegression(), X3 * [1e-100, 1e100, 1], (1, 2)),
    "duplicate columns": (LinearRegression(), X1[:, [0, 0]], (1, 2)),
    "column of zeros": (LinearRegression(), X3 * [0, 1, 1], (1, 2)),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_contours_and_surface_are_those_of_J(case, weights, monkeypatch):
    model, X, parameters = CASES[case]
    model.fit(X, Y, weights)
    settings = model.get_params()
    terms = polynomial_terms(X, settings.get("degree", 1), settings.get("interaction_only", False))
    chosen = parameters or ((0, 1) if model.fit_intercept else (1, 2))
    J, optimum = exact_J(terms, Y, chosen, weights, settings.get("alpha", 0), model.fit_intercept)
    ax = plot.cost(model, X, Y, parameters=parameters, sample_weight=weights)
    assert_contours_follow(ax, J, optimum)
    assert bool(ax.get_title()) == (parameters is not None)

    meshes = []
    monkeypatch.setattr(Axes3D, "plot_surface", lambda _, *mesh, **style: meshes.append(np.dstack(mesh)))
    ax = plot.cost(model, X, Y, True, parameters, sample_weight=weights)
    vertices = meshes[0].reshape(-1, 3)[::67]
    np.testing.assert_allclose(vertices[:, 2], [J(vertex) for vertex in vertices[:, :2]], rtol=1e-5)
    assert points(ax, "optimum")[0, 2] == pytest.approx(J(optimum))
    assert vertices[:, 2].max() > 1.5 * J(optimum)


@pytest.mark.parametrize("y", [Y, Y[:, None]], ids=["vector", "column"])
@pytest.mark.parametrize("surface", [False, True])
def test_cost_draws_the_whole_path(surface, y):
    model = Ridge(4).fit_gd(X1, y, 0.05, 30, epsilon=0, initial_theta=[-20, 9], keep_path=True)
    ax = plot.cost(model, X1, y, surface)
    np.testing.assert_array_equal(points(ax, "path")[:, :2], model.theta_path_)
    np.testing.assert_array_equal(points(ax, "start")[0, :2], [-20, 9])
    np.testing.assert_allclose(points(ax, "end")[0, :2], [*np.ravel(model.intercept_), *model.coef_])
    assert_in_view(ax, "path")
    assert_in_view(ax, "optimum")
    if surface:
        np.testing.assert_allclose(points(ax, "path")[:, 2], model.loss_history_)


def test_cost_is_a_curve_for_one_parameter():
    model = LinearRegression(fit_intercept=False).fit_gd(X1, Y, eta=0.07, keep_path=True)
    ax = plot.cost(model, X1, Y)
    slopes, J = points(ax, "J").T
    np.testing.assert_allclose(J, ((X1 * slopes - Y[:, None]) ** 2).mean(axis=0))
    np.testing.assert_allclose(points(ax, "path"), np.column_stack([model.theta_path_[:, 1], model.loss_history_]))
    assert slopes[0] < 0 < model.theta_path_.max() < slopes[-1]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("θ₁ (x)", "J")


def test_cost_is_a_curve_for_one_chosen_parameter():
    J, _ = exact_J(X3, Y, (2,))
    curve = points(plot.cost(LinearRegression().fit(X3, Y), X3, Y, parameters=2), "J")[::20]
    np.testing.assert_allclose(curve[:, 1], [J(slope) for slope in curve[:, 0]])


def test_cost_marks_coefficients_that_were_set_by_hand():
    model = LinearRegression()
    model.intercept_, model.coef_ = 1.0, np.array([2.0])
    np.testing.assert_array_equal(points(plot.cost(model, X1, Y), "model"), [[1, 2]])


def test_cost_tells_a_constrained_model_from_the_optimum():
    ax = plot.cost(LinearRegression(positive=True).fit(X1, -Y), X1, -Y)
    np.testing.assert_allclose(points(ax, "model"), [[-Y.mean(), 0]])
    assert points(ax, "optimum")[0, 1] < -1
    assert_in_view(ax, "model")


@pytest.mark.parametrize("kind", [sparse.csc_array, lambda X: da.from_array(X, 15)], ids=["sparse", "dask"])
def test_cost_and_scaling_take_what_fit_takes(kind):
    for ax in plot.cost(LinearRegression().fit(X1, Y), kind(X1), Y), plot.scaling(kind(X1), Y)[0]:
        assert_contours_follow(ax, *exact_J(X1, Y, (0, 1)))


@pytest.mark.parametrize(
    ("X", "y"), [(X1, 0 * Y), (X1, 0 * Y + 5), (X1, 2 * X1[:, 0]), (0 * X1, Y), (0 * X1 + 7, Y), (X1[:1], Y[:1])]
)
def test_degenerate_data_is_drawn_without_a_warning(X, y):
    model = LinearRegression().fit_gd(X, y, keep_path=True)
    axes = [plot.cost(model, X, y), plot.cost(model, X, y, surface=True), *plot.scaling(X, y)]
    for ax in axes:
        assert_in_view(ax, "optimum")
    for ax in *axes[:3], plot.fit(model, X, y):
        render(ax)


@pytest.mark.parametrize(("X", "parameters", "chosen"), [(X1, None, (0, 1)), (X3, None, (2, 3)), (X3, (1, 0), (1, 0))])
def test_scaling_draws_true_descents_on_true_contours(X, parameters, chosen):
    before, after = plot.scaling(X, Y, parameters=parameters)
    for ax, columns, share in (before, X, 0.9), (after, (X - X.mean(axis=0)) / X.std(axis=0), 0.2):
        J, optimum = exact_J(columns, Y, chosen)
        assert_contours_follow(ax, J, optimum)
        X_b, held = np.column_stack([np.ones(len(Y)), columns]), exact_theta(columns, Y).astype(float)
        held[list(chosen)] = 0
        rest, X_b = Y - X_b @ held, X_b[:, chosen]
        eta = share / np.linalg.eigvalsh(X_b.T @ X_b / len(Y)).max()
        end = reference.gradient_descent(X_b, rest, [0, 0], eta, 40, 0)
        np.testing.assert_allclose(points(ax, "path")[[0, -1]], [[0, 0], end])
        assert f"eta = {eta:.2g}: J = {J(end):.4g} after 40 steps" in ax.get_title()
        assert_in_view(ax, "path")
    np.testing.assert_allclose(points(after, "end"), points(after, "optimum"), rtol=1e-4)
    assert not np.allclose(points(before, "end"), points(before, "optimum"), rtol=0.1)


def test_given_axes_are_used_and_returned():
    model = LinearRegression().fit_gd(X1, Y)
    figure, axes = pyplot.subplots(1, 5)
    assert plot.fit(model, X1, Y, ax=axes[0]) is axes[0]
    assert plot.history(model, ax=axes[1]) is axes[1]
    assert plot.cost(model, X1, Y, ax=axes[2]) is axes[2]
    assert plot.scaling(X1, Y, ax=axes[3:]) == tuple(axes[3:])
    assert all(ax.lines for ax in axes)
    assert pyplot.get_fignums() == [figure.number]


LINE, PLANE = LinearRegression().fit(X1, Y), LinearRegression().fit(X3, Y)
PAIR = np.column_stack([Y, Y])
GAP = np.where(np.arange(40) == 7, np.nan, Y)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: plot.fit(LinearRegression(), X1, Y), NotFittedError, "not fitted"),
        (lambda: plot.fit(X1, Y, LINE), TypeError, "model first"),
        (lambda: plot.fit(LINE, X3, Y), ValueError, "3 features"),
        (lambda: plot.fit(LINE, X1, Y[1:]), ValueError, "40 rows and y has 39"),
        (lambda: plot.fit(LINE, X1, GAP), ValueError, "y contains NaN .* row 7"),
        (lambda: plot.fit(LINE, X1, None), ValueError, "y is None"),
        (lambda: plot.fit(LINE, X1, PAIR), ValueError, "one target, and y has 2"),
        (lambda: plot.fit(LINE, da.from_array(X1), Y), TypeError, "compute"),
        (lambda: plot.history(), ValueError, "at least one"),
        (lambda: plot.history(LINE), ValueError, "fit_gd"),
        (lambda: plot.cost(LinearRegression(), X1, Y), NotFittedError, "not fitted"),
        (lambda: plot.cost(X1, Y, LINE), TypeError, "model first"),
        (lambda: plot.cost(LINE, X3, Y), ValueError, "3 features"),
        (lambda: plot.cost(LINE, X1, GAP), ValueError, "y contains NaN .* row 7"),
        (lambda: plot.cost(LINE, X1, 1e200 * Y), ValueError, "y is about .* Rescale"),
        (lambda: plot.scaling(1e-200 * X1, Y), ValueError, "x is about 3e-200"),
        (lambda: plot.cost(LinearRegression().fit(X1, PAIR), X1, Y), ValueError, "the model has 2"),
        (lambda: plot.cost(PLANE, X3, Y), ValueError, r"0 \(intercept\), 1 \(x1\), 2 \(x2\), 3 \(x3\)"),
        (lambda: plot.cost(PLANE, X3, Y, parameters=(1, 1)), ValueError, "different"),
        (lambda: plot.cost(PLANE, X3, Y, parameters=(1, 4)), ValueError, r"not \(1, 4\)"),
        (lambda: plot.cost(PLANE, X3, Y, parameters=(1, 2, 3)), ValueError, "one or two"),
        (lambda: plot.cost(PLANE, X3, Y, parameters=("x1", 2.0)), ValueError, "by index"),
        (lambda: plot.cost(Ridge(fit_intercept=False).fit(X1, Y), X1, Y, parameters=0), ValueError, r"are 1 \(x\)"),
        (lambda: plot.cost(LINE, X1, Y, True, 1), ValueError, "two parameters"),
        (lambda: plot.scaling(X1, PAIR), ValueError, "one target"),
        (lambda: plot.scaling(X3, Y, parameters=[1]), ValueError, "pick two"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
    assert not pyplot.get_fignums()


def test_the_wrong_kind_of_axes_is_refused():
    with pytest.raises(ValueError, match="projection='3d'"):
        plot.cost(LINE, X1, Y, surface=True, ax=pyplot.gca())
    with pytest.raises(ValueError, match="pair"):
        plot.scaling(X1, Y, ax=pyplot.gca())


def test_without_matplotlib_the_error_names_the_extra():
    program = "import sys; sys.modules['matplotlib'] = None; import fastgd; print('imported'); fastgd.plot"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "ImportError: fastgd.plot needs matplotlib. Install fastgd with its 'plot' extra." in result.stderr
