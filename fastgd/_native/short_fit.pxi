# Fits of few columns, where Python's overhead would show: the loops of all fits, strung together.

cdef enum:
    FREE_ROWS = 256  # up to here 106 bits cost next to nothing, and give the last digits of a cancelling intercept
    KEPT_VALUES = 65536  # up to here, setting up a `ShortFit` is much of the cost

cdef enum:  # rows from which the basis is guessed
    SMALL_SAMPLE = 8
    ROWS_PER_SAMPLE = 1024  # add one to that, since a poor guess then costs more
    LARGE_SAMPLE = 64  # at most; and for polynomials, since powers about a poor centre are nearly dependent


def plain_columns(X, y):
    """Return the columns of a float64 matrix that has rows, and a float64 vector to match. For all else, return 0."""
    if not (cnp.PyArray_CheckExact(X) and cnp.PyArray_CheckExact(y)):
        return 0
    cdef cnp.ndarray matrix = <cnp.ndarray>X, vector = <cnp.ndarray>y
    if not (matrix.ndim == 2 and vector.ndim == 1 and 0 < matrix.shape[0] == vector.shape[0]):
        return 0
    if not cnp.PyArray_TYPE(matrix) == cnp.PyArray_TYPE(vector) == cnp.NPY_DOUBLE:
        return 0
    return matrix.shape[1] if is_native(matrix) and is_native(vector) else 0


cdef ShortFit spare_fit = None  # from the last small fit, since those come in thousands


def short_fit(tuple block, Py_ssize_t rows, Py_ssize_t targets, terms, eps, problem, make_basis, tuple limits, n_jobs):
    """Return (sums, rows that have weight, basis, whether in 106 bits, answer), or None if the basis did not suit.

    The answer is (theta, a polynomial's centred coefficients, rank) if the problem is well conditioned, and else None.
    `limits` is (the most work for 106 bits, the most amplification, the least share of y left unexplained).
    """
    global spare_fit
    cdef ShortFit fit = spare_fit
    spare_fit = None  # so that no other thread shares it
    if fit is None or fit.terms is not terms or fit.scaling.targets != targets:
        fit = ShortFit(terms, targets)
    fit.alpha, fit.fit_intercept, fit.eps = problem[0], problem[1], eps
    fit.affordable, fit.amplification, fit.unexplained = limits
    found = fit.run(block, rows, make_basis, n_jobs)
    if rows * fit.width <= KEPT_VALUES and fit.recipes is None:
        spare_fit = fit
    return found


