# What each pass does with one CSR row, which has `count` entries and is the i-th of its group.

cdef enum:
    SORTED_ROWS = 256  # in a group: more would change length less often, and spill from the first cache

cdef enum:  # a column's first sums: of its entries' squares, of one for each, and of their products with the panel
    SQUARES, COUNT, WITH_PANEL

cdef struct Multiplying:  # by one target's slopes, or by a pair's
    double* cells  # for each column its slopes, and then any gradient, which so share a cache line
    bint with_gradient
    bint is_bare  # whether the rows have no y or weights, as in most steps of an iteration, and so need no residuals
    const double* weights

cdef struct Spreading:  # the entries' products with four columns of a panel
    const quad* full  # for each row those four, times its weight
    quad* edge  # for each column its four sums

cdef struct Pairing:  # the same for the first four, and the entries' products with each other
    const quad* full
    quad* edge
    double* half
    Py_ssize_t pitch  # of `half`


cdef inline lanes* cell(const Multiplying* job, lanes* cells, Py_ssize_t column) noexcept nogil:
    return cells + (1 + job.with_gradient) * column


cdef inline void add_to_gradient(lanes* own, double entry, lanes residual) noexcept nogil:
    own[1] = plus_times(own[1], entry, residual)


cdef inline inlined multiply_row(
    const Multiplying* job, Py_ssize_t i, Py_ssize_t count, const position* column, const double* entry,
    lanes* residuals
) noexcept nogil:
    """Add the row's prediction to its residual, and then the row's part to the gradient.

    Bare rows have three `residuals` in all: the one they start from, and the sums of their squares and of themselves.
    """
    cdef Py_ssize_t j, k
    cdef lanes* cells = <lanes*>job.cells
    cdef lanes other, value = residuals[0 if job.is_bare else i]
    for k in range(count % 4):
        value = plus_times(value, entry[k], cell(job, cells, column[k])[0])
    for k in range(count % 4, count, 4):  # four at a time, since each row waits on its chain of additions
        other = entry[k] * cell(job, cells, column[k])[0]
        for j in range(1, 4):
            other = plus_times(other, entry[k + j], cell(job, cells, column[k + j])[0])
        value += other
    if job.is_bare:
        residuals[1], residuals[2] = residuals[1] + value * value, residuals[2] + value
    else:
        residuals[i] = value
    if job.with_gradient:
        value = value if job.is_bare else job.weights[i] * value
        for k in range(count % 4):
            add_to_gradient(cell(job, cells, column[k]), entry[k], value)
        for k in range(count % 4, count, 4):
            for j in range(4):
                add_to_gradient(cell(job, cells, column[k + j]), entry[k + j], value)


cdef inline inlined spread_row(
    const Spreading* job, Py_ssize_t i, Py_ssize_t count, const position* column, const double* entry
) noexcept nogil:
    cdef Py_ssize_t k
    cdef quad full = job.full[i]
    for k in range(count):
        job.edge[column[k]] = multiply_add_quad(entry[k], full, job.edge[column[k]])


cdef inline inlined pair_row(
    const Pairing* job, Py_ssize_t i, Py_ssize_t count, const position* column, const double* entry
) noexcept nogil:
    cdef Py_ssize_t a, b
    cdef quad weighted, full = job.full[i], weight = quad_of((<const double*>(job.full + i))[WITH_PANEL], 0, 0, 0)
    cdef double* products
    for a in range(count):
        weighted, products = multiply_add_quad(entry[a], weight, full), opaque(job.half + column[a] * job.pitch)
        job.edge[column[a]] = multiply_add_quad(entry[a], weighted, job.edge[column[a]] + quad_of(0, 1, 0, 0))
        for b in range(a):
            products[column[b]] = multiply_add_one(first_lane(weighted), entry[b], products[column[b]])
