# The residual, loss and gradient of reference.py, as loops that run without the GIL.
#
# The rows arrive a few at a time. Their X is a set of contiguous lines (_native/lines.pxi), which are rows or columns
# as memory has them, so X @ v and X.T @ v are the same two loops with their parts exchanged.


cdef inline void residual(
    double intercept, const double* slopes, const Lines* X, const double* y, double* out
) noexcept nogil:
    """out = intercept + X @ slopes - y"""
    cdef Py_ssize_t i
    for i in range(X.rows):
        out[i] = intercept - y[i]
    add_matmul(X, False, slopes, out)


cdef inline double loss(const double* residuals, const double* weighted, Py_ssize_t rows) noexcept nogil:
    """Return sum(weights * residuals ** 2), given weighted = weights * residuals."""
    return inner(weighted, residuals, rows)


cdef inline void gradient(const Lines* X, const double* weighted, double* out) noexcept nogil:
    """out += X.T @ (weights * residuals)"""
    add_matmul(X, True, weighted, out)


cdef inline void add_matmul(const Lines* X, bint transposed, const double* v, double* out) noexcept nogil:
    """out += X @ v, or X.T @ v. `out` has room for eight more values, to which zeros may be added."""
    if X.single:
        add_groups(X, <const float*>NULL, X.by_rows != transposed, v, out)
    else:
        add_groups(X, <const double*>NULL, X.by_rows != transposed, v, out)


cdef inline void add_groups(
    const Lines* X, const cython.floating* kind, bint as_dots, const double* v, double* out
) noexcept nogil:
    """Take the lines in groups, whose sizes are spelt out so that the compiler keeps each group in registers.

    A group's lines lie far apart, so that each is the next in a stream of its own: memory serves several much faster.
    """
    cdef Py_ssize_t done, size = sizeof(kind[0])
    cdef Py_ssize_t packed = X.columns if as_dots and X.by_rows and X.stride == X.columns * size else 0
    if packed == 2:
        add_short_dots(X, kind, 2, v, out)
    elif packed == 3:
        add_short_dots(X, kind, 3, v, out)
    elif packed == 4:
        add_short_dots(X, kind, 4, v, out)
    elif as_dots:
        done = add_dots(X, kind, 0, 8, v, out)
        done = add_dots(X, kind, done, 3, v, out)
        add_dots(X, kind, done, 1, v, out)
    else:
        done = add_combination(X, kind, 0, 8, v, out)
        done = add_combination(X, kind, done, 4, v, out)
        done = add_combination(X, kind, done, 2, v, out)
        add_combination(X, kind, done, 1, v, out)


cdef inline Py_ssize_t add_dots(
    const Lines* lines, const cython.floating* kind, Py_ssize_t j, int group, const double* v, double* out
) noexcept nogil:
    """out += lines @ v, for the whole groups from line j on. Return the line after them."""
    cdef Lines X = lines[0]  # a copy, which no store to `out` can touch
    cdef Py_ssize_t count = X.rows if X.by_rows else X.columns, length = X.columns if X.by_rows else X.rows
    cdef Py_ssize_t i, k, left = length % LANES, apart = (count - j) // group, end = j + apart * group
    cdef const cython.floating* line[8]
    cdef vec sums[8]
    cdef double totals[8]
    for j in range(j, j + apart):
        for k in range(8):
            sums[k], totals[k] = splat(0), -0.0
        for k in range(group):
            line[k] = <const cython.floating*>line_start(&X, j + k * apart)
        i = 0
        while i + LANES <= length:
            for k in range(group):
                sums[k] = multiply_add(load_lanes(line[k] + i), load(v + i), sums[k])
            i += LANES
        if left:
            for k in range(group):
                sums[k] = multiply_add(load_upto(line[k] + i, left), load_first(v + i, left), sums[k])
        for k in range(0, group, 4):
            add_totals(totals + k, sums + k)
        for k in range(group):
            out[j + k * apart] += totals[k]
    return end


cdef inline void add_short_dots(
    const Lines* X, const cython.floating* kind, int length, const double* v, double* out
) noexcept nogil:
    """out += lines @ v, for lines that lie end to end and are too short for a vector: it takes several at once."""
    cdef const cython.floating* values = <const cython.floating*>line_start(X, 0)
    cdef Py_ssize_t k, j = 0, rows = X.rows
    cdef double sums
    cdef double factors[4]
    cdef quad quads[LANES]
    cdef vec columns[4]
    for k in range(length):
        factors[k] = v[k]
    while length > 2 and j + LANES + (length < 4) <= rows:  # a line of three borrows a value from the next
        for k in range(LANES):
            quads[k] = load_quad(values + (j + k) * length)
            if k % 2 == 0:
                prefetch(values + (j + k + NARROW_WINDOW) * length)
        transpose(quads, columns)
        columns[0] *= factors[0]
        for k in range(1, length):
            columns[0] += columns[k] * factors[k]
        store(out + j, load(out + j) + columns[0])
        j += LANES
    for j in range(j, rows):
        sums = values[j * length] * factors[0]
        for k in range(1, length):
            sums += values[j * length + k] * factors[k]
        out[j] += sums


cdef inline Py_ssize_t add_combination(
    const Lines* lines, const cython.floating* kind, Py_ssize_t j, int group, const double* v, double* out
) noexcept nogil:
    """out += v @ lines, for the whole groups from line j on. Return the line after them."""
    cdef Lines X = lines[0]
    cdef Py_ssize_t count = X.rows if X.by_rows else X.columns, length = X.columns if X.by_rows else X.rows
    cdef Py_ssize_t i, k, left = length % LANES, apart = (count - j) // group, end = j + apart * group
    cdef const cython.floating* line[8]
    cdef vec factors[8]
    cdef vec sums
    for j in range(j, j + apart):
        if X.copied_from:
            look_ahead(X.copied_from, 2 * group)
        for k in range(group):
            line[k], factors[k] = <const cython.floating*>line_start(&X, j + k * apart), splat(v[j + k * apart])
        i = 0
        while i + LANES <= length:
            sums = factors[0] * load_lanes(line[0] + i)
            for k in range(1, group):
                sums = multiply_add(factors[k], load_lanes(line[k] + i), sums)
            store(out + i, load(out + i) + sums)
            i += LANES
        if left:
            sums = splat(0)
            for k in range(group):
                sums = multiply_add(factors[k], load_upto(line[k] + i, left), sums)
            store(out + i, load(out + i) + sums)
    return end
