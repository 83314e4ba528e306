"""Choose the fastest way to the answer."""

from typing import TypeGuard

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.corrected import meet_few_rows, solve_as_given
from fastgd._solvers.descent import descend_on_moments, descend_on_rows
from fastgd._solvers.direct import solve
from fastgd._solvers.dual import solve_dual
from fastgd._solvers.iterative import solve_iteratively
from fastgd._solvers.lost import solve_without_lost
from fastgd._solvers.options import Options
from fastgd._solvers.problem import AS_GIVEN, Problem, Solution
from fastgd._solvers.rough import solve_roughly
from fastgd._solvers.search import NO_LIMITS, Limits
from fastgd._solvers.short import solve_short
from fastgd._solvers.shortfall import SCOUTING_STEPS
from fastgd._solvers.spectrum import singular_values
from fastgd._solvers.stepping import COSTLY_HESSIAN, MOST_ROUGH
from fastgd._solvers.textbook import descend_as_given, hessian_cost
from fastgd._sources.moments import summarise
from fastgd._sources.partitions import Source
from fastgd._sources.rows import Rows
from fastgd._sources.sparse import SparseRows
from fastgd._sources.terms import Terms, terms_of

NARROW = 128  # columns; up to here moments are cheap whatever the rows, and they let partial_fit and summary follow
COLUMNS_PER_PASS = 32  # the moments cost at least one gradient pass for this many columns
LONG = 2**20  # values of a narrow X, from which a few more passes would cost a descent more than setting up moments
MOST_SPARSE_COLUMNS = 1000  # beyond, the solve's p³ dwarfs iterating on the stored entries
# What defeats the iteration is solved directly, if min(n, p) and its square times p are at most these.
MOST_DIRECT, DIRECT_WORK = 4000, 1e11
TARGET_GROUP = 256  # moments hold the products of targets too, so many targets are fitted this many at a time


def fit_exactly(source: Source, terms: Terms, problem: Problem, limits: Limits = NO_LIMITS) -> Solution:
    if terms.count > NARROW and isinstance(source, Rows) and _avoids_moments(source, terms):
        problem.check(source.n_targets)
        if isinstance(source, SparseRows) and terms.count > MOST_SPARSE_COLUMNS:
            size = min(source.n_rows, terms.count)
            is_affordable = size <= MOST_DIRECT and size**2 * terms.count <= DIRECT_WORK
            has_fallback = is_affordable and not limits.max_iter
            iterated = solve_iteratively(source, problem, limits._replace(has_fallback=has_fallback))
            if not (iterated.shortfall and is_affordable) or iterated.n_iter == limits.max_iter:
                return iterated
        if terms.count > source.n_rows and (solution := solve_without_lost(_solve_wide, source, problem)):
            return solution
    return fit_normal(source, terms, problem)


def fit_normal(source: Source, terms: Terms, problem: Problem) -> Solution:
    if solution := solve_short(source, terms, problem):
        return solution
    if isinstance(source, Rows) and source.n_targets > 2 * max(TARGET_GROUP, terms.count) and terms.is_linear:
        return _fit_in_groups(source, terms, problem)
    moments, _, factor = summarise(source, terms)
    problem.check(moments.n_targets)
    if _has_few_rows(source, terms) and (met := solve_without_lost(_meet_beside_moments, source, problem)):
        return Solution(met.theta, "cholesky", met.rank, moments, notices=met.notices)  # the same, without a sweep
    return solve(moments, problem, source.n_jobs, factor)


def fit_by_descent(source: Source, terms: Terms, problem: Problem, options: Options) -> Solution:
    if isinstance(source, Rows) and _descends_on_rows(source, terms, options):
        problem.check(source.n_targets)
        return descend_on_rows(source, problem, options, lambda: fit_exactly(source, terms, problem))
    summed = summarise(source, terms, with_range=options.scaling == "range")
    problem.check(summed.moments.n_targets)

    def optimum() -> Solution:
        """Wide rows give it sooner than their moments do."""
        solution = None
        if _has_few_rows(source, terms):
            solver = _solve_wide if _avoids_moments(source, terms) else _meet_beside_moments
            solution = solve_without_lost(solver, source, problem)
        return solution or solve(summed.moments, problem, source.n_jobs, summed.factor)

    return descend_on_moments(summed.moments, summed.ranges(), problem, options, optimum)


