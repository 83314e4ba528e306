# Fits of few columns, where Python's overhead would show: the loops of all fits, strung together.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.float cimport DBL_MAX, DBL_MIN

from types import SimpleNamespace

import numpy as np

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* value, cnp.dtype kind, PyObject* base)

cdef enum:
    FREE_ROWS = 256  # up to here 106 bits cost next to nothing, and give the last digits of a cancelling intercept
    KEPT_VALUES = 65536  # up to here, setting up a `ShortFit` is much of the cost

cdef enum:  # rows from which the basis is guessed
    SMALL_SAMPLE = 8
    ROWS_PER_SAMPLE = 1024  # add one to that, since a poor guess then costs more
    LARGE_SAMPLE = 64  # at most; and for polynomials, since powers about a poor centre are nearly dependent

cdef enum Outcome:
    MISPLACED  # the basis did not suit the rows
    SUMMED  # but they are too hard to solve here
    SOLVED

# The last three are None unless the problem is well conditioned, and `centred` is only for a polynomial.
ShortSums = namedtuple("ShortSums", "sums n_rows basis is_exact theta centred rank")
Unpacked = namedtuple("Unpacked", "sums shift exponent")

cdef ShortFit spare_fit = None  # from the last small fit, since those come in thousands


cdef ShortFit take_fit(terms, Py_ssize_t targets, eps, double alpha, tuple limits):
    global spare_fit
    cdef ShortFit fit = spare_fit
    spare_fit = None  # so that no other thread shares it
    if fit is None or fit.terms is not terms or fit.scaling.targets != targets:
        fit = ShortFit(terms, targets)
    fit.eps, fit.alpha = eps, alpha
    fit.affordable, fit.amplification, fit.unexplained = limits
    return fit


cdef void leave_fit(ShortFit fit, Py_ssize_t rows) noexcept:
    global spare_fit
    if rows * fit.width <= KEPT_VALUES and fit.recipes is None:
        spare_fit = fit


def short_fit(tuple block, Py_ssize_t rows, Py_ssize_t targets, terms, eps, double alpha, tuple limits, n_jobs):
    """Return `ShortSums`, or None if the basis did not suit.

    `limits` is (the most work for 106 bits, the most amplification, the least share of y left unexplained).
    """
    cdef ShortFit fit = take_fit(terms, targets, eps, alpha, limits)
    cdef Outcome outcome = fit.run(block, rows, n_jobs)
    found = theta = centred = rank = None
    if outcome == SOLVED:
        centred = None if fit.recipes is None else fit.room[:targets].copy()  # before `to_theta` overwrites it
        theta, rank = to_theta(&fit.scaling, <wide*>fit.room.data, fit.moves), fit.rank()
    if outcome != MISPLACED:
        basis = fit.shift.copy(), fit.exponent.copy(), fit.scaling.weight_exponent, fit.recipes
        found = ShortSums(fit.result.copy(), fit.counted, basis, fit.is_exact, theta, centred, rank)
    leave_fit(fit, rows)
    return found


def short_line(X, y, terms, eps, double alpha, tuple limits):
    """Do the same for one target and no weights, in as few objects as can be.

    Return (slopes, intercept, rank, the bytes of the sums, shifts and exponents), or None unless all went well.
    """
    cdef ShortFit fit = take_fit(terms, 1, eps, alpha, limits)
    cdef Py_ssize_t rows = len(y)
    cdef cnp.npy_intp count = fit.scaling.size - 1
    cdef double* theta = <double*>fit.floor.data  # which is no longer needed
    found = None
    if fit.run(((X,), (y,), None), rows, 1) == SOLVED:
        write_theta(&fit.scaling, <wide*>fit.room.data, fit.moves, theta)
        if has_range(theta, 1 + count, DBL_MIN, DBL_MAX):
            slopes = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_DOUBLE)
            memcpy(cnp.PyArray_DATA(slopes), theta + 1, count * sizeof(double))
            found = slopes, PyArray_Scalar(theta, fit.floor.descr, NULL), fit.rank(), fit.packed()
    leave_fit(fit, rows)
    return found


