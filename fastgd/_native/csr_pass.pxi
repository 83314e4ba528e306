# stored_pass.pxi's pass over CSR, which reads each row once for both the residual and the gradient.


cdef void multiply_group(
    Multiplier hand, Py_ssize_t pair, ByLength* order, const position* starts, const position* indices,
    const double* values, lanes* residuals
) noexcept nogil:
    """Each kind of job is spelt out, so that the compiler drops the tests of its kind."""
    cdef double* cells = hand.cells_of(pair)
    cdef const double* weights = hand.panel.row_weights()
    cdef lanes held[3]
    if hand.wanted == LOSS_AND_GRADIENT and not (hand.panel.targets or hand.panel.weighted):
        memset(held, 0, sizeof(held))
        held[0] = (<const lanes*>hand.intercepts)[pair]
        take_sorted_rows(order, starts, indices, values, Multiplying(cells, True, True, NULL), &held[0])
        residuals[0], residuals[1] = held[1], held[2]
        hand.add_sums(pair, <double*>residuals, <double*>(residuals + 1))
        return
    memset(residuals, 0, hand.panel.padded * sizeof(lanes))
    hand.add_offsets(pair, <double*>residuals)
    if hand.wanted == LOSS_AND_GRADIENT:
        take_sorted_rows(order, starts, indices, values, Multiplying(cells, True, False, weights), residuals)
    else:
        take_sorted_rows(order, starts, indices, values, Multiplying(cells, False, False, NULL), residuals)
    hand.report(pair, <double*>residuals)


cdef int multiply_panel(Multiplier hand, const position* starts, const position* indices) except -1 nogil:
    """Take the panel's rows, which have these starts."""
    cdef Py_ssize_t k, pair, rows = hand.panel.rows
    cdef const double* entry
    cdef double* shifted
    cdef double residuals[2 * SORTED_ROWS]
    cdef ByLength order
    if not (hand.has_run or are_sound(starts, rows, indices, hand.entries, hand.p)):
        hand.is_broken = True
        return 0
    if hand.entrywise:
        entry = shifted = hand.values.copy(starts[0], starts[rows])
        for k in range(starts[0], starts[rows]):
            shifted[k] -= hand.entrywise[indices[k]]
    else:
        entry = hand.values.read(starts[0], starts[rows])
    sort_by_length(starts, rows, &order)
    for pair in range(hand.pairs):
        if hand.lanes == 1:
            multiply_group(hand, pair, &order, starts, indices, entry, &residuals[0])
        else:
            multiply_group(hand, pair, &order, starts, indices, entry, <duo*>residuals)
    return 0


cdef Py_ssize_t fullest_group(const position* starts, Py_ssize_t rows) noexcept:
    """Return a bound on the entries in a group, wherever that begins."""
    cdef Py_ssize_t i, most = 0
    for i in range(0, rows, SORTED_ROWS):
        most = max(most, <Py_ssize_t>starts[min(i + 2 * SORTED_ROWS, rows)] - starts[i])
    return most


cdef Py_ssize_t row_by_work(const position* starts, Py_ssize_t rows, Py_ssize_t even_row) noexcept nogil:
    """Return the row that has as much work before it as `even_row` would, if all rows were of one length."""
    cdef Py_ssize_t middle, low = 0, high = rows
    cdef double work = (<double>starts[rows] - starts[0] + 2 * rows) * even_row
    while low < high and even_row < rows:
        middle = (low + high) // 2
        if (<double>starts[middle] - starts[0] + 2 * middle) * rows < work and even_row:
            low = middle + 1
        else:
            high = middle
    return high


cdef int multiply_csr(
    CsrMultiplier hand, const position* starts, const position* indices, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    hand.panel.seek(row_by_work(starts, hand.rows, start), row_by_work(starts, hand.rows, stop))
    while hand.panel.advance():
        multiply_panel(hand, starts + hand.panel.start, indices)
        if hand.must_stop(hand.pairs * (starts[hand.panel.start + hand.panel.rows] - starts[hand.panel.start])):
            break
    return 0


@cython.final
cdef class CsrMultiplier(Multiplier):
    cdef Py_ssize_t rows  # of the block

    cdef int prepare(self, Py_ssize_t rows) except -1:
        self.rows = rows
        if self.values.is_float64() and not self.entrywise:
            return 0
        if self.is_long:
            return self.values.reserve(min(fullest_group(<cnp.int64_t*>self.starts + self.top, rows), self.entries))
        return self.values.reserve(min(fullest_group(<cnp.int32_t*>self.starts + self.top, rows), self.entries))

    cdef int multiply(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        if self.is_long:
            return multiply_csr(self, <cnp.int64_t*>self.starts + self.top, <cnp.int64_t*>self.indices, start, stop)
        return multiply_csr(self, <cnp.int32_t*>self.starts + self.top, <cnp.int32_t*>self.indices, start, stop)
