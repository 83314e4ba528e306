# Ask memory for the rows of a later panel while this one is worked on.
#
# Requests that come in bursts stall, and a pause leaves memory idle. So those rows are cut into spans, each as long as
# a column of the panel. Each loop over the panel tells its cost, in rough cycles for a vector of rows, and asks for
# that share of the spans as it goes. The last panel's costs give the total.

cdef enum:
    HEAD_START = 4096  # bytes beyond the next panel. Fewer would leave its last rows late, and more crowd the cache
    WHOLE_SPAN = 65536  # in `rate` and `owed`
    ASKS_IN_LOOPS = LANES > 2  # shorter vectors would ask for each line four times, and are too slow to wait for memory

cdef struct Span:
    const char* top  # for the panel that begins at row 0
    Py_ssize_t stride

cdef struct Ahead:
    Span* spans
    Py_ssize_t count
    Py_ssize_t height
    Py_ssize_t lead  # rows from the panel at hand to the later one
    Py_ssize_t row  # where the later panel begins
    Py_ssize_t asked
    Py_ssize_t rate
    Py_ssize_t owed
    Py_ssize_t cost


cdef int list_spans(Ahead* ahead, const Reader* reader) except -1:
    cdef Py_ssize_t j, k, count, room = 0
    cdef Run run
    ahead.count = ahead.owed = 0
    for j in range(reader.count if reader.rows > 2 * ahead.height else 0):
        run = reader.runs[j]
        if 0 < run.stride <= 2 * run.count * run.itemsize + 64:  # else most of those cache lines hold other data
            count = (run.stride + 7) // 8
            if ahead.count + count > room:
                room = ahead.count + count + reader.count
                ahead.spans = <Span*>resized(ahead.spans, room * sizeof(Span))
            for k in range(count):
                ahead.spans[ahead.count + k] = Span(run.data + 8 * ahead.height * k, run.stride)
            ahead.count += count
    ahead.lead = ahead.height + round_up(HEAD_START // 8 // (ahead.count or 1), 8)
    return 0


cdef inline bint is_owed(const Ahead* ahead) noexcept nogil:
    return ahead.owed >= (ahead.asked + 1) * WHOLE_SPAN and ahead.asked < ahead.count


cdef inline const double* claim(Ahead* ahead) noexcept nogil:
    cdef Span span = ahead.spans[ahead.asked]
    ahead.asked += 1
    return <const double*>(span.top + ahead.row * span.stride)


cdef inline void look_ahead(Ahead* ahead, Py_ssize_t cost) noexcept nogil:
    """Ask for a loop's share before it begins."""
    cdef Py_ssize_t line
    cdef const double* span
    ahead.cost, ahead.owed = ahead.cost + cost, ahead.owed + cost * ahead.rate
    while is_owed(ahead):
        span = claim(ahead)
        for line in range(ahead.height // 8):
            prefetch(span + 8 * line)


cdef inline void aim(Ahead* ahead, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    """Begin the panel at row `start` of a block."""
    look_ahead(ahead, 0)  # what the last one's loops were too few for
    ahead.row = start + ahead.lead
    ahead.rate = WHOLE_SPAN * ahead.count // ahead.cost if ahead.cost and ahead.row < rows else 0
    ahead.asked, ahead.owed, ahead.cost = 0, WHOLE_SPAN // 2, 0


cdef inline const double* next_span(Ahead* ahead, Py_ssize_t cost, const double* at_hand) noexcept nogil:
    """Return a span for a loop to `ask` for as it goes. If none is owed, asking for what is at hand saves a branch."""
    if not ASKS_IN_LOOPS:
        look_ahead(ahead, cost)
        return at_hand
    ahead.cost, ahead.owed = ahead.cost + cost, ahead.owed + cost * ahead.rate
    return claim(ahead) if is_owed(ahead) else at_hand


cdef inline void ask(const double* span, Py_ssize_t row) noexcept nogil:
    if ASKS_IN_LOOPS:
        prefetch(span + row)
