import json
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from exact import exact_theta, polynomial_terms, theta_error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastgd import LinearRegression, PolynomialRegression, Ridge

MODELS = [LinearRegression(), Ridge(3.0), PolynomialRegression(2), LinearRegression(fit_intercept=False)]


def batches(n, size, order="forward"):
    rows = np.random.default_rng(1).permutation(n) if order == "shuffled" else np.arange(n)
    rows = rows[::-1] if order == "backward" else rows
    return [rows[start : start + size] for start in range(0, n, size)]


def stream(model, X, y, weights=None, size=1, order="forward"):
    model = clone(model)
    for rows in batches(len(y), size, order):
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    return model


def optimum(model, X, y, weights=None):
    """Return the model's terms, and its exact theta."""
    terms = polynomial_terms(X, getattr(model, "degree", 1))
    return terms, exact_theta(terms, y, weights, getattr(model, "alpha", 0), model.fit_intercept)


def error(model, X, y, weights=None):
    terms, expected = optimum(model, X, y, weights)
    return theta_error(model._theta, expected, terms, y)


def sample(n=40, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2)) + np.array([3, -50])
    return X, X @ [2, -1] + rng.normal(size=n)


def longley(data):
    table = np.loadtxt(data / "nist" / "Longley.csv", delimiter=",", skiprows=1)
    return LinearRegression(), table[:, 1:], table[:, 0]


def filip(data):
    table = np.loadtxt(data / "nist" / "Filip.csv", delimiter=",", skiprows=1)
    return PolynomialRegression(10), table[:, 1:], table[:, 0]


def king_county(data):
    frame = pd.read_csv(data / "kc_house_data.csv").drop(columns="date")
    return LinearRegression(), frame.drop(columns="price").to_numpy(float), frame.price.to_numpy(float)


def sorted_timestamps(_):
    rng = np.random.default_rng(0)
    elapsed = np.sort(rng.uniform(0, 1e6, 30_000))
    other = rng.normal(size=len(elapsed))
    return LinearRegression(), np.c_[1.7e12 + elapsed, other], 1e-6 * elapsed + other + rng.normal(size=len(other))


def co2(data):
    table = pd.read_csv(data / "co2.csv").dropna().to_numpy(float)
    return PolynomialRegression(4), table[:, :1], table[:, 1]


@pytest.fixture(scope="module", params=[longley, filip, king_county, sorted_timestamps, co2])
def hard_problem(request, data):
    model, X, y = request.param(data)
    terms, expected = optimum(model, X, y)
    terms, whole = terms.astype(float), clone(model).fit(X, y)

    def check(found, tolerance=1e-10):
        assert theta_error(found._theta, expected, terms, y) < tolerance
        assert found.rank_ == whole.rank_
        assert found.score(X, y) == pytest.approx(whole.score(X, y), abs=1e-10)
        summary, wanted = found.summary(), whole.summary()
        assert (summary.n, summary.df_resid) == (wanted.n, wanted.df_resid)
        for name in ("stderr", "r2", "residual_sd", "f"):
            assert_allclose(getattr(summary, name), getattr(wanted, name), rtol=1e-9)

    return model, X, y, check


