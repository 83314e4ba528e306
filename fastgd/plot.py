"""Pictures of a fit and of its descent, one call each. They need matplotlib: install fastgd with its `plot` extra.

Each function draws on `ax`, or else on a new figure, and returns the axes. None calls `show`: follow it with
`matplotlib.pyplot.show()`, or with `ax.figure.savefig("name.png")`.
"""

import numbers
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

try:
    from matplotlib import pyplot
except ImportError as error:
    raise ImportError("fastgd.plot needs matplotlib. Install fastgd with its 'plot' extra.") from error

from fastgd._estimators.least_squares import Fitting
from fastgd._native.wide import Floats
from fastgd._plot_bowl import Bowl, column_names, lowest_point, parameter_names
from fastgd._plot_cost import BLUE, ORANGE, PLAIN, SHADES, draw_contours, draw_curve, draw_surface
from fastgd._plot_history import draw_history, run_of
from fastgd._solvers.objective import extent_of
from fastgd._solvers.problem import Problem
from fastgd._sources.alignment import is_lazy
from fastgd._sources.moments import Moments
from fastgd._sources.reading import read_rows
from fastgd._sources.terms import terms_of

__all__ = ["cost", "fit", "history", "scaling"]

MOST_DOTS = 30_000  # more rows are drawn as counts, since dots would be slow and would hide each other
SLICE_NOTE = "other parameters held at the optimum"
SCALING_STEPS = 40
# Of the largest stable eta. The raw columns get nearly all of it, so that no timid step is to blame for their crawl.
RAW_SHARE, SCALED_SHARE = 0.9, 0.2


def fit(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """Draw the rows with the model's line or curve, and return the axes.

    If X has several columns, it draws predicted against observed. Past 30,000 rows, shaded cells count the rows.

    Parameters
    ----------
    model : any fitted regressor of one target
    X : (n, p) array, frame or sparse matrix
    y : (n,) or (n, 1)
    ax : matplotlib axes, or None for a new figure

    Examples
    --------
    >>> from fastgd import PolynomialRegression, plot
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 5, 9]
    >>> ax = plot.fit(PolynomialRegression(degree=2).fit(X, y), X, y)
    """
    if not hasattr(model, "predict"):
        raise TypeError(f"fit takes a fitted model first, not a {type(model).__name__}. Call fit(model, X, y).")
    if is_lazy(X) or is_lazy(y):
        raise TypeError("fit draws rows that are in memory. Call .compute() on X and y, or on a sample of them.")
    rows = read_rows(X, y)
    if rows.y is None:
        raise ValueError("fit draws the model among the observed targets, but y is None.")
    predicted = np.reshape(model.predict(X), (rows.n_rows, -1))
    _require_one_target(rows.n_targets, predicted.shape[1])
    rows.only_y().require_finite()
    observed, (y_name,) = rows.y.dense(slice(None))[:, 0], column_names(rows.y.names, 1, "y")
    if rows.X.n_columns == 1:
        points = rows.X.dense(slice(None))[:, 0], observed
        grid = np.linspace(points[0].min(), points[0].max(), 500)
        line = np.ravel(model.predict(_column_like(X, rows.X.names, grid)))
        x_label, y_label, meaning = column_names(rows.X.names, 1, "x")[0], y_name, "model"
    else:
        points = observed, predicted[:, 0]
        grid = line = np.array([np.min(points), np.max(points)])
        x_label, y_label, meaning = f"observed {y_name}", f"predicted {y_name}", "predicted = observed"

    ax = _axes(ax)
    if rows.n_rows > MOST_DOTS:
        cells = ax.hexbin(*points, gridsize=80, bins="log", mincnt=1, cmap=SHADES.reversed(), linewidths=0.2)
        cells.set_clim(0.2, None)  # so that a lone outlier is not white
        ax.figure.colorbar(cells, ax=ax, label="rows")
    else:
        crowding = max(rows.n_rows / 100, 1)
        ax.scatter(*points, s=24 / crowding**0.35, alpha=0.8 / crowding**0.2, color=BLUE, linewidths=0)
    ax.plot(grid, line, color=ORANGE, linewidth=2, label=meaning)
    ax.set_xlabel(x_label, **PLAIN)
    ax.set_ylabel(y_label, **PLAIN)
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=6)  # leaves room for prices
    ax.legend(loc="upper left" if line[-1] >= line[0] else "upper right")
    return ax


