# Where each column's stored entries lie, and how far they spread.

from libc.math cimport hypot

cdef struct ColumnExtent:  # fills a cache line
    quad sums  # weighted, of its entries, their squares, and 1; then how many have any weight
    double least
    double most
    double factor  # each entry is read as entry * factor + offset
    double offset


@cython.ufunc
cdef double times_two_to(double value, int exponent) noexcept nogil:
    """np.ldexp in a fifth of the time, which shows where there are about as many columns as entries."""
    return scaled(value, exponent)


@cython.ufunc
cdef double length_of(double a, double b) noexcept nogil:
    """The same for np.hypot."""
    return sqrt(a * a + b * b) if 1e-100 < max(fabs(a), fabs(b)) < 1e100 else hypot(a, b)


cdef inline inlined note_entry(ColumnExtent* column, double entry, double weight) noexcept nogil:
    cdef double value = multiply_add_one(entry, column.factor, column.offset), weighted = weight * value
    column.sums += quad_of(weighted, weighted * value, weight, weight > 0)
    if weight > 0:
        column.least, column.most = min(value, column.least), max(value, column.most)


cdef inline inlined note_entries(
    ColumnExtent* columns, const position* column, const double* entry, Py_ssize_t count, Py_ssize_t lead, double weight
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        prefetch(columns + column[k + lead])
        prefetch(entry + k + 512)
        note_entry(columns + column[k], entry[k], weight)


@cython.final
cdef class StoredExtent:
    """The sums of `add_extent` over the entries of some rows, whose values are read as entry * factor + offset."""

    cdef double[::1] room
    cdef ColumnExtent* columns
    cdef Py_ssize_t p, work

    def __cinit__(self, const double[::1] factor, const double[::1] offset):
        cdef Py_ssize_t j
        require(factor.shape[0] == offset.shape[0])
        self.p, self.room = factor.shape[0], aligned_row(8 * factor.shape[0])
        self.columns = <ColumnExtent*>&self.room[0]
        with nogil:
            for j in range(self.p):
                self.columns[j] = ColumnExtent(quad_of(0, 0, 0, 0), INFINITY, -INFINITY, factor[j], offset[j])

    def add_csr(
        self, const position[::1] starts, const position[::1] indices, Values values, const double[::1] weights
    ):
        cdef Py_ssize_t i = 0, last, lead, rows = starts.shape[0] - 1, first = starts[0], stop = starts[rows]
        cdef bint weighted = weights is not None
        cdef const double* entry
        cdef ColumnExtent* columns = self.columns
        require(not weighted or weights.shape[0] == rows)
        with nogil:
            while first < stop:
                last = starts[i + 1] if weighted else min(first + 1024, stop)  # without weights, rows do not matter
                entry = values.read(first, last)
                lead = 16 if last + 16 <= stop else 0
                if weighted:  # apart, so that the compiler drops the weight where it is 1
                    note_entries(columns, &indices[first], entry + first, last - first, lead, weights[i])
                else:
                    note_entries(columns, &indices[first], entry + first, last - first, lead, 1)
                pause(&self.work, 2 * WIDE_WORK * (last - first))
                first, i = last, i + 1

    def add_csc(
        self, const position[::1] begin, const position[::1] end, const position[::1] indices, Py_ssize_t first,
        Values values, const double[::1] weights
    ):
        """The weights begin at row `first`."""
        cdef Py_ssize_t j, k
        cdef bint weighted = weights is not None
        cdef ColumnExtent column  # a copy, which can stay in registers
        cdef const double* entry
        require(self.p == begin.shape[0] == end.shape[0])
        with nogil:
            for j in range(self.p):
                column, entry = self.columns[j], values.read(begin[j], end[j])
                for k in range(begin[j], end[j]):
                    note_entry(&column, entry[k], weights[indices[k] - first] if weighted else 1)
                self.columns[j] = column
                pause(&self.work, WIDE_WORK * (end[j] - begin[j]))

    def finish(self):
        """Return the four rows of `add_extent`, then the entries' weight, and how many have any."""
        cdef Py_ssize_t j
        cdef const double* sums
        result = new_matrix(6, self.p, cnp.NPY_DOUBLE)
        cdef double[:, ::1] out = result
        with nogil:
            for j in range(self.p):
                sums = <const double*>&self.columns[j].sums
                out[0, j], out[1, j], out[4, j], out[5, j] = sums[0], sums[1], sums[2], sums[3]
                out[2, j], out[3, j] = self.columns[j].least, self.columns[j].most
        return result
