# Gauss-Jordan elimination in 106 bits, for problems that are singular or too close to it for float64.

cdef double LEAST_BLUR = 1e-15  # of a column: 106-bit sums of squares cannot tell a smaller residual from none
cdef double MOST_MAGNIFIED = 1e-12  # of a column: what ill conditioning may write off, well under the promised error


cdef bint all_below(const Py_ssize_t[::1] places, Py_ssize_t size) noexcept:
    cdef Py_ssize_t k
    for k in range(places.shape[0]):
        if not 0 <= places[k] < size:
            return False
    return True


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


def sweep(pair[:, ::1] gram, const double[::1] floor, double[:, ::1] roots=None, const Py_ssize_t[::1] order=None):
    """Sweep, in place, each of the first len(floor) columns that adds more than rounding, and return which did.

    With K the kept columns and R the rest, gram[K, K] becomes minus its inverse, gram[R, K] the coefficients of R on
    K, and gram[R, R] the products of their residuals. `roots` gets the rows of a Cholesky factor. If an `order`
    is given, the columns are tried in it, and one that is dropped has coefficients on earlier ones only.
    """
    cdef Py_ssize_t i, j, step, work = 0, width = gram.shape[0], size = floor.shape[0]
    cdef bint with_roots = roots is not None, in_order = order is not None
    require(size <= width == gram.shape[1] and (not with_roots or roots.shape[0] == roots.shape[1] == size))
    require(not in_order or order.shape[0] == size and all_below(order, size))
    result = new_vector(size, cnp.NPY_UINT8)
    cdef cnp.uint8_t[::1] kept = result, tried = result.copy()
    cdef pair[:, ::1] room = new_matrix(1, width + 1, cnp.NPY_CDOUBLE)
    cdef wide* column = wide_row(room, 0)
    cdef wide inverse, share
    cdef double noise
    with nogil:
        for step in range(size):
            j = order[step] if in_order else clearest(gram, floor, tried)
            if j < 0:
                break
            tried[j], noise = True, floor[j]
            for i in range(width):
                column[i] = unpack(gram[max(i, j), min(i, j)])
                if i < size and kept[i]:  # the columns that explain j bring their own rounding with them
                    noise += column[i].high * column[i].high * floor[i]
            if column[j].high <= noise:
                for i in range(width if in_order else 0):
                    if i >= size or not tried[i]:
                        gram[max(i, j), min(i, j)] = 0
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


def clear_noise(
    pair[:, ::1] dependence, const pair[:, ::1] gram, const double[::1] floor, const Py_ssize_t[::1] kept,
    const Py_ssize_t[::1] dropped, const double[:] left, const double[:] inverse_diagonal
):
    """Zero each entry that may be only noise, and return the possible errors of the others.

    Row i gives column dropped[i] in terms of the kept ones, and leaves left[i] of its squares unexplained.
    """
    cdef Py_ssize_t i, j, size = floor.shape[0]
    cdef double possible, norm, blur, squares, magnified, error
    require(dependence.shape[0] == dropped.shape[0] == left.shape[0] and size <= gram.shape[0] == gram.shape[1])
    require(dependence.shape[1] == kept.shape[0] == inverse_diagonal.shape[0])
    require(all_below(kept, size) and all_below(dropped, size))
    result = new_matrix(dropped.shape[0], kept.shape[0], cnp.NPY_DOUBLE)
    cdef double[:, ::1] errors = result
    with nogil:
        for i in range(dropped.shape[0]):
            possible, norm = floor[dropped[i]], sqrt(fabs(gram[dropped[i], dropped[i]].real))
            for j in range(kept.shape[0]):
                possible += dependence[i, j].real ** 2 * floor[kept[j]]
            blur = sqrt(min(possible, 16 * fabs(left[i]))) + LEAST_BLUR * norm
            for j in range(kept.shape[0]):
                squares = gram[kept[j], kept[j]].real
                magnified = min(blur * sqrt(fabs(inverse_diagonal[j] * squares)), MOST_MAGNIFIED * norm)
                error = max(blur, magnified) / sqrt(squares)
                if fabs(dependence[i, j].real) > error:
                    errors[i, j] = error
                else:
                    dependence[i, j] = 0
    return result


def subtract_rounding(pair[:, ::1] gram, const pair[:, ::1] sums, const Py_ssize_t[:, ::1] derivative, double variance):
    """Take from the lower triangle the products of the changes that an error in one variable makes in the terms.

    `derivative` has three rows: the columns that hold the variable, its power in each, and those columns over it.
    """
    cdef const Py_ssize_t[::1] columns = derivative[0], powers = derivative[1], quotients = derivative[2]
    cdef Py_ssize_t i, j
    cdef wide change
    require(gram.shape[0] == gram.shape[1] == sums.shape[0] == sums.shape[1])
    require(all_below(columns, gram.shape[0]) and all_below(quotients, gram.shape[0]))
    with nogil:
        for i in range(columns.shape[0]):
            for j in range(i + 1):
                change = times(unpack(sums[quotients[i], quotients[j]]), widen(powers[i] * powers[j]))
                change = times(change, widen(-variance))
                gram[columns[i], columns[j]] = pack(plus(unpack(gram[columns[i], columns[j]]), change))
