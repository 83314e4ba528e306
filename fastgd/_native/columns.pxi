# What one column at a time can tell: where it lies, how far it spreads, and how much of it is rounding.

cdef enum:
    LARGEST_EXPONENT = 1000  # keeps 2 ** exponent and its inverse finite

cdef double ROUNDING_MARGIN = 4  # in eps: a direction under this many is put down to the input's rounding
cdef double NOISE = 2e-30  # ten times the relative error of a 106-bit sum of products

WIDE_NOISE = NOISE


cdef inline int exponent_of(double size) noexcept nogil:
    cdef int exponent = 0
    if isfinite(size):
        frexp(size, &exponent)
    return max(-LARGEST_EXPONENT, min(exponent, LARGEST_EXPONENT))


def survey(Py_ssize_t variables, Py_ssize_t targets, block, Py_ssize_t rows):
    """Return (shift, exponent, weight exponent) that bring a sample's columns to about 0 ± 1.

    Each shift is the column's own value nearest its mean, so that a constant column becomes exactly zero, and whole
    numbers stay whole.
    """
    cdef Panel panel = Panel(variables, targets, rows)
    shifts, exponents = new_vector(variables + targets, cnp.NPY_DOUBLE), new_vector(variables + targets, cnp.NPY_INT)
    cdef double* shift = <double*>cnp.PyArray_DATA(shifts)
    cdef int* exponent = <int*>cnp.PyArray_DATA(exponents)
    cdef Py_ssize_t i, j
    cdef double mean, nearest, reach, weight = 0
    cdef const double* column
    panel.read(block)
    if not panel.advance():
        return shifts, exponents, 0
    cdef const double* weights = panel.row_weights()
    for i in range(panel.rows):
        weight += weights[i]
    for j in range(variables + targets):
        column = &panel.columns[1 + j, 0]
        mean, nearest, reach = dot(column, weights, panel.padded) / weight, INFINITY, 0
        for i in range(panel.rows):
            if weights[i] > 0:
                reach = max(reach, fabs(column[i] - mean))
                if not fabs(column[i] - mean) >= nearest:
                    shift[j], nearest = column[i], fabs(column[i] - mean)
        exponent[j] = exponent_of(reach if reach > nearest else fabs(shift[j]))
    return shifts, exponents, exponent_of(weight) // 2 if panel.weighted else 0


def add_extent(Panel panel, block, double[:, ::1] out):
    """Fold a block into each column's weighted sum, weighted sum of squares, minimum and maximum: the rows of `out`."""
    cdef Py_ssize_t i, j, k
    cdef vec value, weighted, sums, squares, least, most
    cdef const double* weights
    cdef double* hidden = &panel.columns[panel.scratch, 0]
    panel.read(block)
    require(out.shape[0] == 4 and out.shape[1] == panel.width)
    with nogil:
        while panel.advance():
            weights = panel.row_weights()
            for i in range(panel.padded):
                hidden[i] = 0 if weights[i] > 0 else NAN
                if weights[i] < 0:
                    out[0, 0] = NAN
            for j in range(panel.width):
                sums = squares = splat(0)
                least, most = splat(out[2, j]), splat(out[3, j])
                look_ahead(&panel.reader, panel.padded // 8)
                i = 0
                while i < panel.padded:
                    value = load(&panel.columns[j, i])
                    weighted = value * load(weights + i)
                    sums, squares = sums + weighted, multiply_add(weighted, value, squares)
                    least, most = lower(least, value + load(hidden + i)), upper(most, value + load(hidden + i))
                    i += LANES
                out[0, j] += total(sums)
                out[1, j] += total(squares)
                for k in range(LANES):
                    out[2, j], out[3, j] = min(out[2, j], lane(least, k)), max(out[3, j], lane(most, k))


def is_well_placed(const pair[:, ::1] sums):
    """Tell whether the basis suited the data: no sum overflowed or vanished, and no shift lay far from its mean."""
    cdef Py_ssize_t j, k
    cdef double squares, weight = sums[0, 0].real
    for j in range(sums.shape[0]):
        squares = sums[j, j].real
        if j and squares == 0:
            for k in range(sums.shape[1]):
                if sums[j, k].real != 0:
                    return False
        elif not 1e-120 < squares < 1e120 or j and sums[j, 0].real ** 2 > (1 - 1e-6) * weight * squares:
            return False
    return True


def rounding_floor(const pair[:, ::1] sums, basis, const double[::1] eps):
    """Return, for [1, terms], the sum of squares below which a column's variation is only rounding.

    A variable's is set by its dtype and its size before centring. A term inherits the worse share of its two factors.
    """
    cdef const double[::1] shift = basis.shift
    cdef const int[::1] exponent = basis.exponent
    cdef const Py_ssize_t[:, ::1] recipes = basis.recipes
    cdef Py_ssize_t j, factor, variables = eps.shape[0]
    cdef Py_ssize_t size = 1 + variables + (0 if recipes is None else recipes.shape[0])
    cdef double centre, squares
    require(size <= sums.shape[0] and variables <= shift.shape[0])
    floors = new_vector(size, cnp.NPY_DOUBLE)
    cdef double* floor = <double*>cnp.PyArray_DATA(floors)
    for j in range(size):
        squares = sums[j, j].real
        floor[j] = NOISE * squares
        if 0 < j <= variables:
            centre = ldexp(shift[j - 1], -exponent[j - 1])
            squares += centre * (2 * sums[j, 0].real + centre * sums[0, 0].real)
            floor[j] += (ROUNDING_MARGIN * eps[j - 1]) ** 2 * max(squares, 0)
        elif j and squares > 0:
            for factor in recipes[j - 1 - variables]:
                floor[j] = max(floor[j], squares * floor[factor] / sums[factor, factor].real)
    return floors