def history(*models: Any, ax: Any = None) -> Any:
    """Draw J against the step for each descent, labelled by its method and eta, and return the axes.

    J's axis is logarithmic, and a dashed line marks J's minimum where the model knows it, so a descent that has stalled
    can be told from one that has arrived. The steps' axis is logarithmic too if the runs differ greatly in length.

    Parameters
    ----------
    *models : models fitted by `fit_gd`, fitted `GDRegressor`s, or `DivergenceError`s
    ax : matplotlib axes, or None for a new figure

    Examples
    --------
    >>> from fastgd import LinearRegression, plot
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 5, 9]
    >>> ax = plot.history(LinearRegression().fit_gd(X, y, eta=0.02), LinearRegression().fit_gd(X, y, eta=0.1))
    """
    if not models:
        raise ValueError("history needs at least one model from fit_gd, or a DivergenceError.")
    runs = [run_of(model) for model in models]
    with np.errstate(over="ignore"):
        minima = [lowest_point(m._moments, Problem(*m._problem))[1] for m in models if "_moments" in vars(m)]
    draw_history(ax := _axes(ax), runs, minima)
    return ax


def cost(
    model: Any,
    X: Any,
    y: Any,
    surface: bool = False,
    parameters: int | Sequence[int] | None = None,
    *,
    sample_weight: Any = None,
    ax: Any = None,
) -> Any:
    """Draw J against theta, with the optimum and the model, and return the axes.

    One parameter gives a curve, and two give contours or a surface. J includes the model's penalty. After
    `fit_gd(..., keep_path=True)` the descent's path is drawn too.

    Parameters
    ----------
    model : a fitted fastgd model of one target
    X, y, sample_weight
        Those of the fit.
    surface : bool
        Whether to draw two parameters in three dimensions.
    parameters : one or two indices, or None
        Which entries of theta to vary: 0 is the intercept, and j is `coef_[j - 1]`. A model with more than two needs
        this. The others are held at the optimum, so the path is then a projection of the real one.
    ax : matplotlib axes (with `projection="3d"` for a surface), or None for a new figure

    Examples
    --------
    >>> from fastgd import LinearRegression, plot
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 5, 9]
    >>> ax = plot.cost(LinearRegression().fit_gd(X, y, eta=0.1, keep_path=True), X, y)
    """
    if not isinstance(model, Fitting):
        raise TypeError(
            f"cost takes a fitted fastgd model first, not a {type(model).__name__}. Call cost(model, X, y)."
        )
    model.predict(X)  # checks that it is fitted, and on these columns
    state, theta = vars(model), np.atleast_2d(model._theta).astype(np.float64)
    terms = model._moments.terms if hasattr(model, "_moments") else terms_of(theta.shape[1] - 1)
    moments = Moments.of(X, y, sample_weight, degree=terms.degree, interaction_only=terms.interaction_only)
    _require_one_target(moments.n_targets, len(theta))
    problem = Problem(*state.get("_problem", (model._alpha(), model.fit_intercept)))
    free = range(0 if problem.fit_intercept else 1, theta.shape[1])
    chosen = _choose(free if parameters is None and len(free) <= 2 else parameters, free, moments, (1, 2))
    if surface and len(chosen) == 1:
        raise ValueError("A surface needs two parameters, and there is one to vary. Leave surface=False for its curve.")
    if ax is not None and (ax.name == "3d") != bool(surface):
        raise ValueError("ax must be made with projection='3d' if surface=True, and without it otherwise.")
    bowl = Bowl.of(moments, problem, chosen)
    path = state["theta_path_"].reshape(-1, theta.shape[1])[:, chosen] if "theta_path_" in state else None

    ax = _axes(ax, projection="3d" if surface else None)
    draw = draw_curve if len(chosen) == 1 else draw_surface if surface else draw_contours
    draw(ax, bowl, path, theta[0, chosen])
    if len(chosen) < len(free):
        ax.set_title(SLICE_NOTE, fontsize="medium")
    return ax


