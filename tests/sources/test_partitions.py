import operator
import os
import subprocess
import sys
import weakref
from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from exact import exact_theta, polynomial_terms, theta_error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastgd import GDRegressor, LinearRegression, Moments, PolynomialRegression, Ridge
from fastgd._native import kernel
from fastgd._sources import threads

ROWS = 120
NAMES = ["a", "b", "c"]
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 3)) * [1, 100, 1e-3] + [0, 1e6, 5]
y = X @ [1, 0.02, 500] + rng.normal(size=ROWS)
WEIGHTS = rng.uniform(0, 3, ROWS) * (np.arange(ROWS) >= 40)  # a first partition without weight
FRAME = pd.DataFrame(X, columns=NAMES).assign(y=y, w=WEIGHTS)
EXPECTED, EXPECTED_WEIGHTED = exact_theta(X, y), exact_theta(X, y, WEIGHTS)
EVEN, UNEVEN, GAPPED = (40, 40, 40), (1, 100, 19), (0, 7, 0, 0, 50, 1, 2, 3, 4, 5, 48, 0)


def pieces(values, lengths):
    return [values[stop - length : stop] for length, stop in zip(lengths, np.cumsum(lengths), strict=True)]


def lazy_array(values, lengths, *, known=True, load=lambda piece: piece):
    shapes = [(length if known else np.nan, *values.shape[1:]) for length in lengths]
    parts = [dask.delayed(load)(piece) for piece in pieces(values, lengths)]
    blocks = [da.from_delayed(*part, values.dtype) for part in zip(parts, shapes, strict=True)]
    if not known:
        return da.concatenate(blocks)
    # da.concatenate would drop the empty blocks
    graph, name = {}, f"stacked-{blocks[0].name}"
    for k, part in enumerate(parts):
        graph |= dict(part.dask) | {(name, k, *[0] * (values.ndim - 1)): part.key}
    return da.Array(graph, name, (lengths, *((size,) for size in values.shape[1:])), values.dtype)


def lazy_frame(frame, lengths, load=lambda piece: piece):
    return dd.from_delayed([dask.delayed(load)(piece) for piece in pieces(frame, lengths)], meta=frame[:0])


class Loads:
    """A loader that counts its calls, by the piece loaded."""

    def __init__(self):
        self.calls = []

    def load(self, piece):
        self.calls.append(np.asarray(piece).tobytes())
        return piece

    def counts(self):
        return list(Counter(self.calls).values())


X_LAYOUTS = {
    "even": lambda: da.from_array(X, (40, 3)),
    "one chunk": lambda: da.from_array(X, -1),
    "chunked columns": lambda: da.from_array(X, (UNEVEN, (1, 2))),
    "empty chunks": lambda: lazy_array(X, GAPPED),
    "unknown": lambda: lazy_array(X, EVEN, known=False),
    "unknown and empty": lambda: lazy_array(X, GAPPED, known=False),
    "unknown, chunked columns": lambda: lazy_array(X, UNEVEN, known=False).rechunk({1: 1}),
    "sparse": lambda: da.from_array(X, (40, 3)).map_blocks(sparse.csr_array),
    "sparse, chunked columns": lambda: da.from_array(X, (40, 2)).map_blocks(sparse.csr_matrix),
    "frame": lambda: dd.from_pandas(FRAME[NAMES], npartitions=3),
    "frame with empty partitions": lambda: lazy_frame(FRAME[NAMES], GAPPED),
}
COLUMN_LAYOUTS = {
    "numpy": lambda values: values,
    "list": lambda values: values.tolist(),
    "pandas": lambda values: pd.Series(values, index=np.arange(ROWS)[::-1]),
    "even": lambda values: da.from_array(values, 40),
    "uneven": lambda values: da.from_array(values, (UNEVEN,)),
    "empty chunks": lambda values: lazy_array(values, GAPPED[::-1]),
    "unknown": lambda values: lazy_array(values, UNEVEN, known=False),
    "series": lambda values: dd.from_pandas(pd.Series(values), npartitions=5),
}


