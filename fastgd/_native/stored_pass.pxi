# What the residual and gradient passes over CSR and CSC share. Their y and weights come in a panel without variables.
#
# Their loops wait on scattered memory, so a second target is nearly free: several are taken in pairs, side by side.

ctypedef fused lanes:
    double
    duo

cdef struct Targets:  # one, or a pair
    const double* slopes
    double* sums  # of the weighted residuals times [themselves, 1]
    double* gradient  # and times X, unless that is NULL


cdef inline lanes plus_times(lanes total, double factor, lanes value) noexcept nogil:
    if lanes is double:
        return multiply_add_one(factor, value, total)
    else:
        return multiply_add_duo(factor, value, total)


@cython.final
cdef class StoredTheta:
    """theta, whose columns are read as (x - shift) * factor, as it acts on the entries that are stored.

    A shift would fill its column, so it is taken from the intercept and the sums. `entrywise` is a further one, of
    full columns, that is taken from their entries.
    """

    cdef const double[::1] factor, shift, entrywise
    cdef double[:, ::1] pairs
    cdef Py_ssize_t targets, columns, lanes

    def __cinit__(
        self, const double[:, ::1] theta, const double[::1] factor, const double[::1] shift, const double[::1] entrywise
    ):
        cdef Py_ssize_t j, k, p = factor.shape[0], first = theta.shape[1] - p, lanes = min(theta.shape[0], 2)
        require(0 <= first <= 1 and lanes and shift.shape[0] == p and (entrywise is None or entrywise.shape[0] == p))
        self.factor, self.shift, self.entrywise = factor, shift, entrywise
        self.targets, self.columns, self.lanes = theta.shape[0], p, lanes
        self.pairs = new_matrix((self.targets + 1) // 2, (1 + p) * lanes, cnp.NPY_DOUBLE)
        cdef double[::1] slopes = new_vector(p, cnp.NPY_DOUBLE)
        cdef double* out
        for k in range(self.targets):
            out = &self.pairs[k // 2, k % 2]
            for j in range(p):
                slopes[j] = out[(1 + j) * lanes] = theta[k, first + j] * factor[j]
            out[0] = (theta[k, 0] if first else 0) - inner(&slopes[0], &shift[0], p)

    def new_sums(self, bint with_gradient):
        return new_matrix(self.pairs.shape[0], (2 + with_gradient * self.columns) * self.lanes, cnp.NPY_DOUBLE)

    def finish(self, const double[:, ::1] sums):
        """Return a row for each target: its weighted residuals times [themselves, 1, X], with X as theta reads it."""
        cdef Py_ssize_t j, k, lanes = self.lanes, size = sums.shape[1] // lanes
        require(sums.shape[0] == self.pairs.shape[0] and size in (2, 2 + self.columns))
        result = new_matrix(self.targets, size, cnp.NPY_DOUBLE)
        cdef double[:, ::1] out = result
        cdef const double[::1] factor = self.factor, shift = self.shift
        cdef const double* total
        for k in range(self.targets):
            total = &sums[k // 2, k % 2]
            out[k, 0], out[k, 1] = total[0], total[lanes]
            for j in range(size - 2):
                out[k, 2 + j] = (total[(2 + j) * lanes] - total[lanes] * shift[j]) * factor[j]
        return result

    cdef int begin(self, Panel panel, block, Py_ssize_t rows, const double[:, ::1] sums, cnp.ndarray out) except -1:
        """Check a pass's arrays, and move the panel to the top of its rows."""
        panel.read(block)
        require(not panel.variables and panel.height <= SORTED_ROWS and panel.reader.rows in (-1, rows))
        panel.seek(0, rows)
        require(sums.shape[0] == self.pairs.shape[0] and sums.shape[1] // self.lanes in (2, 2 + self.columns))
        if out is not None:
            vector_data(out, cnp.NPY_FLOAT if out.itemsize == 4 else cnp.NPY_DOUBLE, rows * self.targets)
        return 0

    cdef inline Targets pair(self, Py_ssize_t pair, double[:, ::1] sums) noexcept nogil:
        cdef double* gradient = &sums[pair, 2 * self.lanes] if sums.shape[1] > 2 * self.lanes else NULL
        return Targets(&self.pairs[pair, self.lanes], &sums[pair, 0], gradient)

    cdef void start_residuals(self, Py_ssize_t pair, Panel panel, double* residuals) noexcept nogil:
        """Set them to the intercepts less y."""
        cdef Py_ssize_t i
        cdef const double* y = &panel.columns[panel.target(2 * pair), 0]
        cdef const double* next_y = &panel.columns[panel.target(2 * pair + 1), 0]
        cdef double intercept = self.pairs[pair, 0], next_intercept = self.pairs[pair, self.lanes - 1]
        if self.lanes == 1:
            for i in range(panel.rows):
                residuals[i] = intercept - y[i]
        else:
            for i in range(panel.rows):
                residuals[2 * i], residuals[2 * i + 1] = intercept - y[i], next_intercept - next_y[i]

    cdef void write(self, Py_ssize_t pair, Panel panel, const double* residuals, cnp.ndarray out) noexcept nogil:
        cdef Py_ssize_t k, at
        for k in range(2 * pair, min(2 * pair + 2, self.targets)):
            at = panel.start * self.targets + k
            if cnp.PyArray_ITEMSIZE(out) == 4:
                copy_lane(residuals + k % 2, self.lanes, panel.rows, <float*>cnp.PyArray_DATA(out) + at, self.targets)
            else:
                copy_lane(residuals + k % 2, self.lanes, panel.rows, <double*>cnp.PyArray_DATA(out) + at, self.targets)
