# What it takes to add the moments of two sets of rows: a basis that suits both, and the sums in that basis.

cdef int LIKE_SCALE = 6  # powers of two by which a basis may miss a column's spread and still serve

cdef struct Place:  # of a column of [X, y], over some power of two
    double shift
    double offset  # of the mean from the shift
    double spread  # the root mean square about the shift


cdef Place place_of(const pair[:, ::1] sums, Py_ssize_t column, double shift, int exponent, int unit) noexcept:
    cdef double mean = sums[0, column].real / sums[0, 0].real, squares = sums[column, column].real / sums[0, 0].real
    return Place(ldexp(shift, -unit), ldexp(mean, exponent - unit), ldexp(sqrt(fabs(squares)), exponent - unit))


def common_basis(heavy, light, double share):
    """Return a basis near the mean of two `Moments`, of which the lighter has this share of the weight.

    The heavier one's serves while it can, which saves moving its sums.
    """
    cdef const pair[:, ::1] sums = heavy.sums.pairs, light_sums = light.sums.pairs
    cdef const double[::1] light_shift = light.basis.shift
    cdef const int[::1] light_exponent = light.basis.exponent
    shifts, exponents = heavy.basis.shift.copy(), heavy.basis.exponent.copy()
    cdef double[::1] shift = shifts
    cdef int[::1] exponent = exponents
    cdef Py_ssize_t j, column, count = shift.shape[0], variables = heavy.terms.variables
    cdef double gap, offset, spread
    cdef int unit, suited
    cdef bint serves = True
    require(count == exponent.shape[0] == light_shift.shape[0] == light_exponent.shape[0])
    require(count < sums.shape[0] == sums.shape[1] == light_sums.shape[0] == light_sums.shape[1])
    for j in range(count):
        column = 1 + j if j < variables else sums.shape[0] - count + j
        # In this unit nothing overflows.
        unit = max(exponent_of(max(fabs(shift[j]), fabs(light_shift[j]))), exponent[j], light_exponent[j])
        mine = place_of(sums, column, shift[j], exponent[j], unit)
        theirs = place_of(light_sums, column, light_shift[j], light_exponent[j], unit)
        gap = (theirs.shift - mine.shift) + theirs.offset - mine.offset
        offset, spread = mine.offset + share * gap, max(mine.spread, sqrt(share) * max(theirs.spread, fabs(gap)))
        suited = exponent_of(spread if spread > 0 else mine.shift, unit)
        serves = serves and fabs(offset) <= spread and abs(suited - exponent[j]) <= LIKE_SCALE
        shift[j], exponent[j] = ldexp(mine.shift + offset, unit), suited
    return heavy.basis if serves else heavy.basis._replace(shift=shifts, exponent=exponents)


def scaled_gram(const pair[:, ::1] gram, const int[::1] gains):
    """Return the products of the same columns, each multiplied by 2 ** its gain."""
    cdef Py_ssize_t i, j, work = 0, width = gram.shape[0]
    require(gram.shape[1] == gains.shape[0] == width)
    result, factors = new_matrix(width, width, cnp.NPY_CDOUBLE), new_vector(width, cnp.NPY_DOUBLE)
    cdef double* factor = <double*>cnp.PyArray_DATA(factors)
    cdef wide* out = <wide*>cnp.PyArray_DATA(result)
    cdef const wide* row
    for j in range(width):
        factor[j] = ldexp(1, min(gains[j], LARGEST_EXPONENT))  # only a column of zeros could gain more
    with nogil:
        for i in range(width):
            row = wide_row(gram, i)
            for j in range(width):
                out[j].high, out[j].low = row[j].high * factor[i] * factor[j], row[j].low * factor[i] * factor[j]
            out += width
            pause(&work, WIDE_WORK * width)
    return result
