# kernel.pyx's X @ v and X.T @ v, in 106 bits.

cdef enum:
    SHORT_LINE = 32  # values; rows up to this length are quicker turned into columns than summed one by one

cdef struct Split:  # a vector of 106-bit numbers, as two of float64 that are padded to a whole `vec`
    double* high
    double* low


cdef inline Split split_at(double* memory, Py_ssize_t padded) noexcept nogil:
    return Split(memory, memory + padded)


cdef inline wide entry(Split v, Py_ssize_t i) noexcept nogil:
    return exact_sum(v.high[i], v.low[i])


cdef inline void set_entry(Split v, Py_ssize_t i, wide value) noexcept nogil:
    v.high[i], v.low[i] = value.high, value.low


cdef inline void add_product(vec a, vec b_high, vec b_low, vec* high, vec* low) noexcept nogil:
    cdef vec product = a * b_high
    cdef vec moved = high[0] + product
    cdef vec gained = moved - high[0]
    cdef vec lost = (high[0] - (moved - gained)) + (product - gained)
    high[0], low[0] = moved, low[0] + (lost + multiply_add(a, b_low, excesses(a, b_high, product)))


cdef inline wide exact_dot(const cython.floating* line, Split v, Py_ssize_t length) noexcept nogil:
    cdef vec high = splat(0), low = splat(0)
    cdef Py_ssize_t i = 0
    while i < length:
        add_product(load_upto(line + i, length - i), load(v.high + i), load(v.low + i), &high, &low)
        i += LANES
    cdef vec anchor = splat(4 * total(upper(high, -high)))
    cdef vec coarse = (high + anchor) - anchor  # so that the lanes add exactly
    return wide(total(coarse), total(low + (high - coarse)))


cdef inline void add_exact_multiple(
    Split out, wide factor, const cython.floating* line, Py_ssize_t length
) noexcept nogil:
    cdef vec high, low
    cdef Py_ssize_t i = 0
    while i < length:
        high, low = load(out.high + i), load(out.low + i)
        add_product(load_upto(line + i, length - i), splat(factor.high), splat(factor.low), &high, &low)
        store(out.high + i, high)
        store(out.low + i, low)
        i += LANES


cdef void add_exact_lines(Lines X, const cython.floating* kind, bint as_dots, Split v, Split out) noexcept nogil:
    cdef Py_ssize_t j, length = X.columns if X.by_rows else X.rows
    cdef const cython.floating* line
    for j in range(X.rows if X.by_rows else X.columns):
        line = <const cython.floating*>line_start(&X, j)
        if as_dots:
            set_entry(out, j, plus(wide(out.high[j], out.low[j]), exact_dot(line, v, length)))
        else:
            add_exact_multiple(out, wide(v.high[j], v.low[j]), line, length)


cdef inline void add_exact_matmul(const Lines* X, bint transposed, Split v, Split out) noexcept nogil:
    """out += X @ v, or X.T @ v."""
    if X.single:
        add_exact_lines(X[0], <const float*>NULL, X.by_rows != transposed, v, out)
    else:
        add_exact_lines(X[0], <const double*>NULL, X.by_rows != transposed, v, out)


cdef void turn_window(const Lines* X, double* columns, Py_ssize_t pitch) noexcept nogil:
    """Copy a window whose lines are rows into columns."""
    cdef Run run = Run(line_start(X, 0), X.stride, X.columns, 4 if X.single else 8, 0, b"f")
    cdef Affine unchanged[SHORT_LINE]
    cdef Ahead nothing
    cdef Py_ssize_t j
    memset(&nothing, 0, sizeof(nothing))
    for j in range(X.columns):
        unchanged[j] = Affine(1, 0)
    copy_run(run, 0, X.rows, unchanged, columns, pitch, &nothing)
