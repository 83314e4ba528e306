# What one column at a time can tell: where it lies, how far it spreads, and how much of it is rounding.

cdef enum:
    LARGEST_EXPONENT = 1000  # keeps 2 ** exponent and its inverse finite

cdef double ROUNDING_MARGIN = 4  # in eps: a direction under this many is put down to the input's rounding
cdef double NOISE = 2e-30  # ten times the relative error of a 106-bit sum of products

WIDE_NOISE, ROUNDING_EPS = NOISE, ROUNDING_MARGIN


cdef inline int exponent_of(double size, int unit=0) noexcept nogil:
    cdef int exponent = 0
    if isfinite(size):
        frexp(size, &exponent)
    return max(-LARGEST_EXPONENT, min(exponent + unit, LARGEST_EXPONENT))


@cython.ufunc
cdef int exponents_of(double size) noexcept nogil:
    return exponent_of(size)


cdef int place_columns(Panel panel, tuple block, Py_ssize_t rows, Scaling* scaling) except -1:
    """Bring the columns to about 0 ± 1, judging by so many rows at most. The panel is a plain one that holds them.

    Each shift is the column's own value nearest its mean, so that a constant column becomes exactly zero, and whole
    numbers stay whole.
    """
    cdef Py_ssize_t i, j
    cdef double mean, distance, nearest, reach, shift, heaviest = 0, weight = 0
    cdef const double* column
    panel.read(block)
    thin(&panel.reader, rows)
    if not panel.advance():
        return 0
    cdef const double* weights = panel.row_weights()
    cdef double* shares = &panel.columns[panel.scratch, 0]
    for i in range(panel.rows):
        heaviest = max(heaviest, weights[i])
    for i in range(panel.rows):
        weight += weights[i] / heaviest
    for i in range(panel.rows):
        shares[i] = weights[i] / heaviest / weight
    for j in range(panel.width - 1):
        column = &panel.columns[1 + j, 0]
        mean, nearest, reach, shift = dot(column, shares, panel.padded), INFINITY, 0, 0
        for i in range(panel.rows):
            if weights[i] > 0:
                distance = fabs(column[i] / 2 - mean / 2)  # in halves, which cannot overflow
                reach = max(reach, distance)
                if not distance >= nearest:
                    shift, nearest = column[i], distance
        scaling.shift[j] = shift
        scaling.exponent[j] = exponent_of(reach) + 1 if reach > nearest else exponent_of(fabs(shift))
    scaling.weight_exponent = exponent_of(heaviest) // 2
    return 0


def survey(Py_ssize_t variables, Py_ssize_t targets, block, Py_ssize_t rows):
    """Return the (shift, exponent, weight exponent) of `place_columns`."""
    shift, exponent = new_vector(variables + targets, cnp.NPY_DOUBLE), new_vector(variables + targets, cnp.NPY_INT)
    cdef Scaling scaling = Scaling(variables, targets, 1 + variables, <double*>shift.data, <int*>exponent.data, 0, NULL)
    place_columns(Panel(variables, targets, rows), block, rows, &scaling)
    return shift, exponent, scaling.weight_exponent


def add_extent(Panel panel, block, double[:, ::1] out):
    """Fold a block into each column's weighted sum, weighted sum of squares, minimum and maximum: the rows of `out`."""
    cdef Py_ssize_t i, j, k, rows, negative = 0
    cdef const double* column
    cdef vec value, weighted, sums, squares, least, most
    cdef const double* weights
    cdef double* hidden = &panel.columns[panel.scratch, 0]
    panel.read(block)
    require(out.shape[0] == 4 and out.shape[1] == panel.width)
    with nogil:
        while panel.advance():
            weights = panel.row_weights()
            rows = panel.padded
            for i in range(rows):
                hidden[i] = 0 if weights[i] > 0 else NAN
                negative += weights[i] < 0
            for j in range(panel.width):
                sums = squares = splat(0)
                least, most = splat(out[2, j]), splat(out[3, j])
                i, column = 0, &panel.columns[j, 0]
                ahead = next_span(&panel.ahead, 4, column)
                while i < rows:
                    ask(ahead, i)
                    value = load(column + i)
                    weighted = value * load(weights + i)
                    sums, squares = sums + weighted, multiply_add(weighted, value, squares)
                    least, most = lower(least, value + load(hidden + i)), upper(most, value + load(hidden + i))
                    i += LANES
                out[0, j] += total(sums)
                out[1, j] += total(squares)
                for k in range(LANES):
                    out[2, j], out[3, j] = min(out[2, j], lane(least, k)), max(out[3, j], lane(most, k))
    if negative:
        out[0, 0] = NAN


cpdef bint is_well_placed(const pair[:, ::1] sums, bint centred=True):
    """Tell whether the basis suited the data: no sum overflowed or vanished, and no shift lay far from its mean."""
    cdef Py_ssize_t j, k
    cdef double squares, weight = sums[0, 0].real
    for j in range(sums.shape[0]):
        squares = sums[j, j].real
        if j and squares == 0:
            for k in range(sums.shape[1]):
                if sums[j, k].real != 0:
                    return False
        elif not 1e-120 < squares < 1e120 or centred and j and sums[j, 0].real ** 2 > (1 - 1e-6) * weight * squares:
            return False
    return True


cdef int write_floor(const pair[:, ::1] sums, const Scaling* scaling, cnp.ndarray dtype_eps, double* floor) except -1:
    """A variable's is set by its dtype and its size before centring. A term inherits the worse share of its factors."""
    cdef Py_ssize_t j, factor, variables = scaling.variables
    cdef const double* eps = <double*>vector_data(dtype_eps, cnp.NPY_DOUBLE, variables)
    cdef double centre, squares
    require(scaling.size <= sums.shape[0] == sums.shape[1])
    for j in range(scaling.size):
        squares = sums[j, j].real
        floor[j] = NOISE * squares
        if 0 < j <= variables:
            # Mostly by the squares about the mean, so that the rank does not depend on which rows set the shift.
            floor[j] = NOISE * max(squares, 1.5 * (squares - sums[j, 0].real ** 2 / sums[0, 0].real))
            centre = centre_of(scaling, j - 1)
            squares += centre * (2 * sums[j, 0].real + centre * sums[0, 0].real)
            floor[j] += (ROUNDING_MARGIN * eps[j - 1]) ** 2 * max(squares, 0)
        elif j and squares > 0:
            for factor in scaling.recipes[2 * (j - 1 - variables):2 * (j - variables)]:
                floor[j] = max(floor[j], squares * floor[factor] / sums[factor, factor].real)
    return 0


def rounding_floor(const pair[:, ::1] sums, basis, cnp.ndarray dtype_eps):
    """Return, for [1, terms], the sum of squares below which a column's variation may be only rounding."""
    cdef Scaling scaling = scaling_of(basis, len(basis.shift) - len(dtype_eps))
    floor = new_vector(scaling.size, cnp.NPY_DOUBLE)
    write_floor(sums, &scaling, dtype_eps, <double*>floor.data)
    return floor
