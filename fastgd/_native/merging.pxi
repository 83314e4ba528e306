# What it takes to add the moments of two sets of rows: a basis that suits both, and the sums in that basis.

from libc.math cimport exp2, log2

cdef enum:
    LIKE_SCALE = 6  # powers of two by which a basis may miss a column's spread and still serve
    LIGHTEST = 600  # powers of two under the heavier set's weight; a smaller share would let the light sums overflow

cdef struct Gram:  # points into a Moments, which must outlive it
    const wide* sums
    Py_ssize_t width
    Scaling scaling

cdef struct Place:  # of a column of [X, y], over some power of two
    double shift
    double offset  # of the mean from the shift
    double spread  # the root mean square about the shift


cdef Gram gram_of(moments) except *:
    cdef Gram gram
    gram.scaling = scaling_of(moments.basis, len(moments.basis.shift) - moments.terms.variables)
    gram.width = gram.scaling.size + gram.scaling.targets
    gram.sums = <wide*>vector_data(moments.sums.pairs, cnp.NPY_CDOUBLE, gram.width * gram.width)
    return gram


cdef Place place_of(const Gram* gram, Py_ssize_t j, int unit) noexcept:
    cdef Py_ssize_t column = 1 + j if j < gram.scaling.variables else gram.scaling.size + j - gram.scaling.variables
    cdef double weight = gram.sums[0].high
    cdef double mean = gram.sums[column].high / weight, squares = gram.sums[column * (gram.width + 1)].high / weight
    cdef int gain = gram.scaling.exponent[j] - unit
    return Place(scaled(gram.scaling.shift[j], -unit), scaled(mean, gain), scaled(sqrt(fabs(squares)), gain))


def common_basis(first, second):
    """Return a basis near the mean of two `Moments`. The heavier one's serves while it can, which saves moving it."""
    cdef Gram heavy = gram_of(first), light = gram_of(second)
    require(heavy.width == light.width and heavy.scaling.variables == light.scaling.variables)
    require(heavy.scaling.targets == light.scaling.targets)
    cdef double lead = log2(heavy.sums[0].high / light.sums[0].high)
    lead += 2 * (heavy.scaling.weight_exponent - light.scaling.weight_exponent)
    if lead < 0:
        first, heavy, light = second, light, heavy
    cdef double gap, offset, spread, share = 1 / (1 + exp2(min(fabs(lead), LIGHTEST // <int>first.terms.degree)))
    cdef Py_ssize_t j, count = heavy.scaling.variables + heavy.scaling.targets
    shifts, exponents = new_vector(count, cnp.NPY_DOUBLE), new_vector(count, cnp.NPY_INT)
    cdef int unit, suited
    cdef bint serves = True
    for j in range(count):
        unit = exponent_of(max(fabs(heavy.scaling.shift[j]), fabs(light.scaling.shift[j])))
        unit = max(unit, heavy.scaling.exponent[j], light.scaling.exponent[j])  # in which nothing overflows
        mine, theirs = place_of(&heavy, j, unit), place_of(&light, j, unit)
        gap = (theirs.shift - mine.shift) + theirs.offset - mine.offset
        offset, spread = mine.offset + share * gap, max(mine.spread, sqrt(share) * max(theirs.spread, fabs(gap)))
        suited = exponent_of(spread if spread > 0 else mine.shift, unit)
        serves = serves and fabs(offset) <= spread and abs(suited - heavy.scaling.exponent[j]) <= LIKE_SCALE
        (<double*>shifts.data)[j], (<int*>exponents.data)[j] = scaled(mine.shift + offset, unit), suited
    return first.basis if serves else first.basis._replace(shift=shifts, exponent=exponents)


def moved_sums(moments, basis, moves):
    """Return the sums that another basis would have given. `moves` are those by which all columns follow a shift."""
    cdef Gram gram = gram_of(moments)
    cdef Scaling old = gram.scaling, new = scaling_of(basis, old.targets)
    cdef Py_ssize_t j
    require(new.variables == old.variables and new.size == old.size)
    steps = new_vector(old.variables + old.targets, cnp.NPY_CDOUBLE)
    for j in range(old.variables + old.targets):
        (<wide*>steps.data)[j] = exact_sum(scaled(old.shift[j], -new.exponent[j]), -centre_of(&new, j))
    sums = rescaled(&gram, &new)
    shear_gram(borrow(sums, SOME_PAIRS), moves, steps)
    return sums


cdef cnp.ndarray rescaled(const Gram* gram, const Scaling* new):
    """Return the sums with the powers of two of another basis."""
    cdef Py_ssize_t i, j, work = 0, width = gram.width
    result, factors = new_matrix(width, width, cnp.NPY_CDOUBLE), new_vector(width, cnp.NPY_DOUBLE)
    cdef double* factor = <double*>factors.data
    cdef wide* out = <wide*>result.data
    cdef const wide* row = gram.sums
    for j in range(width):  # only a column of zeros could gain more than the limit
        factor[j] = scaled(1, min(column_exponent(&gram.scaling, j) - column_exponent(new, j), LARGEST_EXPONENT))
    with nogil:
        for i in range(width):
            for j in range(width):
                out[j].high, out[j].low = row[j].high * factor[i] * factor[j], row[j].low * factor[i] * factor[j]
            row, out = row + width, out + width
            pause(&work, WIDE_WORK * width)
    return result


cdef inline int column_exponent(const Scaling* scaling, Py_ssize_t column) noexcept:
    """Return the power of two by which a column of [1, terms, y] is divided, its root of the weight included."""
    if column < scaling.size:
        return scaling.weight_exponent + term_exponent(scaling, column)
    return scaling.weight_exponent + scaling.exponent[scaling.variables + column - scaling.size]