@pytest.mark.parametrize("column", COLUMN_LAYOUTS.values(), ids=COLUMN_LAYOUTS)
@pytest.mark.parametrize("make_X", X_LAYOUTS.values(), ids=X_LAYOUTS)
def test_rows_meet_however_they_are_chunked(make_X, column):
    model = LinearRegression().fit(make_X(), column(y), column(WEIGHTS))
    assert theta_error(model._theta, EXPECTED_WEIGHTED, X, y) < 1e-10


@pytest.mark.parametrize("make_X", X_LAYOUTS.values(), ids=X_LAYOUTS)
@pytest.mark.parametrize("model", [LinearRegression(), PolynomialRegression(2)], ids=["linear", "polynomial"])
@pytest.mark.parametrize("targets", [y, y[:, None], np.column_stack([y, y**2])], ids=["vector", "column", "two"])
def test_fit_predict_and_score_agree_with_memory(make_X, model, targets):
    lazy_X, lazy_y = make_X(), da.from_array(targets, (50, 1)[: targets.ndim])
    eager_X = FRAME[NAMES] if isinstance(lazy_X, dd.DataFrame) else X
    model.fit(eager_X, targets)
    expected, score = model.predict(eager_X), model.score(eager_X, targets, WEIGHTS)
    predicted = model.fit(lazy_X, lazy_y).predict(lazy_X)
    assert isinstance(predicted, da.Array)
    assert predicted.shape[1:] == targets.shape[1:]
    assert_allclose(predicted.compute(), expected, rtol=1e-11, strict=True)
    assert model.score(lazy_X, lazy_y, WEIGHTS) == pytest.approx(score, abs=1e-9)


def test_targets_may_be_a_frame():
    lazy = dd.from_pandas(FRAME, npartitions=3)
    expected = LinearRegression().fit(FRAME[NAMES], FRAME[["y", "w"]]).coef_
    for targets in (lazy[["y", "w"]], lazy[["y", "w"]].repartition(npartitions=2), FRAME[["y", "w"]]):
        assert_allclose(LinearRegression().fit(lazy[NAMES], targets).coef_, expected, rtol=1e-10)


def test_a_lazy_y_goes_with_an_X_in_memory():
    model = LinearRegression().fit(X, da.from_array(y, 50), dd.from_pandas(FRAME.w, npartitions=2))
    assert theta_error(model._theta, EXPECTED_WEIGHTED, X, y) < 1e-10


def test_one_number_weighs_every_row():
    model = Ridge(3).fit(da.from_array(X, (50, 3)), y, 0.5)
    assert theta_error(model._theta, exact_theta(X, y, alpha=6), X, y) < 1e-10


def test_filtered_and_shuffled_frames_keep_their_rows_together():
    lazy = dd.from_pandas(FRAME, npartitions=6)
    lazy = lazy[lazy.w > 0].assign(key=lambda frame: frame.a > 0).shuffle("key", shuffle_method="tasks")
    model = LinearRegression().fit(lazy[NAMES], lazy.y, lazy.w)
    assert theta_error(model._theta, EXPECTED_WEIGHTED, X, y) < 1e-10
    assert model.feature_names_in_.tolist() == NAMES


def test_float32_stays_float32():
    narrow = da.from_array(X.astype(np.float32)[:, :2], (50, 2))
    model = LinearRegression().fit(narrow, y)
    predicted = model.predict(narrow)
    assert model.coef_.dtype == predicted.dtype == predicted.compute().dtype == np.float32


