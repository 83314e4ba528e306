import datetime
import tracemalloc
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exact import exact_theta, theta_error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastgd import LinearRegression, PolynomialRegression, Ridge

rng = np.random.default_rng(0)
X = rng.integers(0, 60, (300, 4)).astype(float)
X[:, 3] = X[:, 3] > 30
y = rng.integers(0, 100, 300).astype(float)
weights = rng.integers(1, 5, 300).astype(float)
THETA = exact_theta(X, y, weights)
COUNTING_POOL = pa.proxy_memory_pool(pa.default_memory_pool())  # it must outlive every buffer that it gave out


def labelled(values):
    return pd.DataFrame(values, columns=[f"c{j}" for j in range(values.shape[1])], copy=False)


def cycled(frame, dtypes):
    return frame.astype({name: dtypes[j % len(dtypes)] for j, name in enumerate(frame)})


def in_chunks(frame):
    table = pa.table(frame)
    return pa.concat_tables([table[:1], table[1:1], table[1 : len(table) // 3], table[len(table) // 3 :]])


def polars_chunks(frame):
    frame = pl.from_pandas(frame)
    return pl.concat([frame[: len(frame) // 3], frame[len(frame) // 3 :]], rechunk=False)


def dictionary_encoded(frame):
    return pa.table({name: pa.array(frame[name]).dictionary_encode() for name in frame})


def mixed_objects(frame):
    kinds = [Decimal, float, int, np.float32]
    return frame.apply(lambda column: pd.Series([kinds[k % 4](v) for k, v in enumerate(column)], dtype=object))


FRAMES = {
    "pandas": lambda frame: frame,
    "pandas in blocks": lambda frame: pd.concat([frame[name].copy() for name in frame], axis=1),
    "pandas mixed": lambda frame: cycled(frame, ["int8", "float32", "float64", "uint64"]),
    "pandas int and float": lambda frame: cycled(frame, [int, float]),
    "pandas nullable": lambda frame: cycled(frame, ["Int64", "Float64", "UInt8"]),
    "pandas Arrow": lambda frame: cycled(frame, ["int32[pyarrow]", "double[pyarrow]"]),
    "pandas Arrow chunks": lambda frame: in_chunks(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas Arrow dictionary": lambda frame: dictionary_encoded(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda frame: frame.astype("category"),
    "pandas sparse": lambda frame: frame.astype(pd.SparseDtype(float, 0)),
    "pandas sparse about 1": lambda frame: frame.astype(pd.SparseDtype(float, 1)),
    "pandas partly sparse": lambda frame: cycled(frame, [pd.SparseDtype(int, 0), float]),
    "pandas objects": mixed_objects,
    "pandas shuffled index": lambda frame: frame.set_axis(np.arange(len(frame))[::-1] // 2),
    "Polars": pl.from_pandas,
    "Polars mixed": lambda frame: pl.from_pandas(cycled(frame, ["int8", "float32", "float64", "uint64"])),
    "Polars int and float": lambda frame: pl.from_pandas(cycled(frame, [int, float])),
    "Polars chunks": lambda frame: polars_chunks(cycled(frame, ["int16", float])),
    "Polars decimal": lambda frame: pl.from_pandas(frame).cast(pl.Decimal(10, 2)),
    "Polars Int128": lambda frame: pl.from_pandas(frame).cast(pl.Int128),
    "Arrow": pa.table,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow chunks": in_chunks,
    "Arrow dictionary": dictionary_encoded,
    "Arrow decimal": lambda frame: pa.table(frame.astype(pd.ArrowDtype(pa.decimal128(10, 2)))),
    "Narwhals": lambda frame: nw.from_native(pl.from_pandas(frame)),
}
every_frame = pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda table: pl.from_arrow(table, rechunk=False),
    "Arrow": lambda table: table,
}
every_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@every_frame
def test_frames_with_series_as_y_and_weights(convert):
    frame, rest = convert(labelled(X)), convert(pd.DataFrame({"y": y, "w": weights}))
    model = LinearRegression().fit(frame, rest["y"], rest["w"])
    assert theta_error(model._theta, THETA, X, y) < 1e-12
    assert model.feature_names_in_.tolist() == ["c0", "c1", "c2", "c3"]
    predicted = THETA[0] + X @ THETA[1:]
    assert_allclose(model.predict(frame), predicted, rtol=1e-12, strict=True)
    assert model.score(frame, rest["y"]) == pytest.approx(1 - np.mean((y - predicted) ** 2) / y.var(), rel=1e-10)


@every_frame
def test_one_column_and_one_row(convert):
    frame = convert(labelled(X[:, :1]))
    model, theta = LinearRegression().fit(frame, y), exact_theta(X[:, :1], y)
    assert theta_error(model._theta, theta, X[:, :1], y) < 1e-12
    assert_allclose(model.predict(frame[:1]), theta[0] + theta[1] * X[:1, 0], rtol=1e-12, strict=True)


@pytest.mark.parametrize("kind", ["pandas in blocks", "pandas int and float", "Polars", "Polars int and float"])
@pytest.mark.parametrize(("n", "p"), [(2048, 8), (2048, 9), (2049, 9), (32_768, 8), (32_769, 7)])
def test_frames_on_both_sides_of_being_copied(kind, n, p):
    values = np.random.default_rng(5).integers(0, 60, (n, p)).astype(float)
    frame, slopes = FRAMES[kind](labelled(values)), np.arange(1, 1 + p)
    model = LinearRegression().fit(frame, 3 + values @ slopes)
    assert_allclose(model._theta, [3, *slopes], rtol=1e-10)
    assert_allclose(model.predict(frame), 3 + values @ slopes, rtol=1e-10)


def test_long_columns_of_both_float_types():
    values = np.random.default_rng(6).integers(0, 60, (3000, 5)).astype(float)
    model = LinearRegression().fit(labelled(values), values.sum(axis=1))
    for dtypes in (["float32"], ["float32", "float64"], ["float64", "float32"]):
        assert_allclose(model.predict(pl.from_pandas(cycled(labelled(values), dtypes))), values.sum(axis=1), rtol=1e-12)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Int32, pl.UInt32, pl.UInt64], ids=str)
@pytest.mark.parametrize("other", [pl.Int8, pl.UInt32, pl.Int64, pl.Float64], ids=str)
def test_polars_integers_of_any_two_types(dtype, other):
    frame = pl.from_numpy(X).cast(dtype).cast({"column_1": other})
    model = LinearRegression().fit(frame, y, weights)
    assert theta_error(model._theta, THETA, X, y) < 1e-12
    assert model.coef_.dtype == np.float64
    with pytest.raises(ValueError, match=r"missing value\) at row 1, column 0"):
        model.predict(frame.with_columns(frame["column_0"].scatter(1, None)))


@every_frame
def test_a_frame_of_targets_and_polynomial_descent(convert):
    Y = np.column_stack([y, weights])
    model = PolynomialRegression(alpha=1).fit_gd(convert(labelled(X)), convert(labelled(Y)))
    assert_allclose(model._theta, PolynomialRegression(alpha=1).fit(X, Y)._theta, rtol=1e-7)


@every_frame
def test_more_columns_than_rows(convert):
    wide = X[:140].T
    model = Ridge().fit(convert(labelled(wide)), y[:4])
    assert theta_error(model._theta, Ridge().fit(wide, y[:4])._theta, wide, y[:4]) < 1e-10


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: cycled(frame, [bool, "boolean", "bool[pyarrow]", "category"]),
        lambda frame: cycled(frame, [object, pd.SparseDtype(bool, False)]),
        pl.from_pandas,
        polars_chunks,
        pa.table,
        in_chunks,
    ],
)
def test_booleans(convert):
    flags = X % 2 == 1
    model = LinearRegression().fit(convert(labelled(flags)), y)
    assert theta_error(model._theta, exact_theta(flags, y), flags, y) < 1e-12


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype("Float32"),
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype("float32[pyarrow]"),
        lambda frame: frame.astype(pd.SparseDtype(np.float32, 0)),
        pl.from_pandas,
        polars_chunks,
        in_chunks,
    ],
)
def test_float32_columns_keep_their_dtype_and_rounding(convert):
    a, b = np.random.default_rng(1).normal(size=(2, 300)).astype(np.float32)
    frame = convert(labelled(np.column_stack([a, b, a + b])))
    model = LinearRegression().fit(frame, y)
    assert (model.rank_, model.coef_.dtype, model.predict(frame).dtype) == (2, np.float32, np.float32)


@every_library
def test_a_float32_column_among_others_keeps_its_rounding(convert):
    a, b = np.random.default_rng(1).normal(size=(2, 300))
    model = LinearRegression().fit(convert(pa.table({"a": a, "b": b, "sum": (a + b).astype(np.float32)})), y)
    assert (model.rank_, model.coef_.dtype) == (2, np.float64)


@every_library
def test_integers_too_large_for_float64_are_rounded(convert):
    stamps = 2**60 + X[:, :1].astype(np.int64) * 2**40 + 1
    model = LinearRegression().fit(convert(in_chunks(labelled(stamps))), y)
    assert theta_error(model._theta, exact_theta(stamps, y), stamps, y) < 1e-12


@pytest.mark.parametrize("convert", [pd.Index, pd.array, pd.Categorical, pa.array, pl.Series])
def test_other_vectors(convert):
    assert theta_error(LinearRegression().fit(X, convert(y), convert(weights))._theta, THETA, X, y) < 1e-12


@pytest.mark.parametrize(
    "kind",
    [
        "pandas",
        "pandas in blocks",
        "pandas mixed",
        "pandas int and float",
        "pandas nullable",
        "pandas Arrow chunks",
        "pandas categorical",
        "Polars",
        "Polars chunks",
        "Arrow batch",
        "Arrow chunks",
    ],
)
def test_no_whole_copy(kind):
    values = np.random.default_rng(2).integers(0, 60, (20, 200_000)).T.astype(float)
    frame, target = FRAMES[kind](labelled(values)), values[:, 0] % 7
    model = LinearRegression(n_jobs=1).fit(FRAMES[kind](labelled(X)), y)
    default_pool = pa.default_memory_pool()
    pa.set_memory_pool(COUNTING_POOL)
    tracemalloc.start()
    try:
        model.fit(frame, target).score(frame, target)
        peak = tracemalloc.get_traced_memory()[1] + COUNTING_POOL.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(default_pool)
    assert peak < values.nbytes / 5
    assert_allclose(model._theta, LinearRegression().fit(values, target)._theta, rtol=1e-9)


def test_polars_converts_a_block_at_a_time(monkeypatch):
    """Polars has its own allocator, so this watches the lengths that it is asked to convert."""
    values = np.random.default_rng(3).integers(0, 60, (200_000, 8))
    frame = polars_chunks(labelled(values)).with_columns(pl.Series("flag", values[:, 0] > 9))
    lengths, to_numpy = [], pl.Series.to_numpy
    monkeypatch.setattr(pl.Series, "to_numpy", lambda s, **options: lengths.append(len(s)) or to_numpy(s, **options))
    LinearRegression().fit(frame, values[:, 0] % 7)
    assert 0 < max(lengths) < len(frame) / 5


def test_a_frame_of_sparse_columns_takes_the_sparse_routes():
    levels = pd.Series(np.random.default_rng(4).permutation(3000) % 1100).astype(str)
    frame, target = pd.get_dummies(levels, sparse=True), np.sin(np.arange(3000))
    model = Ridge().fit(frame, target)
    assert model.solver_ == "sparse_cg"
    assert_array_equal(model.feature_names_in_, frame.columns)
    assert_array_equal(model.coef_, Ridge().fit(sparse.csr_array(frame.sparse.to_coo()), target).coef_)


@every_library
@pytest.mark.parametrize("kind", [pa.float64(), pa.float32(), pa.int64(), pa.bool_()], ids=str)
def test_a_null_is_located(convert, kind):
    holed = pa.array(X[:, 3], mask=np.arange(300) == 201).cast(kind)
    frame = convert(pa.table({"area": X[:, 0], "rooms": pa.chunked_array([holed[:100], holed[100:]])}))
    where = r"contains NaN \(a missing value\) at row 201, column 1 \('rooms'\)"
    with pytest.raises(ValueError, match=where):
        LinearRegression().fit(frame, y)
    with pytest.raises(ValueError, match=where):
        LinearRegression().fit(pd.DataFrame(X[:, :2], columns=["area", "rooms"]), y).predict(frame)
    with pytest.raises(ValueError, match=r"y contains NaN .* row 201"):
        LinearRegression().fit(X, frame["rooms"])
    with pytest.raises(ValueError, match="sample_weight contains NaN at row 201"):
        LinearRegression().fit(X, y, frame["rooms"])


@pytest.mark.parametrize(
    "dtype",
    ["Int64", "Float32", "boolean", "category", object, pd.SparseDtype(float), pd.SparseDtype(float, 0)],
    ids=str,
)
def test_a_missing_pandas_value_is_located(dtype):
    frame = labelled(X % 2)
    frame.loc[201, "c2"] = np.nan
    with pytest.raises(ValueError, match=r"missing value\) at row 201, column 2 \('c2'\)"):
        LinearRegression().fit(frame.astype(dtype), y)
    with pytest.raises(ValueError, match=r"missing value\) at row 201, column 0 \('c2'\)"):
        LinearRegression().fit(frame[["c2"]].astype(dtype), y)


NOT_NUMBERS = {
    "text": pa.array(["north", "south"]),
    "numerals": pa.array(["98178", "98125"]),
    "text categories": pa.array(["north", "south"]).dictionary_encode(),
    "dates": pa.array([datetime.date(2020, 1, 1)] * 2),
    "timestamps": pa.array([0, 1], pa.timestamp("us")),
    "zoned timestamps": pa.array([0, 1], pa.timestamp("us", "UTC")),
    "durations": pa.array([0, 1], pa.duration("us")),
    "lists": pa.array([[1.0], [2.0]]),
}


@every_library
@pytest.mark.parametrize("column", NOT_NUMBERS.values(), ids=NOT_NUMBERS)
def test_a_column_that_holds_no_numbers_is_named(convert, column):
    frame = convert(pa.table({"area": [1.0, 2.0], "sold": column}))
    with pytest.raises(ValueError, match=r"X column 1 \('sold'\) holds text, dates"):
        LinearRegression().fit(frame, [1, 2])
    with pytest.raises(ValueError, match=r"X column 0 \('sold'\) holds text, dates"):
        LinearRegression().fit(convert(pa.table({"sold": column})), [1, 2])
    with pytest.raises(ValueError, match=r"^y .*holds text, dates"):
        LinearRegression().fit([[1], [2]], frame["sold"])


@pytest.mark.parametrize(
    "column",
    [[1j, 2], [1, "two"], pd.period_range("2020", periods=2), pd.cut([1, 2], 2), [np.timedelta64(1, "D"), 2.5]],
)
def test_other_pandas_columns_that_hold_no_numbers(column):
    with pytest.raises(ValueError, match=r"X column 1 \('sold'\) holds"):
        LinearRegression().fit(pd.DataFrame({"area": [1, 2], "sold": column}), [1, 2])


@pytest.mark.parametrize("kind", ["pandas", "pandas sparse", "Polars", "Arrow", "Arrow batch", "Narwhals"])
def test_columns_in_another_order_are_refused(kind):
    convert, frame = FRAMES[kind], labelled(X)
    with pytest.raises(ValueError, match="same order"):
        LinearRegression().fit(convert(frame), y).predict(convert(frame[["c1", "c0", "c2", "c3"]]))


@every_library
def test_frames_without_rows_or_a_second_axis(convert):
    table = pa.table(labelled(X))
    with pytest.raises(ValueError, match="no rows"):
        LinearRegression().fit(convert(table[:0]), [])
    with pytest.raises(ValueError, match="Expected 2D array"):
        LinearRegression().fit(convert(table)["c0"], y)


def test_a_lazy_frame_is_refused():
    with pytest.raises(ValueError, match=r"LazyFrame\. Call \.collect"):
        LinearRegression().fit(pl.from_pandas(labelled(X)).lazy(), y)
