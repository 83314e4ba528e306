# _sources/basis.py's Basis as the loops see it, and the way from it back to the user's units.

cdef struct Scaling:  # points into a Basis, which must outlive it
    Py_ssize_t variables
    Py_ssize_t targets
    Py_ssize_t size  # of [1, terms]
    double* shift
    int* exponent
    int weight_exponent
    const Py_ssize_t* recipes  # two for each term of degree 2 and up


cdef Scaling scaling_of(basis, Py_ssize_t targets) except *:
    cdef Py_ssize_t count = len(basis.shift)
    cdef Scaling scaling = blank_scaling(count - targets, targets, basis.recipes)
    scaling.shift = <double*>vector_data(basis.shift, cnp.NPY_DOUBLE, count)
    scaling.exponent = <int*>vector_data(basis.exponent, cnp.NPY_INT, count)
    scaling.weight_exponent = basis.weight_exponent
    return scaling


cdef Scaling blank_scaling(Py_ssize_t variables, Py_ssize_t targets, recipes) except *:
    cdef Scaling scaling = Scaling(variables, targets, 1 + variables, NULL, NULL, 0, NULL)
    require(variables >= 0 and targets >= 0)
    if recipes is not None:
        scaling.size += len(recipes)
        scaling.recipes = <Py_ssize_t*>vector_data(recipes, cnp.NPY_INTP, 2 * len(recipes))
    return scaling


cdef inline double scaled(double value, int exponent) noexcept nogil:
    """Return ldexp(value, exponent), mostly without a call."""
    cdef cnp.int64_t bits = <cnp.int64_t>(1023 + exponent) << 52
    return value * (<double*>&bits)[0] if -1023 < exponent < 1024 else ldexp(value, exponent)


cdef inline double centre_of(const Scaling* scaling, Py_ssize_t k) noexcept nogil:
    return scaled(scaling.shift[k], -scaling.exponent[k])


cdef int term_exponent(const Scaling* scaling, Py_ssize_t column) noexcept nogil:
    cdef int exponent = 0
    cdef const Py_ssize_t* recipe
    while column > scaling.variables:
        recipe = scaling.recipes + 2 * (column - 1 - scaling.variables)
        column, exponent = recipe[0], exponent + scaling.exponent[recipe[1] - 1]
    return exponent + scaling.exponent[column - 1] if column else 0


cdef int write_theta(const Scaling* scaling, wide* raw, cnp.ndarray moves, double* theta) except -1:
    """`raw` holds each target's centred coefficients, and is overwritten."""
    cdef Py_ssize_t j, k, to, source, count = moves.shape[0]
    cdef const Py_ssize_t* move = <Py_ssize_t*>vector_data(moves, cnp.NPY_INTP, 3 * count)
    for k in range(scaling.variables, scaling.variables + scaling.targets):
        for j in range(count - 1, -1, -1):
            source, to = move[3 * j], move[3 * j + 1]
            raw[to] = plus(raw[to], times(raw[source], widen(-centre_of(scaling, move[3 * j + 2]))))
        raw[0] = plus(raw[0], widen(centre_of(scaling, k)))
        for j in range(scaling.size):
            theta[j] = scaled(raw[j].high, scaling.exponent[k] - term_exponent(scaling, j))
        raw, theta = raw + scaling.size, theta + scaling.size
    return 0


cdef cnp.ndarray to_theta(const Scaling* scaling, wide* raw, cnp.ndarray moves):
    theta = new_matrix(scaling.targets, scaling.size, cnp.NPY_DOUBLE)
    write_theta(scaling, raw, moves, <double*>theta.data)
    return theta


def unshift(cnp.ndarray centred, basis, cnp.ndarray moves):
    """Return each target's theta in the user's units. `moves` are those by which the terms follow a shift of X."""
    cdef Scaling scaling = scaling_of(basis, len(centred))
    copy = cnp.PyArray_NewCopy(centred, cnp.NPY_CORDER)
    return to_theta(&scaling, <wide*>vector_data(copy, cnp.NPY_CDOUBLE, scaling.targets * scaling.size), moves)
