"""The reference, the kernel and the normal equation give the same answers, on every build."""

import contextlib
import sys
import threading
import time

import numpy as np
import pytest
from exact import exact_theta, theta_error
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd import LinearRegression, Ridge, reference

pytestmark = pytest.mark.usefixtures("build")

REAL_DTYPES = sorted({np.dtype(code).name for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]})


@pytest.fixture(params=["as routed", "general paths"])
def both_paths(request, without_short_paths):
    """The short paths take most of these sizes, and would hide the edges of the general ones."""
    with without_short_paths() if request.param == "general paths" else contextlib.nullcontext():
        yield


on_both_paths = pytest.mark.usefixtures("both_paths")


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


def problem(n, p):
    rng = np.random.default_rng([n, p])
    X_b = rng.normal(size=(n, p))
    X_b[:, 0] = 1
    return rng.normal(size=p), X_b, X_b @ rng.normal(size=p) + rng.normal(size=n)


def assert_close(found, expected, tolerance=1e-12):
    assert np.shape(found) == np.shape(expected)
    assert np.max(abs(found - expected)) <= tolerance * max(np.max(abs(expected)), 1)


def assert_equivalent(theta, X_b, y):
    plain = [np.array(values, np.float64) for values in (theta, X_b, y)]
    for name in ("residual", "loss", "gradient"):
        assert_close(getattr(fastgd, name)(theta, X_b, y), getattr(reference, name)(*plain))
    eta = 0.5 / np.mean(plain[1] ** 2, axis=0).sum()
    stepped = reference.gradient_descent(*plain[1:], plain[0], eta, 3, 0)
    assert_close(fastgd.gradient_descent(X_b, y, theta, eta, 3, 0), stepped)
    assert_close(fastgd.normal_equation(X_b, y), np.linalg.lstsq(*plain[1:])[0], 1e-9)


def unaligned(values):
    moved = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    moved[:] = values
    return moved


