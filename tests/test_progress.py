"""The bar of verbose=True."""

import sys

import numpy as np
import pytest
import tqdm.auto

from fastgd import DivergenceError, GDRegressor, LinearRegression

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4))
Y = X @ [1, 2, 3, 4] + rng.normal(size=60)


def last_line(capsys):
    out, err = capsys.readouterr()
    assert not out
    assert err.endswith("\n"), "the bar was left open"
    return err.split("\r")[-1]


@pytest.mark.parametrize(
    ("method", "eta"), [("batch", 0.01), ("coordinate", 0.01), ("batch", None), ("conjugate", None)]
)
def test_the_bar_ends_on_the_last_step_and_J_and_changes_nothing(method, eta, capsys):
    quiet = LinearRegression().fit_gd(X, Y, eta, 100_000, method=method)
    assert capsys.readouterr() == ("", "")
    model = LinearRegression().fit_gd(X, Y, eta, 100_000, method=method, verbose=True)
    line = last_line(capsys)
    assert line.startswith(method)
    assert f" {model.n_iter_}/{model.n_iter_} " in line, "a notebook paints a bar that ends short red, as a failure"
    assert f"J={model.loss_history_[-1]:.6g}" in line
    np.testing.assert_array_equal(model.loss_history_, quiet.loss_history_)


def test_the_line_fits_a_terminal(capsys):
    LinearRegression().fit_gd(X, 1e6 * Y, 1e-9, 1_000_000, epsilon=0, method="coordinate", verbose=True)
    label, _, figures = last_line(capsys).split("|")
    assert len(label + figures) < 75, "80 columns would cut off J"


def test_gd_regressor_has_the_bar(capsys):
    GDRegressor(0.01, 25, epsilon=0, verbose=True).fit(X, Y)
    assert " 25/25 " in last_line(capsys)


def test_a_divergence_closes_the_bar(capsys):
    with pytest.raises(DivergenceError):
        LinearRegression().fit_gd(X, Y, eta=10, verbose=True)
    assert last_line(capsys).startswith("batch")


def test_a_long_descent_updates_the_bar_in_bursts(monkeypatch):
    """An update costs far more than a step, so their number is the bar's cost."""
    updates = []
    monkeypatch.setattr(tqdm.auto.tqdm, "update", lambda _, steps: updates.append(steps))
    LinearRegression().fit_gd(X, Y, 1e-6, 1_000_000, epsilon=0, verbose=True)
    assert sum(updates) == 1_000_000
    assert 3 < len(updates) < 100


def test_without_tqdm_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="'progress' extra"):
        LinearRegression().fit_gd(X, Y, verbose=True)
