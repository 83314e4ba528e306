# Loops over short CSR rows of uneven length would spend most of their time on mispredicted ends. So a group of rows is
# taken in order of length, and each short length gets loops of its own, which the compiler unrolls.

cdef enum:
    LONG = 17  # entries; rows of so many or more share one loop
    STREAMED = 24  # entries in a group's average row, from which it is faster read as it lies

SPARSE_HEIGHT = SORTED_ROWS

ctypedef fused row_job:
    Multiplying
    Spreading
    Pairing

cdef struct ByLength:
    size_t rows[LONG + 1][SORTED_ROWS + 8]  # each its start * SORTED_ROWS + its place; padded, to spread over the cache
    size_t* begins[LONG + 1]
    size_t* ends[LONG + 1]
    Py_ssize_t ahead  # the next entry to ask memory for, in a later group: the processor cannot foresee this order
    bint is_streamed  # whether all the rows count as long instead, and keep their own order


cdef void sort_by_length(const position* starts, Py_ssize_t rows, ByLength* order) noexcept nogil:
    """Each length's list grows at both ends, so that two rows of one length need not wait for each other."""
    cdef Py_ssize_t i, length, next_length
    cdef size_t keys[SORTED_ROWS]
    cdef int lengths[SORTED_ROWS]
    cdef size_t* begin
    cdef size_t* end
    for length in range(LONG + 1):
        order.begins[length] = order.ends[length] = order.rows[length] + SORTED_ROWS // 2
    order.ahead, order.is_streamed = starts[rows], starts[rows] - starts[0] >= STREAMED * rows
    if order.is_streamed:
        order.begins[LONG], order.ends[LONG] = order.rows[LONG], order.rows[LONG] + rows
        for i in range(rows):
            order.rows[LONG][i] = <size_t>starts[i] * SORTED_ROWS + i
        return
    for i in range(rows * sizeof(position) // 64):
        prefetch(<const char*>(starts + rows) + 64 * (i + 1))
    for i in range(rows):  # apart, so that the compiler vectorises it
        lengths[i], keys[i] = min(starts[i + 1] - starts[i], <position>LONG), <size_t>starts[i] * SORTED_ROWS + i
    if rows % 2:  # an empty row, for the length of the next loop
        lengths[rows] = keys[rows] = 0
    for i in range((rows + 1) // 2):
        length, next_length = lengths[2 * i], lengths[2 * i + 1]
        begin, end = order.begins[length] - 1, order.ends[next_length]
        begin[0], end[0] = keys[2 * i], keys[2 * i + 1]
        order.begins[length], order.ends[next_length] = begin, end + 1
    order.ends[0] -= rows % 2


cdef inline inlined take_rows_of_length(
    const Py_ssize_t length, ByLength* order, const position* starts, const position* indices, const double* values,
    const row_job* job, lanes* residuals
) noexcept nogil:
    cdef Py_ssize_t i, k, count, ahead = order.ahead
    cdef const size_t* row = order.begins[length]
    cdef const size_t* end = order.ends[length]
    cdef position held_columns[LONG]  # in registers, so that they are not read again after each store
    cdef double held_entries[LONG]
    cdef const position* column
    cdef const double* entry
    while row < end:
        i, k, row = row[0] % SORTED_ROWS, row[0] // SORTED_ROWS, row + 1
        count, column, entry = starts[i + 1] - k, indices + k, values + k
        if length < LONG:
            for k in range(length):
                held_columns[k], held_entries[k] = column[k], entry[k]
            count, column, entry = length, held_columns, held_entries
        for k in range(0, 0 if length == LONG and order.is_streamed else count, 16):
            prefetch(values + ahead + k)
            prefetch(indices + ahead + k)
            if length > 8:
                prefetch(values + ahead + k + 8)
            if length > 8 and sizeof(position) == 8:
                prefetch(indices + ahead + k + 8)
        ahead += count
        if row_job is Multiplying:
            multiply_row(job, i, count, column, entry, residuals)
        elif row_job is Spreading:
            spread_row(job, i, count, column, entry)
        else:
            pair_row(job, i, count, column, entry)
    order.ahead = ahead


cdef inline inlined take_four_lengths(
    const Py_ssize_t first, ByLength* order, const position* starts, const position* indices, const double* values,
    const row_job* job, lanes* residuals
) noexcept nogil:
    take_rows_of_length(first, order, starts, indices, values, job, residuals)
    take_rows_of_length(first + 1, order, starts, indices, values, job, residuals)
    take_rows_of_length(first + 2, order, starts, indices, values, job, residuals)
    take_rows_of_length(first + 3, order, starts, indices, values, job, residuals)


cdef inline inlined take_sorted_rows(
    ByLength* order, const position* starts, const position* indices, const double* values, row_job job,
    lanes* residuals
) noexcept nogil:
    """Do a job on each row of a group. Only Multiplying has `residuals`."""
    take_rows_of_length(0, order, starts, indices, values, &job, residuals)
    take_four_lengths(1, order, starts, indices, values, &job, residuals)
    take_four_lengths(5, order, starts, indices, values, &job, residuals)
    take_four_lengths(9, order, starts, indices, values, &job, residuals)
    take_four_lengths(13, order, starts, indices, values, &job, residuals)
    take_rows_of_length(LONG, order, starts, indices, values, &job, residuals)