def in_records(values):
    records = np.zeros(values.shape, [("tag", "S3"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def among_nans(values, step):
    """Any read beside the values spoils the result."""
    inside = tuple(slice(5, 5 + step * size, step) for size in values.shape)
    frame = np.full([10 + step * size for size in values.shape], np.nan, values.dtype)
    frame[inside] = values
    return frame[inside]


LAYOUTS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "rows backwards": lambda values: values[::-1].copy()[::-1],
    "columns backwards": lambda values: np.asfortranarray(values[..., ::-1])[..., ::-1],
    "both backwards": lambda values: np.flip(np.flip(values).copy()),
    "window": lambda values: among_nans(values, 1),
    "window by columns": lambda values: among_nans(values.T, 1).T,
    "every third": lambda values: among_nans(values, 3),
    "unaligned": unaligned,
    "unaligned by columns": lambda values: unaligned(values.T).T,
    "odd byte stride": in_records,
    "byte-swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "list": np.ndarray.tolist,
}


@on_both_paths
@pytest.mark.parametrize("order", "CF")
def test_every_small_shape(order):
    """Vectors hold up to 8 rows, strips 32, and tiles up to 4 columns."""
    for n in [*range(1, 10), *around(16, 24, 32, 64)]:
        for p in range(1, 10):
            theta, X_b, y = problem(n, p)
            assert_equivalent(theta, np.asarray(X_b, order=order), y)


@on_both_paths
@pytest.mark.parametrize("p", [1, 3, 18, 50])
def test_rows_around_panel_edges(p):
    for n in around(128, 256, 512, 2560 // (p + 2), 2560 // (p + 2) // 32 * 32, 2_000_000 // (p + 10) ** 2):
        assert_equivalent(*problem(n, p))


@on_both_paths
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", ["by rows", "by columns", "window", "window by columns", "rows backwards"])
def test_rows_around_the_edges_of_windows_that_are_read_in_place(layout, dtype):
    for p in [*range(1, 10), 12, 23, 257]:
        for n in [*range(1, 9), *around(-(-(2048 // p + 1) // 8) * 8, 256, 512)]:
            theta, X_b, y = problem(n, p)
            X_b = X_b.astype(dtype)
            for name in ("residual", "loss", "gradient"):
                found = getattr(fastgd, name)(theta, LAYOUTS[layout](X_b), y)
                assert_close(found, getattr(reference, name)(theta, X_b.astype(float), y))


@on_both_paths
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("p", [2, 5, 23])
def test_equal_rows_have_equal_residuals_wherever_they_lie(p, order):
    theta, X_b, _ = problem(1, p)
    assert len(set(fastgd.residual(theta, np.asarray(X_b.repeat(271, axis=0), order=order), np.ones(271)))) == 1


@on_both_paths
@pytest.mark.parametrize(("p", "height"), [(8, 256), (14, 128)])
def test_rows_around_the_carry_of_32_panels(p, height):
    for n in around(32 * height, 64 * height):
        assert_equivalent(*problem(n, p))


@on_both_paths
@pytest.mark.parametrize("order", "CF")
def test_columns_around_tile_and_strip_edges(order):
    for p in [*range(1, 27), *range(44, 51), *around(62, 96, 128, 190)]:
        theta, X_b, y = problem(2_000_000 // (p + 9) ** 2 + 2 * p, p)  # enough rows for the float64 pass
        assert_equivalent(theta, np.asarray(X_b, order=order), y)


@pytest.mark.parametrize("p", [526, 527])
def test_columns_around_a_band_edge(p):
    assert_equivalent(*problem(700, p))


@on_both_paths
@pytest.mark.parametrize("n", around(2**16, 2**17))
def test_rows_around_block_and_task_edges(n):
    assert_equivalent(*problem(n, 2))


@on_both_paths
@pytest.mark.parametrize(("n", "p"), [(1, 300), (7, 128), (7, 129), (129, 130), (130, 130), (33, 2561), (3, 70_000)])
def test_wide_shapes(n, p):
    assert_equivalent(*problem(n, p))


@on_both_paths
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    for dtype in (np.float64, np.float32):
        for shape in [(37, 6), (7001, 9), (9, 141)]:
            assert_equivalent(*(LAYOUTS[layout](values.astype(dtype)) for values in problem(*shape)))


@on_both_paths
@pytest.mark.parametrize("n", [50, 20_000])
def test_zero_and_overlapping_strides(n):
    theta, X_b, y = problem(n, 5)
    assert_equivalent(theta, np.broadcast_to(X_b[0], X_b.shape), y)
    assert_equivalent(theta, np.broadcast_to(X_b[:, 1:2], X_b.shape), y)
    assert_equivalent(np.broadcast_to(0.5, 5), X_b, np.broadcast_to(2.0, n))
    assert_equivalent(theta, np.lib.stride_tricks.sliding_window_view(y, 5), y[4:] ** 2)


@on_both_paths
@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_dtypes_over_their_whole_range(dtype):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    for n in (45, 9001):
        if dtype.kind == "f":
            table = rng.normal(size=(n, 7)).astype(dtype)
        else:
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            table = rng.integers(low, high, (n, 7), dtype, endpoint=True)
        for stored in (table, np.asfortranarray(table), unaligned(table.astype(dtype.newbyteorder()))):
            assert_equivalent(np.linspace(-1, 2, 6), stored[:, :6], stored[:, 6])


def test_every_finite_float16():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    assert_array_equal(fastgd.residual([1], values[:, None], np.zeros(len(values))), values)


@on_both_paths
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_of_weights_and_targets(layout):
    _, X_b, y = problem(9001, 6)
    X, Y, w = X_b[:, 1:], np.column_stack([y, y**2, -y]), abs(y).astype(np.float32)
    roots = np.sqrt(w, dtype=np.float64)[:, None]
    model = LinearRegression().fit(X, LAYOUTS[layout](Y), LAYOUTS[layout](w))
    assert_close(model._theta, np.linalg.lstsq(X_b * roots, Y * roots)[0].T)
    assert_close(model.predict(LAYOUTS[layout](X)), X_b @ model._theta.T)


@pytest.mark.parametrize("n_jobs", [1, 2, 3, 8])
def test_thread_counts(n_jobs):
    _, X_b, y = problem(150_001, 7)
    optimum, X = reference.normal_equation(X_b, y), X_b[:, 1:]
    model = LinearRegression(n_jobs=n_jobs)
    assert_close(model.fit(X, y)._theta, optimum)
    assert_close(model.predict(X), X_b @ optimum)
    assert model.score(X, y) == pytest.approx(1 - reference.loss(optimum, X_b, y) / y.var(), rel=1e-12)
    stepped = reference.gradient_descent(X_b, y, np.zeros(7), 0.1, 4, 0)
    assert_close(model.fit_gd(X, y, 0.1, 4, epsilon=0)._theta, stepped)


@pytest.mark.parametrize("method", ["batch", "coordinate"])
@pytest.mark.parametrize(("n", "p", "eta"), [(90, 4, 0.02), (9000, 13, 0.2), (20, 150, 0.02)])
def test_descents_agree_step_for_step(method, n, p, eta):
    start, X_b, y = problem(n, p)
    expected, found = [], []
    for functions, steps in ((reference, expected), (fastgd, found)):
        functions.gradient_descent(X_b, y, start, eta, method=method, callback=lambda *step, to=steps: to.append(step))
    for ours, theirs in zip(zip(*found, strict=True), zip(*expected, strict=True), strict=True):
        assert_close(np.array(ours), np.array(theirs))


def test_all_routes_end_at_one_optimum():
    start, X_b, y = problem(200, 5)
    X = X_b[:, 1:]
    thetas = [functions.normal_equation(X_b, y) for functions in (reference, fastgd)]
    thetas += [functions.gradient_descent(X_b, y, start, 0.2, 300, 0) for functions in (reference, fastgd)]
    thetas += [fit(X, y)._theta for fit in (LinearRegression().fit_normal, LinearRegression().fit_gd, Ridge(0).fit)]
    expected = exact_theta(X, y)
    assert max(theta_error(theta, expected, X, y) for theta in thetas) < 1e-11


@pytest.mark.parametrize("functions", [reference, fastgd], ids=["reference", "kernel"])
def test_gradient_matches_finite_differences(functions):
    theta, X_b, y = problem(333, 11)
    rises = [functions.loss(theta + h, X_b, y) - functions.loss(theta - h, X_b, y) for h in 1e-4 * np.eye(11)]
    assert_allclose(functions.gradient(theta, X_b, y), np.divide(rises, 2e-4), atol=1e-8)


@pytest.mark.parametrize(
    ("loop", "call"),
    [
        ("short_pass", fastgd.residual),
        ("run_pass", lambda theta, X_b, y: fastgd.gradient(theta, X_b.astype(int), y)),
        ("plain_products", lambda _, X_b, y: fastgd.normal_equation(X_b, y)),
        ("sum_block", lambda _, X_b, y: fastgd.Moments.of(X_b.reshape(2000, -1), y[:2000])),
        ("add_exact_products", lambda _, X_b, y: fastgd.Moments.of(X_b[:, [1, 1, 2, 2]], y)),
        ("take_steps", lambda theta, X_b, y: fastgd.gradient_descent(X_b, y, theta, 1e-6, 20_000, 0)),
    ],
)
def test_other_threads_run_during_a_kernel_call(monkeypatch, loop, call):
    """With forced switches off, the other thread can tick inside the loop only if the loop lets go of the GIL."""
    kernel, arguments, done = fastgd._native.kernel, problem(60_000, 12), threading.Event()
    original, ticks, overlapped = getattr(kernel, loop), [], []

    def watched(*arguments, **options):
        before = len(ticks)
        result = original(*arguments, **options)
        overlapped.append(len(ticks) > before)
        return result

    def tick():
        while not done.wait(1e-5):
            ticks.append(None)

    monkeypatch.setattr(kernel, loop, watched)
    ticker, interval, deadline = threading.Thread(target=tick), sys.getswitchinterval(), time.monotonic() + 10
    sys.setswitchinterval(100)
    ticker.start()
    try:
        while not any(overlapped) and time.monotonic() < deadline:
            call(*arguments)
    finally:
        done.set()
        sys.setswitchinterval(interval)
        ticker.join()
    assert any(overlapped)
