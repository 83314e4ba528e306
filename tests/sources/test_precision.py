"""Hard data gets the exact answer at both sizes: small problems are summed in 106 bits, large ones in float64 first."""

import numpy as np
import pytest
from exact import assert_exact, exact_theta, repeated, theta_error

from fastgd import LinearRegression, Moments, Ridge
from fastgd._sources import precision

ROWS, LARGE = 97, 256  # that many copies of the rows take the float64 pass
both_sizes = pytest.mark.parametrize("copies", [1, LARGE])


def target(X, rng, noise=1.0):
    """Return a y on which every column has a like effect."""
    X = X.astype(float) - X[0]
    return 5 + (X / np.where(X.any(axis=0), abs(X).max(axis=0), 1)).sum(axis=1) + noise * rng.normal(size=len(X))


def conditioned(rng, condition, columns=6):
    left, right = (np.linalg.qr(rng.normal(size=(rows, columns)))[0] for rows in (ROWS, columns))
    return left * np.geomspace(1, 1 / condition, columns) @ right


def beside_noise(rng, *columns):
    """Enough ordinary columns that only the hard ones need summing again."""
    return np.column_stack([*columns, rng.normal(size=(ROWS, 9))])


HARD = {
    "mixed units": lambda rng: rng.normal(size=(ROWS, 4)) * [1e-12, 1e-3, 1e5, 1e14],
    "means dwarf spreads": lambda rng: rng.normal([4e9, -7e6, 1e3, 0], [3, 0.02, 1e-6, 1], (ROWS, 4)),
    "seconds of epoch microseconds": lambda rng: 1_790_000_000_000_000 + rng.integers(0, 10**7, (ROWS, 1)),
    "start and end times": lambda rng: beside_noise(rng, 1.8e9 + rng.uniform(0, [3e7, 2], (ROWS, 2)).cumsum(axis=1)),
    "near twins": lambda rng: beside_noise(rng, rng.normal(0, [1, 1e-9], (ROWS, 2)).cumsum(axis=1)),
    "a total and its parts": lambda rng: beside_noise(rng, rng.integers(0, 900, (ROWS, 2)) @ [[1, 0, 1], [0, 1, 1]]),
    "one-hot beside ids": lambda rng: beside_noise(rng, np.eye(3)[rng.integers(0, 3, ROWS)], rng.random(ROWS) * 1e10),
    "powers of years": lambda rng: rng.uniform(1950, 2030, (ROWS, 1)) ** [1, 2, 3, 4],
    "heavy tails": lambda rng: np.exp(rng.normal(0, 8, (ROWS, 4))),
    "a sentinel in the first row": lambda rng: np.vstack([[-9e15, 1, 999_999], rng.normal(size=(ROWS - 1, 3))]),
    "a sentinel in the last row": lambda rng: np.vstack([rng.normal(size=(ROWS - 1, 3)), [1e150, 1, 1]]),
    "a rare flag": lambda rng: beside_noise(rng, np.arange(ROWS) == 50, 1e9 + (np.arange(ROWS) == 51)),
    "no small pivot": lambda rng: rng.normal(size=(ROWS, 16)) @ (np.eye(16) - np.triu(np.ones((16, 16)), 1)),
}


@both_sizes
@pytest.mark.parametrize("kind", HARD)
def test_hard_columns(build, kind, copies):
    rng = np.random.default_rng(1)
    X = HARD[kind](rng)
    assert_exact(LinearRegression(), X, target(X, rng), copies=copies, methods=["fit", "fit_gd"])


@both_sizes
@pytest.mark.parametrize("kind", HARD)
def test_hard_columns_with_weights_a_penalty_or_no_intercept(kind, copies):
    rng = np.random.default_rng(2)
    X = HARD[kind](rng)
    y, weights = target(X, rng), rng.integers(0, 4, ROWS) / 3
    assert_exact(Ridge(0.01), X, y, weights, copies=copies)
    assert_exact(LinearRegression(fit_intercept=False), X, y, copies=copies)


