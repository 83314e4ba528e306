"""Print the table of ratios after the benchmarks."""

from typing import Any

import machine
import numpy as np
import pytest
from targets import FASTEST, SEED, WORKLOADS

from fastgd import _native

RESULTS: dict[int, dict[str, Any]] = {}


@pytest.fixture
def results() -> dict[int, dict[str, Any]]:
    return RESULTS


def figure(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    write = terminalreporter.write_line
    write(f"\nBuild {_native.BUILD}. {machine.describe()}\n")
    write("| call | input | fastgd, ms | against | its ms | ratio | target | of the limit | met |")
    write("|---|---|--:|---|--:|--:|--:|--:|---|")
    over_fastest = []
    for index, result in RESULTS.items():
        workload, times = WORKLOADS[index], dict(result["times"])
        if (ours := times.pop("fastgd", None)) is None:
            continue
        share = result["limit"] / ours
        for rival, target in workload.targets.items():
            name = min(times.keys() - result["wrong"], key=times.get, default=None) if rival == FASTEST else rival
            if name in times:
                ratio = times[name] / ours
                if rival == FASTEST:
                    over_fastest.append(ratio)
                if SEED and times[name] < machine.TINY:
                    target = 1
                verdict = "yes" if ratio >= target else "by the limit" if share >= machine.NEAR_THE_LIMIT else "**no**"
                cells = workload.call, workload.name, figure(1e3 * ours), name + " (fastest)" * (rival == FASTEST)
                figures = figure(1e3 * times[name]), figure(ratio) + "×", figure(target) + "×", f"{share:.0%}", verdict
                write(f"| {' | '.join(cells + figures)} |")
    if over_fastest:
        write(f"\nGeometric mean against the fastest peer: {figure(np.exp(np.log(over_fastest).mean()))}×")
