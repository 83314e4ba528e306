# stored_pass.pxi's pass over CSC. It holds the residuals of a window of rows, and reads the columns across it twice.

cdef enum:
    COLUMN_ENTRIES = 250  # in a window: fewer would not repay the visit to each column
    LEAST_WINDOW = 4096  # rows; about what the first cache holds
    MOST_RESIDUALS = 1_048_576  # in a window, unless there are thousands of targets
    CONVERTED = 256  # values at a time: more would take fewer calls, and run further past the window


cdef Py_ssize_t window_rows(const Cut* cut, Py_ssize_t p, double row_entries, Py_ssize_t targets) noexcept:
    """Return a height that cuts the rows into windows: an even number of them, if they are to be shared."""
    cdef double repaying = max(COLUMN_ENTRIES * p / (row_entries + 1e-9), <double>LEAST_WINDOW)
    cdef Py_ssize_t most = <Py_ssize_t>min(repaying, MOST_RESIDUALS // max(targets, 2) + 1)
    return round_up(cut.rows // round_up(cut.rows // most + 1, min(cut.tasks, 2)) + 1, SORTED_ROWS)


@cython.final
cdef class CscMultiplier(Multiplier):
    cdef Py_ssize_t height  # of a window; each task has a whole number of them
    cdef Py_ssize_t bottom  # the row of X at which this one ends
    cdef double[::1] residuals  # a window's, for each pair
    cdef cnp.ndarray edges  # where each column enters each window, and leaves the last; shared by all the hands

    cdef int prepare(self, Py_ssize_t rows) except -1:
        self.residuals = aligned_row(self.pairs * self.lanes * self.height)
        return self.values.reserve(CONVERTED)

    cdef int multiply(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        if self.is_long:
            return multiply_csc(self, <cnp.int64_t*>self.starts, <cnp.int64_t*>self.indices, start, stop)
        return multiply_csc(self, <cnp.int32_t*>self.starts, <cnp.int32_t*>self.indices, start, stop)

    cdef inline double* residuals_of(self, Py_ssize_t pair) noexcept nogil:
        return &self.residuals[pair * self.lanes * self.height]

    cdef void settle(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Turn a window's products into residuals, report those, and weigh them for the gradient."""
        cdef Py_ssize_t pair
        cdef double* residuals
        self.panel.seek(start, stop)
        while self.panel.advance():
            for pair in range(self.pairs):
                residuals = self.residuals_of(pair) + (self.panel.start - start) * self.lanes
                self.add_offsets(pair, residuals)
                self.report(pair, residuals)


cdef inline inlined multiply_entries(
    const bint transposed, Py_ssize_t count, const position* row, const double* entry, double shift, lanes* by_row,
    lanes* value
) noexcept nogil:
    """Add a column's slope, `value`, times some of its entries to their rows; or those rows times them to `value`."""
    cdef Py_ssize_t k
    for k in range(count):
        if transposed:
            value[0] += (entry[k] - shift) * by_row[row[k]]
        else:
            by_row[row[k]] = plus_times(by_row[row[k]], entry[k] - shift, value[0])


cdef inline int multiply_columns(
    CscMultiplier hand, const position* row, position* begin, const position* limit, lanes* cells, lanes* by_row,
    const bint transposed
) except -1 nogil:
    """by_row += X @ slopes, or gradient += X.T @ by_row, for the window whose edges are at `begin`.

    A column is read up to its `limit` or the window's end, and that place becomes its edge in the next window. The gaps
    between columns keep the processor from reading ahead, so each column asks for the next but one.
    """
    cdef Py_ssize_t j, k, last, lead, p = hand.p, size = hand.values.size, bottom = hand.bottom
    cdef const char* stored_values = hand.values.data
    cdef const double* entry
    cdef double shift
    cdef lanes value
    cdef lanes* own
    for j in range(p):
        own = <lanes*>(<double*>cells + j * hand.step) + transposed
        value, shift = own[0], hand.entrywise[j] if hand.entrywise else 0
        k = last = begin[j]
        lead = begin[min(j + 2, p - 1)] - k
        while k == last < limit[j]:
            last = min(k + CONVERTED, limit[j])
            entry = hand.values.read(k, last)
            while k + 4 <= last and row[k + 3] < bottom:
                prefetch(row + k + lead)
                prefetch(stored_values + (k + lead) * size)
                multiply_entries(transposed, 4, row + k, entry + k, shift, by_row, &value)
                k += 4
            while k < last and row[k] < bottom:
                multiply_entries(transposed, 1, row + k, entry + k, shift, by_row, &value)
                k += 1
        own[0] = value
        pause(&hand.work, WIDE_WORK * (k - begin[j]))
        if limit != begin + p:
            begin[p + j] = k
    return 0


cdef inline int multiply_window(
    CscMultiplier hand, const position* row, position* begin, const position* limit, Py_ssize_t top,
    const bint transposed
) except -1 nogil:
    cdef Py_ssize_t pair
    cdef double* residuals
    for pair in range(hand.pairs):
        residuals = hand.residuals_of(pair) - top * hand.lanes
        if hand.lanes == 1:
            multiply_columns(hand, row, begin, limit, hand.cells_of(pair), residuals, transposed)
        else:
            multiply_columns(hand, row, begin, limit, <duo*>hand.cells_of(pair), <duo*>residuals, transposed)
        if hand.must_stop(hand.p):
            break
    return 0


cdef int multiply_csc(
    CscMultiplier hand, const position* starts, const position* indices, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    """The first run finds the edges. Two tasks that meet both write theirs, with the same values."""
    cdef Py_ssize_t end, p = hand.p
    cdef const position* limit
    cdef position* begin = <position*>hand.edges.data + start // hand.height * p
    if start < stop and not hand.has_run:
        find_edge(starts, indices, p, hand.top + start, begin)
    while start < stop and not hand.is_dismissed:
        end = min(start + hand.height, stop)
        hand.bottom, limit = hand.top + end, <const position*>begin + p if hand.has_run else starts + 1
        memset(hand.residuals_of(0), 0, hand.pairs * hand.lanes * hand.height * sizeof(double))
        multiply_window(hand, indices, begin, limit, hand.top + start, False)
        hand.settle(start, end)
        if hand.wanted == LOSS_AND_GRADIENT:
            multiply_window(hand, indices, begin, begin + p, hand.top + start, True)
        start, begin = end, begin + p
    return 0