@pytest.mark.parametrize("scaling", ["std", "range", None])
def test_a_descent_takes_the_same_steps_as_in_memory(scaling):
    unit = (X - X.mean(axis=0)) / X.std(axis=0) + 0.5
    options = {"eta": 0.01, "n_iters": 20, "epsilon": 0, "scaling": scaling, "sample_weight": WEIGHTS}
    for model in (LinearRegression(), PolynomialRegression(2)):
        expected = model.fit_gd(unit, y, keep_path=True, **options).theta_path_
        found = model.fit_gd(lazy_array(unit, GAPPED), y, keep_path=True, **options).theta_path_
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


PASSES = {
    "fit": lambda *data: LinearRegression().fit(*data),
    "fit_normal": lambda *data: Ridge().fit_normal(*data),
    "fit_gd": lambda *data: GDRegressor().fit(*data),
    "range scaling": lambda *data: GDRegressor(scaling="range").fit(*data),
    "partial_fit": lambda *data: LinearRegression().partial_fit(*data),
    "polynomial": lambda *data: PolynomialRegression(2).fit(*data),
    "moments": Moments.of,
    "score": lambda *data: (
        LinearRegression().fit(FRAME[NAMES] if isinstance(data[0], dd.DataFrame) else X, y).score(*data)
    ),
}


def from_one_frame(load):
    lazy = lazy_frame(FRAME, EVEN, load)
    return lazy[NAMES], lazy.y, lazy.w


def from_one_array(load, known=True):
    lazy = lazy_array(FRAME.to_numpy(), EVEN, known=known, load=load)
    return lazy[:, :3], lazy[:, 3], lazy[:, 4]


def from_one_array_rechunked(load):
    lazy_X, lazy_y, weights = from_one_array(load)
    return lazy_X.rechunk((25, 2)), lazy_y.rechunk(70), weights


def from_one_frame_repartitioned(load):
    lazy_X, lazy_y, weights = from_one_frame(load)
    return lazy_X, lazy_y.repartition(npartitions=2), weights


