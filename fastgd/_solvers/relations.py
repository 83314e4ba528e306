"""Polynomials whose terms depend on each other, or nearly do.

Rank is judged on the centred terms, but the shortest slopes and the penalty concern the raw ones, and the way from one
to the other cancels a power of the shift for each degree. So the relations between raw terms are worked out once, each
entry accurate in its own right, and the solves go from there.
"""

import math

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import solve_definite, sweep
from fastgd._solvers.shortest import Conditions
from fastgd._solvers.units import Units
from fastgd._sources.moments import Moments, rounding_floor
from fastgd._sources.table import Array

NARROWEST = 1e13  # errors narrowed by more would let the rounding of 106-bit arithmetic pass for a true entry


class Relations:
    """Which terms are kept, lowest first, and each raw term as a combination of the raw terms that are."""

    forms: Wide  # (1 + terms, kept): raw coefficients @ forms are the ones on the kept terms that make the same fit
    errors: Floats  # how far off each entry of those may be
    spans_ones: bool  # whether the terms can make a constant, as a full one-hot set does

    def __init__(self, moments: Moments) -> None:
        self.moments, self.units = moments, Units(moments)
        order = moments.terms.order(abs(self.units.x_shift).argsort(kind="stable"))  # the nearest zero cancel least
        self.floor = _floor_of_terms(moments, order)
        self.elimination = sweep(moments.sums, self.floor, order)
        self.forms, self.errors = self._raw_forms(order)
        self.spans_ones = bool(self.forms.high[1:, 0].any())

    def _raw_forms(self, order: Array) -> tuple[Wide, Floats]:
        kept, dropped, size = self.elimination.kept, self.elimination.dropped, len(self.floor)
        forms, errors, centring = Wide.identity(size), np.zeros((size, size)), self.units.centring
        is_dropped = np.bincount(dropped, minlength=size) > 0
        forms[dropped] = forms[dropped] - centring.of_coefficients(self.elimination.null_space())
        errors[dropped[:, None], kept] = self.elimination.errors
        errors[dropped] = centring.magnitudes().of_coefficients(Wide(errors[dropped])).high
        kernel.rewrite_terms(forms.pairs, errors, order[is_dropped[order]], self.moments.terms.multiples)
        # The errors were wide enough to clear the noise. But an error in one relation moves many raw entries together,
        # and far from the origin those may cancel by more than it and still be true.
        reach = abs(self.units.centred_terms().high).max()
        return forms[:, kept], errors[:, kept] / min(reach, NARROWEST)

    def equations(self, fit_intercept: bool) -> Equations:
        """Return those of the kept terms. They have an intercept wherever the dropped terms can make one."""
        return Equations(self.moments, 0, fit_intercept or self.spans_ones, self.floor)

    def equivalents(self, raw: Wide, fit_intercept: bool) -> tuple[Wide, Wide]:
        """Return raw coefficients that the model allows and that fit as these do, and the changes that alter no fit."""
        unknowns = slice(int(not fit_intercept and self.spans_ones), None)  # otherwise no change moves the intercept
        conditions = Conditions(self.forms[unknowns], self.errors[unknowns], raw @ self.forms)
        start, free = conditions.solutions(np.zeros(len(conditions.factors), np.intc))
        return (_with_ones(start), _with_ones(free)) if unknowns.start else (start, free)

    def optimum(self, alpha: float, fit_intercept: bool) -> tuple[Wide, Wide]:
        """Return the shortest raw coefficients, and centred ones on the kept terms alone that fit as they do."""
        slopes, basic = self._penalised(alpha, fit_intercept) if alpha else self._shortest(fit_intercept)
        raw = _with_ones(slopes)
        if fit_intercept:
            raw[:, :1] = (self.units.raw(basic) - raw) @ self.forms[:, :1]
        return raw, basic

    def _shortest(self, fit_intercept: bool) -> tuple[Wide, Wide]:
        equations = self.equations(fit_intercept)
        elimination = self.elimination if fit_intercept or self.spans_ones else equations.eliminate()
        basic = equations.centred(elimination.basic())
        binding = slice(int(fit_intercept or not self.spans_ones), None)  # the first concerns the ones
        values = (self.units.raw(basic) @ self.forms)[:, binding]
        conditions = Conditions(self.forms[1:, binding], self.errors[1:, binding], values)
        return conditions.shortest(self.units.term_exponents[1:]), basic

    def _penalised(self, alpha: float, fit_intercept: bool) -> tuple[Wide, Wide]:
        """Take the raw slopes and the centred coefficients as unknowns together, tied by making the same fit.

        The penalty is simple in the first and the loss in the second. Written in either alone, one swamps the other.
        """
        moments, kept, slopes = self.moments, self.elimination.kept, len(self.floor) - 1
        gram, half = moments.sums[kept[:, None], kept], math.frexp(alpha)[1] // 2
        of_slopes = self.units.term_exponents[1:] + (moments.basis.weight_exponent - half)
        of_kept = -(np.frexp(gram.high.diagonal())[1] // 2)
        exponents = np.append(of_slopes, of_kept)  # at which all the unknowns cost about the same
        start, free = self._ties(fit_intercept).solutions(exponents)

        penalty, gram = math.ldexp(alpha, -2 * half), gram.scaled(of_kept[:, None] + of_kept)
        curved = Wide.beside(free[:, :slopes] * penalty, free[:, slopes:] @ gram)  # free @ the cost's Hessian
        pull = free[:, slopes:] @ moments.sums[kept, 1 + slopes :].scaled(of_kept[:, None]) - curved @ start.T
        unknowns = (start + solve_definite(free @ curved.T, pull.T) @ free).scaled(exponents)
        basic = Wide.zeros(len(unknowns), 1 + slopes)
        basic[:, kept] = unknowns[:, slopes:]
        return unknowns[:, :slopes], basic

    def _ties(self, fit_intercept: bool) -> Conditions:
        """Return the conditions under which [raw slopes, centred coefficients of the kept terms] make the same fit."""
        centred_terms = self.units.centred_terms()[self.elimination.kept]
        factors = Wide.beside(self.forms[1:].T, -(centred_terms @ self.forms).T).T
        errors = np.vstack([self.errors[1:], abs(centred_terms.high) @ self.errors])
        values, binding = self.forms[:1] * self.units.y_shift[:, None], slice(int(fit_intercept), None)
        return Conditions(factors[:, binding], errors[:, binding], values[:, binding])


def _with_ones(slopes: Wide) -> Wide:
    """Return coefficients on [1, terms], with a zero for the ones."""
    return Wide.beside(Wide.zeros(len(slopes), 1), slopes)


def _floor_of_terms(moments: Moments, order: Array) -> Floats:
    """Return a floor that is infinite for each term that the rounding of X could account for.

    `rounding_floor` takes each term's rounding as independent. All come from the same x, so it is far smaller in the
    combinations that cancel.
    """
    sums, beyond_rounding = moments.sums, moments.sums.pairs.copy()
    variances = rounding_floor(moments)[1 : 1 + moments.n_features] / sums.high[0, 0]
    for derivative, variance in zip(moments.terms.derivatives, variances, strict=True):
        kernel.subtract_rounding(beyond_rounding, sums.pairs, derivative, variance)
    noise = kernel.WIDE_NOISE * abs(sums.high.diagonal()[: len(order)])
    is_kept = kernel.sweep(beyond_rounding, noise, None, order)
    return np.where(is_kept, noise / 4, np.inf)  # lower, as they have passed once already
