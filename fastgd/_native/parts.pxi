# The whole extension. baseline.pyx, avx2.pyx and avx512.pyx each include this file, and differ in compiler flags only.

include "support.pxi"
include "vectors.pxi"
include "wide.pxi"
include "panel.pxi"
include "../kernel.pyx"
include "columns.pxi"
include "products.pxi"
include "exact_products.pxi"
include "sparse.pxi"
include "cholesky.pxi"
include "elimination.pxi"
include "steps.pxi"
