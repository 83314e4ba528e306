# Cython takes `vec` and `quad` for doubles, so it writes plain arithmetic on them, which C then applies to every lane.

cdef extern from "vectors.h" nogil:
    ctypedef double vec
    ctypedef double quad
    ctypedef long double duo  # so that a fused type can tell it from a double
    ctypedef float singles  # two in each lane
    ctypedef void inlined
    enum:
        LANES, TILE_ROWS, EXACT_ROWS, SUBTOTALS

    vec load(const double* source)
    vec load_once(const double* source)
    vec load_first(const double* source, Py_ssize_t count)
    vec load_first_singles(const float* source, Py_ssize_t count)
    void store(double* target, vec value)
    vec splat(double value)
    vec multiply_add(vec a, vec b, vec c)
    double multiply_add_one(double a, double b, double c)
    duo multiply_add_duo(double a, duo b, duo c)
    quad multiply_add_quad(double a, quad b, quad c)
    vec pair_up(vec a, vec b)
    singles multiply_add_singles(singles a, singles b, singles c)
    quad quad_of(double a, double b, double c, double d)
    void store_quad(double* target, quad value)
    double* opaque(double* address)
    double first_lane(quad value)
    vec lower(vec best, vec value)
    vec upper(vec best, vec value)
    double excess(double a, double b, double c)
    vec excesses(vec a, vec b, vec c)
    vec load_lanes(const void* source)
    vec load_evens(const double* source)
    quad load_quad(const void* source)
    vec EVENS(vec a, vec b)
    vec ODDS(vec a, vec b)
    void transpose(const quad* rows, vec* columns)
    void add_totals(double* out, const vec* four)
    void add_subtotals(double* out, const vec* four)
    void finish_subtotals(double* out, double* subtotals)
    double lane(vec value, int index)
    double total(vec value)
    void prefetch(const void* address)

ctypedef fused any_vec:
    vec
    singles


cdef inline double dot(const double* a, const double* b, Py_ssize_t length) noexcept nogil:
    """Return a @ b, for arrays that are padded with zeros to a whole vector."""
    cdef vec sums = splat(0)
    cdef Py_ssize_t i = 0
    while i < length:
        sums = multiply_add(load(a + i), load(b + i), sums)
        i += LANES
    return total(sums)


cdef inline void add_scaled(double* out, double factor, const double* values, Py_ssize_t length) noexcept nogil:
    """out += factor * values"""
    cdef Py_ssize_t i
    for i in range(length):
        out[i] += factor * values[i]


cdef inline vec load_upto(const cython.floating* values, Py_ssize_t count) noexcept nogil:
    if cython.floating is float:
        return load_lanes(values) if count >= LANES else load_first_singles(values, count)
    else:
        return load(values) if count >= LANES else load_first(values, count)


cdef inline double inner(const double* a, const double* b, Py_ssize_t length) noexcept nogil:
    """Return a @ b, for arrays that have no padding."""
    cdef Py_ssize_t k, i = 0
    cdef vec sums[4]  # so that no addition waits for the last
    for k in range(4):
        sums[k] = splat(0)
    while i + 4 * LANES <= length:
        for k in range(4):
            sums[k] = multiply_add(load(a + i + k * LANES), load(b + i + k * LANES), sums[k])
        i += 4 * LANES
    while i < length:
        sums[0] = multiply_add(load_upto(a + i, length - i), load_upto(b + i, length - i), sums[0])
        i += LANES
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]))
