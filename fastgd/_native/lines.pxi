# X as the residual and gradient loops see it: contiguous lines, which are its rows or its columns as memory has them.

cdef enum:
    WINDOW_VALUES = 16384  # of X's rows at a time: more make longer streams, and fewer stay cached for a second reading
    WINDOW_ROWS = 2040  # at most; also how much of a column is read at once
    NARROW_WINDOW = 120  # rows of few columns: y and the results are then much of the traffic, and all should overlap

cdef struct Lines:  # a window on some rows of X
    Py_ssize_t rows
    Py_ssize_t columns
    bint by_rows
    bint single  # float32, not float64
    const char* top
    Py_ssize_t stride  # bytes from one line to the next
    const Run* apart  # in place of `top` and `stride`, for columns that are separate arrays
    Py_ssize_t offset  # bytes from the top of X to the window
    Ahead* copied_from  # which asks memory for the next rows meanwhile, if the lines are a copy


cdef inline Lines lines_at(const void* top, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t stride) noexcept:
    """Describe columns of float64."""
    return Lines(rows, columns, False, False, <const char*>top, stride, NULL, 0, NULL)


cdef inline bint find_lines(array, Lines* X):
    """Describe a whole array as lines, and tell whether it can be read so."""
    if not (cnp.PyArray_CheckExact(array) and 1 <= cnp.PyArray_NDIM(array) <= 2 and cnp.PyArray_ISFLOAT(array)):
        return False
    cdef cnp.ndarray values = <cnp.ndarray>array
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(values), columns = values.shape[1] if values.ndim == 2 else 1
    cdef Py_ssize_t down = values.strides[0], across = values.strides[values.ndim - 1]
    cdef bint by_rows = columns > 1 and across == size
    X[0] = lines_at(values.data, values.shape[0], columns, down if by_rows else across)
    X.by_rows, X.single = by_rows, size == sizeof(float)
    return is_native(values) and columns > 0 and (by_rows or down == size or X.rows < 2)


cdef inline Py_ssize_t window_height(const Lines* X) noexcept nogil:
    """An odd number of eights, so that the streams of `add_dots` do not crowd into the same sets of the cache."""
    if X.columns <= (4 if X.by_rows else 12):
        return NARROW_WINDOW
    return min(WINDOW_VALUES // X.columns // 8 * 8 | 8, WINDOW_ROWS) if X.by_rows else WINDOW_ROWS


cpdef Py_ssize_t height_in_place(parts):
    """Return how many rows to take at a time if the parts can be read as lines where they lie, and else 0."""
    cdef Lines X, other
    if not find_lines(parts[0], &X):
        return 0
    for part in parts:
        other = X
        if not (find_lines(part, &other) and other.single == X.single):
            return 0
    return window_height(&X)


cdef inline Cut cut_lines(Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t targets, bint by_rows, n_jobs) except *:
    """Each task begins each line anew, if those are columns."""
    return cut_rows(rows, (columns + 4) * (1 + targets) / 6.0, columns * targets * (0.125 if by_rows else 2), 8, n_jobs)


cdef inline void move_window(Lines* X, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t step = X.stride if X.by_rows else sizeof(float) if X.single else sizeof(double)
    X.rows, X.offset = rows, start * step


cdef inline const char* line_start(const Lines* X, Py_ssize_t j) noexcept nogil:
    return (X.apart[j].data if X.apart else X.top + j * X.stride) + X.offset
