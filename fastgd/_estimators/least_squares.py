"""The ways to fit, which every estimator shares."""

import functools
import numbers
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from sklearn.utils.validation import check_is_fitted

from fastgd._estimators.fitted import column_state
from fastgd._estimators.predicting import Predicting
from fastgd._estimators.summary import Summary, summarise_fit
from fastgd._solvers import routes
from fastgd._solvers.direct import solve
from fastgd._solvers.options import Options
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.search import NO_LIMITS, Limits
from fastgd._sources.moments import Moments, summarise
from fastgd._sources.partitions import Source
from fastgd._sources.terms import Terms, terms_of


@functools.cache
def _parameter_getter(kind: Any) -> Any:
    return operator.itemgetter(*kind._parameter_constraints)


@functools.lru_cache(maxsize=256, typed=True)
def _record_of(*settings: Any) -> list[Problem | str]:
    """Return the one list for these settings, in which `_read_parameters` keeps its answer."""
    return []


class Fitting(Predicting):
    """What a fit needs, whichever way it goes."""

    _parameter_constraints: ClassVar[dict[str, Any]]
    fit_intercept: bool

    def _alpha(self) -> Any:
        return 0.0

    def _terms(self, variables: int) -> Terms:
        return terms_of(variables)

    def _parent_parameter(self) -> str | None:
        """Return the setting, if any, that only scikit-learn's own fit can honour."""
        return None

    def _pose(self, method: str) -> Problem:
        if isinstance(posed := self._read_parameters(), str):
            raise ValueError(f"{method} cannot honour {posed}. Call fit, or leave that parameter at its default.")
        return posed

    def _read_parameters(self) -> Problem | str:
        """Return the problem, or else the `_parent_parameter`.

        scikit-learn's check takes longer than a small fit, so it runs once for each set of values.
        """
        kind: Any = type(self)
        try:
            known = _record_of(kind, *_parameter_getter(kind)(self.__dict__))
        except TypeError, KeyError:  # an array, which has no hash; or a subclass keeps one elsewhere
            known = []
        if known:
            return known[0]
        self._validate_params()
        posed = self._parent_parameter() or Problem(self._alpha(), bool(self.fit_intercept))
        if isinstance(getattr(self, "alpha", 0), numbers.Real):  # anything else may be changed in place
            known.append(posed)
        return posed

    def _keep(self, solution: Solution, problem: Problem, source: Source) -> Self:
        X, y = source.X, getattr(source, "y", None)
        y_is_vector = solution.moments.y_is_vector if solution.moments else y is not None and y.is_vector
        return self._commit(
            column_state(X.n_columns, X.names) | self._solved_state(solution, problem, X.dtype, y_is_vector)
        )

    def _descend(self, X: Any, y: Any, sample_weight: Any, options: Options) -> Self:
        problem, source = self._pose("fit_gd"), self._open(X, y, sample_weight)
        return self._keep(
            routes.fit_by_descent(source, self._terms(source.X.n_columns), problem, options), problem, source
        )

    def summary(self, feature_names: Sequence[str] | None = None, level: float = 0.95) -> Summary:
        """Return standard errors, t, p, confidence intervals, R² and F for the least-squares optimum.

        It is for unpenalised fits of one target, uses classical errors as statsmodels' OLS and WLS do, and reads no
        rows. `feature_names` has a name for each column of X, and `level` is the intervals' coverage. The result prints
        as a table; see `help` on it for its attributes.

        >>> from fastgd import LinearRegression
        >>> LinearRegression().fit([[0], [1], [2], [3]], [1, 2, 4, 5]).summary().stderr.round(3)
        array([0.265, 0.141])
        """
        check_is_fitted(self, "n_features_in_")
        moments = self._kept_moments("summary")
        if feature_names is None:
            feature_names = self.__dict__.get("feature_names_in_", [f"x{j}" for j in range(moments.n_features)])
        return summarise_fit(moments, Problem(*self._problem), feature_names, level)

    def _kept_moments(self, method: str) -> Moments:
        if not hasattr(self, "_moments"):
            raise ValueError(
                f"{method} needs the moments of the earlier fit, and its route ({self.__dict__.get('solver_')}) "
                "kept no moments. Start with partial_fit or fit_moments instead."
            )
        return self._moments


