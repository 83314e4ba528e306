# 106-bit ("wide") arithmetic: a number is the unevaluated sum of two doubles.
# NumPy holds one as a complex128, which has the same layout; fastgd/_native/wide.py gives such arrays their operators.

cdef struct wide:
    double high
    double low


cdef inline wide widen(double value) noexcept nogil:
    return wide(value, 0)


cdef inline wide negated(wide a) noexcept nogil:
    return wide(-a.high, -a.low)


cdef inline wide exact_sum(double a, double b) noexcept nogil:
    cdef double high = a + b
    cdef double from_b = high - a
    return wide(high, (a - (high - from_b)) + (b - from_b))


cdef inline wide normalised(double large, double small) noexcept nogil:
    cdef double high = large + small
    return wide(high, small - (high - large))


cdef inline wide plus(wide a, wide b) noexcept nogil:
    cdef wide highs = exact_sum(a.high, b.high)
    return normalised(highs.high, highs.low + (a.low + b.low))


cdef inline wide loose_times(wide a, wide b) noexcept nogil:
    """Return a * b with a low part that may overlap the high one: enough for a product that is about to be added."""
    cdef double high = a.high * b.high
    return wide(high, excess(a.high, b.high, high) + (a.high * b.low + a.low * b.high))


cdef inline wide times(wide a, wide b) noexcept nogil:
    cdef wide product = loose_times(a, b)
    return normalised(product.high, product.low)


cdef inline wide over(wide a, wide b) noexcept nogil:
    cdef double guess = a.high / b.high
    return normalised(guess, plus(a, loose_times(b, widen(-guess))).high / b.high)


cdef inline void add_multiple(wide* out, wide factor, const wide* row, Py_ssize_t length) noexcept nogil:
    """out += factor * row. The vectors are spelt out, since the compiler's own way to part highs from lows is slow."""
    cdef Py_ssize_t i = 0
    cdef vec high, low, product, moved, gained
    cdef double* to
    cdef const double* terms
    if factor.high == 0:
        return
    while i + LANES <= length:
        to, terms, i = <double*>(out + i), <const double*>(row + i), i + LANES
        high, low = EVENS(load(terms), load(terms + LANES)), ODDS(load(terms), load(terms + LANES))
        product = factor.high * high
        low = excesses(splat(factor.high), high, product) + (factor.high * low + factor.low * high)
        high, low = EVENS(load(to), load(to + LANES)), ODDS(load(to), load(to + LANES)) + low
        moved = high + product
        gained = moved - high
        low = ((high - (moved - gained)) + (product - gained)) + low
        high = moved + low
        low -= high - moved
        store(to, EVENS(high, low))
        store(to + LANES, ODDS(high, low))
    for i in range(i, length):
        out[i] = plus(out[i], loose_times(factor, row[i]))


cdef inline wide* wide_row(const pair[:, ::1] matrix, Py_ssize_t row) noexcept nogil:
    return <wide*>&matrix[row, 0]


cdef inline wide unpack(pair value) noexcept nogil:
    return wide(value.real, value.imag)


cdef inline pair pack(wide value) noexcept nogil:
    return (<pair*>&value)[0]


@cython.ufunc
cdef double complex wide_add(double complex a, double complex b) noexcept nogil:
    return pack(plus(unpack(a), unpack(b)))


@cython.ufunc
cdef double complex wide_multiply(double complex a, double complex b) noexcept nogil:
    return pack(times(unpack(a), unpack(b)))


@cython.ufunc
cdef double complex wide_divide(double complex a, double complex b) noexcept nogil:
    return pack(over(unpack(a), unpack(b)))


