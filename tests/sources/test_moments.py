import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from exact import exact_theta, polynomial_terms, theta_error
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastgd import LinearRegression, Moments, PolynomialRegression, Ridge

rng = np.random.default_rng(0)
X = np.c_[1.7e9 + np.sort(rng.uniform(0, 1e4, 30)), rng.normal(size=30) * 1e-6]
y = 1e-4 * X[:, 0] + 1e6 * X[:, 1] + rng.normal(size=30)
WEIGHTS = 10 ** rng.uniform(-3, 3, 30) * (np.arange(30) % 5 > 0)


@pytest.mark.parametrize(("degree", "interaction_only"), [(1, False), (2, True), (3, False)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_parts_merge_exactly_in_any_order_and_grouping(degree, interaction_only, fit_intercept):
    layout = {"degree": degree, "interaction_only": interaction_only}
    near_zero = X if fit_intercept else X - [1.7e9, 0]
    terms = polynomial_terms(near_zero, **layout)
    expected, terms = exact_theta(terms, y, WEIGHTS, fit_intercept=fit_intercept), terms.astype(float)

    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(st.sets(st.integers(1, len(y) - 1), min_size=1), st.randoms(use_true_random=True))
    def merge_at_random(cuts, random):
        groups = np.split(np.arange(len(y)), sorted(cuts))
        parts = [Moments.of(near_zero[rows], y[rows], WEIGHTS[rows], **layout) for rows in groups]
        while len(parts) > 1:
            random.shuffle(parts)
            parts.append(pickle.loads(pickle.dumps(parts.pop())) + parts.pop())
        model = PolynomialRegression(fit_intercept=fit_intercept, **layout).fit_moments(parts[0])
        assert theta_error(model._theta, expected, terms, y) < 1e-10

    merge_at_random()


def test_sum_counts_the_rows_that_have_weight():
    total = sum(Moments.of(X[k::3], np.c_[y, y][k::3], WEIGHTS[k::3], degree=2) for k in range(3))
    assert (total.n_rows, total.n_features, total.n_targets, total.feature_names) == (24, 2, 2, None)
    assert repr(total) == "Moments(n_rows=24, n_features=2, n_targets=2, degree=2)"


def test_doubling_many_times_keeps_the_answer_and_the_rank():
    total = Moments.of(X, y)
    for _ in range(40):
        total += total
    model = LinearRegression().fit_moments(total)
    assert (total.n_rows, model.rank_) == (30 * 2**40, 2)
    assert theta_error(model._theta, exact_theta(X, y), X, y) < 1e-10


def test_values_at_both_ends_of_float64_merge():
    ends, targets = np.array([[1.7e308], [-1.7e308], [0], [1e308]]), np.array([1e10, 2, 4, 5e9])
    model = LinearRegression().fit_moments(sum(Moments.of(ends[[k]], targets[[k]]) for k in range(4)))
    assert model._theta == pytest.approx(exact_theta(ends, targets), rel=1e-12, abs=0)


def test_one_pass_serves_every_alpha_and_is_never_changed():
    moments = Moments.of(X, y, WEIGHTS)
    before = pickle.dumps(moments)
    for alpha in (0, 1e-12, 1, 1e12):
        model = Ridge(alpha).fit_moments(moments)
        assert theta_error(model._theta, exact_theta(X, y, WEIGHTS, alpha), X, y) < 1e-10
        model.partial_fit(X * 1e3, -y)
    total = moments
    total += Moments.of(-X, y)
    assert pickle.dumps(moments) == before


def test_a_model_takes_names_shape_and_dtype_from_the_moments():
    frame = pd.DataFrame(X - [1.7e9, 0], columns=["when", "dose"], dtype=np.float32)
    moments = pickle.loads(pickle.dumps(Moments.of(frame, y[:, None])))
    model, whole = LinearRegression().fit_moments(moments), LinearRegression().fit(frame, y[:, None])
    assert model.feature_names_in_.tolist() == moments.feature_names == ["when", "dose"]
    assert_array_equal(model.coef_, whole.coef_, strict=True)
    assert_array_equal(model.intercept_, whole.intercept_, strict=True)


def test_moments_from_another_process_add_up():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = pool.submit(Moments.of, X[:12], y[:12]).result()
    model = LinearRegression().fit_moments(there + Moments.of(X[12:], y[12:]))
    assert theta_error(model._theta, exact_theta(X, y), X, y) < 1e-10


def test_a_pickle_is_small_and_names_no_private_class():
    few, many = (pickle.dumps(Moments.of(np.tile(X, (times, 1)), np.tile(y, times))) for times in (1, 1000))
    assert len(many) < len(few) + 8 < 1500
    assert b"fastgd" in few
    assert b"fastgd._" not in few


def test_a_newer_format_is_refused(monkeypatch):
    moments = Moments.of(X, y)
    state = moments.__getstate__()
    monkeypatch.setattr(Moments, "__getstate__", lambda _: state | {"format": state["format"] + 1})
    with pytest.raises(ValueError, match="Upgrade fastgd"):
        pickle.loads(pickle.dumps(moments))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda frame: Moments.of(frame[["a"]], y, degree=2), "number of features: 2 and 1"),
        (lambda frame: Moments.of(frame, np.c_[y, y], degree=2), "number of targets: 1 and 2"),
        (lambda frame: Moments.of(frame, y), "degree: 2 and 1"),
        (lambda frame: Moments.of(frame, y, degree=2, interaction_only=True), "interaction_only"),
        (lambda frame: Moments.of(frame[["b", "a"]], y, degree=2), "column names"),
    ],
)
def test_moments_of_other_columns_do_not_add(other, message):
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match=message):
        Moments.of(frame, y, degree=2) + other(frame)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: Moments(), TypeError, r"Moments\.of"),
        (lambda: Moments.of(X, y) + 1, TypeError, "unsupported operand"),
        (lambda: sum([Moments.of(X, y)], 1), TypeError, "unsupported operand"),
        (lambda: Moments.of(X, None), ValueError, "y is None"),
        (lambda: Moments.of(X, y, degree=0), ValueError, "degree must be"),
        (lambda: Moments.of(X, y * np.nan), ValueError, "NaN"),
        (lambda: LinearRegression().fit_moments(X), TypeError, "takes a Moments"),
        (lambda: LinearRegression().fit_moments(Moments.of(X, y, degree=2)), ValueError, "needs degree=1"),
        (lambda: Ridge([1, 2]).fit_moments(Moments.of(X, y)), ValueError, "number of penalties"),
        (lambda: LinearRegression().fit_moments(Moments.of(X, y, 0)), ValueError, "weight zero"),
    ],
)
def test_misuse_names_its_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
