import array
import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from exact import exact_theta, theta_error
from numpy.testing import assert_allclose, assert_array_equal

from fastgd import LinearRegression, Ridge

rng = np.random.default_rng(0)
X = rng.integers(0, 100, (300, 4)).astype(float)
y = rng.integers(0, 100, 300).astype(float)
weights = rng.integers(1, 5, 300).astype(float)
THETA = exact_theta(X, y, weights)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def record_field(values):
    """Return a view that is neither aligned nor a whole number of items apart."""
    records = np.zeros(values.shape, [("flag", "i1"), ("value", "f8")])
    records["value"] = values
    return records["value"]


FORMS = {
    "Fortran order": np.asfortranarray,
    "reversed": lambda values: np.flip(np.flip(values).copy()),
    "strided": lambda values: np.repeat(values, 3, axis=-1)[..., ::3],
    "record field": record_field,
    "read-only": read_only,
    "masked, with nothing hidden": lambda values: np.ma.array(values, mask=False),
    "list": np.ndarray.tolist,
    "tuple of rows": tuple,
    "memoryview": memoryview,
    "Decimal": np.frompyfunc(Decimal, 1, 1),
    "Fraction": np.frompyfunc(Fraction, 1, 1),
    **{
        code: lambda values, code=code: values.astype(code)
        for code in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "g", ">f8", ">i4", "O"]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_y_and_weights(form):
    given = [FORMS[form](values) for values in (X, y, weights)]
    model, bound = LinearRegression().fit(*given), 1e-6 if form == "f4" else 1e-12
    assert model.coef_.dtype == (np.float32 if form == "f4" else np.float64)
    assert theta_error(model._theta, THETA, X, y) < bound
    assert_allclose(model.predict(given[0]), THETA[0] + X @ THETA[1:], rtol=bound)
    assert model.score(*given) == pytest.approx(model.score(X, y, weights), rel=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_on_the_dual_route(form):
    model = Ridge(50).fit(FORMS[form](X.T.copy()), FORMS[form](y[:4]), FORMS[form](weights[:4]))
    assert model.solver_ == "dual"
    expected = Ridge(50).fit_normal(X.T, y[:4], weights[:4])._theta
    assert theta_error(model._theta, expected, X.T, y[:4]) < (1e-6 if form == "f4" else 1e-10)


def test_booleans():
    model = LinearRegression().fit(X > 50, y > 50, weights > 1)
    assert theta_error(model._theta, exact_theta(X > 50, y > 50, weights > 1), X > 50, y > 50) < 1e-12


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_matrix():
    model = LinearRegression().fit(np.matrix(X), np.matrix(y).T, weights)
    assert theta_error(model._theta[0], THETA, X, y) < 1e-12
    assert type(model.predict(np.matrix(X))) is np.ndarray


def test_other_sequences():
    model = LinearRegression().fit(X, range(300), array.array("d", weights))
    assert theta_error(model._theta, exact_theta(X, np.arange(300), weights), X, np.arange(300)) < 1e-12


def test_one_number_weighs_every_row():
    assert theta_error(Ridge(6000).fit(X, y, 3)._theta, exact_theta(X, y, alpha=2000), X, y) < 1e-12


@pytest.mark.parametrize("order", "CF")
def test_memory_maps(tmp_path, order):
    def mapped(name, values):
        np.save(tmp_path / name, np.asarray(values, order=order))
        return np.load(tmp_path / name, mmap_mode="r")

    given = mapped("X.npy", X), mapped("y.npy", y), mapped("weights.npy", weights)
    model = LinearRegression().fit(*given)
    assert theta_error(model._theta, THETA, X, y) < 1e-12
    assert_allclose(model.predict(given[0]), THETA[0] + X @ THETA[1:], rtol=1e-12)


def test_copy_x_false_writes_to_nothing():
    given = [values.copy() for values in (X, y, weights)]
    LinearRegression(copy_X=False).fit(*given).fit_gd(*given[:2], sample_weight=given[2])
    for after, before in zip(given, (X, y, weights), strict=True):
        assert_array_equal(after, before)


@pytest.mark.parametrize("form", ["Fortran order", "strided", "record field", "i1", "f2", "f4", ">f8", "g", "O"])
def test_no_whole_copy(form):
    values = np.random.default_rng(1).integers(0, 100, (100_000, 40), np.int8)
    given = FORMS[form](values)
    model = LinearRegression(n_jobs=1).fit(X, y)
    tracemalloc.start()
    try:
        model.fit(given, values[:, 0] // 7)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * values.size / 5


@pytest.mark.parametrize("dtype", [float, int, object])
def test_a_masked_value_is_missing(dtype):
    masked = np.ma.array(X.astype(dtype))
    masked[201, 2] = np.ma.masked
    with pytest.raises(ValueError, match=r"X contains NaN \(a missing value\) at row 201, column 2"):
        LinearRegression().fit(masked, y)
    with pytest.raises(ValueError, match="row 201, column 2"):
        LinearRegression().fit(X, y).predict(masked)
    with pytest.raises(ValueError, match=r"y contains NaN .* row 201"):
        LinearRegression().fit(X, masked[:, 2])
    with pytest.raises(ValueError, match="sample_weight contains NaN at row 201"):
        LinearRegression().fit(X, y, masked[:, 2])


@pytest.mark.parametrize(
    "value",
    ["north", None, {}, [1, 2], 1j, np.complex128(1j), np.datetime64("2020-01-01"), 10**400],
    ids=lambda value: type(value).__name__,
)
def test_an_object_that_is_no_number_is_located(value):
    objects = X.astype(object)
    objects[201, 2] = value
    with pytest.raises(ValueError, match="at row 201, column 2"):
        LinearRegression().fit(objects, y)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([[1, 2], [3]], "not rectangular"),
        ([[1, 2], [3, "four"]], "text at row 1, column 1"),
        (np.array([["1"], ["2"]]), "numbers as text"),
        (np.zeros((2, 1), "M8[D]"), "dates or times"),
        (np.zeros((2, 1), "m8[s]"), "dates or times"),
        (np.zeros(2, "f8,f8"), "records"),
        (np.zeros((2, 1), complex), "Complex data"),
        (np.zeros((2, 1, 1)), "dim 3"),
        (3.0, "dim 0"),
        ({"area": [1, 2]}, "it is a single dict"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(ValueError, match=words):
        LinearRegression().fit(given, [1, 2])
