# The moments pass over the stored entries of CSR rows, in float64. The columns that have a value in every row come in a
# panel. The entries' products with those are the `edge`, and their products with each other are half + half.T.
# `half` is shaped as the products of all of [1, X, y], so that it can become them.

cdef enum:
    LARGEST_WHOLE = 4096  # float64 adds up the products of smaller whole numbers exactly, over billions of rows
    RUN = 16_384  # a running sum takes under twice so many terms: more would add rounding


def whole_total(const double[::1] values):
    """Return the sum of the values' sizes if all are small whole numbers, and otherwise infinity."""
    cdef Py_ssize_t k, first = 0, total = 0
    cdef int size, others = 0
    with nogil:
        while first < values.shape[0] and not others:
            for k in range(first, min(first + 1024, values.shape[0])):
                size = <int>(fabs(values[k]) if fabs(values[k]) < LARGEST_WHOLE else 0)
                total, others = total + size, others + (size != fabs(values[k]))
            first += 1024
    return INFINITY if others else total


cdef inline double* in_quads(quad* quads, Py_ssize_t height, Py_ssize_t column) noexcept nogil:
    """Return the top of a column, whose values lie four apart."""
    return <double*>(quads + column // 4 * height) + column % 4


cdef void copy_column_weighted(Panel panel, Py_ssize_t j, quad* full) noexcept nogil:
    cdef Py_ssize_t i
    cdef const double* values = &panel.columns[j, 0]
    cdef const double* weights = panel.row_weights()
    cdef double* out = in_quads(full, SORTED_ROWS, WITH_PANEL + j)
    for i in range(panel.rows):
        out[4 * i] = values[i] * weights[i]


cdef void copy_column_sliced(Panel panel, Py_ssize_t j, double norm, double growth, quad* full) noexcept nogil:
    """Write a column of an exact panel as columns 3j - 2 to 3j, which add up to it.

    Adding and subtracting an anchor leaves the first two so few bits that sums of `growth` times them are exact. What
    is left for the third is so small that its rounding falls beyond 106 bits.
    """
    cdef Py_ssize_t i
    cdef const double* high = &panel.columns[j, 0]
    cdef const double* low = &panel.lows[j, 0]
    cdef double* first = in_quads(full, SORTED_ROWS, WITH_PANEL + 3 * j - 2)
    cdef double* second = in_quads(full, SORTED_ROWS, WITH_PANEL + 3 * j - 1)
    cdef double* third = in_quads(full, SORTED_ROWS, WITH_PANEL + 3 * j)
    cdef double top, middle, coarse = 4 * growth * norm, fine = 4 * growth * 2.0**-52 * coarse
    for i in range(panel.rows):
        top = (high[i] + coarse) - coarse
        middle = (((high[i] - top) + low[i]) + fine) - fine
        first[4 * i], second[4 * i], third[4 * i] = top, middle, ((high[i] - top) - middle) + low[i]


cdef int pair_group(
    Pairing job, Py_ssize_t p, Py_ssize_t quads, Py_ssize_t rows, const position* starts, const position* indices,
    const double* values, Py_ssize_t* work
) except -1 nogil:
    """The job's `full` and `edge` go on for so many `quads` of columns. Long rows go in halves, to let Ctrl-C in."""
    cdef Py_ssize_t i, q, cost = quads * (starts[rows] - starts[0])
    cdef ByLength order
    for i in range(rows):
        cost += <Py_ssize_t>(starts[i + 1] - starts[i]) * (starts[i + 1] - starts[i])
    if rows > 1 and WIDE_WORK * cost > WORK_BETWEEN_PAUSES:
        pair_group(job, p, quads, rows // 2, starts, indices, values, work)
        job.full += rows // 2
        return pair_group(job, p, quads, rows - rows // 2, starts + rows // 2, indices, values, work)
    sort_by_length(starts, rows, &order)
    take_sorted_rows(&order, starts, indices, values, job, <double*>NULL)
    for q in range(1, quads):
        take_sorted_rows(
            &order, starts, indices, values, Spreading(job.full + q * SORTED_ROWS, job.edge + q * p), <double*>NULL
        )
    return pause(work, WIDE_WORK * cost)


cdef double[:, ::1] zero_square(Py_ssize_t size):
    """Return zeros as `new_sums` does, but a row at a time, which lets Ctrl-C in."""
    cdef Py_ssize_t i, work = 0
    cdef cnp.npy_intp[2] shape = [size, size]
    cdef double[:, ::1] square = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    with nogil:
        for i in range(size):
            memset(&square[i, 0], 0, size * sizeof(double))
            pause(&work, 4 * WIDE_WORK * size)
    return square


@cython.final
cdef class EntryProducts:
    """Sums the `half` of p columns, which is `size` square, over many blocks."""

    cdef double[:, ::1] half
    cdef double[:, ::1] carried  # the rows of `half` whose sums grew long, and were begun anew
    cdef double[::1] counts  # of each column's entries since then

    def __cinit__(self, Py_ssize_t p, Py_ssize_t size):
        require(p < size)
        self.half, self.carried = zero_square(size), None
        self.counts = new_vector(p, cnp.NPY_DOUBLE)

    def add(
        self, Panel panel, block, const position[::1] starts, const position[::1] indices, const double[::1] values,
        pair[:, ::1] edge, const double[::1] norms, double growth
    ):
        """Add the entries' weighted products.

        An exact panel is for whole entries without weights, and gives them 106 bits. It takes the `norms` of its
        columns, and the entries' whole_total as `growth`.
        """
        cdef Py_ssize_t j, done = 0, p = self.counts.shape[0], slices = 3 if panel.exact else 1
        cdef Py_ssize_t quads = (WITH_PANEL + 1 + slices * (panel.width - 1) + 3) // 4
        panel.read(block)
        require(panel.reader.rows == starts.shape[0] - 1 and panel.height <= SORTED_ROWS)
        require(p == edge.shape[0] and edge.shape[1] == norms.shape[0] == panel.width)
        if not values.shape[0]:
            return
        cdef double[::1] room = aligned_row(4 * quads * (SORTED_ROWS + p))
        cdef quad* full = <quad*>&room[0]
        cdef Pairing job = Pairing(full, full + quads * SORTED_ROWS, &self.half[1, 1], self.half.shape[1])
        cdef const position* column = &indices[0] - starts[0]
        with nogil:
            room[:] = 0
            while panel.advance():
                for j in range(0 if panel.weighted or not panel.start else 1, panel.width):  # the ones do not change
                    if j and panel.exact:
                        copy_column_sliced(panel, j, norms[j], growth, full)
                    else:
                        copy_column_weighted(panel, j, full)
                pair_group(job, p, quads, panel.rows, &starts[panel.start], column, &values[0] - starts[0], &done)
                if (panel.start + panel.rows) % RUN == 0 or panel.start + panel.rows == panel.reader.rows:
                    self.bank(job.edge, quads, edge, slices)

    cdef int bank(self, quad* running, Py_ssize_t quads, pair[:, ::1] edge, Py_ssize_t slices) except -1 nogil:
        """Move each column's own sums to their places, and carry those of its products that have grown long."""
        cdef Py_ssize_t j, k, p = edge.shape[0]
        cdef wide* sums
        for j in range(p):
            self.half[1 + j, 1 + j] += in_quads(running, p, SQUARES)[4 * j] / 2
            self.counts[j] += in_quads(running, p, COUNT)[4 * j]
            for k in range(1 + slices * (edge.shape[1] - 1)):
                sums = wide_row(edge, j) + (k + slices - 1) // slices
                sums[0] = plus(sums[0], widen(in_quads(running, p, WITH_PANEL + k)[4 * j]))
            if self.counts[j] >= RUN:
                self.carry(j)
        memset(running, 0, quads * p * sizeof(quad))
        return 0

    cdef int carry(self, Py_ssize_t j) except -1 nogil:
        cdef Py_ssize_t size = self.half.shape[0]
        if self.carried is None:
            with gil:
                self.carried = zero_square(size)
        add_scaled(&self.carried[1 + j, 0], 1, &self.half[1 + j, 0], size)
        memset(&self.half[1 + j, 0], 0, size * sizeof(double))
        self.counts[j] = 0
        return 0

    def finish(self):
        """Return `half`. Nothing more may be added."""
        cdef Py_ssize_t i, work = 0, size = self.half.shape[0]
        if self.carried is not None:
            with nogil:
                for i in range(size):
                    add_scaled(&self.half[i, 0], 1, &self.carried[i, 0], size)
                    pause(&work, WIDE_WORK * size)
        return self.half.base


def add_transpose(const summand[:, ::1] half, pair[:, ::1] out, Py_ssize_t top, Py_ssize_t bottom):
    """Set some rows of `out` to those of half + half.T.

    Pairs may be added in place, and so only those rows' lower triangle is summed, and then mirrored.
    """
    cdef Py_ssize_t i, j, size = half.shape[0]
    cdef wide* row
    require(half.shape[1] == out.shape[0] == out.shape[1] == size and top >= 0)
    with nogil:
        for i in range(top, min(bottom, size)):
            row = wide_row(out, i)
            if summand is double:
                for j in range(size):
                    row[j].high, row[j].low = half[i, j] + half[j, i], 0
            else:
                for j in range(i + 1):
                    row[j] = plus(unpack(half[i, j]), unpack(half[j, i]))
        if summand is not double:
            copy_lower_to_upper(out, top, bottom)