@cython.final
@cython.no_gc
cdef class ShortFit:
    """The room for fits with an intercept, and what the last one found."""

    cdef object terms, recipes
    cdef cnp.ndarray moves, eps, shift, exponent, floor, result, room
    cdef pair[:, ::1] sums
    cdef Scaling scaling
    cdef Py_ssize_t width, counted
    cdef double alpha, affordable, amplification, unexplained
    cdef bint is_exact
    cdef Panel sample, exact_panel
    cdef Summing summing
    cdef Cholesky factor

    def __cinit__(self, terms, Py_ssize_t targets):
        self.terms, self.recipes, self.moves = terms, terms.recipes, terms.moves
        self.scaling = blank_scaling(terms.variables, targets, self.recipes)
        self.shift = new_vector(terms.variables + targets, cnp.NPY_DOUBLE)
        self.exponent = new_vector(terms.variables + targets, cnp.NPY_INT)
        self.scaling.shift, self.scaling.exponent = <double*>self.shift.data, <int*>self.exponent.data
        self.width = self.scaling.size + targets
        self.result = new_matrix(self.width, self.width, cnp.NPY_CDOUBLE)
        self.sums = borrow(self.result, SOME_PAIRS)
        self.sample, self.factor = Panel(terms.variables, targets, LARGE_SAMPLE), Cholesky.__new__(Cholesky)
        self.floor = new_vector(self.scaling.size, cnp.NPY_DOUBLE)
        self.room = new_matrix(targets + 1, self.scaling.size, cnp.NPY_CDOUBLE)  # for the solutions, and a residual

    cdef Outcome run(self, tuple block, Py_ssize_t rows, n_jobs) except *:
        cdef Py_ssize_t sample = SMALL_SAMPLE + rows // ROWS_PER_SAMPLE if self.recipes is None else rows
        place_columns(self.sample, block, min(sample, LARGE_SAMPLE), &self.scaling)
        self.sample.arrays = None
        cdef bint may_be_exact = rows * (self.width + 8) * (self.width + 8) < self.affordable
        self.is_exact = may_be_exact and rows <= FREE_ROWS
        while True:
            memset(self.result.data, 0, self.width * self.width * sizeof(pair))
            self.counted = self.sum_exactly(block) if self.is_exact else self.sum(block, rows, n_jobs)
            if not is_well_placed(self.sums):
                return MISPLACED
            write_floor(self.sums, &self.scaling, self.eps, <double*>self.floor.data)
            if self.is_sound():
                return SOLVED if self.solve() else SUMMED
            if self.is_exact or not may_be_exact:
                return SUMMED
            self.is_exact = True

    cdef basis(self):
        """Return one with which to set up panels. They adopt the scaling of each fit."""
        return SimpleNamespace(
            shift=self.shift, exponent=self.exponent, weight_exponent=0, recipes=self.recipes, origin=0, is_rough=False
        )

    cdef Py_ssize_t sum(self, tuple block, Py_ssize_t rows, n_jobs) except -1:
        if self.summing is None:
            self.summing = Summing(self.basis(), self.scaling.targets, rows)
        return self.summing.sum(block, rows, &self.scaling, n_jobs, self.sums)

    cdef Py_ssize_t sum_exactly(self, tuple block) except -1:
        if self.exact_panel is None:
            self.exact_panel = Panel(self.scaling.variables, self.scaling.targets, EXACT_HEIGHT, self.basis(), True)
        self.exact_panel.adopt(&self.scaling)
        add_exact_products(self.exact_panel, block, 0, self.sums)
        self.exact_panel.arrays = None
        copy_lower_to_upper(self.sums)
        return self.exact_panel.counted

    cdef bint is_sound(self) except -1:
        """Float64 sums must serve as moments, so a penalty may not hide what they lack, nor may y be all explained."""
        if self.is_exact:
            return self.alpha or self.factorise(self.sums)
        return self.factorise(self.sums) and self.factor.least_unexplained() > self.unexplained

    cdef bint factorise(self, const pair[:, ::1] gram) except -1:
        """Tell whether the factor serves."""
        self.factor.prepare(gram, self.scaling.size, 0, ())
        self.factor.complete(1)
        if self.recipes is not None and self.factor.rank < self.scaling.size:
            return False  # a term of zeros has a say in the raw slopes
        return self.factor.is_above(<double*>self.floor.data) and self.factor.amplification <= self.amplification

    cdef bint solve(self) except -1:
        """Write each target's centred coefficients to `room`, and tell whether that could be done."""
        cdef Py_ssize_t k, _, size = self.scaling.size, targets = self.scaling.targets
        cdef wide* centred = <wide*>self.room.data
        cdef cnp.ndarray gram
        if self.alpha:
            gram = cnp.PyArray_NewCopy(self.result, cnp.NPY_CORDER)
            if not (self.penalise(borrow(gram, SOME_PAIRS)) and self.factorise(borrow(gram, SOME_PAIRS))):
                return False
        memset(centred, 0, targets * size * sizeof(wide))
        for k in range(targets):
            for _ in range(2):
                improve(
                    self.factor, wide_row(self.factor.gram, size + k), centred + k * size, centred + targets * size,
                    self.factor.work
                )
        return True

    cdef bint penalise(self, pair[:, ::1] gram) noexcept:
        """Add the penalty, and tell whether it was in range and the terms were linear."""
        cdef Py_ssize_t j
        cdef double penalty
        for j in range(1, 1 + self.scaling.variables):
            penalty = scaled(self.alpha, -2 * (self.scaling.exponent[j - 1] + self.scaling.weight_exponent))
            if not penalty < 1e120:
                return False
            gram[j, j] = pack(plus(unpack(gram[j, j]), widen(penalty)))
        return self.recipes is None

    cdef rank(self):
        return None if self.alpha else self.factor.rank - 1

    cdef bytes packed(self):
        cdef Py_ssize_t count = self.width - 1, sums = self.width * self.width * sizeof(pair)
        packed = PyBytes_FromStringAndSize(NULL, sums + count * (sizeof(double) + sizeof(int)))
        cdef char* out = packed
        memcpy(out, self.result.data, sums)
        memcpy(out + sums, self.shift.data, count * sizeof(double))
        memcpy(out + sums + count * sizeof(double), self.exponent.data, count * sizeof(int))
        return packed


def unpacked(bytes packed):
    """Return what `ShortFit.packed` wrote."""
    cdef Py_ssize_t width = <Py_ssize_t>sqrt(len(packed) // sizeof(pair))
    layout = [("", "D", (width, width)), ("", "d", (width - 1,)), ("", "i", (width - 1,))]
    return Unpacked(*map(np.copy, np.frombuffer(packed, layout).item()))
