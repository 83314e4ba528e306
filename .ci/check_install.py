"""Check an installed fastgd: the files that it shipped, and its answers on the data in the folder given."""

import importlib.metadata
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import fastgd

CHECKOUT = Path(__file__).resolve().parents[1]


def check_files() -> None:
    assert Path(fastgd.__file__).is_relative_to(sys.prefix), f"fastgd was imported from {fastgd.__file__}"
    assert fastgd.__version__ == importlib.metadata.version("fastgd")
    shipped = {Path(file) for file in importlib.metadata.files("fastgd")}
    sources = {file for file in shipped if file.suffix in {".c", ".h", ".pyx", ".pxi"}}
    assert not sources, f"the wheel has compiler input: {sources}"
    wanted = {
        file.relative_to(CHECKOUT) for pattern in ("*.py", "*.pyi") for file in CHECKOUT.glob(f"fastgd/**/{pattern}")
    }
    missing = (wanted | {Path("fastgd/py.typed")}) - shipped
    assert not missing, f"the wheel lacks {missing}"
    assert any(file.suffix == ".pyi" for file in shipped), "the wheel has no type stubs"


def check_boston(data: Path) -> None:
    table = np.loadtxt(data / "boston.csv", delimiter=",", skiprows=1, quotechar='"')
    table = table[table[:, -1] < 50]
    X, y = table[:, :-1], table[:, -1]
    for fit, tolerance in ((fastgd.LinearRegression().fit, 1e-10), (fastgd.LinearRegression().fit_gd, 1e-8)):
        model = fit(X, y)
        assert_allclose([model.intercept_, model.score(X, y)], [32.229841669933236, 0.7776594795880643], rtol=tolerance)


def check_house_prices(data: Path) -> None:
    table = np.loadtxt(data / "ex1data2.txt", delimiter=",")
    model = fastgd.LinearRegression().fit(table[:, :2], table[:, 2])
    assert_allclose(model._theta, [89597.90954279756, 139.21067401762545, -8738.019112327822], rtol=1e-10)

    scaled = fastgd.scale(table, "range")
    X_b = np.column_stack([np.ones(len(table)), scaled[:, :2]])
    theta = fastgd.gradient_descent(X_b, scaled[:, 2], [0, 0.5, 0.5], 0.05, 60, 0, method="coordinate")
    assert_allclose(theta, [0, 0.5471598183895963, 0.4443068486073548], rtol=0, atol=1e-12)


if __name__ == "__main__":
    fastgd.show_config()
    check_boston(Path(sys.argv[1]))
    check_house_prices(Path(sys.argv[1]))
    print("The known answers are right.")
    check_files()
    print("The installed files are right.")
