# The float64 factor of a Gram matrix. It tells how well float64 serves the data, and solves the usual, regular case.

cdef enum:  # multiples of 4 and of TILE_ROWS
    ROW_GROUP = 48  # rows in one task
    COLUMN_GROUP = 96  # columns between meetings of the threads; the square on the diagonal is done by one alone
    DEPTH = 384  # earlier columns that are multiplied at a time, so that the group's stay in the second cache


@cython.final
cdef class Cholesky:
    """The factor of the first `size` columns of a Gram matrix, scaled to a unit diagonal.

    A column is passed over if it is `barred`, or if earlier ones leave less than `threshold` of it unexplained. Later
    columns, the targets, are only measured. `share(work, tasks)` calls work on each task, on any threads.
    """

    cdef const pair[:, ::1] gram
    cdef double[:, ::1] factor
    cdef double* scale
    cdef double* inverse  # of the factor's diagonal, and zero for a column that was passed over
    cdef double* left
    cdef double* work
    cdef Py_ssize_t size
    cdef double threshold
    cdef readonly Py_ssize_t rank
    cdef readonly double smallest  # an estimate of the least eigenvalue of the columns that were kept
    cdef readonly Py_ssize_t weakest  # the column that takes the greatest part in that direction
    cdef readonly double amplification  # by how much that column's coefficient magnifies an error in the sums

    def __init__(self, const pair[:, ::1] gram, Py_ssize_t size, double threshold, share, barred):
        self.factorise(gram, size, threshold, share, barred)

    cdef int factorise(self, const pair[:, ::1] gram, Py_ssize_t size, double threshold, share, barred) except -1:
        cdef Py_ssize_t j, width = gram.shape[0], rows = round_up(width, 12)
        require(size <= width == gram.shape[1])
        self.gram, self.size = gram, size
        self.factor = aligned_matrix(rows + 4, width)
        self.scale, self.inverse = &self.factor[rows, 0], &self.factor[rows + 1, 0]
        self.left, self.work = &self.factor[rows + 2, 0], &self.factor[rows + 3, 0]
        for j in range(width):
            self.scale[j] = 1 / sqrt(gram[j, j].real) if gram[j, j].real > 0 else 0
            self.inverse[j] = j < size
        for j in barred:
            require(0 <= j < size)
            self.inverse[j] = 0
        self.threshold = threshold
        for j in range(0, width, <int>COLUMN_GROUP):
            self.fill(j, j, j + COLUMN_GROUP)
            if j + COLUMN_GROUP < width:
                share(self._fill_below, [(j, top) for top in range(j + COLUMN_GROUP, width, <int>ROW_GROUP)])
        with nogil:
            self.probe()
        return 0

    def _fill_below(self, corner):
        self.fill(corner[0], corner[1], corner[1] + ROW_GROUP)

    cdef void fill(self, Py_ssize_t left, Py_ssize_t top, Py_ssize_t bottom) noexcept:
        """Work out some rows of a group of columns. Those to its left are complete, and the rest still zero."""
        cdef Py_ssize_t i, j, k = 0, right = min(left + COLUMN_GROUP, self.gram.shape[0])
        cdef double known[COLUMN_GROUP][COLUMN_GROUP]  # the products of the factor's rows so far, less the scaled gram
        cdef const pair* row
        bottom = min(bottom, self.gram.shape[0])
        with nogil:
            for i in range(top, bottom):
                row = &self.gram[i, 0]
                for j in range(left, right):
                    known[i - top][j - left] = -row[j].real * self.scale[i] * self.scale[j]
            while k < left:
                self.add_known(top, bottom, left, right, k, min(k + DEPTH, left), &known[0][0])
                k += DEPTH
            j = left
            while j < min(bottom, right):
                self.add_known(top, bottom, j, j + 4, left, j, &known[0][j - left])
                for i in range(max(top, j), bottom):
                    self.finish(i, j, &known[i - top][j - left])
                j += 4

    cdef inline void add_known(
        self, Py_ssize_t top, Py_ssize_t bottom, Py_ssize_t left, Py_ssize_t right, Py_ssize_t first, Py_ssize_t last,
        double* known
    ) noexcept nogil:
        """Add the products of the factor's rows [top, bottom) and [left, right), over its columns [first, last)."""
        cdef Py_ssize_t i = top, j, pitch = self.factor.strides[0] // sizeof(double)
        cdef const double* rows = &self.factor[0, first]
        while i < bottom and first < last:
            j = left
            while j < min(right, i + TILE_ROWS):
                add_tile(
                    TILE_ROWS, rows + i * pitch, rows + j * pitch, pitch, last - first,
                    known + (i - top) * COLUMN_GROUP + j - left, COLUMN_GROUP, no_spans(rows + i * pitch)
                )
                j += 4
            i += TILE_ROWS

    cdef inline void finish(self, Py_ssize_t i, Py_ssize_t first, const double* known) noexcept nogil:
        """Write four entries of row i, given what is known of them from the columns before `first`."""
        cdef Py_ssize_t j, k
        cdef double value
        for j in range(first, min(first + 4, i + 1)):
            value = -known[j - first]
            for k in range(first, j):
                value -= self.factor[i, k] * self.factor[j, k]
            if j < i:
                self.factor[i, j] = value * self.inverse[j]
            else:
                self.left[i] = value
                self.inverse[i] = 1 / sqrt(value) if self.inverse[i] and value > self.threshold else 0
                self.rank += self.inverse[i] != 0

    cdef void substitute(self) noexcept nogil:
        """Replace `work` with the solution of the scaled system. The factor's stored diagonal is zero."""
        cdef Py_ssize_t i
        cdef double* x = self.work
        for i in range(self.size):
            x[i] = (x[i] - dot(&self.factor[i, 0], x, i)) * self.inverse[i]
        for i in range(self.size - 1, -1, -1):
            x[i] *= self.inverse[i]
            add_scaled(x, -x[i], &self.factor[i, 0], i)

    cdef void probe(self) noexcept nogil:
        """Find the weakest direction by two rounds of inverse iteration, from a fixed and irregular start."""
        cdef Py_ssize_t j, _
        cdef double norm = 1
        cdef unsigned int scramble = 1
        for j in range(self.size):
            scramble = scramble * 1664525u + 1013904223u
            self.work[j] = (scramble >> 8) / 8388608.0 - 1
        for _ in range(2):
            for j in range(self.size):
                self.work[j] /= norm
            self.substitute()
            norm = sqrt(dot(self.work, self.work, self.size)) + 1e-300
        self.smallest = 1 / norm
        for j in range(self.size):
            if not fabs(self.work[j]) <= self.amplification:
                self.weakest, self.amplification = j, fabs(self.work[j])

    cdef void improve(self, const wide* right, wide* coefficients, wide* residual) noexcept nogil:
        """Take one step of iterative refinement towards the solution for one right-hand side."""
        cdef Py_ssize_t j
        for j in range(self.size):
            residual[j] = right[j]
        for j in range(self.size):
            add_multiple(residual, negated(coefficients[j]), wide_row(self.gram, j), self.size)
        for j in range(self.size):
            self.work[j] = residual[j].high * self.scale[j]
        self.substitute()
        for j in range(self.size):
            coefficients[j] = plus(coefficients[j], widen(self.work[j] * self.scale[j]))

    cpdef cnp.ndarray solve(self, cnp.ndarray rights, Py_ssize_t rounds):
        """Return a regression on the kept columns for each of `rights`, which are as rows of the Gram matrix.

        Every round after the first refines them in 106 bits.
        """
        cdef Py_ssize_t k, _, work = 0, count = len(rights), width = self.gram.shape[0]
        cdef const wide* right = <wide*>vector_data(rights, cnp.NPY_CDOUBLE, count * width)
        result, scratch = new_matrix(count, self.size, cnp.NPY_CDOUBLE), new_vector(self.size, cnp.NPY_CDOUBLE)
        cdef wide* out = <wide*>cnp.PyArray_DATA(result)
        cdef wide* residual = <wide*>cnp.PyArray_DATA(scratch)
        with nogil:
            for k in range(count):
                for _ in range(rounds):
                    self.improve(right + k * width, out + k * self.size, residual)
                    pause(&work, WIDE_WORK * self.size * self.size)
        return result

    def kept(self):
        """Return whether each column was kept."""
        result = new_vector(self.size, cnp.NPY_BOOL)
        result[:] = [self.inverse[j] != 0 for j in range(self.size)]
        return result

    def passed_over(self):
        """Return the columns that were passed over and are not all zeros."""
        return [j for j in range(self.size) if self.scale[j] and not self.inverse[j]]

    cpdef double least_unexplained(self):
        """Return the smallest share of a target that the kept columns leave unexplained."""
        cdef Py_ssize_t j
        cdef double least = 1
        for j in range(self.size, self.gram.shape[0]):
            least = min(least, self.left[j]) if self.scale[j] else least
        return least

    cpdef bint clears(self, cnp.ndarray floors, Py_ssize_t first=0) except -1:
        """Tell whether every column from `first` on, but those of zeros, was kept, and lies well above the floor."""
        cdef Py_ssize_t j
        cdef const double* floor = <double*>vector_data(floors, cnp.NPY_DOUBLE, self.size)
        for j in range(first, self.size):
            if self.scale[j] and not (self.inverse[j] and self.smallest > 16 * floor[j] * self.scale[j] ** 2):
                return False
        return True
