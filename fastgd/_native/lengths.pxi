# Loops over short CSR rows of uneven length would spend most of their time on mispredicted ends. So a group of rows is
# taken in order of length, and each short length gets loops of its own, which the compiler unrolls.

cdef enum:
    SORTED_ROWS = 256  # in a group: more would change length less often, and spill from the first cache
    LONG = 17  # entries; rows of so many or more share one loop

SPARSE_HEIGHT = SORTED_ROWS

cdef struct ByLength:
    cnp.uint8_t rows[LONG + 1][SORTED_ROWS]
    cnp.uint8_t* ends[LONG + 1]
    Py_ssize_t ahead  # the next entry to ask memory for, in a later group: the processor cannot foresee this order


cdef inline void sort_by_length(const position* starts, Py_ssize_t rows, ByLength* order) noexcept nogil:
    cdef Py_ssize_t i, length
    for length in range(LONG + 1):
        order.ends[length] = order.rows[length]
    for i in range(rows):
        length = min(<Py_ssize_t>starts[i + 1] - starts[i], LONG)
        order.ends[length][0], order.ends[length] = i, order.ends[length] + 1
    order.ahead = starts[rows]


cdef inline inlined ask_for_entries(const position* indices, const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range((count + 7) // 8):
        prefetch(values + 8 * k)
        prefetch(indices + 8 * k)
