# A pass over the stored entries, on all the threads. It is set up once for all the steps of an iteration.

cdef enum:
    ENTRY_COST = 6  # of a scattered read or write, for `cut_rows`
    FAR_SHIFT = 1000  # spreads from zero, at which a column's shift would cancel if it were taken out after the sums


@cython.final
cdef class StoredPass:
    """Finds what `run_pass` does, for a block of rows whose X is left out, since it is those `rows` of the matrix.

    The matrix is (is_csr, its rows, starts, indices, values). A basis makes its columns (x - entrywise) * factor +
    offset. An offset would fill its column, so it is added to the intercept and the sums instead.
    """

    cdef tuple matrix
    cdef double[::1] factor, offset, entrywise, sums, intercepts
    cdef list hands
    cdef Cut cut

    def __cinit__(
        self, int wanted, tuple matrix, slice rows, make_panel, tuple block, Py_ssize_t targets, basis,
        const cnp.uint8_t[::1] is_full, n_jobs
    ):
        cdef Multiplier hand
        cdef cnp.ndarray starts, indices
        is_csr, all_rows, starts, indices, values = self.matrix = matrix
        self.read_basis(basis.shift, basis.exponent, is_full)
        cdef Py_ssize_t p = is_full.shape[0], height = rows.stop - rows.start, pairs = (targets + 1) // 2
        cdef bint with_gradient = wanted == LOSS_AND_GRADIENT
        cdef double row_entries = indices.shape[0] / <double>max(all_rows, 1), repeats = pairs * (1 + with_gradient)
        cdef Py_ssize_t pitch = round_up(4 + with_gradient * p, 8) + MARGIN
        require(targets)
        require(starts.shape[0] == 1 + (all_rows if is_csr else p) and 0 <= rows.start <= rows.stop <= all_rows)
        if is_csr:
            self.cut = cut_rows(height, repeats * (ENTRY_COST * row_entries + 4), repeats * p, 1, n_jobs)
        else:
            self.cut = cut_rows(height, repeats * (ENTRY_COST * row_entries + 1), (16 + 2 * repeats) * p, 1, n_jobs)
            self.cut.multiple = window_rows(&self.cut, p, row_entries, targets)
            edges = new_matrix(height // self.cut.multiple + 2, p, cnp.PyArray_TYPE(indices))
        self.sums = aligned_row(self.cut.tasks * targets * pitch)
        self.intercepts = new_vector(2 * pairs, cnp.NPY_DOUBLE)
        self.hands = [CsrMultiplier() if is_csr else CscMultiplier() for _ in range(self.cut.threads)]
        for hand in self.hands:
            hand.wanted, hand.panel, hand.values, hand.top = wanted, make_panel(), Values(values), rows.start
            hand.panel.read(block)
            require(not hand.panel.variables and hand.panel.reader.rows in (-1, height))
            require(min(height, SORTED_ROWS) <= hand.panel.height <= SORTED_ROWS)
            hand.starts, hand.indices, hand.is_long = starts.data, indices.data, cnp.PyArray_ITEMSIZE(indices) == 8
            hand.p, hand.entries, hand.factor = p, indices.shape[0], &self.factor[0]
            if self.entrywise is not None:
                hand.entrywise = &self.entrywise[0]
            hand.targets, hand.pairs, hand.lanes = targets, pairs, min(targets, 2)
            hand.step, hand.pitch = hand.lanes * (1 + with_gradient), pitch
            hand.cells, hand.task_sums = aligned_row(pairs * p * hand.step), &self.sums[0]
            hand.intercepts = &self.intercepts[0]
            if not is_csr:
                (<CscMultiplier>hand).height, (<CscMultiplier>hand).edges = self.cut.multiple, edges
            hand.prepare(height)

    cdef int read_basis(self, const double[::1] shift, const int[::1] exponent, const cnp.uint8_t[::1] full) except -1:
        """A far shift is taken from each entry instead, if its column has one in every row."""
        cdef Py_ssize_t j, p = full.shape[0]
        require(min(shift.shape[0], exponent.shape[0]) >= p)
        self.factor, self.offset, self.entrywise = aligned_row(p), aligned_row(p), None
        for j in range(p):
            self.factor[j] = scaled(1, -exponent[j])
            self.offset[j] = -shift[j] * self.factor[j]
            if full[j] and fabs(self.offset[j]) > FAR_SHIFT:
                if self.entrywise is None:
                    self.entrywise = new_vector(p, cnp.NPY_DOUBLE)
                self.offset[j], self.entrywise[j] = 0, shift[j]
        return 0

    def run(self, const double[:, ::1] theta, cnp.ndarray other):
        """Return the sums. The first run checks the indices of CSR. Those of CSC must have been checked."""
        cdef Multiplier hand = self.hands[0]
        cdef Py_ssize_t k, lap, p = hand.p, targets = hand.targets, first = theta.shape[1] - p
        cdef Py_ssize_t count = count_sums(hand.wanted, p)
        cdef bint single = is_single(other)
        cdef void* data = other_data(hand.wanted, other, self.cut.rows, targets)
        require(theta.shape[0] == targets and 0 <= first <= 1)
        for k in range(targets):
            self.intercepts[k] = (theta[k, 0] if first else 0) + inner(&theta[k, first], &self.offset[0], p)
        for hand in self.hands:
            hand.slopes, hand.size, hand.other, hand.single = &theta[0, first], theta.shape[1], data, single
            hand.is_filled = False
        cdef cnp.npy_intp[2] shape = [targets, count]
        result = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
        cdef double* out = <double*>cnp.PyArray_DATA(result)
        for lap in range(self.cut.laps):
            share_lap(self.hands, &self.cut, lap)
            for k in range(targets):
                self.gather(&self.sums[k * hand.pitch], targets * hand.pitch, count, lap, out + k * count)
                PyErr_CheckSignals()
        for hand in self.hands:
            require_sound(not hand.is_broken)
        for hand in self.hands:
            hand.has_run = True
        return result

    cdef void gather(self, double* sums, Py_ssize_t pitch, Py_ssize_t count, Py_ssize_t lap, double* out) noexcept:
        """Add up one target's sums from a lap's tasks, in order. A gradient is turned from entries to columns."""
        cdef Py_ssize_t j, few = 2 if (<Multiplier>self.hands[0]).wanted == LOSS_AND_GRADIENT else count
        cdef const double* factor = &self.factor[0]
        cdef const double* offset = &self.offset[0]
        for j in range(1, self.cut.tasks):
            add_scaled(sums, 1, sums + j * pitch, count)
        for j in range(few):
            out[j] = sums[j] + (out[j] if lap else 0)
        cdef double pull = sums[1]
        for j in range(count - few):
            out[2 + j] = sums[2 + j] * factor[j] + pull * offset[j] + (out[2 + j] if lap else 0)
