# Pack a panel's rows into strips: STRIP columns wide, and each one run of memory, a row after a row.
#
# Rough strips hold two rows in one, as two float32 in each lane, which halves the time of their products. The sums are
# then such pairs too, until they are carried.

cdef enum:
    ROWS_AT_ONCE = 8  # that are packed from X: few enough for the processor to follow each along its length
    COLUMNS_AHEAD = 8  # that are asked for, since a panel has too little of each for the processor to notice

cdef struct Strips:
    double* values
    Py_ssize_t pitch  # from one strip to the next
    double* factors  # the panel's `affine`, as two arrays that load as vectors
    double* offsets
    bint is_rough


cdef inline double* strip_at(Strips strips, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return strips.values + column // STRIP * strips.pitch + row * STRIP + column % STRIP


cdef cnp.ndarray new_strips(Strips* strips, Py_ssize_t rows, Py_ssize_t columns, bint is_rough):
    """Point the strips into new memory, and return that."""
    strips.is_rough = is_rough
    strips.pitch = round_up(rows, 8) * STRIP + 8  # an odd number of lines, to spread over the cache
    columns = round_up(columns, STRIP)
    cdef cnp.npy_intp size = 8 + columns // STRIP * strips.pitch + 2 * columns
    cdef cnp.ndarray room = cnp.PyArray_EMPTY(1, &size, cnp.NPY_DOUBLE, 0)
    strips.values = <double*>round_up(<Py_ssize_t>room.data, 64)
    strips.factors = strip_at(strips[0], 0, columns)
    strips.offsets = strips.factors + columns
    memset(strips.factors - strips.pitch, 0, (strips.pitch + 2 * columns) * sizeof(double))  # for the idle columns
    return room


cdef int read_to_pack(Panel panel, tuple block, Strips strips) except -1:
    """Move to the top of a block. An X of floats will bypass the panel, if it needs no weights and no terms."""
    cdef Py_ssize_t j
    panel.read(block)
    panel.bypassed = 0 if panel.weighted or not panel.terms == panel.variables >= LANES else packable_runs(panel)
    for j in range(panel.needed):
        strips.factors[j], strips.offsets[j] = panel.affine[j].factor, panel.affine[j].offset
    return 0


cdef Py_ssize_t packable_runs(Panel panel) noexcept:
    """Return how many runs X has if `pack_rows` or `pack_columns` can read it, and otherwise 0."""
    cdef const Run* X = panel.reader.runs
    cdef Py_ssize_t j
    if X.count == panel.variables:
        return X.kind == b"f" and not panel.origin
    for j in range(panel.variables):
        if not (X[j].count == 1 and X[j].kind == b"f" and X[j].stride == X[j].itemsize == X.itemsize):
            return 0
    return 0 if panel.origin and panel.targets else panel.variables


cdef void pack_panel(Panel panel, Strips strips) noexcept nogil:
    cdef Py_ssize_t j
    if not panel.bypassed:
        for j in range((panel.needed - 1) // LANES + 1):
            turn_columns(panel, j * LANES, strips)
    elif panel.reader.runs.itemsize == 8:
        pack_X(panel, <const double*>panel.reader.runs.data, strips)
    else:
        pack_X(panel, <const float*>panel.reader.runs.data, strips)
    for j in range(panel.needed if panel.bypassed else 0):
        if not 0 < j <= panel.variables:
            write_column(&panel.columns[j, 0], panel.rows, strip_at(strips, 0, j), STRIP)
    for j in range((panel.needed - 1) // STRIP + 1 if strips.is_rough else 0):
        fold_strip(strips.values + j * strips.pitch, panel.rows)


cdef inline void fold_strip(double* strip, Py_ssize_t rows) noexcept nogil:
    """Pair each row of the first half with one of the second."""
    cdef Py_ssize_t i, half = (rows + 1) // 2 * STRIP
    if rows % 2:
        memset(strip + rows * STRIP, 0, STRIP * sizeof(double))
    for i in range(half // LANES):
        store(strip + i * LANES, pair_up(load(strip + i * LANES), load(strip + half + i * LANES)))


cdef inline void unpair(double* sums, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        sums[i] = <double>(<float*>sums)[2 * i] + (<float*>sums)[2 * i + 1]


cdef inline void pack_X(Panel panel, const cython.floating* X, Strips strips) noexcept nogil:
    cdef Py_ssize_t step = panel.reader.runs.stride // <Py_ssize_t>sizeof(cython.floating)
    if panel.bypassed == 1:
        pack_rows(panel, X + panel.start * step, step, strips)
    else:
        pack_columns(panel, <const cython.floating*>column_near(panel, panel.origin), strips)


cdef inline void turn_columns(Panel panel, Py_ssize_t first, Strips strips) noexcept nogil:
    """Pack a vector's worth of the panel's columns."""
    cdef Py_ssize_t k, i = 0, pitch = panel.pitch, height = panel.rows
    cdef const double* columns = &panel.columns[first, 0]
    cdef double* out = strip_at(strips, 0, first)
    cdef quad quads[LANES]
    cdef vec rows[4]
    while i < height:
        for k in range(LANES):
            quads[k] = load_quad(columns + k * pitch + i)
        transpose(quads, rows)
        for k in range(4):
            store(out + (i + k) * STRIP, rows[k])
        i += 4


cdef inline const void* column_near(Panel panel, Py_ssize_t j) noexcept nogil:
    """Return column j if it is X's. The lanes of the others may hold anything, until they are written again."""
    cdef const Run* run = panel.reader.runs + min(max(j, 1), panel.variables) - 1
    return run.data + panel.start * run.stride


cdef void pack_columns(Panel panel, const cython.floating* origin_source, Strips strips) noexcept nogil:
    """Pack an X whose columns each lie together."""
    cdef Py_ssize_t i, k, j = 0, height = panel.rows // 4 * 4
    cdef const cython.floating* sources[LANES]
    cdef const cython.floating* later[LANES]
    cdef double* origin = &panel.columns[panel.scratch, 0]
    cdef double* out
    cdef double rest[LANES]
    cdef quad quads[LANES]
    cdef vec rows[4]
    cdef vec factor, offset
    if panel.origin:
        copy_column(origin_source, 1, 0, panel.rows, panel.affine[panel.origin], origin)
    while j < min(1 + panel.variables, panel.needed):
        for k in range(LANES):
            sources[k] = <cython.floating*>column_near(panel, j + k)
            later[k] = <cython.floating*>column_near(panel, j + k + COLUMNS_AHEAD)
        factor, offset = load(strips.factors + j), load(strips.offsets + j)
        i, out = 0, strip_at(strips, 0, j)
        while i < height:
            for k in range(LANES):
                prefetch(later[k] + i)
                quads[k] = load_quad(sources[k] + i)
            transpose(quads, rows)
            for k in range(4):
                store(out + (i + k) * STRIP, multiply_add(rows[k], factor, offset) - splat(origin[i + k]))
            i += 4
        for i in range(height, panel.rows):
            for k in range(LANES):
                rest[k] = sources[k][i]
            store(out + i * STRIP, multiply_add(load(rest), factor, offset) - splat(origin[i]))
        j += LANES


cdef void pack_rows(Panel panel, const cython.floating* X, Py_ssize_t step, Strips strips) noexcept nogil:
    """Pack an X whose rows each lie together. Its first column is the strips' second, so two vectors overlap."""
    cdef Py_ssize_t i, j, rows, top = 0, end = min(1 + panel.variables, panel.needed)
    cdef const cython.floating* source
    cdef double* out
    cdef vec factor, offset
    while top < panel.rows:
        j, rows = 1, min(<Py_ssize_t>ROWS_AT_ONCE, panel.rows - top)
        while j < end:
            factor, offset = load(strips.factors + j), load(strips.offsets + j)
            source, out = X + top * step + j - 1, strip_at(strips, top, j)
            if rows == ROWS_AT_ONCE and j + LANES <= end:  # apart, so that the compiler unrolls it
                for i in range(ROWS_AT_ONCE):
                    store(out + i * STRIP, multiply_add(load_lanes(source + i * step), factor, offset))
            else:
                for i in range(rows):
                    store(out + i * STRIP, multiply_add(load_upto(source + i * step, end - j), factor, offset))
            j = j // LANES * LANES + LANES
        top += ROWS_AT_ONCE
