# What the loops over CSR and CSC share: their types, the stored values, and a column's extent.

ctypedef fused position:
    cnp.int32_t
    cnp.int64_t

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
        cdef Py_ssize_t k, count = last - first, size = self.size
        cdef const char* source = self.data + first * size
        if count >= self.capacity:
            with gil:
                self.capacity = count + count // 4 + 1024
                self.room = new_vector(self.capacity, cnp.NPY_DOUBLE)
        cdef double* out = &self.room[0]
        for k in range(count * size // 64):  # the next run, since the loops will ask ahead only in the copy
            prefetch(source + count * size + 64 * k)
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
