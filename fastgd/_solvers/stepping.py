"""Take the steps of a descent, and record them."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.objective import Objective
from fastgd._solvers.options import Options

FLAT = 1e-13  # of the first gradient: where a descent that picks its own steps ends
BURST_WORK = 3e7  # multiplications between returns to Python, which bound the wait for Ctrl-C
SMALL_HESSIAN = 200  # columns; up to here, all the eigenvalues cost less than iterating for one
MOST_CONJUGATE = 100  # steps; columns that need more are so near dependence that a preconditioned step is cheaper
CONJUGATE_MEMORY = 2**22  # values of earlier gradients that are kept


class DivergenceError(ValueError):
    """The step size is so large that J grows without end. The message says what `eta` must be below.

    Attributes
    ----------
    loss_history : ndarray
        J at the start and after each step, up to the first that raised it.
    eta : float
    method : str
        Those of the descent.

    Examples
    --------
    >>> import fastgd
    >>> try:
    ...     fastgd.gradient_descent([[1], [2]], [1, 2], [0], eta=1)
    ... except fastgd.DivergenceError as error:
    ...     print(error.loss_history)
    [ 2.5 40. ]
    """

    __module__ = "fastgd"

    loss_history: Floats
    eta: float | None
    method: str


class Walk:
    """A descent in progress. Its J is in the coordinates' units, and what it records is in the user's."""

    def __init__(self, objective: Objective, options: Options, theta: Floats) -> None:
        self.objective, self.options = objective, options
        self.point = objective.coordinates.from_theta(theta)
        self.J, self.slope = objective.measure(self.point)
        self._unit = 2 * objective.coordinates.y_exponent
        self._epsilon = np.ldexp(options.epsilon or 0.0, -self._unit)
        self.steps = 0
        self._bar: Any = None
        self.losses, self.path = [np.ldexp([self.J], self._unit)], [theta[None]]

    @property
    def steps_left(self) -> int:
        return int(self.options.n_iters) - self.steps

    def run(self) -> bool:
        """Step, and return whether a stopping rule, not n_iters, ended it."""
        return self._conjugate() if self.options.method == "conjugate" else self._fixed_rates()

    def record(self, losses: Floats, thetas: Floats | None) -> None:
        self.steps += len(losses)
        self.losses.append(losses)
        if thetas is not None and self.options.keep_path:
            self.path.append(thetas)
        if thetas is not None and self.options.callback is not None:
            for theta, loss in zip(thetas[:, 0, self.objective.coordinates.first :], losses.tolist(), strict=True):
                self.options.callback(theta, loss)
        if self._bar is not None:
            self._bar.set_postfix_str(f"J={losses[-1]:.6g}", refresh=False)
            self._bar.update(len(losses))

    def _record_points(self, losses: Floats, points: Floats) -> None:
        self.record(np.ldexp(losses, self._unit), self.objective.coordinates.to_theta(points) if len(points) else None)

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
        memory = min(self.point.shape[1], self.steps_left, CONJUGATE_MEMORY // self.point.size)
        steps = conjugate_steps(self.objective, self.point, self.slope, FLAT, memory=memory)
        measured = self.J
        enough = min(2 * self.point.shape[1], MOST_CONJUGATE)  # exact arithmetic would need one step a column
        for point, change, done in itertools.islice(steps, min(self.steps_left, enough)):
            self.point, self.J = point, self.J + change
            if done or 1e-6 * measured > self.J:  # the sum of the changes has cancelled
                measured = self.J = self.objective.measure(self.point)[0]
            self._record_points(np.array([self.J]), self.point[None][: self.options.keep_path])
            if done or abs(change) < self._epsilon:
                return True
        return self.steps_left > 0

    def _fixed_rates(self) -> bool:
        objective, options = self.objective, self.options
        rates = np.empty_like(self.point)
        rates[:] = options.eta or self._own_rates()
        flat = 0 if options.eta or options.epsilon == 0 else FLAT**2 * (self.slope**2).sum() + 1e-300
        curvature = objective.curve if objective.hessian is None else objective.hessian
        longest = 16 if objective.hessian is None else int(BURST_WORK / (self.point.size * (rates.shape[1] + 32))) + 1
        burst, watch_rise = 16 if options.callback else 1024, options.eta is not None
        by_coordinate = options.method == "coordinate"
        while self.steps_left:
            burst = min(4 * burst, longest, self.steps_left)
            losses = np.empty(burst)
            points = np.empty((burst if options.keep_path or options.callback else 0, *self.point.shape))
            count, stop = kernel.take_steps(
                curvature,
                self.point,
                self.slope,
                self.J,
                rates,
                by_coordinate,
                self._epsilon,
                flat,
                watch_rise,
                losses,
                points,
            )
            if stop == kernel.Stop.ROSE:
                self._require_stable(losses[:count])
                watch_rise = False  # it was rounding
            done = stop in (kernel.Stop.LEVEL, kernel.Stop.FLAT)
            if not done or losses[count - 1] < 1e-3 * self.J:  # to start the next burst, or to undo cancelling
                previous = losses[count - 2] if count > 1 else self.J
                self.J, self.slope = objective.measure(self.point)
                if stop == kernel.Stop.FELL or previous >= self.J:
                    losses[count - 1] = self.J
            self._record_points(losses[:count], points[:count])
            if done:
                return True
        return False

    def _own_rates(self) -> Any:
        if self.options.method == "coordinate":
            diagonal = self._diagonal()
            return 1 / np.where(diagonal > 0, diagonal, np.inf)  # each move lands on the bottom of its parabola
        return 1.5 / (self._steepest_curvature() or np.inf)  # 2 is the limit; this halves the steepest direction

    def _diagonal(self) -> Floats:
        assert self.objective.hessian is not None
        return self.objective.hessian.diagonal(axis1=1, axis2=2)

    def _steepest_curvature(self) -> float:
        hessian, shape = self.objective.hessian, self.point.shape
        if hessian is not None and shape[1] <= SMALL_HESSIAN:
            return float(np.linalg.eigvalsh(hessian).max())
        from scipy.sparse.linalg import LinearOperator, eigsh

        size = self.point.size
        operator = LinearOperator((size, size), lambda v: self.objective.curve(v.reshape(shape)).ravel(), dtype=float)
        start = np.random.default_rng(0).normal(size=size)
        return float(eigsh(operator, 1, v0=start, tol=1e-7)[0][0]) if operator.matvec(start).any() else 0.0

    def _require_stable(self, losses: Floats) -> None:
        eta, method = self.options.eta, self.options.method
        curvature = self._diagonal().max() if method == "coordinate" else self._steepest_curvature()
        if eta is not None and eta * curvature <= 2:
            if np.isfinite(losses).all():
                return
            raise ValueError("J overflows float64. Scale y down, or start from a smaller initial_theta.")
        error = DivergenceError(
            f"The descent diverged: J rose at step {self.steps + len(losses)} with eta={eta:g}. On these columns eta "
            f"must be below {2 / curvature:.5g}. Lower it, scale the columns, or call fit_gd without eta."
        )
        error.loss_history = np.concatenate([*self.losses, np.ldexp(losses, self._unit)])
        error.eta, error.method = eta, method
        raise error