@pytest.mark.parametrize("order", ["forward", "backward", "shuffled"])
@pytest.mark.parametrize("count", [2, 7, 300])
def test_hard_problems_stream_exactly(hard_problem, count, order):
    model, X, y, check = hard_problem
    check(stream(model, X, y, size=len(y) // count + 1, order=order))


@pytest.mark.parametrize("order", ["forward", "shuffled"])
@pytest.mark.parametrize("count", [2, 30])
def test_hard_problems_are_exact_on_dask(hard_problem, count, order):
    model, X, y, check = hard_problem
    (rows,) = batches(len(y), len(y), order)
    lazy_X, lazy_y = da.from_array(X[rows], (len(y) // count + 1, -1)), da.from_array(y[rows], len(y) // 3)
    check(clone(model).fit(lazy_X, lazy_y))
    check(clone(model).fit_gd(lazy_X, lazy_y), 1e-8)


@pytest.mark.parametrize("problem", [longley, filip])
def test_one_row_at_a_time_gives_nists_certified_values(data, problem):
    certified = json.loads((data / "nist" / "certified.json").read_text())[problem.__name__.title()]
    summary = stream(*problem(data)).summary()
    for name in ("coef", "stderr", "residual_sd", "r2"):
        assert_allclose(getattr(summary, name), np.array(certified[name], float), rtol=1e-12)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_prefix_has_its_own_exact_answer(model):
    X, y = sample(10)
    model = clone(model)
    for row in range(len(y)):
        assert model.partial_fit(X[row : row + 1], y[row : row + 1]) is model
        assert error(model, X[: row + 1], y[: row + 1]) < 1e-10


LATE = np.arange(40) >= 25
COLUMNS = {
    "zero at first": lambda z: z * LATE,
    "constant at first": lambda z: np.where(LATE, z, 1e9 + 0.1),
    "always constant": lambda z: np.full_like(z, 0.1),
    "huge": lambda z: z * 1e155,
    "tiny": lambda z: z * 1e-155,
    "zero, then huge": lambda z: z * LATE * 1e155,
    "zero, then tiny": lambda z: z * LATE * 1e-155,
    "growing": lambda z: z * np.logspace(-100, 100, len(z)),
    "timestamps": lambda z: 1.7e18 + 1e6 * np.arange(len(z)),
}
WEIGHTS = {
    "none": None,
    "zero at first": 1.5 * LATE,
    "zero at last": 1.5 * ~LATE,
    "growing": np.logspace(-20, 20, 40),
    "far apart": np.where(LATE, 1e200, 1e-200),
}


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_awkward_columns_and_weights_stream_exactly(column, weights):
    X, y = sample()
    X[:, 0] = column(X[:, 0])
    expected = exact_theta(X, y, weights)
    for size, order in ((1, "forward"), (1, "backward"), (5, "forward"), (3, "shuffled")):
        assert theta_error(stream(LinearRegression(), X, y, weights, size, order)._theta, expected, X, y) < 1e-10


@pytest.mark.parametrize("size", [1, 7])
def test_collinear_columns_get_the_shortest_slopes(size):
    X, y = sample(60)
    X = np.c_[X, 4 * X[:, 0], np.eye(3)[np.arange(60) // 20], np.full(60, 0.1)]
    model = stream(LinearRegression(), X, y, size=size)
    assert model.rank_ == 4
    assert model.coef_[-1] == 0
    assert error(model, X, y) < 1e-10


@pytest.mark.parametrize("size", [1, 5, 13])
@pytest.mark.parametrize(("start", "dtype", "degree"), [(1.7e9, np.float64, 12), (1990, np.float32, 8)])
def test_the_rank_of_a_polynomial_does_not_depend_on_the_batches(start, dtype, degree, size):
    X, y = (start + np.arange(30)[:, None]).astype(dtype), np.sin(np.arange(30))
    whole, streamed = PolynomialRegression(degree).fit(X, y), stream(PolynomialRegression(degree), X, y, size=size)
    assert streamed.rank_ == whole.rank_ == degree
    assert_allclose(streamed.predict(X), whole.predict(X), atol=1e-5)


def test_batches_may_be_of_any_kind():
    X, y = sample()
    X = X.round()
    model = LinearRegression()
    kinds = [np.int16, np.float32, np.asfortranarray, sparse.csr_array, np.ndarray.tolist, da.from_array]
    for kind, rows in zip(kinds, batches(len(y), 7), strict=True):
        model.partial_fit(kind(X[rows]), y[rows])
    assert model.coef_.dtype == np.float64
    assert error(model, X, y) < 1e-10


@pytest.mark.parametrize("first_weight", [0, 1])
def test_a_float32_batch_does_not_coarsen_the_float64_ones(first_weight):
    X, y = sample()
    X[:, 0] = 1.7e9 + np.arange(len(y))
    X[0] = X[0].astype(np.float32)
    weights = np.r_[first_weight, np.ones(len(y) - 1)]
    model = LinearRegression().partial_fit(X[:1].astype(np.float32), y[:1], weights[:1]).partial_fit(X[1:], y[1:])
    assert error(model, X, y, weights) < 1e-10


def test_float32_batches_give_the_exact_answer_rounded():
    X, y = sample()
    X = X.astype(np.float32)
    expected = exact_theta(X, y).astype(np.float32)
    assert_array_equal(stream(LinearRegression(), X, y, size=3)._theta, expected, strict=True)


def test_each_target_has_its_own_penalty():
    X, y = sample()
    targets = np.c_[y, 1e9 + y**2]
    model = stream(Ridge([0.5, 20]), X, targets, size=3)
    for theta, target, alpha in zip(model._theta, targets.T, (0.5, 20), strict=True):
        assert theta_error(theta, exact_theta(X, target, alpha=alpha), X, target) < 1e-10


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("first", ["fit", "fit_normal", "fit_gd", "partial_fit"])
def test_it_continues_after_any_fit_and_after_pickling(model, first):
    X, y = sample()
    model = getattr(clone(model), first)(X[:10], y[:10])
    for rows in (slice(10, 11), slice(11, 40)):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows])
    assert error(pickle.loads(pickle.dumps(model)), X, y) < 1e-10


def test_nothing_is_left_of_the_earlier_answer():
    X, y = sample()
    model = LinearRegression().fit_gd(X[:2], y[:2], eta=1e-4, n_iters=3, epsilon=0, keep_path=True)
    assert (model.rank_, model.singular_.size) == (1, 2)
    whole = LinearRegression().fit(X, y)
    model.partial_fit(X[2:], y[2:])
    assert (model.rank_, model.solver_, model.n_iter_) == (2, whole.solver_, whole.n_iter_)
    assert_allclose(model.singular_, whole.singular_, rtol=1e-12)
    assert_allclose(model.predict(X), whole.predict(X), rtol=1e-12)
    assert not any(hasattr(model, name) for name in ("loss_history_", "theta_path_", "converged_"))


def test_fit_starts_afresh():
    X, y = sample()
    assert error(LinearRegression().partial_fit(X, -y).fit(X, y), X, y) < 1e-10


def test_it_solves_only_when_asked_and_then_once():
    X, y = sample()
    X[:, 0] = 1e16 + 2 * (np.arange(len(y)) % 2)  # solving this warns, and nothing else does
    model = stream(LinearRegression(), X, y, size=10)
    with pytest.warns(UserWarning, match="column 0"):
        assert model.coef_[0] == 0
    assert model.predict(X).shape == y.shape


def test_the_model_keeps_no_rows():
    X, y = sample(4000)
    buffer, model, sizes = np.empty((100, 2)), LinearRegression(), []
    for rows in batches(len(y), 100):
        buffer[:] = X[rows]
        sizes.append(len(pickle.dumps(model.partial_fit(buffer, y[rows]), protocol=4)))
    assert max(sizes) < sizes[0] + 8
    assert error(model, X, y) < 1e-10


def test_a_route_that_kept_no_moments_says_so():
    X, y = np.random.default_rng(0).normal(size=(5, 300)), np.arange(5.0)
    for model in (LinearRegression().fit(X, y), Ridge(solver="svd").fit(X, y).set_params(solver="auto")):
        with pytest.raises(ValueError, match="kept no moments"):
            model.partial_fit(X, y)


@pytest.mark.parametrize("model", [LinearRegression(positive=True), Ridge(solver="sag")], ids=repr)
def test_a_parameter_that_needs_all_the_rows_is_refused(model):
    with pytest.raises(ValueError, match="partial_fit cannot honour"):
        model.partial_fit(*sample())


BAD_BATCHES = {
    "NaN": (lambda X, y: (X.assign(b=np.nan), y), "NaN"),
    "infinite y": (lambda X, y: (X, y * np.inf), "infinity"),
    "negative weight": (lambda X, y: (X, y, -np.ones(len(y))), "Negative"),
    "a column less": (lambda X, y: (X[["a"]], y), "missing:\n- b"),
    "another name": (lambda X, y: (X.rename(columns={"b": "c"}), y), "unseen at fit time:\n- c"),
    "another order": (lambda X, y: (X[["b", "a"]], y), "same order"),
    "more targets": (lambda X, y: (X, np.c_[y, y]), "number of targets"),
    "short y": (lambda X, y: (X, y[1:]), "inconsistent numbers"),
    "no rows": (lambda X, y: (X[:0], y[:0]), "no rows"),
}


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
@pytest.mark.parametrize(("spoil", "message"), BAD_BATCHES.values(), ids=BAD_BATCHES)
def test_a_refused_batch_leaves_the_model_as_it_was(model, spoil, message):
    X, y = sample()
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = clone(model).partial_fit(frame[:20], y[:20])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*spoil(frame[20:], y[20:]))
    assert pickle.dumps(model) == before
    assert error(model.partial_fit(frame[20:], y[20:]), X, y) < 1e-10


@pytest.mark.parametrize("first", ["fit", "fit_gd", "partial_fit"])
@pytest.mark.parametrize("partitions", [(0, 0), (2, 0), (2, 2), (2, 3)], ids=str)
def test_swapped_targets_are_refused(first, partitions):
    rng = np.random.default_rng(0)
    X, Y = pd.DataFrame(rng.normal(size=(30, 2))), pd.DataFrame(rng.normal(size=(30, 2)), columns=["price", "rent"])

    def batch(*frames):
        return [dd.from_pandas(part, count) if count else part for part, count in zip(frames, partitions, strict=True)]

    model = getattr(LinearRegression(), first)(*batch(X, Y)).partial_fit(X, Y.to_numpy())
    with pytest.raises(ValueError, match=r"target names: \['price', 'rent'\] and \['rent', 'price'\]"):
        model.partial_fit(*batch(X, Y[["rent", "price"]]))
    assert_allclose(model.partial_fit(*batch(X, Y)).coef_, LinearRegression().fit(X, Y).coef_)


@pytest.mark.parametrize("partitions", [2, 3])
def test_targets_swapped_between_partitions_are_refused(partitions):
    Y = pd.DataFrame(np.arange(12.0).reshape(6, 2), columns=["price", "rent"])
    lazy = dd.from_map(lambda step: Y[Y.columns[::step]], [1, -1], meta=Y[:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=r"differ in their.* names"):
        LinearRegression().fit(da.arange(12.0, chunks=12 // partitions)[:, None], lazy)


def test_targets_may_be_renamed():
    Y = pd.DataFrame({"price": [1, 3], "rent": [0, 1]})
    model = LinearRegression().partial_fit([[0], [1]], Y).partial_fit([[0], [1]], Y.rename(columns={"rent": "lease"}))
    assert_allclose(model.coef_, [[2], [1]])


def test_a_single_target_may_change_its_name():
    model = LinearRegression().partial_fit([[0], [1]], pd.DataFrame({"monday": [1, 3]}))
    assert_allclose(model.partial_fit([[2]], pd.DataFrame({"tuesday": [5]})).coef_, [[2]])


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_the_first_batch_alone_gives_the_model_its_names():
    X, y = sample()
    frame = pd.DataFrame(X).add_prefix("x")
    assert not hasattr(LinearRegression().fit(X, y).partial_fit(frame, y).partial_fit(frame, y), "feature_names_in_")
    named = LinearRegression().fit(frame, y).partial_fit(X, y).partial_fit(X, y)
    assert named.feature_names_in_.tolist() == frame.columns.tolist()


def test_another_width_or_degree_is_refused():
    X, y = sample()
    model = PolynomialRegression(2).partial_fit(X, y)
    with pytest.raises(ValueError, match="X has 1 features"):
        model.partial_fit(X[:, :1], y)
    with pytest.raises(ValueError, match="degree: 2 and 3"):
        model.set_params(degree=3).partial_fit(X, y)


def test_there_is_no_answer_until_a_row_has_weight():
    X, y = sample()
    model = LinearRegression().partial_fit(-X, y, np.zeros(len(y)))
    with pytest.raises(ValueError, match="weight zero"):
        model.predict(X)
    assert model.partial_fit(X, y).summary().n == len(y)
