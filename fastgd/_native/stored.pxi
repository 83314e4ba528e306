# What the loops over CSR and CSC share: their types, the stored values, and the check that lets them trust the
# indices.

from collections import namedtuple

Entries = namedtuple("Entries", "starts columns values")  # of some rows, as CSR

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

# The loops wait on scattered memory, so a second target is nearly free: several are taken in pairs, side by side.
ctypedef fused lanes:
    double
    duo


cdef inline lanes plus_times(lanes total, double factor, lanes value) noexcept nogil:
    if lanes is double:
        return multiply_add_one(factor, value, total)
    else:
        return multiply_add_duo(factor, value, total)


cdef inline cnp.ndarray new_positions(Py_ssize_t count, const position* like):
    return new_vector(count, cnp.NPY_INT32 if position is cnp.int32_t else cnp.NPY_INT64)


cdef inline const position* first_of(const position[::1] indices) noexcept nogil:
    if not indices.shape[0]:
        return NULL
    return &indices[0]


cdef double[::1] aligned_row(Py_ssize_t length):
    """Return room that begins a cache line, and shares none with other data. It is not cleared."""
    cdef cnp.npy_intp size = length + 2 * MARGIN
    cdef double[::1] room = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
    return room[MARGIN - <size_t>&room[0] % 64 // sizeof(double):]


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

    cdef inline bint is_float64(self) noexcept nogil:
        return self.kind == b"f" and self.size == 8

    cdef int reserve(self, Py_ssize_t count) except -1:
        """Make room to copy so many values. That then cannot fail."""
        self.room, self.capacity = new_vector(count + 1, cnp.NPY_DOUBLE), count + 1
        return 0

    cdef inline const double* read(self, Py_ssize_t first, Py_ssize_t last) except? NULL nogil:
        """Return an array that holds the values in the places from `first` up to `last`, until the next call."""
        return <const double*>self.data if self.is_float64() else self.copy(first, last)

    cdef double* copy(self, Py_ssize_t first, Py_ssize_t last) except? NULL nogil:
        """Do the same, with a copy that the caller may change."""
        cdef Py_ssize_t k, count = last - first, size = self.size
        cdef const char* source = self.data + first * size
        if count >= self.capacity:
            with gil:
                self.reserve(count + count // 4 + 1024)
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


cdef bint starts_in_order(const position* starts, Py_ssize_t lines, Py_ssize_t entries) noexcept nogil:
    cdef Py_ssize_t i
    cdef position falls = 0
    for i in range(lines):
        falls |= starts[i] > starts[i + 1]
    return not falls and starts[0] >= 0 and starts[lines] <= entries


cdef bint are_sound(
    const position* starts, Py_ssize_t lines, const position* indices, Py_ssize_t entries, Py_ssize_t width
) noexcept nogil:
    """Tell whether some lines start in order within the whole matrix's `indices`, and keep those under `width`."""
    cdef Py_ssize_t k
    cdef position signs = 0, last = min(width - 1, 0x7FFFFFFF) if position is cnp.int32_t else width - 1
    if not starts_in_order(starts, lines, entries):
        return False
    for k in range(starts[0], starts[lines]):
        signs |= indices[k] | (last - indices[k])
    return signs >= 0


cpdef require_sound(bint is_sound):
    if not is_sound:
        raise ValueError("The sparse X has indices out of range; X.check_format() tells more. Rebuild the matrix.")


def has_duplicates(const position[::1] starts, const position[::1] indices, Py_ssize_t width):
    """Tell whether any line has an index twice. The indices must have been checked."""
    cdef Py_ssize_t i, k, work = 0
    cdef bint found = False
    cdef position[::1] seen_in = new_positions(width, &starts[0])  # the last line, counted from 1
    with nogil:
        for i in range(1, starts.shape[0]):
            for k in range(starts[i - 1], starts[i]):
                found |= seen_in[indices[k]] == i
                seen_in[indices[k]] = i
            pause(&work, WIDE_WORK * (starts[i] - starts[i - 1]))
    return found


def renumber(const position[::1] indices, Py_ssize_t width, position[::1] out):
    """Return the indices that occur, in order, and write each one's place among those. They must have been checked."""
    cdef Py_ssize_t j, k, count = 0, work = 0
    cdef position[::1] place = new_positions(width, first_of(indices))
    used = new_vector(width, cnp.NPY_INTP)
    cdef Py_ssize_t[::1] index = used
    require(out.shape[0] == indices.shape[0])
    with nogil:
        for k in range(indices.shape[0]):
            place[indices[k]] = 1
            pause(&work, WIDE_WORK)
        for j in range(width):
            index[count] = j
            place[j], count = count, count + place[j]
        for k in range(indices.shape[0]):
            out[k] = place[indices[k]]
            pause(&work, WIDE_WORK)
    return used[:count]


def check_indices(const position[::1] starts, const position[::1] indices, Py_ssize_t width):
    cdef bint is_sound
    require(starts.shape[0])
    with nogil:
        is_sound = are_sound(&starts[0], starts.shape[0] - 1, first_of(indices), indices.shape[0], width)
    require_sound(is_sound)