@cython.final
@cython.no_gc
cdef class ShortFit:
    cdef object terms, recipes
    cdef cnp.ndarray moves, eps, floor, room
    cdef Scaling scaling
    cdef Py_ssize_t width
    cdef double alpha, affordable, amplification, unexplained
    cdef bint fit_intercept
    cdef Panel sample, exact_panel
    cdef Summing summing
    cdef Cholesky factor

    def __cinit__(self, terms, Py_ssize_t targets):
        self.terms, self.recipes, self.moves = terms, terms.recipes, terms.moves
        self.scaling = blank_scaling(terms.variables, targets, self.recipes)
        self.width = self.scaling.size + targets
        self.sample, self.factor = Panel(terms.variables, targets, LARGE_SAMPLE), Cholesky.__new__(Cholesky)
        self.floor = new_vector(self.scaling.size, cnp.NPY_DOUBLE)
        self.room = new_matrix(targets + 1, self.scaling.size, cnp.NPY_CDOUBLE)  # for the solutions, and a residual

    cdef tuple run(self, tuple block, Py_ssize_t rows, make_basis, n_jobs):
        basis = self.guess_basis(block, rows, make_basis)
        cdef bint may_be_exact = rows * (self.width + 8) * (self.width + 8) < self.affordable
        cdef bint exact = may_be_exact and rows <= FREE_ROWS, is_sound
        cdef cnp.ndarray result
        cdef pair[:, ::1] sums
        while True:
            result = new_matrix(self.width, self.width, cnp.NPY_CDOUBLE)
            sums = borrow(result, SOME_PAIRS)
            counted = self.sum_exactly(block, basis, sums) if exact else self.sum(block, rows, basis, n_jobs, sums)
            if not is_well_placed(sums, self.fit_intercept):
                return None
            write_floor(sums, &self.scaling, self.eps, <double*>self.floor.data)
            # Float64 sums must serve as moments, so a penalty may not hide what they lack.
            is_sound = self.alpha and exact or self.factorise(sums) and (exact or self.leaves_enough())
            if is_sound or exact or not may_be_exact:
                return result, counted, basis, exact, self.solve(result) if is_sound else None
            exact = True

    cdef guess_basis(self, tuple block, Py_ssize_t rows, make_basis):
        cdef Py_ssize_t count = self.scaling.variables + self.scaling.targets
        cdef Py_ssize_t sample = SMALL_SAMPLE + rows // ROWS_PER_SAMPLE if self.recipes is None else rows
        shift, exponent = new_vector(count, cnp.NPY_DOUBLE), new_vector(count, cnp.NPY_INT)
        self.scaling.shift, self.scaling.exponent = <double*>shift.data, <int*>exponent.data
        place_columns(self.sample, block, min(sample, LARGE_SAMPLE), &self.scaling)
        self.sample.arrays = None
        if not self.fit_intercept:
            cnp.PyArray_FILLWBYTE(shift, 0)
        return tuple.__new__(make_basis, (shift, exponent, self.scaling.weight_exponent, self.recipes, 0))

    cdef Py_ssize_t sum(self, tuple block, Py_ssize_t rows, basis, n_jobs, pair[:, ::1] sums) except -1:
        if self.summing is None:
            self.summing = Summing(basis, self.scaling.targets, rows)
        return self.summing.sum(block, rows, &self.scaling, n_jobs, sums)

    cdef Py_ssize_t sum_exactly(self, tuple block, basis, pair[:, ::1] sums) except -1:
        if self.exact_panel is None:
            self.exact_panel = Panel(self.scaling.variables, self.scaling.targets, EXACT_HEIGHT, basis, True)
        self.exact_panel.adopt(&self.scaling)
        add_exact_products(self.exact_panel, block, 0, sums)
        self.exact_panel.arrays = None
        copy_lower_to_upper(sums)
        return self.exact_panel.counted

    cdef bint factorise(self, const pair[:, ::1] gram) except -1:
        """Tell whether the factor serves."""
        self.factor.prepare(gram, self.scaling.size, 0, () if self.fit_intercept else (0,))
        self.factor.complete()
        if self.recipes is not None and self.factor.rank < self.scaling.size:
            return False  # a term of zeros has a say in the raw slopes
        is_above = self.factor.is_above(<double*>self.floor.data, not self.fit_intercept)
        return is_above and self.factor.amplification <= self.amplification

    cdef bint leaves_enough(self) noexcept:
        """Tell whether float64 holds the residual sum of squares, which only moments need."""
        return not self.fit_intercept or self.factor.least_unexplained() > self.unexplained

    cdef tuple solve(self, cnp.ndarray sums):
        cdef Py_ssize_t k, _, size = self.scaling.size, targets = self.scaling.targets
        cdef wide* centred = <wide*>self.room.data
        if self.alpha:
            sums = cnp.PyArray_NewCopy(sums, cnp.NPY_CORDER)
            if not (self.penalise(borrow(sums, SOME_PAIRS)) and self.factorise(borrow(sums, SOME_PAIRS))):
                return None
        memset(centred, 0, targets * size * sizeof(wide))
        for k in range(targets):
            for _ in range(2):
                self.factor.improve(wide_row(self.factor.gram, size + k), centred + k * size, centred + targets * size)
        of_terms = None if self.recipes is None else self.room[:targets].copy()
        rank = None if self.alpha else self.factor.rank - self.fit_intercept
        return to_theta(&self.scaling, centred, self.moves), of_terms, rank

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
