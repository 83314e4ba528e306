"""The smallest `fit` and `predict`. They are compiled, since interpreting these lines would be most of their time."""

from cpython.object cimport PyObject_GenericGetDict

from fastgd._estimators.fitted import FITTED
from fastgd._native import kernel
from fastgd._solvers.short import LIMITS
from fastgd._sources.table import uniform_eps
from fastgd._sources.terms import terms_of

cdef enum:
    MOST_VALUES = 16384  # of X; beyond, opening it and the choice of route no longer show

cdef object PREDICTIONS = kernel.PREDICTIONS
cdef tuple ALWAYS_SET = ("n_features_in_", "coef_", "intercept_", "solver_", "n_iter_", "_problem", "_packed")
cdef tuple OTHERS = tuple(FITTED.difference(ALWAYS_SET, ["rank_"]))


class ShortPredicting:
    def predict(self, X):
        """Return the predictions for X (n, p): (n,) for one target, else (n, targets). A Dask X gives a lazy array."""
        cdef dict state = PyObject_GenericGetDict(self, NULL)
        if "feature_names_in_" not in state and "_centred" not in state:
            coef, intercept = state.get("coef_"), state.get("intercept_")
            if (found := kernel.short_pass(coef, X, None, intercept, PREDICTIONS, state.get("n_jobs"))) is not None:
                return found
        return self._predict(X)


cdef class Setup:
    """What follows from a model's parameters and the number of columns. A loop of small fits needs it only once."""

    cdef object kind, terms, eps
    cdef Py_ssize_t columns
    cdef list parameters
    cdef tuple problem  # None unless it has an intercept and one alpha

    def __init__(self, model, Py_ssize_t columns):
        posed, self.kind, self.columns = model._read_parameters(), type(model), columns
        self.parameters = [(name, getattr(model, name)) for name in model._parameter_constraints]
        if not isinstance(posed, str) and posed.fit_intercept and isinstance(getattr(model, "alpha", 0), (int, float)):
            self.problem, self.terms, self.eps = tuple(posed), terms_of(columns), uniform_eps("d", columns)

    cdef bint suits(self, model, dict state, Py_ssize_t columns) except -1:
        for name, value in self.parameters:
            if state.get(name, self) is not value:
                return False
        return type(model) is self.kind and columns == self.columns


cdef Setup last_setup = None


def fit_tiny(model, X, y):
    """Fit a well-conditioned line through two plain arrays, as `_keep` would, and tell whether that was done."""
    global last_setup
    cdef Py_ssize_t columns = kernel.plain_columns(X, y)
    if not (columns and columns < len(y) <= MOST_VALUES // columns):
        return False
    cdef dict state = PyObject_GenericGetDict(model, NULL)
    cdef Setup setup = last_setup
    if setup is None or not setup.suits(model, state, columns):
        setup = last_setup = Setup(model, columns)
        if not setup.suits(model, state, columns):  # a subclass keeps a parameter elsewhere than in its state
            return False
    if setup.problem is None:
        return False
    found = kernel.short_line(X, y, setup.terms, setup.eps, setup.problem[0], LIMITS)
    if found is None:
        return False
    state["coef_"], state["intercept_"], rank, state["_packed"] = found  # no interrupt can come between these lines
    state["n_features_in_"], state["solver_"] = columns, "cholesky"
    state["n_iter_"], state["_problem"] = None, setup.problem
    if rank is None:
        state.pop("rank_", None)
    else:
        state["rank_"] = rank
    if len(state) > len(setup.parameters) + len(ALWAYS_SET) + (rank is not None):
        for name in OTHERS:
            state.pop(name, None)
    return True
