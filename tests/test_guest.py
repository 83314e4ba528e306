"""A fit copies nothing, repeats to the bit, and gets along with the rest of the program."""

import _thread
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastgd
from fastgd import LinearRegression, PolynomialRegression, Ridge
from fastgd._sources.reading import read_rows

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and processor affinity")


def problem(n, p):
    rng = np.random.default_rng([n, p])
    return rng.random((n, p)), rng.random(n)


def with_twin(X):
    """Two equal columns send a fit through the 106-bit sums."""
    X[:, 0] = X[:, 1]
    return X


def run(script, **variables):
    """Return the words that a script prints in a new interpreter."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | variables
    preamble = "import os, signal, threading, numpy as np, fastgd\nrng = np.random.default_rng(0)\n"
    command = [sys.executable, "-c", preamble + script]
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, timeout=120, check=True
    ).stdout.split()


def peak_bytes(call, *arguments):
    tracemalloc.start()
    try:
        call(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


PASSES = {
    "loss": lambda X, y: fastgd.loss(np.ones(X.shape[1]), X, y),
    "gradient": lambda X, y: fastgd.gradient(np.ones(X.shape[1]), X, y),
    "normal_equation": fastgd.normal_equation,
    "gradient_descent": lambda X, y: fastgd.gradient_descent(X, y, np.zeros(X.shape[1]), 1e-6, 50, 0),
    "fit and score": lambda X, y: LinearRegression(n_jobs=2).fit(X, y).score(X, y),
    "weighted ridge": lambda X, y: Ridge(fit_intercept=False).fit(X, y, sample_weight=y),
    "fit_gd": lambda X, y: LinearRegression(n_jobs=2).fit_gd(X, y, scaling="range"),
    "polynomial": lambda X, y: PolynomialRegression(3, n_jobs=2).fit(X[:, 2:5], y),
}
STORAGE = {
    "by rows": lambda X: X,
    "by columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: (100 * X).astype(np.int8),
    "byte-swapped and reversed": lambda X: X.astype(X.dtype.newbyteorder())[::-1],
    "collinear": with_twin,
}


@pytest.mark.parametrize("storage", STORAGE)
def test_extra_memory_stays_small_at_ten_times_the_rows(monkeypatch, storage):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    X, y = problem(1_000_000, 8)
    X = STORAGE[storage](X)
    allowed = 10**6 if X.dtype.isnative else 5 * 10**6  # a byte a row; or a converted block for each thread besides
    for name, call in PASSES.items():
        call(X[:100], y[:100])  # imports are no part of a fit's memory
        assert max(peak_bytes(call, X[:n], y[:n]) for n in (100_000, 1_000_000)) < allowed, name


def test_wide_data_needs_neither_a_copy_nor_its_moments():
    X, y = problem(100, 40_000)
    for fit in (LinearRegression(n_jobs=2).fit, Ridge().fit):
        assert peak_bytes(fit, X, y) < X.nbytes / 5


def test_few_rows_with_many_targets_need_no_products_of_the_targets():
    rng = np.random.default_rng(0)
    assert peak_bytes(LinearRegression().fit, rng.normal(size=(4, 5)), rng.normal(size=(4, 2000))) < 2 * 10**7


def test_the_iterative_route_converts_y_a_block_at_a_time(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    rng, n = np.random.default_rng(0), 1_500_000
    X = sparse.csr_array((rng.normal(size=n), rng.integers(0, 1001, n), np.arange(n + 1)))
    y = rng.normal(size=(n, 2)).astype(np.float32)
    assert peak_bytes(LinearRegression().fit, X, y) < y.nbytes


@on_linux
def test_resident_memory_shows_no_copy_either():
    """It also counts what the compiled code allocates."""
    script = """
