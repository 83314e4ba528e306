# The one place that knows about strides and dtypes.

cdef enum:
    NARROW = 32  # columns; with fewer, the copy is much of a pass's time, so memory must be kept busy during it

ctypedef fused number:
    double
    float
    cnp.int64_t
    cnp.int32_t
    cnp.int16_t
    cnp.int8_t
    cnp.uint8_t

cdef struct Run:  # columns that lie side by side in memory
    const char* data
    Py_ssize_t stride  # bytes from one row to the next
    Py_ssize_t count
    Py_ssize_t itemsize
    Py_ssize_t column  # where the first of them goes in the panel
    char kind

cdef struct Affine:  # a value enters the panel as value * factor + offset
    double factor
    double offset

cdef struct Reader:  # a block's runs, and how far the request for the next rows has got
    Run* runs
    Py_ssize_t room
    Py_ssize_t count
    Py_ssize_t rows
    Py_ssize_t next_row
    Py_ssize_t height
    Py_ssize_t next_run
    const char* ahead
    const char* ahead_end
    Py_ssize_t pace  # cache lines to ask for with each four vectors that are read


cdef inline bint is_native(cnp.ndarray array):
    """Tell whether `number` covers the array. Any other is converted, a block at a time."""
    cdef char kind = array.descr.kind
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if not (kind == b"i" or kind == b"f" and size in (4, 8) or kind in b"ub" and size == 1):
        return False
    return cnp.PyArray_ISBEHAVED_RO(array) and array.strides[0] % size == 0


def reads_in_place(parts):
    for part in parts:
        if not (cnp.PyArray_Check(part) and is_native(part)):
            return False
    return True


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


cdef bint aim(Reader* reader) noexcept nogil:
    """Point the request at the next rows of the next run, and return whether there was one."""
    cdef Run* run
    while reader.next_run < reader.count and reader.next_row < reader.rows:
        run = &reader.runs[reader.next_run]
        reader.next_run += 1
        if 0 < run.stride <= 2 * run.count * run.itemsize + 64:  # else most of those lines hold other data
            reader.ahead = run.data + reader.next_row * run.stride
            reader.ahead_end = reader.ahead + reader.height * run.stride
            return True
    reader.pace = 0
    return False


cdef inline void look_ahead(Reader* reader, Py_ssize_t lines) noexcept nogil:
    """Ask for a few more cache lines of the next rows, so that memory works while the arithmetic does."""
    cdef Py_ssize_t count, _
    cdef const char* ahead
    while lines and reader.pace and (reader.ahead < reader.ahead_end or aim(reader)):
        ahead = reader.ahead
        count = min(lines, (reader.ahead_end - ahead + 63) >> 6)
        for _ in range(count):
            prefetch(ahead)
            ahead += 64
        reader.ahead = ahead
        lines -= count


cdef inline void keep_pace(Reader* reader) noexcept nogil:
    """The same for an inner loop, in the fewest instructions: it may ask for a line or two too many."""
    cdef const char* ahead
    if reader.ahead < reader.ahead_end or reader.pace and aim(reader):
        ahead = reader.ahead
        prefetch(ahead)
        prefetch(ahead + 64)
        if reader.pace > 2:
            prefetch(ahead + 128)
            prefetch(ahead + 192)
        reader.ahead = ahead + 64 * reader.pace


cdef inline void copy_column(
    const number* source, Py_ssize_t step, Py_ssize_t first, Py_ssize_t rows, Affine affine, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if step == 1:  # apart, so that the compiler vectorises it
        for i in range(first, rows):
            out[i] = source[i] * affine.factor + affine.offset
    else:
        for i in range(first, rows):
            out[i] = source[i * step] * affine.factor + affine.offset


cdef void copy_numbers(
    const number* source, Run run, Py_ssize_t rows, const Affine* affine, double* out, Py_ssize_t pitch,
    Reader* reader
) noexcept nogil:
    cdef Py_ssize_t i = 0, j, k, group, step = run.stride // <Py_ssize_t>sizeof(number)
    cdef quad quads[LANES]
    cdef vec columns[4]
    # A row of two or three borrows the rest of its four from the next row, so that must follow it in memory.
    cdef Py_ssize_t safe = rows if run.count >= 4 else rows - 1 if step == run.count > 1 else 0
    while i + LANES <= safe:
        for group in range((run.count + 3) // 4):
            j = max(0, min(4 * group, run.count - 4))  # the last four overlap their neighbours, not the row's end
            for k in range(LANES):
                quads[k] = load_quad(source + (i + k) * step + j)
            if run.count < NARROW:
                keep_pace(reader)
            transpose(quads, columns)
            for k in range(4):
                if k < 2 or k < run.count:
                    columns[k] = multiply_add(columns[k], splat(affine[j + k].factor), splat(affine[j + k].offset))
                    store(out + (j + k) * pitch + i, columns[k])
        i += LANES
    for j in range(run.count if i < rows else 0):
        if reader.count + run.count < NARROW:
            look_ahead(reader, (rows - i) // 16)
        copy_column(source + j, step, i, rows, affine[j], out + j * pitch)


cdef inline void copy_run(
    Run run, Py_ssize_t start, Py_ssize_t rows, const Affine* affine, double* out, Py_ssize_t pitch,
    Reader* reader
) noexcept nogil:
    """Copy some rows of a run into columns that are `pitch` apart."""
    cdef const char* data = run.data + start * run.stride
    if run.kind == b"f" and run.itemsize == 8:
        copy_numbers(<const double*>data, run, rows, affine, out, pitch, reader)
    elif run.kind == b"f":
        copy_numbers(<const float*>data, run, rows, affine, out, pitch, reader)
    elif run.kind != b"i":
        copy_numbers(<const cnp.uint8_t*>data, run, rows, affine, out, pitch, reader)
    elif run.itemsize == 8:
        copy_numbers(<const cnp.int64_t*>data, run, rows, affine, out, pitch, reader)
    elif run.itemsize == 4:
        copy_numbers(<const cnp.int32_t*>data, run, rows, affine, out, pitch, reader)
    elif run.itemsize == 2:
        copy_numbers(<const cnp.int16_t*>data, run, rows, affine, out, pitch, reader)
    else:
        copy_numbers(<const cnp.int8_t*>data, run, rows, affine, out, pitch, reader)


cdef inline void write_column(
    const double* values, Py_ssize_t rows, cython.floating* out, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t i
    if step == 1:
        for i in range(rows):
            out[i] = values[i]
    else:
        for i in range(rows):
            out[i * step] = values[i]