@both_sizes
@pytest.mark.parametrize("condition", [1e1, 1e2, 3e2, 1e3, 1e4, 1e6, 1e8, 1e10])
def test_condition_numbers(build, condition, copies):
    rng = np.random.default_rng(3)
    X = conditioned(rng, condition)
    for noise in (0, 1):
        assert_exact(LinearRegression(), X, target(X, rng, noise), copies=copies, methods=["fit", "fit_gd"])


@pytest.mark.parametrize(("seed", "step", "copies"), [(10, 0.03, 2**14), (3, 0.03, 2**14), (7, 0.015, 2**11)])
def test_rounding_does_not_pile_up_over_rows_that_repeat(build, seed, step, copies):
    """Equal rows round the same way, and these columns are just well enough conditioned to stay in float64."""
    rng = np.random.default_rng(seed)
    X = np.cumsum(rng.normal(size=(64, 12)) * [1, *[step] * 11], axis=1)
    assert_exact(LinearRegression(), X, X[:, 0] + rng.normal(size=64), copies=copies, methods=["fit"])


def test_sorted_rows_whose_blocks_are_each_constant():
    rng = np.random.default_rng(4)
    X = np.column_stack([1.8e12 + np.arange(12), np.arange(12) // 6, rng.normal(size=12)])
    y = target(X, rng)
    model = LinearRegression().fit(X.repeat(30_000, axis=0), y.repeat(30_000))
    assert theta_error(model._theta, exact_theta(X, y), X, y) < 1e-10


@both_sizes
@pytest.mark.parametrize(
    ("x_unit", "y_unit"),
    [(1e155, 1), (1e-155, 1), (1, 1e155), (1, 1e-155), ([1e155, 1, 1e-155], 1), (1e300, 1e300), (1e-300, 1e-300)],
)
def test_values_whose_squares_leave_float64(build, x_unit, y_unit, copies):
    rng = np.random.default_rng(5)
    X = rng.normal(3, 1, (ROWS, 3))
    y = target(X, rng)
    for model in (LinearRegression(), LinearRegression(fit_intercept=False), Ridge()):
        assert_exact(model, X * x_unit, y * y_unit, copies=copies, methods=["fit", "fit_gd"])


@both_sizes
@pytest.mark.parametrize("exponents", [(-300, -299), (299, 300), (-20, 20)])
def test_extreme_weights(exponents, copies):
    rng = np.random.default_rng(6)
    X = rng.normal(1e6, 1, (ROWS, 3))
    assert_exact(LinearRegression(), X, target(X, rng), 10 ** rng.uniform(*exponents, ROWS), copies=copies)


@both_sizes
def test_rows_without_weight_may_hold_any_number(copies):
    rng = np.random.default_rng(7)
    X, y, weights = rng.normal(size=(ROWS, 3)), rng.normal(size=ROWS), np.ones(ROWS)
    X[:80], y[:80], weights[:80] = 1e300, -1e300, 0
    assert_exact(LinearRegression(), X, y, weights, copies=copies)


@both_sizes
def test_a_target_far_from_zero(copies):
    rng = np.random.default_rng(8)
    X = rng.normal(size=(ROWS, 3))
    assert_exact(LinearRegression(), X, 1.8e15 + 100 * target(X, rng), copies=copies)


@both_sizes
def test_a_timestamp_that_plays_no_part_leaves_the_intercept_alone(copies):
    X = np.random.default_rng(75).integers(-50, 50, (200, 3)) + np.array([1.7e12, 0, 0])
    assert_exact(LinearRegression(), X, 3 + X[:, 1] + 2 * X[:, 2], copies=copies)


@pytest.mark.parametrize("copies", [1, 20_000])
def test_float32_gives_the_exact_answer_rounded(build, copies):
    rng = np.random.default_rng(9)
    X = rng.normal([300, -40, 5e4], [20, 1, 900], (ROWS, 3)).astype(np.float32)
    y = target(X, rng).astype(np.float32)
    model = LinearRegression().fit(repeated(X, copies), repeated(y, copies))
    np.testing.assert_array_equal(model._theta, exact_theta(X, y).astype(np.float32), strict=True)


@both_sizes
def test_easy_and_hard_targets_together(copies):
    rng = np.random.default_rng(10)
    X = HARD["near twins"](rng)
    Y = np.column_stack([target(X, rng), target(X, rng, 0), 1e-100 * rng.normal(size=ROWS), np.full(ROWS, 0.1)])
    for fit in (LinearRegression().fit, LinearRegression().fit_gd):
        for theta, y in zip(fit(repeated(X, copies), repeated(Y, copies))._theta, Y.T, strict=True):
            assert theta_error(theta, exact_theta(X, y), X, y) < 1e-10


@pytest.mark.parametrize("flaw", [0, 2.0**-30])
def test_a_flaw_that_the_sums_of_indicators_hide_is_found(flaw):
    """It cancels in every product but its own square, which float64 loses."""
    rng = np.random.default_rng(11)
    X = np.tile(beside_noise(rng, np.eye(3)[rng.integers(0, 3, ROWS)]), (2, 1))
    X[0, 2] += flaw
    X[ROWS, 2] -= flaw
    model = assert_exact(LinearRegression(), X, target(X, rng), copies=LARGE, methods=["fit"])
    assert model.rank_ == 11 + bool(flaw)


def test_the_residual_is_exact_where_a_faint_direction_explains_y():
    rng = np.random.default_rng(12)
    X = beside_noise(rng, rng.normal(0, [1, 1e-4], (ROWS, 2)).cumsum(axis=1))
    y = 1e4 * (X[:, 1] - X[:, 0]) + 1e-8 * rng.normal(size=ROWS)
    few, many = (LinearRegression().fit(repeated(X, k), repeated(y, k)).summary() for k in (1, LARGE))
    assert many.residual_sd**2 * many.df_resid == pytest.approx(
        LARGE * few.residual_sd**2 * few.df_resid, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("kind", ["mixed units", "means dwarf spreads", "one-hot beside ids"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_slight_residual_keeps_its_digits_over_many_rows(kind, weighted):
    rng = np.random.default_rng(13)
    X = HARD[kind](rng)
    y, weights = target(X, rng, 1e-7), rng.integers(1, 4, ROWS) / 3 if weighted else None
    few = LinearRegression().fit(X, y, weights).summary()
    many = assert_exact(LinearRegression(), X, y, weights, copies=LARGE, methods=["fit"]).summary()
    expected = LARGE * few.residual_sd**2 * few.df_resid
    assert many.residual_sd**2 * many.df_resid == pytest.approx(expected, rel=1e-8, abs=0)


def test_the_flaws_of_two_relations_do_not_hide_each_other():
    rng, flag, flaw = np.random.default_rng(0), np.arange(60) % 2, np.zeros(60)
    flaw[[20, 24]], flaw[[22, 26]] = 2.0**-28, -(2.0**-28)
    X = np.column_stack([flag, flag + 2 * flaw, flag - flaw, rng.normal(size=(60, 8))])
    y = X[:, 3] + flag + flaw * 2**28 + rng.normal(size=60)
    assert assert_exact(LinearRegression(), X, y, copies=300, methods=["fit"]).rank_ == 10


@pytest.mark.parametrize("spare", [-15, 0, 1, 4])
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_nearly_square_correlated_rows_need_106_bits_for_only_some_columns(monkeypatch, watch, spare, alpha):
    rng, p = np.random.default_rng(7), 260
    n = p + spare
    X = 0.3 * rng.normal(size=(n + 2, p)) + rng.normal(size=(n + 2, 3)) @ rng.normal(size=(3, p))
    y = target(X, rng)

    def fits():
        model = Ridge(alpha).fit_moments(moments := Moments.of(X[:n], y[:n]))
        return model._theta, Ridge(alpha).fit_moments(moments + later)._theta

    later = Moments.of(X[n:], y[n:])
    mended, summed_again = watch(precision, "resum_dependent"), watch(precision, "exact_products")
    found = fits()
    assert mended
    assert not summed_again
    monkeypatch.setattr(precision, "SMALL", np.inf)
    for theta, expected in zip(found, fits(), strict=True):
        assert theta_error(theta, expected, X, y) < 2e-11