class LeastSquares(Fitting):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by the fastest route to the exact least-squares answer, and return the model. `solver_` names the route.

        Parameters
        ----------
        X : (n, p) array, list, pandas or Polars frame, SciPy sparse matrix, or Dask array or frame
        y : (n,) or (n, targets)
        sample_weight : (n,), a number, or None
        """
        return self._fit(self._pose("fit"), X, y, sample_weight)

    def _fit(self, problem: Problem, X: Any, y: Any, sample_weight: Any) -> Self:
        source = self._open(X, y, sample_weight)
        solution = routes.fit_exactly(source, self._terms(source.X.n_columns), problem, self._limits())
        return self._keep(solution, problem, source)

    def _limits(self) -> Limits:
        return NO_LIMITS

    def fit_normal(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by the normal equation whatever X's shape, and return the model. The arguments are those of `fit`."""
        problem, source = self._pose("fit_normal"), self._open(X, y, sample_weight)
        return self._keep(routes.fit_normal(source, self._terms(source.X.n_columns), problem), problem, source)

    def fit_gd(
        self,
        X: Any,
        y: Any,
        eta: float | None = None,
        n_iters: float = 10_000,
        *,
        epsilon: float | None = None,
        method: str = "auto",
        scaling: str | None = "auto",
        initial_theta: Any = None,
        sample_weight: Any = None,
        keep_path: bool = False,
        verbose: bool = False,
    ) -> Self:
        """Fit by gradient descent, and return the model. A step size gives the textbook rule, and none the optimum.

        It minimises J = (sum(w * residual ** 2) + alpha * sum(slopes ** 2)) / sum(w), and sets `n_iter_`, `converged_`
        and `loss_history_` (J at the start and after each step).

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        eta : float or None
            Each step is theta -= eta * gradient. None picks the steps, and runs to the optimum.
        n_iters : number
            The most steps to take.
        epsilon : float or None
            Stop after a step that changes J by less. None is 1e-8 with an `eta`, and no limit without. 0 takes exactly
            `n_iters` steps, and never warns.
        method : "auto", "batch", "coordinate" or "conjugate"
            "auto" is batch with an `eta`, and conjugate without.
        scaling : "auto", "std", "range" or None
            How the columns are scaled for the descent; results are in your units. "auto" is None with an `eta`, and
            "std" without.
        initial_theta : array or None
            The intercept, then the slopes. None is zeros.
        keep_path : bool
            Whether to keep theta at the start and after each step, as `theta_path_`: (steps + 1, 1 + p), each row the
            intercept and then the slopes, or (steps + 1, targets, 1 + p).
        verbose : bool
            Whether to show a progress bar, which needs the `progress` extra.

        Raises
        ------
        DivergenceError
            If `eta` is too large. A descent that ends well short of the optimum gives a `ConvergenceWarning`.

        Examples
        --------
        >>> from fastgd import LinearRegression
        >>> LinearRegression().fit_gd([[1000], [2000], [4000]], [3, 5, 9]).coef_
        array([0.002])
        """
        options = Options(eta, n_iters, epsilon, method, scaling, initial_theta, bool(keep_path), bool(verbose))
        return self._descend(X, y, sample_weight, options)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those fitted so far, and return the model. The answer is that of one `fit` on them all.

        The arguments are those of `fit`. Nothing is solved until a result is asked for, and a batch that is refused
        leaves the model as it was.

        >>> from fastgd import LinearRegression
        >>> LinearRegression().partial_fit([[0]], [1]).partial_fit([[1], [2]], [3, 5]).coef_
        array([2.])
        """
        problem, source = self._pose("partial_fit"), self._open(X, y, sample_weight)
        earlier = self._kept_moments("partial_fit") if "n_features_in_" in self.__dict__ else None
        if earlier:
            self._check_names(X, source.X)
            self._check_count(source.X, self.n_features_in_)
        moments = summarise(source, self._terms(source.X.n_columns)).moments
        problem.check(moments.n_targets)
        columns = column_state(
            source.X.n_columns, self.__dict__.get("feature_names_in_") if earlier else source.X.names
        )
        moments = earlier + moments if earlier else moments
        return self._commit(columns | {"_moments": moments, "_problem": tuple(problem), "_unsolved": True})

    def fit_moments(self, moments: Moments) -> Self:
        """Fit the rows that a `Moments` stands for, and return the model.

        >>> from fastgd import Moments, Ridge
        >>> moments = Moments.of([[0], [1], [2]], [1, 3, 5])
        >>> [Ridge(alpha).fit_moments(moments).coef_.item() for alpha in (0, 2)]
        [2.0, 1.0]
        """
        if not isinstance(moments, Moments):
            raise TypeError(f"fit_moments takes a Moments, not {type(moments).__name__}. Make one with Moments.of.")
        problem, mine, theirs = self._pose("fit_moments"), self._terms(moments.n_features), moments.terms
        if (mine.degree, mine.interaction_only) != (theirs.degree, theirs.interaction_only):
            raise ValueError(
                f"The moments have degree={theirs.degree}, interaction_only={theirs.interaction_only}, but this model "
                f"needs degree={mine.degree}, interaction_only={mine.interaction_only}. Pass those to Moments.of."
            )
        problem.check(moments.n_targets)
        solved = self._solved_state(solve(moments, problem), problem, moments.dtype, moments.y_is_vector)
        return self._commit(column_state(moments.n_features, moments.feature_names) | solved)
