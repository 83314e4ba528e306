"""Print the correct digits that fastgd and its peers reach on NIST's linear least-squares reference problems."""

import argparse
import json
import platform
from collections.abc import Callable
from fractions import Fraction
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastgd

type Floats = NDArray[np.float64]
CERTIFIED_DIGITS = 15


class Problem(NamedTuple):
    X: Floats
    y: Floats
    degree: int
    has_intercept: bool
    certified: list[Fraction]

    @property
    def powers(self) -> Floats:
        """The terms as a user would form them, rounded to float64."""
        return np.hstack([self.X**power for power in range(1, self.degree + 1)])

    @property
    def design(self) -> Floats:
        return np.column_stack([np.ones(len(self.y)), self.powers]) if self.has_intercept else self.powers

    def theta_of(self, model: Any) -> Floats:
        return np.append(model.intercept_, model.coef_) if self.has_intercept else model.coef_

    def digits(self, theta: Floats) -> float:
        """Return -log10 of the worst coefficient's relative error, from 0 to the digits that NIST certifies."""
        worst = max(abs(Fraction(found) / true - 1) for found, true in zip(theta, self.certified, strict=True))
        return abs(float(np.log10(np.clip(float(worst), 10.0**-CERTIFIED_DIGITS, 1))))


def read_problems(folder: Path) -> dict[str, Problem]:
    problems = {}
    for name, facts in json.loads((folder / "certified.json").read_text()).items():
        table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
        certified = [Fraction(value) for value in facts["coef"]]
        problems[name] = Problem(table[:, 1:], table[:, 0], facts["degree"] or 1, facts["intercept"], certified)
    return problems


def from_x(problem: Problem, method: str = "fit") -> Floats:
    model = fastgd.PolynomialRegression(problem.degree, fit_intercept=problem.has_intercept)
    return problem.theta_of(getattr(model, method)(problem.X, problem.y))


def from_powers(problem: Problem, estimator: type, **parameters: Any) -> Floats:
    model = estimator(fit_intercept=problem.has_intercept, **parameters)
    return problem.theta_of(model.fit(problem.powers, problem.y))


def solvers() -> dict[str, Callable[[Problem], Floats]]:
    from sklearn.linear_model import LinearRegression
    from statsmodels.regression.linear_model import OLS

    columns: dict[str, Callable[[Problem], Floats]] = {
        "fastgd, from x": from_x,
        "fastgd, from powers": lambda problem: from_powers(problem, fastgd.LinearRegression),
        "scikit-learn": lambda problem: from_powers(problem, LinearRegression),
        "scikit-learn, `tol=0`": lambda problem: from_powers(problem, LinearRegression, tol=0),
        "NumPy `lstsq`": lambda problem: np.linalg.lstsq(problem.design, problem.y)[0],
        "statsmodels QR": lambda problem: OLS(problem.y, problem.design).fit(method="qr").params,
    }
    if platform.machine() == "x86_64":  # Intel's extension is built for nothing else
        from sklearnex.linear_model import LinearRegression as IntelRegression

        columns["scikit-learn-intelex"] = lambda problem: from_powers(problem, IntelRegression)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data" / "nist"
    parser.add_argument("folder", nargs="?", type=Path, default=beside_checkout, help="the CSVs and certified.json")
    problems, columns = read_problems(parser.parse_args().folder), solvers()
    print(f"| problem | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, problem in problems.items():
        print(f"| {name} | {' | '.join(f'{problem.digits(solve(problem)):.1f}' for solve in columns.values())} |")
    print("\n" + ", ".join(f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "statsmodels")))


if __name__ == "__main__":
    main()