def scaling(X: Any, y: Any, *, parameters: Sequence[int] | None = None, ax: Any = None) -> tuple[Any, Any]:
    """Draw J's contours and 40 steps of batch descent, before and after feature scaling, and return the two axes.

    Scaling makes each column (x - mean) / std. Both descents start at zero, and their titles give eta and the last J.

    Parameters
    ----------
    X : (n, p), of any kind that `LinearRegression.fit` takes
    y : (n,) or (n, 1)
    parameters : two indices, or None
        Which entries of theta descend, while the others are held at the optimum: 0 is the intercept, and j the slope
        of X's jth column, from 1. None takes the slopes of the widest and the narrowest column, or else the intercept
        and the only slope.
    ax : a pair of matplotlib axes, or None for a new figure

    Examples
    --------
    >>> from fastgd import plot
    >>> before, after = plot.scaling([[1200, 2], [1500, 4], [2100, 3], [3000, 5]], [200, 290, 340, 520])
    """
    if ax is not None and np.shape(ax) != (2,):
        raise ValueError("ax must be a pair of axes, such as those of pyplot.subplots(1, 2).")
    moments = Moments.of(X, y)
    _require_one_target(moments.n_targets, 1)
    if parameters is None:
        std = extent_of(moments, None).std[:-1]
        varying = [1 + int(j) for j in np.argsort(std) if std[j] > 0] or [1]
        parameters = sorted([varying[0] if len(varying) > 1 else 0, varying[-1]])
    chosen = _choose(parameters, range(1 + moments.n_features), moments, (2,))
    raw = Bowl.of(moments, Problem(0.0, True), chosen)

    before, after = _axes(ax, ncols=2, figsize=(11.5, 4.8))
    panels = (before, "Before", raw, RAW_SHARE), (after, "After", raw.standardised(moments, chosen), SCALED_SHARE)
    for panel, title, bowl, share in panels:
        eta, path = bowl.descend(share, SCALING_STEPS)
        draw_contours(panel, bowl, path, path[-1])
        J = bowl.minimum + bowl.rise(path[-1] - bowl.optimum)
        lines = [f"{title} scaling", f"eta = {eta:.2g}: J = {J:.4g} after {SCALING_STEPS} steps"]
        panel.set_title("\n".join([*lines, SLICE_NOTE] if moments.n_features > 1 else lines), fontsize="medium")
    return before, after


def _axes(ax: Any, projection: str | None = None, **layout: Any) -> Any:
    if ax is not None:
        return ax
    return pyplot.subplots(layout="constrained", subplot_kw={"projection": projection}, **layout)[1]


def _require_one_target(in_y: int, in_model: int) -> None:
    if in_y != 1:
        raise ValueError(f"This plot is for one target, and y has {in_y}. Fit and draw each by itself.")
    if in_model != 1:
        raise ValueError(f"This plot is for one target, and the model has {in_model}. Fit and draw each by itself.")


def _column_like(X: Any, names: Sequence[Any] | None, values: Floats) -> Any:
    """Return one column in X's kind of frame, since a model that was fitted on a named column expects that name."""
    if names is None or not isinstance(names[0], str):
        return values[:, None]
    # Narwhals does not know Arrow's record batches.
    backend: Any = "pyarrow" if hasattr(type(X), "column_names") else nw.get_native_namespace(X)
    return nw.from_dict({names[0]: values}, backend=backend).to_native()


def _choose(parameters: Any, free: range, moments: Moments, counts: tuple[int, ...]) -> list[int]:
    chosen = list(parameters) if np.iterable(parameters) else [parameters]
    valid = all(isinstance(j, numbers.Integral) and j in free for j in chosen)
    if not (valid and len(chosen) in counts and len(set(chosen)) == len(chosen)):
        names = parameter_names(moments)
        menu = ", ".join(f"{j} ({names[j]})" for j in free[:25]) + (f", ... {free[-1]}" if len(free) > 25 else "")
        raise ValueError(
            f"parameters must pick {'one or two' if 1 in counts else 'two'} different entries of theta by index, such "
            f"as parameters={tuple(free[-2:])}, not {parameters!r}. The entries are {menu}."
        )
    return [int(j) for j in chosen]
