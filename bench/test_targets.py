"""Time every contestant on every workload. Run `pytest bench`; conftest.py prints the ratios."""

import functools
import math
import time
from typing import Any

import machine
import pytest
from contestants import CALLS, agrees
from inputs import Case
from targets import FASTEST, WORKLOADS

TURNS = 2  # for each contestant, since a slow spell of the machine can outlast one
SECONDS = 0.3  # for each turn, unless its rounds take longer
ROUNDS = 4  # at least, since the first few wait for fresh pages of memory
BRIEF = 1e-3  # seconds; a first call that takes less may be far quicker once it is warm
HOPELESS = 1  # seconds; a call that takes this long is repeated only once

ENTRIES = [
    pytest.param(index, name, id=f"{workload.call} {workload.name}: {name} {turn}".replace("×", "x").replace(",", ""))
    for index, workload in enumerate(WORKLOADS)
    for turn in range(TURNS)
    for name in CALLS[workload.call]
    if name == "fastgd" or name in workload.targets or FASTEST in workload.targets
]


@functools.lru_cache(maxsize=1)
def case_and_answer(index: int) -> tuple[Case, Any]:
    case = WORKLOADS[index].make()
    return case, CALLS[WORKLOADS[index].call]["fastgd"](case)()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("index", "name"), ENTRIES)
def test_speed(benchmark: Any, results: dict[int, dict[str, Any]], index: int, name: str) -> None:
    workload, (case, ours) = WORKLOADS[index], case_and_answer(index)
    if (call := CALLS[workload.call][name](case)) is None:
        pytest.skip("has no such call")
    result = results.setdefault(index, {"limit": math.inf, "times": {}, "wrong": set()})
    if name == "fastgd":
        result["limit"] = min(result["limit"], machine.limit(workload.call, case))
    elif result["times"].get(name, 0) > HOPELESS:
        pytest.skip("is too slow for another turn")
    machine.settle()
    began = time.perf_counter()
    answer = call()
    first = time.perf_counter() - began
    if not agrees(workload.call, case, answer, ours):
        result["wrong"].add(name)
        if name not in workload.targets:
            pytest.skip("gives another answer")
    benchmark.group = f"{workload.call}, {workload.name}"
    calls = machine.calls_per_reading(call) if first < BRIEF else 1
    rounds = 1 if first > HOPELESS else max(ROUNDS, int(SECONDS / first))
    benchmark.pedantic(call, rounds=rounds, iterations=calls)
    result["times"][name] = min(first, benchmark.stats.stats.min, result["times"].get(name, math.inf))
