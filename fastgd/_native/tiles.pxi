# The products of a few columns with four others, summed in registers.


cdef inline inlined add_row_of_totals(double* out, const vec* sums, const bint as_subtotals) noexcept nogil:
    if as_subtotals:
        add_subtotals(out, sums)
    else:
        add_totals(out, sums)


cdef inline inlined add_rows_of_totals(
    double* out, Py_ssize_t pitch, const int rows, Py_ssize_t* row, vec[4][4] sums, const bint as_subtotals
) noexcept nogil:
    """Written out, since the compiler keeps the sums in memory if it does not unroll a loop over them."""
    add_row_of_totals(out + row[0] * pitch, sums[0], as_subtotals)
    if rows > 1:
        add_row_of_totals(out + row[1] * pitch, sums[1], as_subtotals)
    if rows > 2:
        add_row_of_totals(out + row[2] * pitch, sums[2], as_subtotals)
    if rows > 3:
        add_row_of_totals(out + row[3] * pitch, sums[3], as_subtotals)


cdef inline inlined add_fixed_tile(
    const int rows, Py_ssize_t* row, const double* a, const double* b, Py_ssize_t pitch, Py_ssize_t length,
    double* out, Py_ssize_t out_pitch, const double* ahead, const bint as_subtotals
) noexcept nogil:
    cdef vec sums[4][4]
    cdef const double* lines[4]
    cdef vec left[4]
    cdef vec right
    cdef Py_ssize_t i = 0
    cdef int r, c
    for r in range(rows):
        lines[r] = a + row[r] * pitch
        for c in range(4):
            sums[r][c] = splat(0)
    while i < length:
        ask(ahead, i)
        for r in range(rows):
            left[r] = load_once(lines[r] + i)
        for c in range(4):
            right = load_once(b + c * pitch + i)
            for r in range(rows):
                sums[r][c] = multiply_add(left[r], right, sums[r][c])
        i += LANES
    add_rows_of_totals(out, out_pitch, rows, row, sums, as_subtotals)


cdef inline inlined add_picked_tile(
    int rows, Py_ssize_t* row, const double* a, const double* b, Py_ssize_t pitch, Py_ssize_t length,
    double* out, Py_ssize_t out_pitch, const double* ahead, const bint as_subtotals
) noexcept nogil:
    """out[row[r], c] += a[row[r]] @ b[c], for r < rows <= TILE_ROWS and c < 4."""
    if rows == TILE_ROWS:  # the count is a constant in each call, so the sums stay in registers
        add_fixed_tile(TILE_ROWS, row, a, b, pitch, length, out, out_pitch, ahead, as_subtotals)
    elif rows == 1:
        add_fixed_tile(1, row, a, b, pitch, length, out, out_pitch, ahead, as_subtotals)
    elif rows == 2:
        add_fixed_tile(2, row, a, b, pitch, length, out, out_pitch, ahead, as_subtotals)
    elif TILE_ROWS > 3:
        add_fixed_tile(3, row, a, b, pitch, length, out, out_pitch, ahead, as_subtotals)


cdef inline inlined add_tile(
    int rows, const double* a, const double* b, Py_ssize_t pitch, Py_ssize_t length, double* out, Py_ssize_t out_pitch,
    const double* ahead
) noexcept nogil:
    """The same for the first rows of a, as subtotals."""
    add_picked_tile(rows, [0, 1, 2, 3], a, b, pitch, length, out, out_pitch, ahead, True)


cdef inline inlined add_triangle(
    const double* a, Py_ssize_t pitch, Py_ssize_t length, double* out, Py_ssize_t out_pitch, const double* ahead
) noexcept nogil:
    """out[r, c] += a[r] @ a[c] as subtotals, for c <= r < 4."""
    cdef vec sums[4][4]
    cdef vec values[4]
    cdef Py_ssize_t i = 0
    cdef int r, c
    for r in range(4):
        for c in range(4):
            sums[r][c] = splat(0)
    while i < length:
        ask(ahead, i)
        for r in range(4):
            values[r] = load_once(a + r * pitch + i)
            for c in range(4):
                if c <= r:
                    sums[r][c] = multiply_add(values[r], values[c], sums[r][c])
        i += LANES
    add_rows_of_totals(out, out_pitch, 4, [0, 1, 2, 3], sums, True)
