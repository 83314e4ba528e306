# Shifts, polynomial terms and weights. Only a wide X of plain floats goes round this, and packing.pxi shifts that.


@cython.final
@cython.no_gc
cdef class Panel:
    """A window that slides down a block of rows, and holds them as the float64 columns [1, terms of X, y, spare].

    A block is (arrays of X, arrays of y, weights or None). With a basis, each variable is shifted and scaled as it
    says, and the polynomial terms are formed. An `exact` panel keeps each value's rounding error in `lows`. Each column
    is padded with zeros to a whole number of vectors.
    """

    cdef cnp.ndarray room
    cdef double[:, ::1] columns, lows
    cdef const Py_ssize_t[:, ::1] recipes  # the two earlier columns whose product is each term of degree 2 and up
    cdef Affine* affine
    cdef double* remainders  # the offsets that an exact panel adds afterwards, without rounding
    cdef Py_ssize_t variables, terms, targets, width, spare, height, pitch, origin
    cdef Py_ssize_t zeros, weights, scratch  # where `columns` has four of zeros, the weights, and two to work in
    cdef Py_ssize_t needed  # columns from here on are left unread
    cdef bint exact, weighted, is_rough
    cdef bint omits_terms  # of degree 2 and up, for a loop that forms them itself
    cdef Py_ssize_t bypassed  # X's runs, or none, for a loop that copies them itself
    cdef readonly Py_ssize_t counted  # rows of positive weight that `weigh` has seen

    cdef Reader reader
    cdef tuple arrays  # holds all that the reader points into
    cdef Py_ssize_t start, rows, padded
    cdef Ahead ahead
    cdef Lines lines  # X, for kernel.pyx
    cdef double[MARGIN] margin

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
        self.height = self.ahead.height = round_up(max(height, 1), 8)
        self.zeros = self.width + spare
        self.weights = self.zeros + 4
        self.scratch = self.weights + 1
        self.room = new_room((1 + exact) * (self.scratch + 2), self.height)
        self.columns = aligned_view(borrow(self.room, SOME_DOUBLES))
        self.lows = self.columns[exact * (self.scratch + 2):]
        self.pitch = self.columns.strides[0] // sizeof(double)
        self.affine = <Affine*>resized(NULL, self.scratch * (sizeof(Affine) + sizeof(double)))
        self.remainders = <double*>(self.affine + self.scratch)
        for j in range(self.scratch):
            self.affine[j], self.remainders[j] = Affine(1, 0), 0
        cdef Scaling scaling
        if basis is not None:
            scaling, self.origin, self.is_rough = scaling_of(basis, targets), basis.origin, basis.is_rough
            require(scaling.variables == variables and 0 <= self.origin < self.width)
            self.adopt(&scaling)

    def __dealloc__(self):
        PyMem_Free(self.affine)
        PyMem_Free(self.reader.runs)
        PyMem_Free(self.ahead.spans)

    cdef void adopt(self, const Scaling* scaling) noexcept:
        """Begin anew, in another basis of the same terms."""
        cdef Py_ssize_t k, j
        for k in range(self.variables + self.targets):
            j = 1 + k if k < self.variables else self.target(k - self.variables)
            self.remainders[j] = -centre_of(scaling, k)
            self.affine[j] = Affine(scaled(1, -scaling.exponent[k]), 0 if self.exact else self.remainders[j])
        self.affine[self.weights].factor, self.counted = scaled(1, -2 * scaling.weight_exponent), 0

    cdef inline Py_ssize_t target(self, Py_ssize_t k) noexcept nogil:
        return 1 + self.terms + k if k < self.targets else self.zeros

    cdef inline const double* row_weights(self) noexcept nogil:
        return &self.columns[self.weights if self.weighted else 0, 0]

    cdef int read(self, tuple block) except -1:
        """Move to the top of a block."""
        X, y, weights = block
        self.arrays, self.reader.count, self.reader.rows = block, 0, -1
        self.start = self.rows = 0
        self.list_runs(X, 1, self.variables)
        self.list_runs(y, 1 + self.terms, self.targets)
        self.weighted = weights is not None
        if self.weighted:
            self.list_runs((weights,), self.weights, 1)
        return list_spans(&self.ahead, &self.reader)

    cdef inline void seek(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Move to a row of the block, which then ends at `stop`."""
        self.start, self.rows, self.reader.rows = start, 0, stop

    cdef int list_runs(self, arrays, Py_ssize_t column, Py_ssize_t count) except -1:
        cdef Py_ssize_t end = column + count
        for array in arrays:
            if not is_native(array):
                self.arrays += (array := array.astype("float64"),)
            column += add_runs(&self.reader, array, column, end)
        return require(column == end)

    cdef Py_ssize_t read_lines(self, tuple block) except -1:
        """Move to the top of a block whose X is to be read as `lines`, and return its width.

        A panel without variables leaves X where it is, which `height_in_place` must allow.
        """
        X, y, weights = block
        if self.variables:
            self.read(block)
            self.lines = lines_at(&self.columns[1, 0], 0, self.terms, self.pitch * sizeof(double))
            self.lines.copied_from = &self.ahead
            return self.terms
        self.read(((), y, weights))
        self.arrays += (X,)
        require(height_in_place(X) and find_lines(X[0], &self.lines) and self.reader.rows in (-1, self.lines.rows))
        self.reader.rows = self.lines.rows
        if len(X) > 1:
            for column in X:
                add_runs(&self.reader, column, 0, 1)
            self.reader.count -= len(X)  # so that they are not copied
            self.lines.columns, self.lines.apart = len(X), self.reader.runs + self.reader.count
        return self.lines.columns

    cdef bint advance(self) noexcept nogil:
        """Take in the next rows, and return whether there were any."""
        cdef Py_ssize_t i, j, previous = self.rows
        cdef double* column
        cdef Run run
        self.start += self.rows
        self.rows = min(self.height, self.reader.rows - self.start)
        if self.rows <= 0:
            return False
        self.padded = round_up(self.rows, 8)
        aim(&self.ahead, self.start, self.reader.rows)
        for j in range(self.bypassed, self.reader.count):
            run = self.reader.runs[j]
            if run.column != self.weights:
                run.count = min(run.count, self.needed - run.column)
            if run.count > 0:
                column = &self.columns[run.column, 0]
                copy_run(run, self.start, self.rows, &self.affine[run.column], column, self.pitch, &self.ahead)
        column = &self.columns[0, 0]
        for i in range(self.rows if self.weighted or not previous else 0):
            column[i] = 1
        if self.exact:
            self.shift_exactly()
        elif self.origin and not self.bypassed:
            self.subtract_origin()
        for j in range(1 + self.variables, 0 if self.omits_terms else min(1 + self.terms, self.needed)):
            self.multiply(j, self.recipes[j - 1 - self.variables, 0], self.recipes[j - 1 - self.variables, 1])
        for i in range(self.rows, self.padded):
            for j in range(self.columns.shape[0]):
                self.columns[j, i] = 0
        self.point_lines()
        return True

    cdef inline void point_lines(self) noexcept nogil:
        if self.variables:
            self.lines.rows = self.rows
        else:
            move_window(&self.lines, self.start, self.rows)

    cdef const double* negated_origin(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.rows):
            self.columns[self.scratch, i] = -self.columns[self.origin, i]
        return &self.columns[self.scratch, 0]

    cdef void subtract_origin(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef const double* origin = self.negated_origin()
        for j in range(1, self.needed):
            add_scaled(&self.columns[j, 0], 1, origin, self.rows)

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
        cdef Py_ssize_t i = 0, rows = self.rows, below = &self.lows[0, 0] - &self.columns[0, 0]
        cdef const double* first = &self.columns[left, 0]
        cdef const double* second = &self.columns[right, 0]
        cdef double* out = &self.columns[j, 0]
        cdef vec a, b, cross
        while i < rows:
            a, b = load(first + i), load(second + i)
            if below:
                cross = a * load(second + below + i) + load(first + below + i) * b
                store(out + below + i, excesses(a, b, a * b) + cross)
            store(out + i, a * b)
            i += LANES

    cdef void weigh(self) noexcept nogil:
        """Multiply each row by the root of its weight, so that products of columns carry the weight."""
        if not self.weighted:
            self.counted += self.rows
            return
        cdef Py_ssize_t i, j, counted = 0, rows = self.rows
        cdef double* weights = &self.columns[self.weights, 0]
        cdef double* lows = &self.lows[self.weights, 0]
        cdef double root
        for i in range(rows):
            counted += weights[i] > 0
        self.counted += counted
        for i in range(rows if self.exact else 0):
            root = sqrt(weights[i])
            lows[i] = -excess(root, root, weights[i]) / (2 * root + 1e-300)
        for i in range(rows):
            weights[i] = sqrt(weights[i])
        if self.exact:
            for j in range(self.needed):
                self.multiply(j, j, self.weights)
        else:
            self.scale_rows(weights)

    cdef void scale_rows(self, const double* factors) noexcept nogil:
        cdef Py_ssize_t i = 0, j, rows = self.padded, count = self.needed, pitch = self.pitch
        cdef double* columns = &self.columns[0, 0]
        cdef const double* first = next_span(&self.ahead, count, factors)
        cdef const double* second = next_span(&self.ahead, count // 2, factors)
        cdef vec factor
        while i < rows:
            ask(first, i)
            ask(second, i)
            factor = load(factors + i)
            for j in range(count):
                store(columns + j * pitch + i, factor * load(columns + j * pitch + i))
            i += LANES
