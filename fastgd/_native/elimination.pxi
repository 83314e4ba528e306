# Gauss-Jordan elimination in 106 bits, for problems that are singular or too close to it for float64.

cdef double CANCELLED = 1e-22  # of its terms; leaves room for ill conditioning above 106-bit rounding


cdef inline Py_ssize_t clearest(
    const pair[:, ::1] gram, const double[::1] floor, const cnp.uint8_t[::1] tried
) noexcept nogil:
    """Return the untried column that stands furthest above its floor, or -1."""
    cdef Py_ssize_t j, best = -1
    cdef double height = 1
    for j in range(floor.shape[0]):
        if not tried[j] and gram[j, j].real > height * floor[j]:
            best, height = j, gram[j, j].real / floor[j]
    return best


def sweep(pair[:, ::1] gram, const double[::1] floor, double[:, ::1] roots=None):
    """Sweep, in place, each of the first len(floor) columns that adds more than rounding, and return which did.

    With K the kept columns and R the rest, gram[K, K] becomes minus its inverse, gram[R, K] the coefficients of R on
    K, and gram[R, R] the products of their residuals. `roots` gets the rows of a Cholesky factor.
    """
    cdef Py_ssize_t i, j, work = 0, width = gram.shape[0], size = floor.shape[0]
    cdef bint with_roots = roots is not None
    require(size <= width == gram.shape[1] and (not with_roots or roots.shape[0] == roots.shape[1] == size))
    result = new_vector(size, cnp.NPY_UINT8)
    cdef cnp.uint8_t[::1] kept = result, tried = result.copy()
    cdef pair[:, ::1] room = new_matrix(1, width + 1, cnp.NPY_CDOUBLE)
    cdef wide* column = wide_row(room, 0)
    cdef wide inverse, share
    cdef double noise
    with nogil:
        while True:
            j = clearest(gram, floor, tried)
            if j < 0:
                break
            tried[j], noise = True, floor[j]
            for i in range(width):
                column[i] = unpack(gram[max(i, j), min(i, j)])
                if i < size and kept[i]:  # the columns that explain j bring their own rounding with them
                    noise += column[i].high * column[i].high * floor[i]
            if column[j].high <= noise:
                continue
            for i in range(size if with_roots else 0):
                roots[j, i] = 0 if kept[i] else column[i].high / sqrt(column[j].high)
            kept[j], inverse = True, over(widen(1), column[j])
            column[j] = widen(0)
            for i in range(width):
                share = times(column[i], inverse)
                add_multiple(wide_row(gram, i), negated(share), column, i + 1)
                gram[max(i, j), min(i, j)] = pack(share)
            gram[j, j] = pack(negated(inverse))
            pause(&work, WIDE_WORK * width * width // 2)
        copy_lower_to_upper(gram)
    return result.view(bool)


def row_reduce(pair[:, ::1] rows, Py_ssize_t size):
    """Scale each row so that its largest entry is 1, and clear that column from all other rows.

    Only the first `size` columns are candidates. The rows span the same space afterwards, and are far from parallel.
    """
    cdef Py_ssize_t i, j, k, best, work = 0, width = rows.shape[1]
    cdef wide* row
    cdef wide* other
    cdef wide pivot, share
    require(0 < size <= width)
    with nogil:
        for k in range(rows.shape[0]):
            row, best = wide_row(rows, k), 0
            for j in range(size):
                if fabs(row[j].high) > fabs(row[best].high):
                    best = j
            pivot = row[best]
            if pivot.high == 0:
                continue
            for j in range(width):
                row[j] = over(row[j], pivot)
            for i in range(rows.shape[0]):
                if i != k and rows[i, best].real != 0:
                    other, share = wide_row(rows, i), unpack(rows[i, best])
                    add_multiple(other, negated(share), row, width)
                    for j in range(size):  # what cancelled is zero: its rounding could outweigh a small column
                        if fabs(other[j].high) < CANCELLED * fabs(share.high * row[j].high):
                            other[j] = widen(0)
            pause(&work, WIDE_WORK * rows.shape[0] * width)
