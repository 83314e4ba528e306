# Between the arrays of any dtype and stride, and contiguous columns of float64.

cdef enum:
    LONG_ROW = 120  # values; longer rows lie so far apart that a panel's worth would crowd into few sets of the cache
    FEW_ROWS = 32  # of those, that are copied at a time
    ALONG_ROW = 24  # values ahead, that are asked for in each

ctypedef fused number:
    double
    float
    cnp.int64_t
    cnp.int32_t
    cnp.int16_t
    cnp.int8_t
    cnp.uint8_t

cdef struct Affine:  # a value enters the panel as value * factor + offset
    double factor
    double offset


cdef inline void copy_column(
    const number* source, Py_ssize_t step, Py_ssize_t first, Py_ssize_t rows, Affine affine, double* out
) noexcept nogil:
    cdef Py_ssize_t i = first
    if number is double or number is float:
        while step == 1 and i + LANES <= rows:
            store(out + i, multiply_add(load_lanes(source + i), splat(affine.factor), splat(affine.offset)))
            i += LANES
    elif step == 1:  # apart, so that the compiler vectorises it
        for i in range(first, rows):
            out[i] = source[i] * affine.factor + affine.offset
        return
    for i in range(i, rows):
        out[i] = source[i * step] * affine.factor + affine.offset


cdef inline inlined copy_four(
    const number* source, Py_ssize_t step, Py_ssize_t rows, Py_ssize_t count, const Affine* affine, double* out,
    Py_ssize_t pitch, const double** ahead
) noexcept nogil:
    """Copy two to four columns that lie side by side, for a whole number of vectors of rows."""
    cdef Py_ssize_t i = 0, k
    cdef quad quads[LANES]
    cdef vec columns[4]
    cdef vec factors[4]
    cdef vec offsets[4]
    for k in range(4):
        factors[k], offsets[k] = splat(affine[min(k, count - 1)].factor), splat(affine[min(k, count - 1)].offset)
    while i < rows:
        ask(ahead[0], i)
        ask(ahead[1], i)
        for k in range(LANES):
            quads[k] = load_quad(source + k * step)
        transpose(quads, columns)
        for k in range(4):
            if k < 2 or k < count:
                store(out + k * pitch + i, multiply_add(columns[k], factors[k], offsets[k]))
        i, source = i + LANES, source + LANES * step


cdef void copy_rows(
    const number* source, Py_ssize_t step, Py_ssize_t rows, Py_ssize_t count, const Affine* affine, double* out,
    Py_ssize_t pitch, Ahead* ahead
) noexcept nogil:
    cdef Py_ssize_t i = 0, j, k, group, height
    # A row of two or three borrows the rest of its four from the next row, so that must follow it in memory.
    cdef Py_ssize_t safe = rows if count >= 4 else rows - 1 if step == count else 0
    cdef const double* spans[2]
    spans[0] = spans[1] = out
    while i + LANES <= safe:
        height = (safe - i) // LANES * LANES if step <= LONG_ROW else min((safe - i) // LANES * LANES, FEW_ROWS)
        for group in range((count + 3) // 4):
            j = max(0, min(4 * group, count - 4))  # the last four overlap their neighbours, not the row's end
            if step <= LONG_ROW:
                spans[0] = next_span(ahead, 4, out)
                spans[1] = next_span(ahead, 4, out)
            else:  # the processor cannot follow so many rows. Two groups share a cache line, so each asks for half
                for k in range(group % 2, height, 2):
                    prefetch(source + (i + k) * step + j + ALONG_ROW)
            if count >= 4:  # apart, so that the compiler drops the tests of the count
                copy_four(source + i * step + j, step, height, 4, affine + j, out + j * pitch + i, pitch, spans)
            else:
                copy_four(source + i * step, step, height, count, affine, out + i, pitch, spans)
        i += height
    for j in range(count if i < rows else 0):
        copy_column(source + j, step, i, rows, affine[j], out + j * pitch)


cdef inline void copy_numbers(
    const number* source, Run run, Py_ssize_t rows, const Affine* affine, double* out, Py_ssize_t pitch, Ahead* ahead
) noexcept nogil:
    cdef Py_ssize_t step = run.stride // <Py_ssize_t>sizeof(number)
    if run.count == 1:
        look_ahead(ahead, 1)
        copy_column(source, step, 0, rows, affine[0], out)
    else:
        copy_rows(source, step, rows, run.count, affine, out, pitch, ahead)


cdef inline void copy_run(
    Run run, Py_ssize_t start, Py_ssize_t rows, const Affine* affine, double* out, Py_ssize_t pitch, Ahead* ahead
) noexcept nogil:
    """Copy some rows of a run into columns that are `pitch` apart."""
    cdef const char* data = run.data + start * run.stride
    if run.kind == b"f" and run.itemsize == 8:
        copy_numbers(<const double*>data, run, rows, affine, out, pitch, ahead)
    elif run.kind == b"f":
        copy_numbers(<const float*>data, run, rows, affine, out, pitch, ahead)
    elif run.kind != b"i":
        copy_numbers(<const cnp.uint8_t*>data, run, rows, affine, out, pitch, ahead)
    elif run.itemsize == 8:
        copy_numbers(<const cnp.int64_t*>data, run, rows, affine, out, pitch, ahead)
    elif run.itemsize == 4:
        copy_numbers(<const cnp.int32_t*>data, run, rows, affine, out, pitch, ahead)
    elif run.itemsize == 2:
        copy_numbers(<const cnp.int16_t*>data, run, rows, affine, out, pitch, ahead)
    else:
        copy_numbers(<const cnp.int8_t*>data, run, rows, affine, out, pitch, ahead)


cdef inline void copy_lane(
    const double* values, Py_ssize_t lanes, Py_ssize_t rows, cython.floating* out, Py_ssize_t step
) noexcept nogil:
    """Write one of several interleaved columns to the same column of `out`, whose rows are `step` apart."""
    cdef Py_ssize_t i
    if step == 1:  # apart, so that the compiler vectorises it
        for i in range(rows):
            out[i] = values[i]
    else:
        for i in range(rows):
            out[i * step] = values[i * lanes]


cdef inline void write_column(
    const double* values, Py_ssize_t rows, cython.floating* out, Py_ssize_t step
) noexcept nogil:
    copy_lane(values, 1, rows, out, step)
