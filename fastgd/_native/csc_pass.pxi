# stored_pass.pxi's pass over CSC. It holds the residuals of a window of rows, and reads the columns across it twice.

cdef enum:
    COLUMN_ENTRIES = 500  # in a window: fewer would not repay the visit to each column
    LEAST_WINDOW = 4096  # rows; about what the first cache holds
    MOST_RESIDUALS = 1_048_576  # in a window, unless there are thousands of targets
    CONVERTED = 2048  # values at a time


cdef Py_ssize_t window_rows(Py_ssize_t rows, Py_ssize_t p, double row_entries, Py_ssize_t targets) noexcept:
    """Return a height that cuts the rows into an even number of windows, unless they are very few."""
    cdef double repaying = max(COLUMN_ENTRIES * p / (row_entries + 1e-9), <double>LEAST_WINDOW)
    cdef Py_ssize_t most = <Py_ssize_t>min(repaying, MOST_RESIDUALS // max(targets, 2) + 1)
    return round_up(rows // round_up(rows // most + 1, 2 if rows > LEAST_WINDOW else 1) + 1, SORTED_ROWS)


@cython.final
cdef class CscMultiplier(Multiplier):
    cdef Py_ssize_t height  # of a window; each task has a whole number of them
    cdef double[::1] residuals  # a window's, for each pair
    cdef cnp.ndarray edges  # where each column enters each window, and leaves the last; shared by all the hands

    cdef int prepare(self, Py_ssize_t rows) except -1:
        self.residuals = aligned_row(self.pairs * self.lanes * self.height)
        return self.values.reserve(CONVERTED)

    cdef void multiply(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if self.is_long:
            multiply_csc(self, <cnp.int64_t*>self.starts, <cnp.int64_t*>self.indices, start, stop)
        else:
            multiply_csc(self, <cnp.int32_t*>self.starts, <cnp.int32_t*>self.indices, start, stop)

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


cdef int multiply_columns(
    CscMultiplier hand, const position* row, const position* begin, lanes* cells, lanes* by_row, bint transposed
) except -1 nogil:
    """by_row += X @ slopes, or gradient += X.T @ by_row, for the window whose edges are at `begin`."""
    cdef Py_ssize_t j, k, first, last, p = hand.p
    cdef const position* end = begin + p
    cdef const double* entry
    cdef double shift
    cdef lanes value
    cdef lanes* own
    for j in range(p):
        if j + 2 < p:
            ask_for_column(row, hand.values, begin, end, j + 2)
        first, shift = begin[j], hand.entrywise[j] if hand.entrywise else 0
        own = <lanes*>(<double*>cells + j * hand.step) + transposed
        while first < end[j]:
            last = min(first + CONVERTED, end[j])
            entry, value = hand.values.read(first, last), own[0]
            if transposed:
                for k in range(first, last):
                    value += (entry[k] - shift) * by_row[row[k]]
                own[0] = value
            else:
                for k in range(first, last):
                    by_row[row[k]] = plus_times(by_row[row[k]], entry[k] - shift, value)
            first = last
    return 0


cdef int multiply_window(
    CscMultiplier hand, const position* row, const position* begin, Py_ssize_t first, bint transposed
) except -1 nogil:
    cdef Py_ssize_t pair
    cdef double* residuals
    for pair in range(hand.pairs):
        residuals = hand.residuals_of(pair) - first * hand.lanes
        if hand.lanes == 1:
            multiply_columns(hand, row, begin, hand.cells_of(pair), residuals, transposed)
        else:
            multiply_columns(hand, row, begin, <duo*>hand.cells_of(pair), <duo*>residuals, transposed)
    return 0


cdef void place_edge(
    CscMultiplier hand, const position* starts, const position* indices, Py_ssize_t row, position* edge
) noexcept nogil:
    """Two tasks that meet both write their edge, with the same values."""
    if row == 0 or row == hand.all_rows:
        memcpy(edge, starts + (row > 0), hand.p * sizeof(position))
    else:
        find_edge(starts, indices, hand.p, row, edge)


cdef int multiply_csc(
    CscMultiplier hand, const position* starts, const position* indices, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    cdef Py_ssize_t end
    cdef position* begin = <position*>hand.edges.data + start // hand.height * hand.p
    if start < stop and not hand.has_run:
        place_edge(hand, starts, indices, hand.top + start, begin)
    while start < stop:
        end = min(start + hand.height, stop)
        if not hand.has_run:
            place_edge(hand, starts, indices, hand.top + end, begin + hand.p)
        memset(hand.residuals_of(0), 0, hand.pairs * hand.lanes * hand.height * sizeof(double))
        multiply_window(hand, indices, begin, hand.top + start, False)
        hand.settle(start, end)
        if hand.wanted == LOSS_AND_GRADIENT:
            multiply_window(hand, indices, begin, hand.top + start, True)
        start, begin = end, begin + hand.p
    return 0