def optimum_as_given(rows: Rows) -> tuple[Floats, Solution | None]:
    """Return `normal_equation`'s theta, and the solution that holds it if it took the general route."""
    if (theta := solve_roughly(rows)) is not None or (theta := solve_as_given(rows)) is not None:
        return theta, None
    solution = fit_exactly(rows, terms_of(rows.X.n_columns), AS_GIVEN)
    return solution.theta[0, 1:], solution


def follow_textbook(rows: Rows, options: Options) -> tuple[Floats, str | None]:
    """Return `gradient_descent`'s theta and warning. It keeps no moments, so it sums them only to save time."""

    def optimum() -> Floats:
        return optimum_as_given(rows)[0]

    if type(rows) is Rows and rows.X.n_columns <= NARROW and rows.n_rows * rows.X.n_columns <= LONG:
        return descend_as_given(rows, options, optimum)
    terms = terms_of(p := rows.X.n_columns)
    if _descends_on_rows(rows, terms, options):
        return descend_as_given(rows, options, None)
    cost = hessian_cost(p) if type(rows) is Rows else p / COLUMNS_PER_PASS - 1  # of the products, in steps
    is_worth_products = options.method == "coordinate" or options.n_iters > cost
    suits_moments = type(rows) is not Rows or p <= NARROW
    if not (is_worth_products and suits_moments):
        return descend_as_given(rows, options, optimum)
    solution = fit_by_descent(rows, terms, AS_GIVEN, options)
    return solution.theta[0, 1:], solution.shortfall


def _has_few_rows(source: Source, terms: Terms) -> TypeGuard[Rows]:
    return type(source) is Rows and terms.is_linear and source.n_rows <= terms.count


def _meet_beside_moments(rows: Rows, problem: Problem) -> Solution | None:
    return meet_few_rows(rows, problem, has_moments=True)


def _solve_wide(rows: Rows, problem: Problem) -> Solution | None:
    return meet_few_rows(rows, problem) or solve_dual(rows, problem)


def _descends_on_rows(rows: Rows, terms: Terms, options: Options) -> bool:
    """Tell whether the moments would cost more than the steps, and the scouting for a shortfall, together."""
    brief = options.eta is not None and (options.n_iters + SCOUTING_STEPS) * COLUMNS_PER_PASS < terms.count
    if isinstance(rows, SparseRows) and options.method == "conjugate" and not options.epsilon:
        is_thin = terms.count > COSTLY_HESSIAN and 2 * rows.n_rows * rows.matrix.row_entries < terms.count**2
        brief = is_thin and options.n_iters > MOST_ROUGH  # it ends on the optimum, and so has that one's moments
    return options.method != "coordinate" and ((brief and terms.is_linear) or _avoids_moments(rows, terms))


def _avoids_moments(rows: Rows, terms: Terms) -> bool:
    too_many = isinstance(rows, SparseRows) and terms.count > MOST_SPARSE_COLUMNS
    return terms.is_linear and (too_many or terms.count > max(NARROW, rows.n_rows))


def _fit_in_groups(rows: Rows, terms: Terms, problem: Problem) -> Solution:
    assert rows.y is not None
    problem.check(rows.n_targets)
    thetas, size = [], max(TARGET_GROUP, terms.count)
    for start in range(0, rows.n_targets, size):
        group = slice(start, start + size)
        alpha = problem.alpha if isinstance(problem.alpha, float) else problem.alpha[group]
        part = fit_normal(rows.with_y(rows.y.select(group)), terms, problem._replace(alpha=alpha))
        thetas.append(part.theta)
    assert part.moments is not None
    singular = singular_values(part.moments, problem.fit_intercept)
    return Solution(np.vstack(thetas), part.solver, part.rank, singular=singular, notices=part.notices)
