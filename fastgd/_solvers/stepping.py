"""Take the steps of a descent, and record them."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.objective import Objective
from fastgd._solvers.options import Options
from fastgd._solvers.stability import require_stable, safe_rates

FLAT = 1e-13  # of the first gradient: where a descent that picks its own steps ends
FLAT_ON_ROWS = 1e-8  # the same for conjugate steps that each cost a pass
ROUGH, MOST_ROUGH = 1e-4, 20  # the same, and the most steps, where they are costly and a direct solve is to follow
COSTLY_HESSIAN = 256  # columns, from which conjugate steps on the Hessian count as costly too
BURST_WORK = 3e7  # multiplications between returns to Python, which bound the wait for Ctrl-C
FIRST_BURST, FIRST_WATCHED_BURST = 4096, 64  # steps; the second if they are kept, or a callback waits for them
FRESH_ON_ROWS, FRESH_ON_HESSIAN = 16, 4096  # steps, after which J and the slope are measured afresh
CANCELLED = 1e-3  # of the last J that was measured; one under it is measured, as the sum of the changes has lost digits
MOST_CONJUGATE = 100  # steps; columns that need more are so near dependence that a preconditioned step is cheaper
CONJUGATE_MEMORY = 2**22  # values of earlier gradients that are kept

_ARRIVED, _ROSE, _FELL = (kernel.Stop.LEVEL, kernel.Stop.FLAT), kernel.Stop.ROSE, kernel.Stop.FELL


class Rule(NamedTuple):
    """How fixed steps are taken, and when they stop."""

    rates: Floats  # one for each coordinate
    by_coordinate: bool
    epsilon: float
    flat: float  # the gradient's squares, under which they stop
    watch_rise: bool


class Walk:
    """A descent in progress, which moves `point` in place. The user's J is the objective's times 2 ** unit."""

    def __init__(self, objective: Objective, options: Options, point: Floats, unit: int = 0) -> None:
        self.objective, self.options, self.point, self._unit = objective, options, point, unit
        self._measure(0)
        self._epsilon = np.ldexp(options.epsilon or 0.0, -unit) if unit else options.epsilon or 0.0
        self._is_watched = options.keep_path or options.callback is not None
        self._bar: Any = None
        self.loss = self._first_loss = float(self._for_user(self._J))
        self._losses: list[Floats] = []
        self.points: list[Floats] = []  # after each step, if the options ask to keep them
        self.steps, self.steps_left = 0, int(options.n_iters)
        self.sure_gain = 0.0  # J lies at least so far above its minimum

    def _measure(self, steps: int) -> None:
        J, self.slope = self.objective.measure(self.point)
        self._J = self._measured_J = math.inf if math.isnan(J) else J  # sums in 106 bits overflow to NaN
        self._measured_at = steps

    def run(self) -> bool:
        """Step, and return whether a stopping rule, not n_iters, ended it."""
        return self._conjugate() if self.options.method == "conjugate" else self.take(self.steps_left)

    def fewest_to_come(self) -> float:
        """Return how many more batch steps it surely takes to meet epsilon. J's falls shrink ever more slowly."""
        if self.steps < 2:
            return 0
        first, second, third = self.history()[-3:].tolist()
        epsilon, earlier, last = self.options.epsilon or 0, first - second, second - third
        if not 0 < epsilon < last < earlier:
            return math.inf
        return (math.log(last) - math.log(epsilon)) / math.log(earlier / last)

    def history(self) -> Floats:
        return np.concatenate([[self._first_loss], *self._losses])

    def record(self, losses: Floats, points: Floats | None = None) -> None:
        """Count some steps, given the user's J after each."""
        self.steps += len(losses)
        self.steps_left -= len(losses)
        self.loss = losses.item(-1)
        self._losses.append(losses)
        if points is not None and self.options.keep_path:
            self.points.append(points)
        if points is not None and self.options.callback is not None:
            for point, loss in zip(points[:, 0], losses.tolist(), strict=True):
                self.options.callback(point, loss)
        if self._bar is not None:
            self._bar.set_postfix_str(f"J={self.loss:.6g}", refresh=False)
            self._bar.update(len(losses))

    def _for_user(self, J: Any) -> Any:
        return np.ldexp(J, self._unit) if self._unit else J

    @contextlib.contextmanager
    def progress(self) -> Iterator[None]:
        """Show the steps that are recorded meanwhile, if the options ask for that."""
        if not self.options.verbose:
            yield
            return
        try:
            from tqdm.auto import tqdm
        except ImportError as error:
            raise ImportError("verbose=True needs tqdm. Install fastgd with its 'progress' extra.") from error
        layout = "{l_bar}{bar}| step {n}/{total} [{elapsed}<{remaining}{postfix}]"
        with tqdm(total=self.steps_left, desc=self.options.method, bar_format=layout) as bar:
            self._bar = bar
            yield
            bar.total = bar.n  # a descent that stops early is finished, not failed

    def _conjugate(self) -> bool:
        size = self.point.shape[1]
        is_on_rows = self.objective.hessian is None
        flat, most = FLAT_ON_ROWS if is_on_rows else FLAT, MOST_CONJUGATE
        if (is_on_rows or size > COSTLY_HESSIAN) and not self.options.epsilon:
            flat, most = ROUGH, MOST_ROUGH
        count = min(2 * size, most, self.steps_left)  # exact arithmetic would need one step a column
        memory = min(size, count, CONJUGATE_MEMORY // self.point.size)
        steps = conjugate_steps(self.objective, self.point, self.slope, flat, memory=memory)
        J = measured = self._J
        for point, change, done in itertools.islice(steps, count):
            self.point, J = point, J + change
            if done or 1e-6 * measured > J:  # the sum of the changes has cancelled
                measured = J = self.objective.measure(point)[0]
            self.record(self._for_user(np.array([J])), point[None].copy() if self.options.keep_path else None)
            if done or abs(change) < self._epsilon:
                return True
        return self.steps_left > 0

    def take(self, most: int) -> bool:
        """Take up to so many batch or coordinate steps, and return whether a stopping rule ended them."""
        rule, (curvature, longest), end = self._rule(), self._curvature(), self.steps + min(most, self.steps_left)
        count = FIRST_WATCHED_BURST if self._is_watched else FIRST_BURST
        while self.steps < end:
            count = min(count, longest, end - self.steps)
            stop = self._burst(curvature, rule, count)
            if stop in _ARRIVED:
                return True
            if stop == _ROSE:  # by rounding, or the burst would have raised
                rule = rule._replace(watch_rise=False)
            count *= 4
        return False

    def _curvature(self) -> tuple[Any, int]:
        """Return what the kernel steps with, and the most steps in a burst."""
        hessian, root = self.objective.hessian, self.objective.root
        if hessian is not None:
            return hessian, int(BURST_WORK / (self.point.size * (self.point.shape[1] + 32))) + 1
        if root is not None:
            return root, min(int(BURST_WORK / root.size) + 1, FRESH_ON_ROWS)
        return self.objective.curve, FRESH_ON_ROWS

    def _rule(self) -> Rule:
        options, rates = self.options, np.empty(self.point.shape)
        rates[...] = options.eta or safe_rates(self.objective, self.point.shape, options.method)
        flat = 0 if options.eta or options.epsilon == 0 else FLAT**2 * (self.slope**2).sum() + 1e-300
        return Rule(rates, options.method == "coordinate", self._epsilon, flat, options.eta is not None)

    def _burst(self, curvature: Any, rule: Rule, count: int) -> int:
        """Take up to `count` steps in the kernel, record them, and return why it stopped."""
        keep = self._is_watched
        losses, points, stop, gain = kernel.take_steps(curvature, self.point, self.slope, self._J, rule, count, keep)
        if stop == _ROSE:
            history = np.append(self.history(), self._for_user(losses))
            require_stable(self.objective, self.point.shape, self.options, history)
        steps, is_last = self.steps + len(losses), stop in _ARRIVED or len(losses) == self.steps_left
        is_stale = steps - self._measured_at >= (FRESH_ON_ROWS if self.objective.hessian is None else FRESH_ON_HESSIAN)
        previous, self._J = losses.item(-2) if len(losses) > 1 else self._J, losses.item(-1)
        if math.isinf(self._J) and self.options.eta and not np.isfinite(self.point).all():  # the steps need no J
            raise ValueError("J's gradient overflows float64. Scale y down, or start from a smaller initial_theta.")
        if (is_stale and not is_last) or not CANCELLED * self._measured_J <= self._J < math.inf:
            self._measure(steps)
            if stop == _FELL or previous >= self._J:
                losses[-1] = self._J
        self.record(self._for_user(losses), points)
        self.sure_gain = min(self._for_user(gain), self.loss)
        return stop