cdef inline void add_terms(wide* out, const summand* terms, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t j
    cdef wide result
    for j in range(length):
        if summand is double:
            result = plus(wide(out[j].high, out[j].low), widen(terms[j]))
        else:
            result = plus(wide(out[j].high, out[j].low), unpack(terms[j]))
        out[j].high, out[j].low = result.high, result.low


def accumulate(pair[:, ::1] sums, const summand[:, :] part, Py_ssize_t left=0):
    """Add `part`, whose rows are contiguous, to the columns of `sums` from `left` on."""
    cdef Py_ssize_t i
    require(sums.shape[0] == part.shape[0] and left >= 0 and 0 < part.shape[1] <= sums.shape[1] - left)
    require(part.strides[1] == sizeof(summand))
    with nogil:
        for i in range(part.shape[0]):
            add_terms(wide_row(sums, i) + left, &part[i, 0], part.shape[1])


def wide_matmul(const pair[:, :] a, const pair[:, ::1] b):
    """Return a @ b. Zeros in `a` cost nothing, so the time follows its non-zero entries."""
    require(a.shape[1] == b.shape[0])
    result = new_matrix(a.shape[0], b.shape[1], cnp.NPY_CDOUBLE)
    cdef pair[:, ::1] out = result
    cdef Py_ssize_t i, k, work = 0
    with nogil:
        for i in range(a.shape[0] if b.shape[1] else 0):
            for k in range(a.shape[1]):
                if a[i, k].real != 0:
                    add_multiple(wide_row(out, i), unpack(a[i, k]), wide_row(b, k), b.shape[1])
                    pause(&work, WIDE_WORK * b.shape[1])
    return result


cpdef add_rows(pair[:, ::1] matrix, const Py_ssize_t[:, ::1] moves, const pair[::1] factors, bint transposed):
    """For each move, matrix[to] += factors[which] * matrix[source]; or the transposed moves, in reverse."""
    cdef Py_ssize_t k, move, to, source, work = 0, rows = matrix.shape[0], width = matrix.shape[1]
    require(moves.shape[1] == 3)
    for k in range(moves.shape[0]):
        require(0 <= moves[k, 0] < rows and 0 <= moves[k, 1] < rows and 0 <= moves[k, 2] < factors.shape[0])
    with nogil:
        for k in range(moves.shape[0] if width else 0):
            move = moves.shape[0] - 1 - k if transposed else k
            to, source = moves[move, 1 if transposed else 0], moves[move, 0 if transposed else 1]
            add_multiple(wide_row(matrix, to), unpack(factors[moves[move, 2]]), wide_row(matrix, source), width)
            pause(&work, WIDE_WORK * width)


def shear_gram(pair[:, ::1] gram, const Py_ssize_t[:, ::1] moves, const pair[::1] factors):
    """Make the moves of `add_rows` on both the rows and the columns of a symmetric matrix."""
    cdef Py_ssize_t i, j, top, work = 0, width = gram.shape[0]
    require(gram.shape[1] == width)
    add_rows(gram, moves, factors, False)
    with nogil:
        for top in range(0, width, 16):  # transpose it, in strips, so that whole cache lines are used
            for j in range(min(top + 16, width)):
                for i in range(max(top, j + 1), min(top + 16, width)):
                    gram[i, j], gram[j, i] = gram[j, i], gram[i, j]
            pause(&work, WIDE_WORK * 16 * top)
    add_rows(gram, moves, factors, False)


cdef void copy_lower_to_upper(pair[:, ::1] matrix, Py_ssize_t top=0, Py_ssize_t bottom=PY_SSIZE_T_MAX) noexcept nogil:
    cdef Py_ssize_t i, j
    bottom = min(bottom, matrix.shape[0])
    while top < bottom:  # in strips, so that both the reads and the writes use whole cache lines
        for j in range(min(top + 16, bottom)):
            for i in range(max(top, j + 1), min(top + 16, bottom)):
                matrix[j, i] = matrix[i, j]
        top += 16


def mirror(pair[:, ::1] matrix, Py_ssize_t top=0, Py_ssize_t bottom=PY_SSIZE_T_MAX):
    """Make a square matrix symmetric, from its lower triangle or from some rows of that."""
    require(matrix.shape[0] == matrix.shape[1] and top >= 0)
    with nogil:
        copy_lower_to_upper(matrix, top, bottom)