SOURCES = {
    "one frame": from_one_frame,
    "one frame, repartitioned": from_one_frame_repartitioned,
    "one array": from_one_array,
    "one array, unknown": lambda load: from_one_array(load, known=False),
    "one array, rechunked": from_one_array_rechunked,
    "frame and numpy": lambda load: (from_one_frame(load)[0], y, WEIGHTS),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("run", PASSES.values(), ids=PASSES)
def test_each_partition_is_computed_once(run, source):
    loads = Loads()
    run(*source(loads.load))
    assert loads.counts() == [1, 1, 1]


@pytest.mark.parametrize("source", [from_one_frame, from_one_array])
def test_predict_computes_nothing_until_asked(source):
    loads = Loads()
    lazy_X, lazy_y, _ = source(loads.load)
    model = LinearRegression().fit(lazy_X, lazy_y)
    loads.calls.clear()
    predicted = model.predict(lazy_X)
    model.coef_ = model.coef_ * 0  # the array belongs to the model as it was
    assert not loads.calls
    assert_allclose(predicted.compute(), EXPECTED[0] + X @ EXPECTED[1:], rtol=1e-10)
    assert loads.counts() == [1, 1, 1]


def test_predictions_can_become_a_column_of_the_frame():
    lazy = dd.from_pandas(FRAME, npartitions=3)
    model = LinearRegression().fit(lazy[NAMES], lazy.y)
    lazy["predicted"] = model.predict(lazy[NAMES])
    assert_array_equal(lazy.compute().predicted, model.predict(FRAME[NAMES]))


@pytest.mark.parametrize("lazy_y", [False, True])
def test_few_partitions_are_held_at_once(lazy_y):
    loaded, held = [], []

    def load(piece):
        piece = piece.copy()
        loaded.append(weakref.ref(piece))
        held.append(sum(reference() is not None for reference in loaded))
        return piece

    with dask.config.set(scheduler="sync"):
        LinearRegression().fit(lazy_array(X, (2,) * 60, known=False, load=load), da.from_array(y, 7) if lazy_y else y)
    assert len(held) == 60
    assert max(held) <= 10


def test_the_users_scheduler_runs_a_tree_of_merges():
    graphs = []

    def scheduler(graph, keys, **options):
        graphs.append(dict(graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph))
        return dask.get(graph, keys, **options)

    with dask.config.set(scheduler=scheduler):
        model = LinearRegression().fit(da.from_array(X, (1, 3)), y)
    (graph,) = graphs
    assert max(len(dask.core.get_dependencies(graph, key)) for key in graph) <= 8
    assert_array_equal(model._theta, LinearRegression().fit(da.from_array(X, (1, 3)), y)._theta)
    assert theta_error(model._theta, EXPECTED, X, y) < 1e-10


@pytest.mark.parametrize("n_jobs", [None, -1, 4])
def test_a_task_uses_no_threads_of_its_own(n_jobs, monkeypatch):
    asked = set()
    for module in (kernel, threads):
        monkeypatch.setattr(module, "thread_count", lambda count: asked.add(count) or 1)
    rows = np.random.default_rng(1).normal(size=(200_000, 10))
    lazy_X, targets = da.from_array(rows, -1, name=False), rows[:, 0]
    with dask.config.set(scheduler="sync"):
        model = LinearRegression(n_jobs=n_jobs).fit(lazy_X, targets)
        model.score(lazy_X, targets)
        model.predict(lazy_X).compute()
    assert asked == {1}
    LinearRegression(n_jobs=4).fit(rows, targets)
    assert 4 in asked, "the rows are too few to be shared among threads"


def test_importing_and_fitting_in_memory_do_not_import_dask():
    program = "import sys, fastgd; fastgd.Ridge().fit([[0], [1]], [0, 1]); sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("make_X", [X_LAYOUTS["even"], X_LAYOUTS["frame"]], ids=["array", "frame"])
@pytest.mark.parametrize("length", [10, ROWS - 1, ROWS + 1])
@pytest.mark.parametrize("wrap", [np.asarray, lambda values: dd.from_pandas(pd.Series(values), npartitions=3)])
def test_unequal_lengths_are_refused(make_X, length, wrap):
    with pytest.raises(ValueError, match=f"inconsistent numbers of samples.* y has {length}"):
        LinearRegression().fit(make_X(), wrap(np.ones(length)))
    with pytest.raises(ValueError, match=f"inconsistent numbers of samples.* sample_weight has {length}"):
        LinearRegression().fit(make_X(), y, wrap(np.ones(length)))


def with_nan():
    frame = FRAME[NAMES].copy()
    frame.loc[45, "b"] = np.nan
    return lazy_frame(frame, EVEN)


BAD_INPUTS = {
    "NaN": (lambda: (with_nan(), y), r"In partition 1: .*NaN.* row 5, column 1 \('b'\)"),
    "text": (lambda: (dd.from_pandas(FRAME[NAMES].assign(c="text"), npartitions=2), y), r"column 2 \('c'\) holds text"),
    "no rows": (lambda: (lazy_frame(FRAME[NAMES][:0], (0, 0)), y[:0]), "X has no rows"),
    "no rows, known": (lambda: (lazy_array(X[:0], (0, 0)), da.from_array(y[:0])), "X has no rows"),
    "1-D X": (lambda: (da.from_array(y), y), "Expected 2D array"),
    "series X": (lambda: (dd.from_pandas(FRAME.a), y), "Expected 2D array"),
    "3-D y": (lambda: (da.from_array(X), da.ones((ROWS, 2, 2), chunks=1)), "dim 3"),
    "number for y": (lambda: (da.from_array(X), 3.0), "dim 0"),
    "2-D weights": (lambda: (da.from_array(X), y, da.from_array(X)), "weights must be 1D"),
    "negative weight": (lambda: (da.from_array(X, (40, 3)), y, np.arange(ROWS) - 1), "In partition 0: Negative"),
    "no weight": (lambda: (da.from_array(X, (40, 3)), y, np.zeros(ROWS)), "weight zero"),
    "unknown columns": (lambda: (da.from_array(X)[:, da.ones(3) > 0], y), "compute_chunk_sizes"),
    "undeclared columns": (
        lambda: (da.from_array(X, (40, 3)).map_blocks(operator.itemgetter(np.s_[:, :2]), dtype=float), y),
        "has 2 columns, where Dask declares 3",
    ),
}


@pytest.mark.parametrize(("make", "message"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_bad_input_names_its_cause_and_keeps_the_fit(make, message):
    model = LinearRegression().fit(X, y)
    before = model._theta
    with pytest.raises(ValueError, match=message):
        model.fit(*make())
    assert_array_equal(model._theta, before)


def test_predict_checks_the_columns():
    model = LinearRegression().fit(FRAME[NAMES], y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(dd.from_pandas(FRAME[NAMES[::-1]], npartitions=2))
    reordered = dd.from_map(lambda _: FRAME[NAMES[::-1]], [0], meta=FRAME[NAMES][:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=r"In partition 0: .*same order"):
        model.predict(reordered).compute()
    with pytest.raises(ValueError, match="X has 2 features"):
        LinearRegression().fit(X, y).predict(da.from_array(X[:, :2]))


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    # With no address at all, the scheduler would still serve HTTP on a fixed port.
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(**options, **quiet) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_cluster_gives_the_bits_that_threads_give(client, tmp_path):
    def load(piece):
        (tmp_path / f"{piece.index[0]}-{os.getpid()}").touch(exist_ok=False)
        return piece

    def results(lazy):
        model = PolynomialRegression(2).fit(lazy[NAMES], lazy.y, lazy.w)
        return model, model._theta

    with client.as_current():
        model, theta = results(lazy_frame(FRAME, (6,) * 20, load))
        lazy = lazy_frame(FRAME, GAPPED)
        predicted, score = model.predict(lazy[NAMES]).compute(), model.score(lazy[NAMES], y)
    starts, processes = zip(*(map(int, path.name.split("-")) for path in tmp_path.iterdir()), strict=True)
    assert sorted(starts) == list(range(0, ROWS, 6))
    assert set(processes) == set(client.run(os.getpid).values())
    assert_array_equal(theta, results(lazy_frame(FRAME, (6,) * 20))[1])
    terms = polynomial_terms(X, 2)
    assert theta_error(theta, exact_theta(terms, y, WEIGHTS), terms, y) < 1e-10
    assert_array_equal(predicted, model.predict(FRAME[NAMES]))
    assert score == pytest.approx(model.score(FRAME[NAMES], y), abs=1e-9)


def test_only_sums_travel_between_workers(client):
    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    table = da.random.default_rng(0).normal(size=(800_000, 5), chunks=(50_000, 5))
    before = sum(client.run(received).values())
    with client.as_current():
        model = LinearRegression().fit(table[:, :4], table[:, 0] + table[:, 4])
    assert_allclose(model.coef_, [1, 0, 0, 0], atol=0.01)
    assert 0 < sum(client.run(received).values()) - before < 50_000


def test_a_worker_may_die_during_the_fit(client, tmp_path):
    death = tmp_path / "death"

    def load(piece):
        if piece.index[0] == 60 and not death.exists():
            death.write_text(str(os.getpid()))
            os._exit(1)
        return piece

    workers = client.run(os.getpid).values()
    doomed, sound = lazy_frame(FRAME, (6,) * 20, load), lazy_frame(FRAME, (6,) * 20)
    with client.as_current():
        model = LinearRegression().fit(doomed[NAMES], doomed.y)
    client.wait_for_workers(2, timeout=60)
    assert int(death.read_text()) in workers
    assert int(death.read_text()) not in client.run(os.getpid).values()
    assert_array_equal(model._theta, LinearRegression().fit(sound[NAMES], sound.y)._theta)
    assert theta_error(model._theta, EXPECTED, X, y) < 1e-10
