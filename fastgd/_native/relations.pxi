# Linear relations whose entries each carry a possible error. An entry that cancels down to its error becomes an exact
# zero: in the user's units, the noise in a large column would outweigh all of a small one.

cdef double ARITHMETIC = 1e-28  # the relative error that a long run of 106-bit operations may leave


cdef inline void zero_noise(wide* row, double* errors, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        if fabs(row[j].high) <= errors[j]:
            row[j].high = row[j].low = errors[j] = 0


cdef inline void add_tracked(
    wide* out, double* errors, wide share, double share_error, const wide* row, const double* row_errors,
    Py_ssize_t size
) noexcept nogil:
    """out += share * row. The largest source of error stands for all: their sum would grow with every step."""
    cdef Py_ssize_t j
    add_multiple(out, share, row, size)
    share_error = max(share_error, ARITHMETIC * fabs(share.high))
    for j in range(size):
        errors[j] = max(errors[j], fabs(share.high) * row_errors[j], share_error * fabs(row[j].high))
    zero_noise(out, errors, size)


def row_reduce(pair[:, ::1] rows, double[:, ::1] errors, const int[::1] exponents):
    """Multiply column j by 2 ** exponents[j], make each row's largest entry 1, and clear that column from the others.

    Return those columns, with -1 for a row that vanished. Later columns than `exponents` has are only carried along.
    The rows span the same space afterwards, and are far from parallel.
    """
    cdef Py_ssize_t i, j, k, best, work = 0, count = rows.shape[0], width = rows.shape[1], size = exponents.shape[0]
    cdef wide* row
    cdef wide* other
    cdef wide pivot, share
    cdef double pivot_error
    cdef int gain
    require(0 < size <= width and errors.shape[0] == count and errors.shape[1] == size)
    result = new_vector(count, cnp.NPY_INTP)
    cdef Py_ssize_t[::1] pivots = result
    with nogil:
        for k in range(count):
            row, best = wide_row(rows, k), -1
            zero_noise(row, &errors[k, 0], size)
            for j in range(size):
                if row[j].high == 0:
                    continue
                if best < 0 or ldexp(fabs(row[j].high), exponents[j] - exponents[best]) > fabs(row[best].high):
                    best = j
            pivots[k] = best
            if best < 0:
                continue
            pivot, pivot_error = row[best], errors[k, best]
            for j in range(width):
                if row[j].high != 0:  # most are zero, where few columns take part in a dependence
                    row[j] = over(row[j], pivot)
                    if j < size:
                        errors[k, j] = max(errors[k, j], pivot_error * fabs(row[j].high)) / fabs(pivot.high)
            pause(&work, WIDE_WORK * (4 * width + count))
            for i in range(count):
                if i != k and rows[i, best].real != 0:
                    other, share = wide_row(rows, i), negated(unpack(rows[i, best]))
                    add_tracked(other, &errors[i, 0], share, errors[i, best], row, &errors[k, 0], size)
                    add_multiple(other + size, share, row + size, width - size)
                    pause(&work, WIDE_WORK * width)
        for k in range(count):  # only now, since the powers may span more than float64's range
            row = wide_row(rows, k)
            for j in range(width if pivots[k] >= 0 else 0):
                if row[j].high != 0:
                    gain = (exponents[j] if j < size else 0) - exponents[pivots[k]]
                    row[j] = wide(ldexp(row[j].high, gain), ldexp(row[j].low, gain))
    return result


def rewrite_terms(
    pair[:, ::1] forms, double[:, ::1] errors, const Py_ssize_t[::1] dropped, const Py_ssize_t[:, ::1] multiples
):
    """Given each dropped term of a polynomial in earlier terms, as a row of `forms`, rewrite it in kept terms alone.

    `dropped` is in that order, and multiples[v, t] is the column of variable v times term t, or -1. Where it can, a
    term takes the form of a dropped divisor, times the variable: its own has lost digits for each power of the shift.
    """
    cdef Py_ssize_t j, k, earlier, term, variable, work = 0, size = forms.shape[0]
    cdef wide* form
    cdef double* error
    require(forms.shape[1] == errors.shape[0] == errors.shape[1] == multiples.shape[1] == size)
    require(all_below(dropped, size))
    for variable in range(multiples.shape[0]):
        for j in range(size):
            require(multiples[variable, j] < size)
    with nogil:
        for k in range(dropped.shape[0]):
            term = dropped[k]
            form, error = wide_row(forms, term), &errors[term, 0]
            zero_noise(form, error, size)
            for earlier in range(k):
                j = dropped[earlier]
                if form[j].high != 0:
                    add_tracked(form, error, form[j], error[j], wide_row(forms, j), &errors[j, 0], size)
                    form[j], error[j] = widen(0), 0
                    pause(&work, WIDE_WORK * size)
            for variable in range(multiples.shape[0]):
                pass_on(forms, errors, term, &multiples[variable, 0])
                pause(&work, WIDE_WORK * size)


cdef inline void pass_on(
    pair[:, ::1] forms, double[:, ::1] errors, Py_ssize_t term, const Py_ssize_t* multiple
) noexcept nogil:
    """Give a term's form, times a variable, to that multiple, if it was dropped and all the products are terms."""
    cdef Py_ssize_t j, heir = multiple[term], size = forms.shape[0]
    if heir < 0 or forms[heir, heir].real != 0:  # a kept term is its own form
        return
    for j in range(size):
        if forms[term, j].real != 0 and multiple[j] < 0:
            return
    for j in range(size):
        forms[heir, j], errors[heir, j] = 0, 0
    for j in range(size):
        if forms[term, j].real != 0:
            forms[heir, multiple[j]], errors[heir, multiple[j]] = forms[term, j], errors[term, j]
