# What the loops over CSR and CSC share: their types, and the stored values.

ctypedef fused position:
    cnp.int32_t
    cnp.int64_t

ctypedef fused targets:  # these loops wait on scattered memory and mispredicted ends, so a second target is nearly free
    double
    duo

ctypedef fused stored:
    cnp.int8_t
    cnp.int16_t
    cnp.int32_t
    cnp.int64_t
    cnp.uint8_t
    cnp.uint16_t
    cnp.uint32_t
    cnp.uint64_t
    float
    double
    cnp.longdouble_t

cdef struct ColumnExtent:  # of a column's entries
    double total
    double squares
    double least
    double most
    double weight
    double count
    double factor  # each entry is read as entry * factor + offset
    double offset


cdef inline cnp.ndarray new_positions(Py_ssize_t count, const position* like):
    return new_vector(count, cnp.NPY_INT32 if position is cnp.int32_t else cnp.NPY_INT64)


cdef inline void convert(const stored* values, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = <double>values[k]


@cython.final
cdef class Values:
    """Reads a matrix's values as float64, a short run at a time. Each thread needs its own."""

    cdef cnp.ndarray array
    cdef const char* data
    cdef Py_ssize_t size
    cdef char kind
    cdef double[::1] room
    cdef Py_ssize_t capacity

    def __cinit__(self, cnp.ndarray array):
        self.array, self.data, self.size, self.kind = array, array.data, cnp.PyArray_ITEMSIZE(array), array.descr.kind
        require(cnp.PyArray_ISCARRAY_RO(array) and self.kind in b"biuf" and array.descr.type != b"e")

    cdef inline const double* read(self, Py_ssize_t first, Py_ssize_t last) except? NULL nogil:
        """Return an array that holds the values in the places from `first` up to `last`, until the next call."""
        return <const double*>self.data if self.kind == b"f" and self.size == 8 else self.copy(first, last)

    cdef double* copy(self, Py_ssize_t first, Py_ssize_t last) except? NULL nogil:
        """Do the same, with a copy that the caller may change."""
        cdef Py_ssize_t count = last - first, size = self.size
        cdef const char* source = self.data + first * size
        if count >= self.capacity:
            with gil:
                self.capacity = 2 * count + 1024
                self.room = new_vector(self.capacity, cnp.NPY_DOUBLE)
        cdef double* out = &self.room[0]
        if self.kind == b"f":
            if size == 4:
                convert(<const float*>source, count, out)
            elif size == 8:
                convert(<const double*>source, count, out)
            else:
                convert(<const cnp.longdouble_t*>source, count, out)
        elif self.kind == b"i":
            if size == 1:
                convert(<const cnp.int8_t*>source, count, out)
            elif size == 2:
                convert(<const cnp.int16_t*>source, count, out)
            elif size == 4:
                convert(<const cnp.int32_t*>source, count, out)
            else:
                convert(<const cnp.int64_t*>source, count, out)
        elif size == 1:
            convert(<const cnp.uint8_t*>source, count, out)
        elif size == 2:
            convert(<const cnp.uint16_t*>source, count, out)
        elif size == 4:
            convert(<const cnp.uint32_t*>source, count, out)
        else:
            convert(<const cnp.uint64_t*>source, count, out)
        return out - first


cdef inline void note_entry(ColumnExtent* column, double entry, double weight) noexcept nogil:
    cdef double value = entry * column.factor + column.offset
    column.total += weight * value
    column.squares += weight * value * value
    if weight > 0:
        column.least, column.most = min(column.least, value), max(column.most, value)
        column.weight += weight
        column.count += 1


@cython.final
cdef class Product:
    """out += [1, X] @ theta, and sums += [out, 1, X].T @ (weights * out), for one target or two side by side.

    `shift` is taken from each column's stored entries. `sums` may end before the columns of X, or be None.
    """

    cdef tuple arrays
    cdef Py_ssize_t rows, columns, count
    cdef const double* theta
    cdef double* out
    cdef const double* shift
    cdef const double* weights
    cdef double* sums
    cdef bint with_gradient

    def __cinit__(self, cnp.ndarray theta, cnp.ndarray out, cnp.ndarray shift, cnp.ndarray weights, cnp.ndarray sums):
        self.arrays, self.rows, self.columns = (theta, out, shift, weights, sums), len(out), len(theta) - 1
        self.count = theta.shape[1]
        require(theta.ndim == 2 and 1 <= self.count <= 2)
        self.theta = <double*>vector_data(theta, cnp.NPY_DOUBLE, (1 + self.columns) * self.count)
        self.out = <double*>vector_data(out, cnp.NPY_DOUBLE, self.rows * self.count)
        if shift is not None:
            self.shift = <double*>vector_data(shift, cnp.NPY_DOUBLE, self.columns)
        if weights is not None:
            self.weights = <double*>vector_data(weights, cnp.NPY_DOUBLE, self.rows)
        if sums is not None:
            self.with_gradient = len(sums) > 2
            self.sums = <double*>vector_data(sums, cnp.NPY_DOUBLE, (2 + self.with_gradient * self.columns) * self.count)
