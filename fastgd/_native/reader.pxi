# A block of rows, as runs of memory.

cdef struct Run:  # columns that lie side by side in memory
    const char* data
    Py_ssize_t stride  # bytes from one row to the next
    Py_ssize_t count
    Py_ssize_t itemsize
    Py_ssize_t column  # where the first of them goes in the panel
    char kind

cdef struct Reader:  # a block's runs
    Run* runs
    Py_ssize_t room
    Py_ssize_t count
    Py_ssize_t rows


cdef inline bint is_native(cnp.ndarray array):
    """Tell whether `number` covers the array. Any other is converted, a block at a time."""
    cdef char kind = array.descr.kind
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if not (kind == b"i" or kind == b"f" and size in (4, 8) or kind in b"ub" and size == 1):
        return False
    return cnp.PyArray_ISBEHAVED_RO(array) and array.strides[0] & (size - 1) == 0


def reads_in_place(parts):
    for part in parts:
        if not (cnp.PyArray_Check(part) and is_native(part)):
            return False
    return True


def plain_columns(X, y, bint may_be_single=False):
    """Return the columns of a matrix that has rows and a vector to match, both float64 or maybe float32. Else, 0."""
    if not (cnp.PyArray_CheckExact(X) and cnp.PyArray_CheckExact(y)):
        return 0
    cdef cnp.ndarray matrix = <cnp.ndarray>X, vector = <cnp.ndarray>y
    if not (matrix.ndim == 2 and vector.ndim == 1 and 0 < matrix.shape[0] == vector.shape[0]):
        return 0
    for array in matrix, vector:
        if not (cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE or may_be_single and is_single(array)):
            return 0
    return matrix.shape[1] if is_native(matrix) and is_native(vector) else 0


cdef Py_ssize_t add_runs(Reader* reader, cnp.ndarray array, Py_ssize_t column, Py_ssize_t end) except -1:
    """List an array's columns, which go to the panel from `column` on, and return how many it has."""
    require(1 <= array.ndim <= 2 and (reader.rows < 0 or reader.rows == array.shape[0]))
    cdef Py_ssize_t j, size = cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t count = array.shape[1] if array.ndim == 2 else 1
    cdef Py_ssize_t across = array.strides[1] if array.ndim == 2 else 0
    cdef Py_ssize_t together = count if across == size and count else 1
    require(column + count <= end)
    reader.rows = array.shape[0]
    if reader.count + count // together > reader.room:
        reader.runs = <Run*>resized(reader.runs, (2 * reader.room + count // together + 2) * sizeof(Run))
        reader.room = 2 * reader.room + count // together + 2
    for j in range(count // together):
        reader.runs[reader.count] = Run(
            array.data + j * across, array.strides[0], together, size, column + j, array.descr.kind
        )
        reader.count += 1
    return count


cdef void thin(Reader* reader, Py_ssize_t most) noexcept:
    """Keep at most so many rows, spread through the block."""
    cdef Py_ssize_t j, step = ((reader.rows - 1) // max(most, 1) + 1) | 1  # odd, since many patterns repeat evenly
    if step > 1:
        reader.rows = (reader.rows - 1) // step + 1
        for j in range(reader.count):
            reader.runs[j].stride *= step
