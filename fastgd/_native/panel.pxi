# The one place that knows about strides, dtypes, shifts, polynomial terms and weights.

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


cdef inline void write_column(const double* column, Py_ssize_t rows, cython.floating* out, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows):
        out[i * step] = column[i]


cdef void copy_run(
    const number* source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t rows, const Affine* affine, double* out,
    Py_ssize_t pitch
) noexcept nogil:
    """Copy rows of `count` adjacent numbers into columns that are `pitch` apart."""
    cdef Py_ssize_t i = 0, j, k, group
    cdef quad quads[LANES]
    cdef vec columns[4]
    while count >= 4 and i + LANES <= rows:
        for group in range((count + 3) // 4):
            j = min(4 * group, count - 4)  # the last four overlap their neighbours rather than pass the row's end
            for k in range(LANES):
                quads[k] = load_quad(source + (i + k) * step + j)
            transpose(quads, columns)
            for k in range(4):
                columns[k] = multiply_add(columns[k], splat(affine[j + k].factor), splat(affine[j + k].offset))
                store(out + (j + k) * pitch + i, columns[k])
        i += LANES
    for j in range(count):
        copy_column(source + j, step, i, rows, affine[j], out + j * pitch)


@cython.final
cdef class Panel:
    """A window that slides down a block of rows, and holds them as the columns [1, terms of X, y, spare].

    A block is (arrays of X, arrays of y, weights or None). With a basis, each variable is shifted and scaled as it
    says, and the polynomial terms are formed. An `exact` panel keeps each value's rounding error in `lows`.
    """

    cdef double[:, ::1] columns, lows
    cdef double[::1] scratch
    cdef const Py_ssize_t[:, ::1] recipes  # the two earlier columns whose product is each term of degree 2 and up
    cdef Run* runs
    cdef Affine* affine
    cdef double* remainders  # the offsets that an exact panel adds afterwards, without rounding
    cdef Py_ssize_t variables, terms, targets, width, spare, height, pitch, origin
    cdef Py_ssize_t zeros, weights  # the rows of `columns` that hold zeros and the weights
    cdef Py_ssize_t needed  # columns from here on are left unread
    cdef Py_ssize_t run_count, block_rows, start, rows, padded
    cdef Py_ssize_t ahead_run
    cdef const char* ahead
    cdef const char* ahead_end
    cdef bint exact, weighted
    cdef object block
    cdef readonly Py_ssize_t counted  # rows of positive weight that `weigh` has seen

    def __cinit__(
        self, Py_ssize_t variables, Py_ssize_t targets, Py_ssize_t height, basis=None, bint exact=False,
        Py_ssize_t spare=0
    ):
        cdef Py_ssize_t j
        self.variables = self.terms = variables
        if basis is not None and basis.recipes is not None:
            self.recipes = basis.recipes
            self.terms += self.recipes.shape[0]
        self.targets, self.spare, self.exact = targets, spare, exact
        self.width = self.needed = 1 + self.terms + targets
        self.height = round_up(max(height, 1), STRIP * LANES)
        self.zeros = self.width + spare  # four of them, for tiles that overhang
        self.weights = self.zeros + 4
        self.columns = aligned_matrix(self.weights + 2, self.height)
        self.scratch = self.columns[self.weights + 1]
        self.pitch = self.columns.strides[0] // sizeof(double)
        if exact:
            self.lows = aligned_matrix(self.weights + 2, self.height)
        self.runs = <Run*>PyMem_Malloc((self.weights + 1) * (sizeof(Run) + sizeof(Affine) + sizeof(double)))
        if self.runs == NULL:
            raise MemoryError()
        self.affine = <Affine*>(self.runs + self.weights + 1)
        self.remainders = <double*>(self.affine + self.weights + 1)
        for j in range(self.weights + 1):
            self.affine[j] = Affine(1, 0)
            self.remainders[j] = 0
        if basis is not None:
            self.adopt(basis.shift, basis.exponent)
            self.affine[self.weights].factor = ldexp(1, -2 * basis.weight_exponent)
            self.origin = basis.origin

    def __dealloc__(self):
        PyMem_Free(self.runs)

    cdef int adopt(self, const double[::1] shift, const int[::1] exponent) except -1:
        cdef Py_ssize_t k, j
        require(shift.shape[0] == exponent.shape[0] == self.variables + self.targets and self.origin < self.width)
        for k in range(shift.shape[0]):
            j = self.place(k)
            self.affine[j].factor = ldexp(1, -exponent[k])
            self.remainders[j] = -shift[k] * self.affine[j].factor
            self.affine[j].offset = 0 if self.exact else self.remainders[j]
        return 0

    cdef inline Py_ssize_t place(self, Py_ssize_t k) noexcept nogil:
        """Return where column k of [X, y] lies."""
        return 1 + k if k < self.variables else 1 + k + self.terms - self.variables

    cdef inline Py_ssize_t target(self, Py_ssize_t k) noexcept nogil:
        return 1 + self.terms + k if k < self.targets else self.zeros

    cdef double[:, ::1] design(self, Py_ssize_t parameters):
        """Return the columns that a theta of this length multiplies: the terms, after the ones if it has room."""
        require(self.terms <= parameters <= self.terms + 1)
        return self.columns[self.terms + 1 - parameters:]

    cdef int read(self, tuple block) except -1:
        """Move to the top of a block."""
        X, y, weights = block
        self.block, self.run_count, self.block_rows = block, 0, -1
        self.add_runs(X, 1, self.variables)
        if self.targets:
            self.add_runs(y, 1 + self.terms, self.targets)
        self.weighted = weights is not None
        if self.weighted:
            self.add_runs((weights,), self.weights, 1)
        self.start = self.rows = 0
        return 0

    cdef int add_runs(self, arrays, Py_ssize_t column, Py_ssize_t expected) except -1:
        cdef cnp.ndarray array
        cdef Py_ssize_t j, count, together, across, end = column + expected
        cdef Run run
        for array in arrays:
            require(1 <= array.ndim <= 2 and (self.block_rows < 0 or self.block_rows == array.shape[0]))
            self.block_rows = array.shape[0]
            run.kind, run.itemsize, run.stride = array.descr.kind, cnp.PyArray_ITEMSIZE(array), array.strides[0]
            if not is_native(array):
                array = array.astype("float64")
                self.block = (self.block, array)
                run.kind, run.itemsize, run.stride = b"f", sizeof(double), array.strides[0]
            count = array.shape[1] if array.ndim == 2 else 1
            across = array.strides[1] if array.ndim == 2 else 0
            require(column + count <= end)
            together = count if across == run.itemsize and count else 1
            for j in range(count // together):
                run.data, run.count, run.column = array.data + j * across, together, column + j
                if run.column < self.needed or run.column == self.weights:
                    self.runs[self.run_count] = run
                    self.run_count += 1
            column += count
        return require(column == end)

    cdef bint advance(self) noexcept nogil:
        """Take in the next rows, and return whether there were any."""
        cdef Py_ssize_t i, j
        self.start += self.rows
        self.rows = min(self.height, self.block_rows - self.start)
        if self.rows <= 0:
            return False
        self.padded = round_up(self.rows, STRIP * LANES)
        for j in range(self.run_count):
            self.copy(self.runs[j])
        cdef double* ones = &self.columns[0, 0]
        for i in range(self.rows):
            ones[i] = 1
        if self.exact:
            self.shift_exactly()
        elif self.origin:
            self.subtract_origin()
        for j in range(1 + self.variables, min(1 + self.terms, self.needed)):
            self.multiply(j, self.recipes[j - 1 - self.variables, 0], self.recipes[j - 1 - self.variables, 1])
        if self.rows < self.padded:
            self.clear_padding(self.columns)
            if self.exact:
                self.clear_padding(self.lows)
        self.ahead_run, self.ahead, self.ahead_end = 0, NULL, NULL
        return True

    cdef inline void copy(self, Run run) noexcept nogil:
        cdef const char* data = run.data + self.start * run.stride
        if run.kind == b"f" and run.itemsize == 8:
            copy_typed(self, <const double*>data, run)
        elif run.kind == b"f":
            copy_typed(self, <const float*>data, run)
        elif run.kind != b"i":
            copy_typed(self, <const cnp.uint8_t*>data, run)
        elif run.itemsize == 8:
            copy_typed(self, <const cnp.int64_t*>data, run)
        elif run.itemsize == 4:
            copy_typed(self, <const cnp.int32_t*>data, run)
        elif run.itemsize == 2:
            copy_typed(self, <const cnp.int16_t*>data, run)
        else:
            copy_typed(self, <const cnp.int8_t*>data, run)

    cdef void clear_padding(self, double[:, ::1] part) noexcept nogil:
        cdef Py_ssize_t i, j
        for j in range(self.weights + 1):
            for i in range(self.rows, self.padded):
                part[j, i] = 0

    cdef void subtract_origin(self) noexcept nogil:
        cdef Py_ssize_t i, j, rows = self.rows
        cdef double* origin = self.negated_origin()
        cdef double* column
        for j in range(1, self.needed):
            column = &self.columns[j, 0]
            for i in range(rows):
                column[i] += origin[i]

    cdef double* negated_origin(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.rows):
            self.scratch[i] = -self.columns[self.origin, i]
        return &self.scratch[0]

    cdef void shift_exactly(self) noexcept nogil:
        cdef Py_ssize_t i, j, rows = self.rows
        cdef const double* origin = self.negated_origin() if self.origin else &self.columns[self.zeros, 0]
        cdef double* high
        cdef double* low
        cdef double offset
        cdef wide value
        for j in range(self.needed):
            high, low, offset = &self.columns[j, 0], &self.lows[j, 0], self.remainders[j]
            if j == 0:
                for i in range(rows):
                    low[i] = 0
            elif j <= self.variables or j > self.terms:
                for i in range(rows):
                    value = exact_sum(high[i], offset + origin[i])  # one of the two is zero
                    high[i], low[i] = value.high, value.low

    cdef void multiply(self, Py_ssize_t j, Py_ssize_t left, Py_ssize_t right) noexcept nogil:
        """Set column j to the product of two columns."""
        cdef Py_ssize_t i = 0
        cdef vec a, b, high, low
        while i < self.rows:
            a, b = load(&self.columns[left, i]), load(&self.columns[right, i])
            high = a * b
            if self.exact:
                low = excesses(a, b, high) + (a * load(&self.lows[right, i]) + load(&self.lows[left, i]) * b)
                store(&self.lows[j, i], low)
            store(&self.columns[j, i], high)
            i += LANES

    cdef void weigh(self) noexcept nogil:
        """Multiply each row by the root of its weight, so that products of columns carry the weight."""
        if not self.weighted:
            self.counted += self.rows
            return
        cdef Py_ssize_t i, j, counted = 0, rows = self.rows
        cdef double* weights = &self.columns[self.weights, 0]
        cdef double* lows
        cdef double root
        for i in range(rows):
            counted += weights[i] > 0
        self.counted += counted
        if self.exact:
            lows = &self.lows[self.weights, 0]
            for i in range(rows):
                root = sqrt(weights[i])
                lows[i] = -excess(root, root, weights[i]) / (2 * root + 1e-300)
        for i in range(rows):
            weights[i] = sqrt(weights[i])
        for j in range(self.needed):
            self.multiply(j, j, self.weights)

    cdef inline void look_ahead(self, Py_ssize_t lines) noexcept nogil:
        """Ask for a few more cache lines of the next rows, so that memory works while the arithmetic does."""
        cdef const char* ahead = self.ahead
        cdef Py_ssize_t count, _
        cdef Run* run
        while True:
            count = min(lines, (self.ahead_end - ahead + 63) >> 6)
            for _ in range(count):
                prefetch(ahead)
                ahead += 64
            lines -= count
            if lines == 0 or self.ahead_run == self.run_count:
                break
            run = &self.runs[self.ahead_run]
            self.ahead_run += 1
            ahead = self.ahead_end = run.data + (self.start + self.rows) * run.stride
            if 0 < run.stride <= 2 * run.count * run.itemsize + 64:  # else most of those lines hold other data
                self.ahead_end += self.height * run.stride
        self.ahead = ahead


cdef inline void copy_typed(Panel panel, const number* source, Run run) noexcept nogil:
    copy_run(
        source,
        run.stride // <Py_ssize_t>sizeof(number),
        1 if run.column == panel.weights else min(run.count, panel.needed - run.column),
        panel.rows,
        panel.affine + run.column,
        &panel.columns[run.column, 0],
        panel.pitch,
    )


cdef inline bint is_native(cnp.ndarray array):
    """Tell whether `number` covers the array. Any other is converted, a block at a time."""
    cdef char kind = array.descr.kind
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if not (kind == b"i" or kind == b"f" and (size == 4 or size == 8) or (kind == b"u" or kind == b"b") and size == 1):
        return False
    return cnp.PyArray_ISBEHAVED_RO(array) and array.strides[0] % size == 0
