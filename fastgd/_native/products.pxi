# The moments pass in float64: the product of every pair of a panel's columns, a register tile at a time.

cpdef enum:
    NARROW = 192  # columns; a panel of more is packed in strips, and its sums are too many to hold for all the tasks

cdef enum:
    SHEET = 96  # columns of those that stay in the second cache while the others pass
    CARRY = 32  # panels in one running sum. Rows that repeat round the same way each time, so long sums drift.


cdef void add_narrow_products(Panel panel, double* out, Py_ssize_t out_pitch) noexcept nogil:
    """Add the lower triangle. Its tiles are short and its sums few, so those are left as subtotals."""
    cdef Py_ssize_t i, j = 0, pitch = panel.pitch, length = panel.padded, width = panel.width
    cdef Ahead ahead = panel.ahead
    cdef const double* columns = &panel.columns[0, 0]
    cdef const double* b
    cdef const double* span
    while j < width:
        i, b = j + 4, columns + j * pitch
        add_triangle(b, pitch, length, out + j * out_pitch, out_pitch, next_span(&ahead, 5, b))
        while i + TILE_ROWS <= width:
            span = next_span(&ahead, 2 * TILE_ROWS, b)
            add_tile(TILE_ROWS, columns + i * pitch, b, pitch, length, out + i * out_pitch, out_pitch, span)
            i += TILE_ROWS
        if i < width:
            span = next_span(&ahead, 5, b)
            add_tile(width - i, columns + i * pitch, b, pitch, length, out + i * out_pitch, out_pitch, span)
        j, out = j + 4, out + SUBTOTALS
    panel.ahead = ahead


cpdef Py_ssize_t products_height(Py_ssize_t width, Py_ssize_t variables, bint is_rough=False):
    """Return the rows of a panel. A small one should fit the first cache beside the rows that are on their way."""
    if width > NARROW or is_rough:
        return DEPTH
    if width <= 12 and variables < 3:
        return 256 if width > 2 + variables else 128
    if width < 48 and LANES == 8:  # narrower builds run faster on taller panels, which set up fewer tiles
        return 96
    return 128 if width < 100 else 192


cpdef double products_cost(Py_ssize_t first, Py_ssize_t last):
    """Return the cycles that a row of X adds to a band of the products."""
    return 2 + last + (last - first) * (last + first) / 32.0


@cython.final
@cython.no_gc
cdef class Band:
    """Rows `first` to `last` of the products: of their lower triangle, or of the staircase of some monomials."""

    cdef Panel panel
    cdef Monomials monomials
    cdef Py_ssize_t first, last, columns, panels, work
    cdef bint is_narrow
    cdef cnp.ndarray steps
    cdef cnp.ndarray packed  # the memory of the strips, if the panel is wide
    cdef Strips strips
    cdef cnp.ndarray room, earlier
    cdef double* recent
    cdef Py_ssize_t pitch, size  # of both sums, which have room for whole tiles

    def __cinit__(self, Panel panel, Py_ssize_t first, Py_ssize_t last, Monomials monomials):
        require(0 <= first < last <= panel.width and first % 4 == 0)
        self.panel, self.first, self.last, self.columns, self.monomials = panel, first, last, last, monomials
        if monomials is not None:
            require(monomials.size == 1 + panel.terms and (last - first == panel.width or not is_plain_curve(panel)))
            self.steps, self.columns = monomials.steps(first, last), panel.width
        panel.needed = max(self.columns, panel.origin + 1)
        self.is_narrow = monomials is None and last - first == panel.width <= NARROW and not panel.is_rough
        if self.is_narrow or monomials is not None:
            self.pitch = round_up(self.columns + 3 * (monomials is not None), 4)
        else:
            self.packed = new_strips(&self.strips, panel.height, panel.needed, panel.is_rough)
            self.pitch = round_up(last, 8)
        self.size = round_up(last - first, 4) * self.pitch
        self.room = new_sums(self.size * (SUBTOTALS // 4 if self.is_narrow else 1) + 2 * MARGIN)
        self.recent = <double*>round_up(<Py_ssize_t>self.room.data, 64) + MARGIN // 2

    cdef int read(self, tuple block) except -1:
        return self.panel.read(block) if self.packed is None else read_to_pack(self.panel, block, self.strips)

    cdef int add_rows(self, double* earlier) except -1 nogil:
        """Add the rest of the panel's block to the recent sums, and those now and then to `earlier`."""
        cdef Py_ssize_t panels = self.panels, work = self.work, pitch = self.pitch
        cdef double* recent = self.recent
        self.panel.omits_terms = self.monomials is not None and is_plain_curve(self.panel)
        while self.panel.advance():
            if panels == CARRY:
                panels = 0
                self.carry(earlier)
            panels += 1
            self.panel.weigh()
            if self.is_narrow:
                add_narrow_products(self.panel, recent, pitch // 4 * SUBTOTALS)
            elif self.monomials is None:
                self.add_wide_products()
            elif self.panel.omits_terms:
                add_curve_products(self.panel, recent, pitch)
            else:
                self.monomials.add_products(
                    self.panel, <Py_ssize_t*>self.steps.data, self.steps.shape[0], recent - self.first * pitch, pitch
                )
            pause(&work, self.panel.rows * self.size)
        self.panels, self.work = panels, work
        return 0

    cdef void add_wide_products(self) noexcept nogil:
        cdef Py_ssize_t top = self.first
        cdef double* out = self.recent
        pack_panel(self.panel, self.strips)
        while top < self.last:
            add_strip_products(
                self.strips, self.panel.rows, top, min(top + SHEET, self.last), out, self.pitch, &self.panel.ahead
            )
            top, out = top + SHEET, out + SHEET * self.pitch

    cdef void carry(self, double* earlier) noexcept nogil:
        cdef Py_ssize_t i
        cdef double* recent = self.recent
        if self.is_narrow:
            for i in range(self.size // 4):
                finish_subtotals(earlier + 4 * i, recent + SUBTOTALS * i)
        else:
            unpair(recent, self.size if self.panel.is_rough else 0)
            for i in range(self.size):
                recent[i], earlier[i] = 0, earlier[i] + recent[i]
        self.panels = 0

    def add(self, block):
        self.read(block)
        cdef bint will_carry = self.panel.reader.rows > (CARRY - self.panels) * self.panel.height
        if (will_carry or self.is_narrow or self.panel.is_rough) and self.earlier is None:
            self.earlier = new_sums(self.size)
        cdef double* earlier = NULL if self.earlier is None else <double*>self.earlier.data
        with nogil:
            self.add_rows(earlier)

    def finish(self):
        """Return the sums over all the blocks that were added. What lies above the diagonal means nothing."""
        if self.earlier is None:
            sums = self.room[self.recent - <double*>self.room.data:][:self.size]
        else:
            sums = self.earlier
            self.carry(<double*>self.earlier.data)
        return sums.reshape(-1, self.pitch)[:self.last - self.first, :self.columns]
