"""A model's fitted state: how it is replaced in one step, finished on demand, and pickled."""

import itertools
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastgd._native.wide import Floats, Wide
from fastgd._solvers.direct import solve
from fastgd._solvers.problem import Geometry, Problem, Solution
from fastgd._solvers.short import unpack_moments
from fastgd._solvers.spectrum import dual_singular_values, singular_values
from fastgd._solvers.storage import stored_theta
from fastgd._sources.faults import no_weight
from fastgd._sources.moments import Moments, require_format

FORMAT = 1
COPIED_AT_ONCE = 2**22  # values, for which Ctrl-C waits some tens of milliseconds
SOLVED = frozenset({"coef_", "intercept_", "solver_", "n_iter_", "_centred"})  # partial_fit leaves these until asked
FITTED = SOLVED | {
    *("n_features_in_", "feature_names_in_", "rank_", "singular_", "converged_", "loss_history_", "theta_path_"),
    *("_moments", "_packed", "_problem", "_geometry", "_descent", "_unsolved"),
}


class Fitted:
    """Beside scikit-learn's attributes, a fitted model holds only these, all plain or public:

    _moments    the rows so far, if the route kept them
    _packed     the same as bytes, until they are asked for: building them would double the time of a tiny fit
    _problem    (alpha, fit_intercept) of the fit
    _geometry   (products, exponent, weights) from the dual route
    _descent    (method, eta) after a descent
    _centred    a polynomial's coefficients on the moments' terms
    _unsolved   whether the moments are still to be solved
    """

    _keeps_target_axis = True  # whether a y of shape (n, 1) gives a 2-D coef_
    coef_: Floats
    intercept_: Any

    @property
    def interception_(self) -> Any:
        """The intercept."""
        return self.intercept_

    @property
    def _theta(self) -> Floats:
        """The intercept, then the slopes; one row for each target if `coef_` has rows."""
        coef = np.asarray(self.coef_)
        return self._stacked_theta().reshape(*coef.shape[:-1], -1).astype(np.result_type(coef, np.float32))

    def _stacked_theta(self) -> Floats:
        coef = np.array(self.coef_, copy=None, ndmin=2)
        theta = np.empty((len(coef), 1 + coef.shape[1]))
        for targets in brief_slices(*theta.shape):
            theta[targets, 1:] = coef[targets]
        theta[:, 0] = self.intercept_  # last, or this would wait for every fresh page
        return theta

    def _commit(self, state: dict[str, Any]) -> Self:
        """Swap the fitted state in one operation, so that no error or interrupt can leave it half old and half new."""
        earlier = self.__dict__
        if stale := FITTED.difference(state).intersection(earlier):
            self.__dict__ = {name: value for name, value in earlier.items() if name not in stale} | state
        else:
            earlier.update(state)
        return self

    def _solved_state(self, solution: Solution, problem: Problem, dtype: np.dtype, y_is_vector: bool) -> dict[str, Any]:
        theta, notices = stored_theta(solution, dtype)
        for notice in notices:
            warn(notice)
        if solution.shortfall:
            warn(solution.shortfall, ConvergenceWarning)
        is_flat = y_is_vector or (len(theta) == 1 and not self._keeps_target_axis)
        state = {
            "coef_": theta[0, 1:] if is_flat else theta[:, 1:].copy(),
            "intercept_": 0.0 if not problem.fit_intercept else theta[0, 0] if y_is_vector else theta[:, 0].copy(),
            "solver_": solution.solver,
            "n_iter_": solution.n_iter,
            "_problem": tuple(problem),
        }
        if solution.rank is not None:
            state["rank_"] = solution.rank
        if (moments := solution.moments) is not None:
            state["_moments"] = moments
            if not moments.terms.is_linear and solution.centred is not None:
                state["_centred"] = solution.centred.high.copy()
        if solution.singular is not None:
            state["singular_"] = solution.singular.astype(theta.dtype)
        if (geometry := solution.geometry) is not None:
            state["_geometry"] = geometry.products.pairs, geometry.exponent, geometry.weights
        if (trace := solution.trace) is not None:
            state.update(converged_=trace.converged, loss_history_=trace.losses, _descent=(trace.method, trace.eta))
            if trace.path is not None:
                state["theta_path_"] = trace.path[:, 0] if is_flat else trace.path
        return state

    def __getattr__(self, name: str) -> Any:
        """Work out, from the moments, what the fit left until it was asked for."""
        state = self.__dict__
        if name in ("_moments", "rank_", "singular_"):
            self._unpack()
        moments: Moments | None = state.get("_moments")
        if moments is not None and not moments.n_rows and name in FITTED - {"feature_names_in_"}:
            raise NotFittedError(str(no_weight()))
        if name in SOLVED and moments is not None and state.get("_unsolved"):
            problem = Problem(*state["_problem"])
            solved = self._solved_state(solve(moments, problem), problem, moments.dtype, moments.y_is_vector)
            state.update(solved | {key: state[key] for key in SOLVED & state.keys()}, _unsolved=False)
        elif name == "rank_" and moments is not None:
            state[name] = solve(moments, Problem(0.0, state["_problem"][1])).rank
        elif name == "singular_" and moments is not None:
            state[name] = singular_values(moments, state["_problem"][1]).astype(self._theta.dtype)
        elif name == "singular_" and "_geometry" in state:
            products, *rest = state["_geometry"]
            values = dual_singular_values(Geometry(Wide(products), *rest), state["_problem"][1])
            state[name] = values.astype(np.asarray(self.coef_).dtype)
        if name not in state:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return state[name]

    def _unpack(self) -> None:
        if packed := (state := self.__dict__).get("_packed"):
            state["_moments"] = unpack_moments(packed)
            state.pop("_packed", None)

    def __getstate__(self) -> dict[str, Any]:
        self._unpack()
        return self.__dict__ | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_format(state["_format"], FORMAT)
        self.__dict__.update((name, value) for name, value in state.items() if name != "_format")


def brief_slices(rows: int, columns: int) -> list[slice]:
    """Cut a matrix into sets of rows that NumPy, which does not heed Ctrl-C, soon has copied."""
    height = COPIED_AT_ONCE // columns + 1
    return [slice(start, start + height) for start in range(0, rows, height)]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called fastgd, however deep the call has gone."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = itertools.takewhile(lambda module: module.startswith("fastgd."), modules)
    warnings.warn(message, category, stacklevel=1 + len(list(inside)))


def column_state(n_features: int, names: Sequence[Any] | None) -> dict[str, Any]:
    """Return what scikit-learn records of X's columns: their names only if all are strings."""
    if names is None or True not in (are_strings := {issubclass(kind, str) for kind in set(map(type, names))}):
        return {"n_features_in_": n_features}
    if False in are_strings:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X mixes strings with other "
            "types. Convert them with X.columns = X.columns.astype(str)."
        )
    return {"n_features_in_": n_features, "feature_names_in_": np.array(names, dtype=object)}