def peak():
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmHWM"))
model = fastgd.LinearRegression(n_jobs=2).fit(rng.random((9000, 16)), rng.random(9000))
X, y = rng.random((1_000_000, 16), np.float32), rng.random(1_000_000)
before = peak()
model.fit(X, y), model.fit_gd(X.reshape(16, -1).T, y), fastgd.PolynomialRegression(n_jobs=2).fit(X[:, :4], y)
after = peak()
X.copy()
print((after - before) / X.nbytes, (peak() - before) / X.nbytes)
"""
    fits, copy = map(float, run(script))
    assert fits < 0.1 < 0.8 < copy


@pytest.mark.parametrize("shape", [(50, 6), (20_000, 6), (10, 200)])
def test_inputs_are_never_written_to(tmp_path, shape):
    X, y = problem(*shape)
    X_before, y_before = with_twin(X).copy(), y.copy()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")  # a write to it would crash
    for call in PASSES.values():
        call(X, y), call(mapped, y)
    assert_array_equal(LinearRegression(copy_X=False).fit(X, y).coef_, LinearRegression().fit(mapped, y).coef_)
    assert_array_equal(X, X_before)
    assert_array_equal(y, y_before)


@pytest.mark.parametrize("estimator", [LinearRegression, Ridge, PolynomialRegression])
@pytest.mark.parametrize("method", ["fit", "fit_normal", "fit_gd"])
def test_a_model_holds_no_rows(estimator, method):
    X, y = problem(100_000, 3)
    model, references = getattr(estimator(), method)(X, y, sample_weight=y), [weakref.ref(X), weakref.ref(y)]
    del X, y
    assert all(reference() is None for reference in references)
    assert len(pickle.dumps(model)) < 10_000


@pytest.mark.parametrize(
    ("estimator", "shape", "prepare"),
    [
        (LinearRegression, (300_001, 5), np.asarray),
        (LinearRegression, (60_001, 12), with_twin),
        (LinearRegression, (1500, 540), np.asarray),
        (LinearRegression, (30, 20_000), np.asarray),
        (PolynomialRegression, (100_001, 3), np.asarray),
    ],
)
def test_the_bits_do_not_depend_on_the_threads(estimator, shape, prepare):
    X, y = problem(*shape)
    X = prepare(X)

    def results(n_jobs):
        model = estimator(n_jobs=n_jobs)
        exact = model.fit(X, y, sample_weight=y)._theta, model.predict(X), model.score(X, y)
        return np.hstack([*exact, model.fit_gd(X, y, 1e-5, 3, epsilon=0)._theta, model.loss_history_]).tobytes()

    assert len({results(n_jobs) for n_jobs in (1, 2, 2, 5, None)}) == 1


def test_fits_on_several_threads_at_once():
    problems = [problem(40_000 + k, 6 + k % 3) for k in range(8)]

    def results(data):
        models = LinearRegression(n_jobs=3).fit(*data), Ridge().fit_gd(*data), PolynomialRegression().fit(*data)
        return np.hstack([model._theta for model in models]).tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(results, problems * 2)) == list(map(results, problems)) * 2


LONG_FITS = {
    "tall": lambda model: model.fit(np.broadcast_to(np.arange(4.0), (40_000_000, 4)), np.broadcast_to(1, 40_000_000)),
    "many columns": lambda model: model.fit(*problem(2500, 2000)),
    "collinear": lambda model: model.fit(np.tile(problem(1200, 300)[0], 2), np.arange(1200)),
    "wide": lambda model: model.fit(*problem(1200, 6000)),
    "long sparse rows": lambda model: model.fit_normal(
        sparse.vstack([problem(256, 2000)[0], sparse.eye_array(3000, 2000)], "csr"), problem(3256, 1)[1]
    ),
    "descent": lambda model: model.fit_gd(*problem(400, 200), 1e-9, 100_000, epsilon=0),
}


def longest_deafness(call, *arguments):
    """Return it in this thread's processor time, which a busy machine does not stretch."""
    heard = [time.thread_time()]
    previous = signal.signal(signal.SIGALRM, lambda *_: heard.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        call(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return np.diff([*heard, time.thread_time()]).max()


@pytest.mark.parametrize("kind", LONG_FITS)
def test_signals_are_heard_all_through_a_fit(kind):
    assert longest_deafness(LONG_FITS[kind], LinearRegression(n_jobs=1)) < 0.2


@pytest.mark.parametrize("store", ["csr", "csc"])
def test_signals_are_heard_all_through_a_sparse_pass_with_many_targets(store):
    n, p, entries, targets = 100_000, 2**17, 60, 48
    columns = np.random.default_rng(0).integers(p // entries, size=(n, entries)) + np.arange(entries) * (p // entries)
    X = sparse.csr_array((np.ones(n * entries), columns.ravel(), np.arange(n + 1) * entries), (n, p)).asformat(store)
    rows, found = read_rows(X, n_jobs=1), []
    assert longest_deafness(lambda: found.append(rows.gradient(np.ones((targets, p))))) < 0.2
    assert (found[0][0] == n * entries**2).all()


@pytest.mark.parametrize(("n", "p", "targets"), [(2500, 8, 20_000), (48, 1_000_000, 48)])
def test_signals_are_heard_all_through_predictions_for_many_targets(n, p, targets):
    model = LinearRegression(n_jobs=1)
    model.coef_, model.intercept_ = np.broadcast_to(np.ones(p), (targets, p)), np.arange(targets)
    X, found = np.broadcast_to(np.ones(p), (n, p)), []
    assert longest_deafness(lambda: found.append(model.predict(X))) < 0.2
    assert (found[0] == p + model.intercept_).all()


def press_ctrl_c_during(fit, *arguments, **options):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    key = threading.Timer(0.1, _thread.interrupt_main)
    gc.disable()  # Python drops an interrupt that lands in one of the collector's callbacks, and Hypothesis adds one
    try:
        key.start()
        fit(*arguments, **options)
    finally:
        key.cancel()
        gc.enable()
        signal.signal(signal.SIGINT, previous)


def warnings_as_errors(fit, *arguments):
    with warnings.catch_warnings(action="error"):
        fit(*arguments)


ENDLESS = np.broadcast_to(np.arange(50.0), (10**9, 50)), np.broadcast_to(1.0, 10**9)
FAILURES = {
    "NaN": (ValueError, lambda model: model.fit([[1, 2], [3, np.nan]], [1, 2])),
    "lengths": (ValueError, lambda model: model.fit_normal([[1, 2], [3, 4]], [1])),
    "weights": (ValueError, lambda model: model.fit([[1, 2], [3, 4]], [1, 2], [0, 0])),
    "divergence": (fastgd.DivergenceError, lambda model: model.fit_gd(*problem(30, 2), eta=50)),
    "warning": (ConvergenceWarning, lambda model: warnings_as_errors(model.fit_gd, *problem(30, 2), 1e-4, 2)),
    "Ctrl-C in a pass": (KeyboardInterrupt, lambda model: press_ctrl_c_during(model.fit, *ENDLESS)),
    "Ctrl-C in a descent": (
        KeyboardInterrupt,
        lambda model: press_ctrl_c_during(model.fit_gd, *problem(300, 100), 1e-9, 1e8, epsilon=0),
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_fit_leaves_the_earlier_one_whole(failure):
    (X, y), (error, attempt) = problem(200_000, 3), FAILURES[failure]
    model = LinearRegression(n_jobs=2).fit_gd(X, y, keep_path=True)
    state, theta = pickle.dumps(model), model._theta
    with pytest.raises(error):
        attempt(model)
    assert pickle.dumps(model) == state
    assert_array_equal(model.fit_gd(X, y)._theta, theta)


def test_ctrl_c_stops_the_other_threads_too():
    with pytest.raises(KeyboardInterrupt):
        press_ctrl_c_during(LinearRegression(n_jobs=2).fit, *ENDLESS)
    time.sleep(0.3)
    before = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - before < 0.02


def test_a_busy_daemon_thread_lets_python_exit():
    script = """
X, started = rng.random((20_000, 20)), threading.Event()
def loop():
    while True:
        fastgd.gradient(X[0], X, X[:, 0].copy())
        started.set()
threading.Thread(target=loop, daemon=True).start()
print(started.wait())
"""
    assert run(script) == ["True"]


def test_fits_go_on_while_python_exits():
    script = """
import atexit
X, model = rng.random((300_000, 10)), fastgd.LinearRegression(n_jobs=2)
fits = lambda: [model.fit(rows, X[:, 0] ** 2).coef_.tobytes() for rows in (X, X.astype(np.float16))]
expected = fits()
atexit.register(lambda: print(fits() == expected))
"""
    assert run(script) == ["True"]


def test_a_forked_child_fits_on_threads_of_its_own():
    script = """
X, y = rng.random((300_000, 10)), rng.random(300_000)
fit = lambda: fastgd.LinearRegression(n_jobs=2).fit(X, y).coef_.tobytes()
expected = fit()
if (child := os.fork()) == 0:
    signal.alarm(30)
    print(fit() == expected, threading.active_count() > 1, flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1], fit() == expected)
"""
    assert run(script) == ["True", "True", "0", "True"]


@on_linux
@pytest.mark.parametrize(
    ("setup", "variables"),
    [("", {"OMP_NUM_THREADS": "1"}), ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {})],
    ids=["OMP_NUM_THREADS", "affinity"],
)
def test_thread_limits_hold_unless_n_jobs_is_given(setup, variables):
    script = f"""{setup}
X, y = rng.random((300_000, 10)), rng.random(300_000)
fastgd.LinearRegression().fit(X, y).predict(X), fastgd.gradient(X[0], X, y), fastgd.scale(X, "std")
print(threading.active_count())
fastgd.LinearRegression(n_jobs=3).fit(X, y)
print(threading.active_count())
"""
    by_default, when_asked = map(int, run(script, **variables))
    assert by_default == 1 < when_asked <= 3
